"""Lambda updates its botocore without notice, and a name that moves would stop every function."""

import ast

from tests.support.paths import ROOT

DOCUMENTED = {"botocore.client", "botocore.config", "botocore.exceptions", "botocore.loaders"}
# The signer, credentials, errors and authorities have to be botocore's own.
UNAVOIDABLE = {
    "botocore": {"exceptions", "xform_name"},
    "botocore.auth": {"SigV4Auth"},
    "botocore.awsrequest": {"AWSRequest"},
    "botocore.credentials": {"DeferredRefreshableCredentials"},
    "botocore.httpsession": {"get_cert_path"},
    "botocore.parsers": {"create_parser"},
    "botocore.session": {"Session"},
}


def test_a_cold_start_needs_no_more_of_botocores_insides():
    imported = {}
    for path in (ROOT / "stream_constructs/sdk").glob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("botocore"):
                imported.setdefault(node.module, set()).update(each.name for each in node.names)
    assert {m: names for m, names in imported.items() if m not in DOCUMENTED} == UNAVOIDABLE

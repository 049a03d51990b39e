import json
import re

import pytest
from aws_cdk import App, CfnParameter, Environment, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_opensearchserverless as serverless
from aws_cdk import aws_opensearchservice as opensearch
from aws_cdk.assertions import Template
from cfnlint.api import ManualArgs, lint

from examples.search import SearchStack
from stream_constructs import StreamTable
from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.filters import Filter
from stream_constructs.protocol.settings import VARIABLE
from stream_constructs.recipes import ImportedCollection, SearchIndex
from tests.support.cdk import (
    nag_findings,
    properties,
    resources,
    statements,
    table_props,
    warning_ids,
    warnings,
)
from tests.support.samples import recommended_flags

DOMAIN_ARN = "arn:aws:es:eu-west-1:111111111111:domain/shop"
COLLECTION = {
    "name": "shop",
    "arn": "arn:aws:aoss:eu-west-1:111111111111:collection/abc",
    "endpoint": "https://collection.invalid",
}


def imported_domain(stack):
    return opensearch.Domain.from_domain_attributes(
        stack, "Domain", domain_arn=DOMAIN_ARN, domain_endpoint="https://domain.invalid"
    )


def domain(stack, **props):
    version = opensearch.EngineVersion.OPENSEARCH_2_19
    return opensearch.Domain(stack, "Domain", version=version, **props)


def fine_grained(stack, master_user_arn):
    return domain(
        stack,
        fine_grained_access_control={"master_user_arn": master_user_arn},
        encryption_at_rest={"enabled": True},
        node_to_node_encryption=True,
        enforce_https=True,
    )


def collection(stack, type="SEARCH"):
    return serverless.CfnCollection(stack, "Collection", name="shop", type=type)


def mirror(stack, target, id="Items", recipe=None, **options):
    handler = SearchIndex(target, **{"index": "items", **(recipe or {})})
    return StreamTable(stack, id, **{"table_props": table_props(), **options}, handler=handler)


def flat(value):
    """Return a template's string, with `<name>` for each reference."""
    match value:
        case {"Fn::Join": [separator, parts]}:
            return separator.join(map(flat, parts))
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"<{re.sub('[0-9A-F]{8}$', '', resource)}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
    return value


def settings(stack):
    variables = properties(stack, "AWS::Lambda::Function")["Environment"]["Variables"]
    return json.loads(flat(variables[VARIABLE]))


def grants(stack, service):
    return [
        (each["Action"], list(map(flat, each["Resource"])))
        for each in statements(stack)
        if each["Action"][0].startswith(f"{service}:")
    ]


def lint_errors(stack):
    template = json.dumps(Template.from_stack(stack).to_json())
    return [str(match) for match in lint(template, config=ManualArgs(ignore_checks=["W"]))]


def test_a_domains_function_may_only_create_write_and_read_its_index(stack):
    mappings = {"properties": {"at": {"type": "date"}}}
    mirror(stack, imported_domain(stack), recipe={"attributes": ("b", "a"), "mappings": mappings})
    assert grants(stack, "es") == [
        (["es:ESHttpHead", "es:ESHttpPut"], [f"{DOMAIN_ARN}/items"]),
        (["es:ESHttpPost"], [f"{DOMAIN_ARN}/items/_bulk"]),
        (["es:ESHttpGet"], [f"{DOMAIN_ARN}/items{path}" for path in ("", "/_mget", "/_search")]),
    ]
    assert settings(stack) == {
        "arn": DOMAIN_ARN,
        "endpoint": "https://domain.invalid",
        "index": "items",
        "selection": {"keep": ["a", "b"], "omit": None, "where": None},
        "index_settings": {},
        "mappings": mappings,
    }
    assert warnings(stack) == []


def test_the_example_is_clean(app):
    stack = SearchStack(app, "Search")
    assert nag_findings(app) == []
    assert lint_errors(stack) == []
    assert settings(stack)["endpoint"] == "https://<Domain.DomainEndpoint>"


def test_a_collection_gets_a_data_access_policy_before_the_stream_is_read(app, stack):
    mirror(stack, collection(stack))
    assert grants(stack, "aoss") == [(["aoss:APIAccessAll"], ["<Collection.Arn>"])]
    assert settings(stack)["endpoint"] == "<Collection.CollectionEndpoint>"
    ((access_id, access),) = resources(stack, "AWS::OpenSearchServerless::AccessPolicy").items()
    (policy,) = json.loads(flat(access["Properties"]["Policy"]))
    assert policy["Principal"] == ["<ItemsConsumerFunctionRole.Arn>"]
    assert policy["Rules"][0]["Resource"] == ["index/shop/items"]
    assert "aoss:WriteDocument" in policy["Rules"][0]["Permission"]
    (mapping,) = resources(stack, "AWS::Lambda::EventSourceMapping").values()
    policies = resources(stack, "AWS::IAM::Policy")
    assert any(
        access_id in policies.get(id, {}).get("DependsOn", []) for id in mapping["DependsOn"]
    )
    assert nag_findings(app) == []
    assert lint_errors(stack) == []


def test_access_policies_get_legal_names_that_differ_between_stacks_and_consumers(app):
    stacks = [Stack(app, "A-Very-Long-Name-For-A-Stack-" + suffix) for suffix in "12"]
    for stack in stacks:
        for id in ("Items", "Other items"):
            index = f"{stack.node.id[-1]}-{id[0].lower()}"
            mirror(stack, ImportedCollection(**COLLECTION), id, recipe={"index": index})
    names = {
        policy["Properties"]["Name"]
        for stack in stacks
        for policy in resources(stack, "AWS::OpenSearchServerless::AccessPolicy").values()
    }
    assert len(names) == 4
    assert all(re.fullmatch("[a-z][a-z0-9-]{2,31}", name) for name in names)


def assert_asks_for_access(stack, step):
    (warning,) = warnings(stack)
    assert step in warning
    assert any("SearchRole" in id for id in Template.from_stack(stack).find_outputs("*"))


@pytest.mark.parametrize(
    ("account", "region"), [("222222222222", "eu-west-1"), ("111111111111", "us-east-1")]
)
def test_a_collection_elsewhere_asks_for_a_policy_there(app, account, region):
    stack = Stack(app, "Shop", env=Environment(account=account, region=region))
    mirror(stack, ImportedCollection(**COLLECTION))
    assert resources(stack, "AWS::OpenSearchServerless::AccessPolicy") == {}
    assert_asks_for_access(stack, "add a data access policy there")


def test_fine_grained_access_control_asks_for_a_role_mapping(stack):
    mirror(stack, fine_grained(stack, "arn:aws:iam::111111111111:role/Admin"))
    assert_asks_for_access(stack, "map the function's role to an OpenSearch role")


def test_the_master_user_needs_no_role_mapping(stack):
    role = iam.Role(stack, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
    options = lambda_.FunctionOptions(role=role)
    mirror(stack, fine_grained(stack, role.role_arn), function_options=options)
    assert warnings(stack) == []


def private_domain(stack):
    vpc = ec2.Vpc(stack, "Vpc", max_azs=1)
    return vpc, domain(stack, vpc=vpc)


def test_a_domain_in_a_vpc_admits_the_function_even_from_another_stack(app, stack):
    vpc, target = private_domain(Stack(app, "Network"))
    mirror(stack, target, function_options=lambda_.FunctionOptions(vpc=vpc))
    rule = properties(stack, "AWS::EC2::SecurityGroupIngress")
    assert (rule["FromPort"], rule["ToPort"]) == (443, 443)
    assert "ItemsConsumerFunction" in flat(rule["SourceSecurityGroupId"])


def test_a_domain_in_a_vpc_refuses_a_function_outside(stack):
    with pytest.raises(ConfigurationError, match=r"Shop/Domain is in a VPC.*Options\(vpc="):
        mirror(stack, private_domain(stack)[1])


def test_standby_in_one_zone_is_warned_of(stack):
    mirror(stack, domain(stack, capacity={"multi_az_with_standby_enabled": True}))
    assert warning_ids(stack) == ["standbyInOneZone"]


def test_the_example_needs_no_standby_under_the_recommended_flags():
    stack = SearchStack(App(context=recommended_flags()), "Search")
    cluster = properties(stack, "AWS::OpenSearchService::Domain")["ClusterConfig"]
    assert cluster["MultiAZWithStandbyEnabled"] is False


def test_a_redrive_sends_the_item_as_it_is_now(stack):
    mirror(stack, imported_domain(stack))
    (output,) = Template.from_stack(stack).find_outputs("*").values()
    manifest = json.loads(flat(output["Value"]))
    assert manifest["replay"] == "current-state"
    assert not manifest.get("no_backfill")


def test_tokens_pass(stack):
    token = CfnParameter(stack, "Value").value_as_string
    target = ImportedCollection(name=token, arn=token, endpoint=token)
    mirror(stack, target, recipe={"index": token, "attributes": [token]})
    assert settings(stack)["index"] == "<Value>"


@pytest.mark.parametrize("index", ["", "Items", "a b", "a/b", "a*", "_a", "..", "é" * 128, None])
def test_an_illegal_index_name_is_refused(stack, index):
    with pytest.raises(ConfigurationError, match="Shop/Items/Consumer: index must be 1 to 255"):
        mirror(stack, imported_domain(stack), recipe={"index": index})


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"attributes": [""]}, "attributes must be an attribute's name or a list of names"),
        ({"settings": {"a": {1}}}, "settings must be a dict of JSON values"),
        ({"settings": {"settings": {}}}, "settings holds a whole index definition"),
        ({"attributes": [1]}, "attributes must be an attribute's name or a list of names"),
        ({"mappings": "{}"}, "mappings must be a dict of JSON values"),
        ({"mappings": {"a": {1}}}, "mappings must be a dict of JSON values"),
        ({"mappings": {"mappings": {}}}, "holds a whole index definition"),
        ({"mappings": {"_meta": {"a": "x" * 4000}}}, "shorten mappings"),
    ],
)
def test_bad_contents_are_refused(stack, recipe, message):
    with pytest.raises(ConfigurationError, match=message):
        mirror(stack, imported_domain(stack), recipe=recipe)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (lambda _: "https://domain.invalid", "must be an IDomain.*got a str"),
        (lambda stack: collection(stack, None), "type=None; set type='SEARCH'"),
        (lambda stack: collection(stack, "TIMESERIES"), "set type='SEARCH'"),
        (lambda _: ImportedCollection(**COLLECTION | {"arn": "abc"}), "arn must start arn:"),
        (
            lambda _: ImportedCollection(**COLLECTION | {"endpoint": "http://collection.invalid"}),
            "endpoint must start https://",
        ),
    ],
)
def test_an_unusable_target_is_refused(stack, target, message):
    with pytest.raises(ConfigurationError, match=message):
        mirror(stack, target(stack))


def test_a_view_type_without_new_images_is_refused(stack):
    with pytest.raises(ConfigurationError, match="SearchIndex needs the view type NEW_IMAGE"):
        mirror(stack, imported_domain(stack), view_type=dynamodb.StreamViewType.KEYS_ONLY)


def test_kinesis_is_refused(stack):
    stream = kinesis.Stream(stack, "Stream")
    props = table_props(kinesis_stream=stream)
    with pytest.raises(ConfigurationError, match="SearchIndex needs each item's changes in order"):
        mirror(stack, imported_domain(stack), table_props=props, kinesis_stream=stream)


def test_a_filter_that_would_leave_stale_documents_is_refused(stack):
    with pytest.raises(ConfigurationError, match="which removes an item that stops matching"):
        mirror(stack, imported_domain(stack), filters=[Filter.new("status").equals("LIVE")])

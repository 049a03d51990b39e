"""Many invocations of one function at once."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.e2e

HANDLER = """
import os, pathlib, time

time.sleep(2)  # so that the whole burst arrives while it starts

def handler(event, context):
    if event:
        folder = pathlib.Path(event["folder"])
        (folder / str(os.getpid())).touch()
        while len(list(folder.iterdir())) < event["meet"]:
            time.sleep(0.02)
    return os.getpid()
"""


@pytest.fixture(scope="module")
def invoke_at_once(local_aws):
    aws, code = local_aws.connect(), io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("burst.py", HANDLER)
    trust = {
        "Effect": "Allow",
        "Principal": {"Service": "lambda.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    role = aws.client("iam").create_role(
        RoleName="burst", AssumeRolePolicyDocument=json.dumps({"Statement": [trust]})
    )
    functions = aws.client("lambda")
    functions.create_function(
        FunctionName="burst",
        Runtime="python3.13",
        Role=role["Role"]["Arn"],
        Handler="burst.handler",
        Code={"ZipFile": code.getvalue()},
        Timeout=60,
    )

    def invoke(event):
        reply = functions.invoke(FunctionName="burst", Payload=json.dumps(event))
        assert "FunctionError" not in reply
        return json.load(reply["Payload"])

    def at_once(count, event):
        with ThreadPoolExecutor(count) as pool:
            return set(pool.map(invoke, [event] * count))

    return at_once


def test_quick_ones_share_a_few_processes(invoke_at_once):
    assert len(invoke_at_once(16, {})) <= 8


def test_those_that_wait_for_each_other_all_get_one(invoke_at_once, tmp_path):
    assert len(invoke_at_once(6, {"folder": str(tmp_path), "meet": 6})) == 6

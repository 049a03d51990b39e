"""Jobs in the local stack's Step Functions, with roles enforced, beside live writes."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from stream_constructs.local.environment import isolated
from stream_constructs.operations.deployed.consumer import find_consumer
from stream_constructs.operations.jobs.executions import Execution, running_executions
from stream_constructs.operations.jobs.plan import Operation, Request
from stream_constructs.runtime.values import encode_item
from tests.local.test_local_stack import eventually
from tests.support.deployed import deploy

pytestmark = pytest.mark.e2e

ITEMS = int(os.environ.get("JOB_ITEMS", "500"))
APP = """
from aws_cdk import Duration, Stack, aws_dynamodb as dynamodb, aws_iam as iam
from stream_constructs import StreamTable, recipes
from tests.support.cdk import key, table_props

stack = Stack(app, "Shop")
copy = dynamodb.TableV2(stack, "Copy", table_name="copy", partition_key=key())
orders = StreamTable(
    stack, "Orders", table_props=table_props(table_name="orders"), handler=recipes.Replication(copy)
)
operator = iam.Role(stack, "Operator", role_name="operator", assumed_by=iam.AccountRootPrincipal())
orders.consumer.grant_operate(operator)
orders.consumer.add_jobs(verify_every=Duration.days(7))
"""


@pytest.fixture(scope="module")
def shop(local_aws, tmp_path_factory):
    deploy(local_aws, tmp_path_factory.mktemp("app"), APP)
    aws = local_aws.connect()
    role = "arn:aws:iam::000000000000:role/operator"
    keys = aws.client("sts").assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
    environment = isolated(local_aws.variables) | {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }

    def run(*words, status=0):
        line = [sys.executable, "-m", "stream_constructs.cli", *words, "--json"]
        done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status == 2 else json.loads(done.stdout)

    consumer = find_consumer(aws, "Shop/Orders")
    return SimpleNamespace(run=run, aws=aws, dynamodb=aws.client("dynamodb"), consumer=consumer)


def items_of(shop, table):
    pages = shop.dynamodb.get_paginator("scan").paginate(TableName=table)
    return {item["pk"]["S"]: item for page in pages for item in page["Items"]}


def write_all_items(shop, table, request):
    for start in range(0, ITEMS, 25):
        keys = [encode_item({"pk": f"item-{n}"}) for n in range(start, min(ITEMS, start + 25))]
        shop.dynamodb.batch_write_item(RequestItems={table: list(map(request, keys))})


def test_a_backfill_is_stopped_resumed_and_verified_beside_live_writes(local_aws, shop):
    write_all_items(shop, "orders", lambda key: {"PutRequest": {"Item": key | {"v": {"N": "0"}}}})
    local_aws.wait_until_idle()
    # As if the items were older than the consumer.
    write_all_items(shop, "copy", lambda key: {"DeleteRequest": {"Key": key}})
    assert not items_of(shop, "copy")
    started = shop.run("backfill", "Shop/Orders", "--rate", "1", "--detach", "--yes")
    shop.run("job", "rate", "Shop/Orders", "2", "--yes")
    assert shop.run("backfill", "Shop/Orders", "--detach") == started
    (status,) = shop.run("status", "Shop/Orders")
    assert any("running in AWS" in note and "its rate is 2" in note for note in status["notes"])
    stopped = shop.run("job", "stop", "Shop/Orders", "--yes")
    assert stopped["executions"] == {started["execution"]: "ABORTED"}
    (status,) = shop.run("status", "Shop/Orders", status=1)
    assert status["problems"] == [
        "a backfill was stopped. Run: stream-constructs backfill Shop/Orders"
    ]

    done, dice, writes = threading.Event(), random.Random(0), []

    def write():
        while not done.wait(0.05):
            key = encode_item({"pk": f"item-{dice.randrange(ITEMS)}"})
            writes.append(key)
            if dice.random() < 0.3:
                shop.dynamodb.delete_item(TableName="orders", Key=key)
            else:
                shop.dynamodb.put_item(
                    TableName="orders", Item=key | {"v": {"N": str(len(writes))}}
                )

    writer, began = threading.Thread(target=write), time.monotonic()
    writer.start()
    try:
        result = shop.run("backfill", "Shop/Orders", "--rate", "1000", "--yes")
    finally:
        done.set()
        writer.join()
    print(f"{result} in {time.monotonic() - began:.0f} s, beside {len(writes)} writes")
    local_aws.wait_until_idle()
    assert (result["resumed"], result["parked"]) == (True, 0)
    assert items_of(shop, "copy") == (items := items_of(shop, "orders"))
    assert shop.run("verify", "Shop/Orders", "--rate", "2000")["checked"] == len(items)


def test_a_pipeline_verifies_and_repairs_part_of_the_table(local_aws, shop):
    shop.dynamodb.put_item(TableName="orders", Item={"pk": {"S": "wrong"}})
    local_aws.wait_until_idle()
    for key in ("wrong", "stray", "another stray"):
        shop.dynamodb.put_item(TableName="copy", Item=encode_item({"pk": key, "v": -1}))
    given = {"operation": "verify", "repair": True, "wait": 0, "where": "pk IN ['wrong', 'stray']"}
    ended = execute(shop, given)
    counts = json.loads(ended["output"])
    assert (counts["verify"]["different"], counts["verify"]["extra"]) == (1, 1)
    assert counts["repair"]["sent"] == 2
    found = shop.run(
        "verify", "Shop/Orders", "--where", "pk = 'another stray'", "--wait", "0", status=1
    )
    assert found["drift"] == [{"problem": "extra", "keys": {"pk": "another stray"}}]


def test_a_bad_input_fails_the_execution_raises_the_alarm_and_says_why(shop):
    ended = execute(shop, {"operation": "backfill", "limt": 5})
    assert (ended["status"], ended["error"]) == ("FAILED", "JobFailed")
    assert "'limt'" in ended["cause"]
    eventually(lambda: alarm_state(shop, "ExecutionsFailed") == "ALARM")
    assert "'limt'" in shop.run("job", "watch", "Shop/Orders", status=2)
    eventually(lambda: alarm_state(shop, "ExecutionsFailed") == "OK")


def test_the_schedule_starts_a_verify_whose_drift_raises_the_alarm(shop):
    shop.dynamodb.put_item(TableName="copy", Item={"pk": {"S": "unscheduled"}})
    events = shop.aws.client("events")
    (rule,) = (each for each in events.list_rules()["Rules"] if "JobsSchedule" in each["Name"])
    assert alarm_state(shop, "Drift") != "ALARM"
    events.put_rule(Name=rule["Name"], ScheduleExpression="rate(1 minute)")
    try:
        eventually(lambda: running_executions(shop.consumer))
    finally:
        events.put_rule(Name=rule["Name"], ScheduleExpression=rule["ScheduleExpression"])
    assert shop.run("job", "watch", "Shop/Orders", status=1)["verify"]["extra"] >= 1
    eventually(lambda: alarm_state(shop, "Drift") == "ALARM")
    eventually(lambda: alarm_state(shop, "Drift") == "OK")


@pytest.mark.parametrize(
    ("tasks", "cause", "last_task"),
    [
        (["work"], "'broken work'", "Coordinate"),
        (["work", "give up"], "failure threshold", "Abandon"),
        (["coordinate"], "'broken coordinate'", "Abandon"),
        (["coordinate", "abandon"], "'broken abandon'", "Abandon"),
    ],
)
def test_a_task_that_keeps_failing_fails_a_job_that_can_be_resumed(shop, tasks, cause, last_task):
    states, machine = shop.aws.client("stepfunctions"), shop.consumer.manifest.jobs
    broken = sound = states.describe_state_machine(stateMachineArn=machine)["definition"]
    for task in tasks:
        broken = broken.replace(f'"task":"{task}"', f'"task":"broken {task}"')
    broken = broken.replace('"MaxAttempts":6', '"MaxAttempts":0')
    given = {"operation": "backfill", "limit": 3}
    states.update_state_machine(stateMachineArn=machine, definition=broken)
    try:
        ended = execute(shop, given)
    finally:
        states.update_state_machine(stateMachineArn=machine, definition=sound)
    assert (ended["status"], ended["error"]) == ("FAILED", "JobFailed")
    assert cause in ended["cause"]
    history = states.get_execution_history(executionArn=ended["executionArn"])["events"]
    entered = [each for each in history if each["type"] == "TaskStateEntered"]
    assert entered[-1]["stateEnteredEventDetails"]["name"] == last_task
    assert execute(shop, given)["status"] == "SUCCEEDED"


def alarm_state(shop, metric):
    alarms = shop.aws.client("cloudwatch").describe_alarms()["MetricAlarms"]
    return next(each["StateValue"] for each in alarms if each["MetricName"] == metric)


def execute(shop, given):
    states = shop.aws.client("stepfunctions")
    machine = shop.consumer.manifest.jobs
    arn = states.start_execution(stateMachineArn=machine, input=json.dumps(given))["executionArn"]
    Execution(shop.consumer, arn, Request(operation=Operation(given["operation"]))).wait()
    return states.describe_execution(executionArn=arn)

"""The sweeper, as a template, on fakes, and deployed to the local stack."""

import json
import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from aws_cdk import BootstraplessSynthesizer, Stack, Tags
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk.assertions import Template

from lambda_handlers.sweeper import handler as sweeper
from stream_constructs import AlarmOptions, Handler, StreamTable, recipes
from stream_constructs.cdk.monitoring import sweeper as construct
from stream_constructs.operations.deployed.consumer import find_consumer
from stream_constructs.operations.letters.store import Letters
from stream_constructs.protocol.manifest import SWEEPER_ID
from stream_constructs.testing import SimulatedClock, TableStream
from tests.local.test_local_stack import eventually
from tests.support.cdk import nag_findings, table_props
from tests.support.deployed import deploy
from tests.support.fake_s3 import FakeS3


def add_table(stack, id, handler=None, **options):
    return StreamTable(
        stack, id, table_props=table_props(), handler=handler or recipes.ChangeLog(), **options
    )


def of_sweepers(stack, type):
    found = Template.from_stack(stack).find_resources(type)
    return [each["Properties"] for id, each in found.items() if id.startswith(SWEEPER_ID)]


def watched(rule):
    (target,) = rule["Targets"]
    return [part["Ref"][0] for part in target["Input"]["Fn::Join"][1] if "Bucket" in str(part)]


def test_a_stacks_consumers_share_one_that_cannot_read_a_letter(app, stack):
    for id in "AB":
        add_table(stack, id)
    add_table(stack, "C", alarms=AlarmOptions(dead_letters=None))

    assert list(map(watched, of_sweepers(stack, "AWS::Events::Rule"))) == [["A", "B"]]
    (policy,) = of_sweepers(stack, "AWS::IAM::Policy")
    assert [(s["Action"], len(s["Resource"])) for s in policy["PolicyDocument"]["Statement"]] == [
        ("s3:ListBucket", 2),
        (["sqs:GetQueueAttributes", "sqs:SendMessage"], 2),
    ]
    assert not [each for each in nag_findings(app) if SWEEPER_ID in each]


def test_a_full_one_is_joined_by_another(stack, monkeypatch):
    monkeypatch.setattr(construct, "_MOST_CONSUMERS", 2)
    for id in "ABC":
        add_table(stack, id)
    assert list(map(watched, of_sweepers(stack, "AWS::Events::Rule"))) == [["A", "B"], ["C"]]


def test_its_role_has_the_boundary_and_tags_that_were_put_on_its_consumer(stack):
    table = add_table(stack, "A")
    for scope, name in (stack, "wide"), (table, "narrow"):
        boundary = iam.ManagedPolicy.from_managed_policy_name(stack, name, name)
        iam.PermissionsBoundary.of(scope).apply(boundary)
    Tags.of(table).add("team", "shop")

    (role,) = of_sweepers(stack, "AWS::IAM::Role")
    assert "narrow" in str(role["PermissionsBoundary"])
    assert role["Tags"] == [{"Key": "team", "Value": "shop"}]


def test_the_report_for_a_precreated_role_names_each_resource(app, stack):
    roles = {f"Shop/{id}/Function/Role": "ours" for id in ("A/Consumer", "B/Consumer", SWEEPER_ID)}
    iam.Role.customize_roles(stack, use_precreated_roles=roles)
    for id in "AB":
        add_table(stack, id)

    report = json.loads(Path(app.synth().directory, "iam-policy-report.json").read_text())
    (needs,) = [each for each in report["roles"] if SWEEPER_ID in each["roleConstructPath"]]
    named = re.findall(r"(\w)/Consumer/DeadLetters/(\w+)", str(needs))
    assert named == [(id, part) for part in ("Bucket", "Queue") for id in "AB"]


def test_it_needs_no_asset(app):
    stack = Stack(app, "Plain", synthesizer=BootstraplessSynthesizer())
    function = lambda_.Function.from_function_attributes(
        stack,
        "Existing",
        function_arn=f"arn:aws:lambda:{stack.region}:{stack.account}:function:mine",
        role=iam.Role.from_role_name(stack, "Role", "mine"),
    )
    add_table(stack, "A", Handler.from_function(function))
    (created,) = of_sweepers(stack, "AWS::Lambda::Function")
    assert "def handler" in created["Code"]["ZipFile"]


class Queue:
    def __init__(self, visible=0, in_hand=0):
        self.counts, self.keys = [visible, in_hand], []

    def get_queue_attributes(self, *, AttributeNames, **_):  # noqa: N803
        return {"Attributes": dict(zip(AttributeNames, map(str, self.counts), strict=True))}

    def send_message(self, *, MessageBody, **_):  # noqa: N803
        self.keys.append(json.loads(MessageBody)["detail"]["object"]["key"])
        self.counts[0] += 1


@pytest.fixture
def sweep(monkeypatch):
    clock = SimulatedClock(time.time() - 3600)
    s3 = FakeS3(clock, keys_per_page=2)  # S3 may give fewer than it is asked for
    bucket = s3.add_bucket("b")
    bucket["notes/old"], bucket["letters/folder/"] = b"{}", b""
    for name in "cba":
        bucket[f"letters/{name}"] = b"{}"
        clock.sleep(1190)
    bucket["letters/being-announced"] = b"{}"

    def sweep(queue, *buckets):
        monkeypatch.setattr(sweeper, "boto3", SimpleNamespace(client={"s3": s3, "sqs": queue}.get))
        consumers = [[bucket, "q"] for bucket in buckets]
        sweeper.handler(
            {"prefix": "letters/", "overdue_seconds": 300, "consumers": consumers}, None
        )

    return sweep


@pytest.mark.parametrize(
    ("counts", "announced"), [((0, 0), "cba"), ((1, 1), "c"), ((3, 0), ""), ((4, 0), "")]
)
def test_the_oldest_letters_make_up_the_count_once(sweep, counts, announced):
    queue = Queue(*counts)
    for _ in range(2):
        sweep(queue, "b")
    assert queue.keys == [f"letters/{name}" for name in announced]


def test_one_consumers_failure_does_not_stop_the_rest(sweep):
    queue = Queue()
    with pytest.raises(Exception, match="NoSuchBucket"):
        sweep(queue, "gone", "b")
    assert len(queue.keys) == 3


@pytest.mark.e2e
def test_deployed_it_announces_an_overlooked_letter_until_that_is_discarded(local_aws, tmp_path):
    source = "from examples.change_log import ChangeLogStack; ChangeLogStack(app, 'Log')"
    deploy(local_aws, tmp_path, source)
    aws = local_aws.connect()
    consumer, sqs, events = find_consumer(aws, "Log/Notes"), aws.client("sqs"), aws.client("events")
    queue = {"QueueUrl": consumer.manifest.queue}
    (rule,) = [each for each in events.list_rules()["Rules"] if each.get("ScheduleExpression")]
    (target,) = events.list_targets_by_rule(Rule=rule["Name"])["Targets"]

    def messages():
        found = sqs.get_queue_attributes(**queue, AttributeNames=["All"])["Attributes"]
        return int(found["ApproximateNumberOfMessages"])

    def sweep():
        event = json.dumps(json.loads(target["Input"]) | {"overdue_seconds": 0})
        reply = aws.invoker().invoke(FunctionName=target["Arn"], Payload=event)
        assert "FunctionError" not in reply, reply["Payload"].read()
        return messages()

    letters = Letters(consumer)
    letters.park("backfill", TableStream().put({"pk": "a"}).raw, "broken")
    eventually(messages)
    assert sweep() == 1
    sqs.purge_queue(**queue)
    assert (messages(), sweep(), sweep()) == (0, 1, 1)
    letters.discard(list(letters.listing()))
    assert (messages(), sweep()) == (0, 0)

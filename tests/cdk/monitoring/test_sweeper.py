"""The sweeper, as a template, on fakes, and deployed to the local stack."""

import itertools
import json
import re
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from aws_cdk import BootstraplessSynthesizer, Stack, Tags
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk.assertions import Template

from lambda_handlers.sweeper import handler as sweeper
from stream_constructs import AlarmOptions, Handler, StreamTable, recipes
from stream_constructs.cdk.monitoring import sweeper as construct
from stream_constructs.local import alarms as local_alarms
from stream_constructs.local.patches.metrics import METRICS_FILE
from stream_constructs.operations.deployed.consumer import find_consumer
from stream_constructs.operations.letters.store import Letters
from stream_constructs.protocol.manifest import SWEEPER_ID
from stream_constructs.testing import SimulatedClock, TableStream
from stream_constructs.testing.alarms import ALARM, INSUFFICIENT_DATA, next_state
from stream_constructs.testing.metrics import Metric, Metrics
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


def test_its_one_alarm_is_among_its_first_consumers(stack):
    first, second = (add_table(stack, id).consumer for id in "AB")
    (alarm,) = of_sweepers(stack, "AWS::CloudWatch::Alarm")
    assert (
        alarm["AlarmActions"] == alarm["OKActions"] == [stack.resolve(first.alarm_topic.topic_arn)]
    )
    assert alarm["Dimensions"][0]["Value"]["Ref"].startswith(SWEEPER_ID)
    assert first.alarms.keys() - second.alarms.keys() == {"Sweeper"}


def minutes_in_alarm(stack, errors_at):
    """Sweep for ten hours. `errors_at` gives the `Errors` of each try, by the sweep's minute."""
    add_table(stack, "A")
    (alarm,) = of_sweepers(stack, "AWS::CloudWatch::Alarm")
    alarm["Dimensions"] = []
    metrics, state, firing = Metrics(), INSUFFICIENT_DATA, []
    for sweep in range(15, 600, 15):
        for retry, errors in enumerate(errors_at(sweep)):
            at = (sweep + retry) * 60
            metrics.put(Metric.of("AWS/Lambda", "Errors"), errors, stamped=at, arrives=at + 120)
    for minute in range(600):
        state = next_state(alarm, state, metrics, now=minute * 60)
        if state == ALARM:
            firing.append(minute)
    return firing


@pytest.mark.parametrize("errors", [[1, 1, 1], []], ids=["failing", "not run"])
@pytest.mark.parametrize("since", [0, 180])
def test_two_hours_without_a_sweep_raise_the_alarm_until_one_succeeds(stack, errors, since):
    firing = minutes_in_alarm(stack, lambda minute: errors if since < minute < 450 else [0])
    assert firing == list(range(firing[0], 452))
    assert since + 120 <= firing[0] <= since + 135


@pytest.mark.parametrize(
    "errors_at",
    [
        lambda minute: [0] if minute >= 60 else [],
        lambda minute: [1, 1, 1] if minute in (15, 300) else [0],
        lambda minute: [1, 0],
    ],
    ids=["a slow first deploy", "a failed sweep", "failures that a retry mends"],
)
def test_ordinary_life_raises_none(stack, errors_at):
    assert minutes_in_alarm(stack, errors_at) == []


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


def test_its_alarm_does_not_fire_on_the_local_stack_whose_alarms_outrun_schedules(
    stack, tmp_path, monkeypatch
):
    add_table(stack, "A")
    (alarm,) = of_sweepers(stack, "AWS::CloudWatch::Alarm")
    described = alarm | {"AlarmName": "it", "StateValue": INSUFFICIENT_DATA, "Dimensions": []}
    aws = Mock()
    cloudwatch = aws.client.return_value
    cloudwatch.get_paginator().paginate().search.return_value = [described]
    (tmp_path / METRICS_FILE).touch()
    local, hours = local_alarms.LocalAlarms(aws, Mock(), tmp_path), itertools.count(step=3)
    monkeypatch.setattr(local_alarms, "_fast_time", lambda: next(hours) * 3600)
    local.declare("it", alarm)
    local.evaluate()
    cloudwatch.set_alarm_state.assert_not_called()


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

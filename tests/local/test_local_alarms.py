"""An outage on the local stack, as its operator and a subscriber to its alarms see it."""

import json

import pytest
from click.testing import CliRunner

from stream_constructs.cli import main
from stream_constructs.local.local_aws import LocalAws
from stream_constructs.local.observer import Observer
from stream_constructs.operations.deployed.consumer import find_consumer
from tests.local.test_local_stack import eventually
from tests.support.deployed import deploy

pytestmark = pytest.mark.e2e

HANDLER = """
import boto3
from stream_constructs.runtime import TransientError, each_change

dynamodb = boto3.client("dynamodb")

def print_label():
    raise ValueError("jammed " * 1000)

@each_change
def handler(change):
    fault = dynamodb.get_item(TableName="broken", Key=change.keys.raw).get("Item", {})
    if change.keys["pk"] == "bad" or "jammed" in fault:
        print_label()
    if fault:
        raise TransientError("the printer is off")
"""

APP = """
from aws_cdk import Duration, Stack, aws_dynamodb as dynamodb, aws_iam as iam, aws_sqs as sqs
from aws_cdk import aws_sns_subscriptions as subscriptions
from stream_constructs import AlarmOptions, Handler, StreamTable, recipes
from tests.support.cdk import key, table_props

stack = Stack(app, "Shop")
orders = StreamTable(
    stack,
    "Orders",
    table_props=table_props(table_name="orders"),
    handler=Handler.from_asset("shipping", "orders.handler"),
    alarms=AlarmOptions(lag=Duration.seconds(15)),
)
broken = dynamodb.TableV2(stack, "Broken", table_name="broken", partition_key=key())
broken.grant_read_data(orders.consumer)
pager = sqs.Queue(stack, "Pager", queue_name="pager")
orders.alarm_topic.add_subscription(subscriptions.SqsSubscription(pager))
quiet = StreamTable(
    stack,
    "Quiet",
    table_props=table_props(),
    handler=recipes.ChangeLog(),
    alarms=AlarmOptions(lag=Duration.seconds(15), not_polling=Duration.minutes(10)),
)
operator = iam.Role(stack, "Operator", role_name="operator", assumed_by=iam.AccountRootPrincipal())
for table in (orders, quiet):
    table.consumer.grant_operate(operator)
"""


class Shop(Observer):
    def __init__(self):
        self.logs, self._told = [], []

    def invoked(self, consumer, changes, reply):
        self.logs.append("\n".join(reply.own_log))

    def connect(self, local):
        self.aws = aws = local.connect()
        self.dynamodb, self._sqs = aws.client("dynamodb"), aws.client("sqs")
        role = "arn:aws:iam::000000000000:role/operator"
        keys = aws.client("sts").assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
        self._variables = local.variables | {
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"],
        }

    def run(self, command):
        return CliRunner().invoke(main, command, env=self._variables, catch_exceptions=False).stdout

    def status(self, name="Shop/Orders"):
        return json.loads(self.run(f"status {name} --json"))[0]

    def sweep(self):
        """Run the sweeper as its schedule would, though the letters are not yet overdue."""
        events = self.aws.client("events")
        (rule,) = [each for each in events.list_rules()["Rules"] if each.get("ScheduleExpression")]
        (target,) = events.list_targets_by_rule(Rule=rule["Name"])["Targets"]
        event = json.dumps(json.loads(target["Input"]) | {"overdue_seconds": 0})
        self.aws.invoker().invoke(FunctionName=target["Arn"], Payload=event)

    def forget_pages(self):
        self._told.clear()

    def was_told(self, state, metric):
        url = self._sqs.get_queue_url(QueueName="pager")["QueueUrl"]
        for message in self._sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get(
            "Messages", []
        ):
            self._told.append(json.loads(json.loads(message["Body"])["Message"]))
            self._sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return any(
            (each["NewStateValue"], each["Trigger"]["MetricName"]) == (state, metric)
            and "ALARM" in (state, each["OldStateValue"])
            for each in self._told
        )


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder, shop = tmp_path_factory.mktemp("shop"), Shop()
    (folder / "shipping").mkdir()
    (folder / "shipping/orders.py").write_text(HANDLER)
    with LocalAws(observer=shop) as local:
        deploy(local, folder, APP)
        shop.connect(local)
        yield shop


def test_a_bad_item_shows_its_whole_traceback_and_pages_until_it_is_discarded(shop):
    shop.dynamodb.put_item(TableName="orders", Item={"pk": {"S": "bad"}})
    eventually(lambda: shop.was_told("ALARM", "ApproximateNumberOfMessagesVisible"))
    assert any("Traceback" in log and "in print_label" in log for log in shop.logs)
    assert "it has dead letters (ValueError: jammed" in shop.run("status Shop/Orders")

    (letter,) = json.loads(shop.run("dlq list Shop/Orders --json"))["letters"]
    shop.run(f"dlq discard Shop/Orders {letter['id']} --yes")
    eventually(lambda: shop.was_told("OK", "ApproximateNumberOfMessagesVisible"))


def test_a_letter_that_only_the_sweeper_announced_pages_until_it_is_redriven(shop):
    consumer, s3 = find_consumer(shop.aws, "Shop/Orders"), shop.aws.client("s3")
    bucket, depth = {"Bucket": consumer.manifest.bucket}, "ApproximateNumberOfMessagesVisible"
    item = {"pk": {"S": "overlooked"}}
    # As in a bucket's first minutes.
    s3.put_bucket_notification_configuration(**bucket, NotificationConfiguration={})
    shop.dynamodb.put_item(TableName="broken", Item=item | {"jammed": {"BOOL": True}})
    shop.dynamodb.put_item(TableName="orders", Item=item)
    eventually(lambda: shop.status()["dead_letters"])
    announcing = {"EventBridgeConfiguration": {}}
    s3.put_bucket_notification_configuration(**bucket, NotificationConfiguration=announcing)
    assert "Messages" not in shop.aws.client("sqs").receive_message(
        QueueUrl=consumer.manifest.queue, WaitTimeSeconds=1
    )

    shop.forget_pages()
    shop.sweep()
    eventually(lambda: shop.was_told("ALARM", depth))
    assert len(json.loads(shop.run("dlq list Shop/Orders --json"))["letters"]) == 1

    shop.dynamodb.delete_item(TableName="broken", Key=item)
    assert json.loads(shop.run("dlq redrive Shop/Orders --yes --json"))["delivered"] == 1
    shop.sweep()
    eventually(lambda: shop.was_told("OK", depth))
    assert shop.status()["healthy"]


def test_an_outage_and_a_pause_each_raise_only_their_own_consumers_alarms(shop):
    item = {"pk": {"S": "held"}}
    for table in ("broken", "orders"):
        shop.dynamodb.put_item(TableName=table, Item=item)
    shop.run("pause Shop/Quiet --yes")
    eventually(lambda: shop.was_told("ALARM", "FailedInvokeEventCount"))
    eventually(lambda: shop.was_told("ALARM", "IteratorAge"))
    status = shop.status()
    assert status["outage"]["cause"] == "TransientError: the printer is off"
    assert (status["lag_seconds"] >= 15, status["subscribers"]) == (True, 1)
    assert any("changes arrive late" in alarm for alarm in status["alarms"])

    shop.dynamodb.delete_item(TableName="broken", Key=item)
    eventually(lambda: shop.status("Shop/Quiet")["alarms"])
    (alarm,) = shop.status("Shop/Quiet")["alarms"]
    assert "the stream is not being read" in alarm
    assert "nobody is subscribed" in shop.run("status Shop/Quiet")
    shop.run("resume Shop/Quiet --yes")
    eventually(lambda: shop.status("Shop/Quiet")["healthy"])
    eventually(lambda: shop.was_told("OK", "FailedInvokeEventCount"))
    assert not shop.was_told("ALARM", "PolledEventCount")

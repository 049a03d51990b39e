"""FanOut and Aggregates on the local stack, with roles enforced. One deployment serves both."""

import json
from decimal import Decimal

import pytest

from stream_constructs.operations.deployed.consumer import find_consumer
from stream_constructs.runtime.values import decode_item, encode_item
from tests.operations.running import drift, repair
from tests.support.deployed import dead_letters, deploy, outputs

pytestmark = pytest.mark.e2e

APP = """
from aws_cdk import CfnOutput, aws_events as events, aws_events_targets as targets
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns, aws_sns_subscriptions as subs, aws_sqs as sqs
from examples.aggregates import AggregatesStack
from examples.fan_out import FanOutStack
from stream_constructs import recipes

stack = FanOutStack(app, "FanOut")
bus, large = events.EventBus(stack, "Bus"), sqs.Queue(stack, "Large")
pattern = events.EventPattern(source=["shop"], detail={"attributes": {"status": ["LARGE"]}})
events.Rule(stack, "Rule", event_bus=bus, event_pattern=pattern, targets=[targets.SqsQueue(large)])
handler = recipes.FanOut(bus, source="shop", attributes="status")
stack.node.find_child("Orders").add_consumer("Events", handler=handler)
CfnOutput(stack, "LargeQueue", value=large.queue_url)

stack = AggregatesStack(app, "Aggregates")
orders = stack.node.find_child("Orders")
CfnOutput(stack, "Bucket", value=orders.consumer.dead_letter_bucket.bucket_name)
topic = sns.Topic(stack, "Topic", master_key=kms.Key(stack, "Key"))
plain = sqs.Queue(stack, "Plain")
topic.add_subscription(subs.SqsSubscription(plain, raw_message_delivery=True))
orders.add_consumer("Publish", handler=recipes.FanOut(topic))
CfnOutput(stack, "PlainQueue", value=plain.queue_url)
"""


class Deployed:
    def __init__(self, local_aws, stack):
        self.aws = local_aws.connect()
        self.outputs = outputs(self.aws, stack)
        self.wait = local_aws.wait_until_idle
        self._dynamodb = self.aws.client("dynamodb")

    def put(self, **item):
        self._dynamodb.put_item(TableName=self.outputs["OrdersTable"], Item=encode_item(item))

    def delete(self, **keys):
        self._dynamodb.delete_item(TableName=self.outputs["OrdersTable"], Key=encode_item(keys))

    def totals(self):
        self.wait()
        rows = map(decode_item, self._dynamodb.scan(TableName=self.outputs["TotalsTable"])["Items"])
        return {row["group"]: (row["count"], row["sums"]) for row in rows}

    def received(self, name):
        self.wait()
        sqs, url, bodies = self.aws.client("sqs"), self.outputs[f"{name}Queue"], []
        while got := sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages"):
            for message in got:
                bodies.append(json.loads(message["Body"], parse_float=Decimal))
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return bodies


@pytest.fixture(scope="module")
def stacks(local_aws, tmp_path_factory):
    deploy(local_aws, tmp_path_factory.mktemp("app"), APP)
    return {name: Deployed(local_aws, name) for name in ("FanOut", "Aggregates")}


def test_each_subscriber_gets_what_it_asked_for_in_order(stacks):
    shop = stacks["FanOut"]
    shop.put(id="ü 1", status="NEW")
    shop.put(id="ü 1", status="PAID")
    shop.put(id="ü 1", status="PAID", text="x" * 350_000)
    shop.delete(id="ü 1")
    assert [(m["kind"], m["truncated"]) for m in shop.received("Audit")] == [
        ("INSERT", False),
        ("MODIFY", False),
        ("MODIFY", True),
        ("REMOVE", True),
    ]
    assert [m["new"] for m in shop.received("Shipping")] == [{"id": "ü 1", "status": "PAID"}]
    assert [m["keys"] for m in shop.received("Cleanup")] == [{"id": "ü 1"}]


def test_a_rule_matches_an_event_with_every_digit(stacks):
    shop = stacks["FanOut"]
    shop.put(id="2", status="LARGE", amount=10**37 + 1, blob=b"\xff")
    (event,) = shop.received("Large")
    new = {"id": "2", "status": "LARGE", "amount": str(10**37 + 1), "blob": "/w=="}
    assert (event["detail-type"], event["detail"]["new"]) == ("Item Changed", new)


def test_totals_stay_exact_and_an_encrypted_topic_hears_of_it(stacks):
    shop = stacks["Aggregates"]
    new, paid = '{"region":"eu","status":"NEW"}', '{"region":"eu","status":"PAID"}'
    long = Decimal("123456789012345678901234567890123456.78")
    shop.put(id="long", region="eu", status="NEW", amount=long)
    for n in range(120):
        shop.put(id=str(n), region="eu", status="PAID", amount=Decimal("0.1"))
    assert shop.totals() == {new: (1, {"amount": long}), paid: (120, {"amount": 12})}

    shop.put(id="long", region="eu", status="PAID", amount=long)
    shop.delete(id="0")
    exact = Decimal("123456789012345678901234567890123468.68")
    assert shop.totals() == {paid: (120, {"amount": exact})}
    assert len(shop.received("Plain")) == 123

    shop.put(id="text", region="eu", status="PAID", amount="ten")
    assert shop.totals() == {paid: (121, {"amount": exact})}
    assert [c.keys["id"] for c in dead_letters(shop.aws, shop.outputs["Bucket"])] == ["text"]


def test_spread_writes_and_a_repair_of_the_totals_are_within_the_functions_role(stacks):
    shop = stacks["Aggregates"]
    consumer = find_consumer(shop.aws, "Aggregates/Orders/Consumer")
    shop.delete(id="text")
    functions, mapping = shop.aws.client("lambda"), consumer.manifest.mapping
    functions.update_event_source_mapping(UUID=mapping, Enabled=False)  # so one long batch comes
    for n in range(450):
        shop.put(id=f"us-{n}", region="us", status="NEW", amount=1)
    functions.update_event_source_mapping(UUID=mapping, Enabled=True)
    right = shop.totals()
    assert right['{"region":"us","status":"NEW"}'] == (450, {"amount": 450})
    group = '{"region":"eu","status":"PAID"}'
    shop.aws.client("dynamodb").delete_item(
        TableName=shop.outputs["TotalsTable"], Key={"group": {"S": group}}
    )

    assert drift(consumer) == [("missing", group)]
    assert repair(consumer).sent == 1
    assert shop.totals() == right

"""The example, deployed to the local stack with its roles enforced, into a real PostgreSQL."""

import json
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from unittest.mock import ANY

import psycopg
import pytest

from stream_constructs.local.local_aws import LocalAws
from stream_constructs.operations.deployed.consumer import find_consumer
from stream_constructs.runtime.values import encode_item
from tests.operations.running import drift, repair
from tests.support.data_api import DataApi
from tests.support.deployed import deploy, outputs

pytestmark = [pytest.mark.e2e, pytest.mark.servers]


class Shop:
    def __init__(self, local_aws, database, data_api):
        self.aws, self.database, self.data_api = local_aws.connect(), database, data_api
        self.table = outputs(self.aws, "Warehouse")["OrdersTable"]
        listed = self.aws.client("cloudformation").list_stack_resources(StackName="Warehouse")
        ids = {
            r["LogicalResourceId"][:-8]: r["PhysicalResourceId"]
            for r in listed["StackResourceSummaries"]
        }
        self.bucket = ids["OrdersConsumerLoaderBucket"]
        self.queue = ids["OrdersConsumerLoaderQueue"]
        self.dead_letters = ids["OrdersConsumerLoaderDeadLetters"]

    def put(self, **item):
        self.aws.client("dynamodb").put_item(TableName=self.table, Item=encode_item(item))

    def delete(self, **key):
        self.aws.client("dynamodb").delete_item(TableName=self.table, Key=encode_item(key))

    def files(self):
        listed = self.aws.client("s3").list_objects_v2(Bucket=self.bucket)
        return [each["Key"] for each in listed.get("Contents", [])]

    def query(self, sql):
        try:
            return self.database.execute(sql).fetchall()
        except psycopg.errors.UndefinedTable:
            return None


@pytest.fixture(scope="module")
def shop(postgres, tmp_path_factory):
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute("CREATE DATABASE shop")
    data_api = DataApi(postgres)
    with (
        psycopg.connect(postgres, dbname="shop", autocommit=True) as database,
        LocalAws(stand_ins={"RDS_DATA": data_api}) as local_aws,
    ):
        source = "from examples.warehouse import WarehouseStack; WarehouseStack(app, 'Warehouse')"
        deploy(local_aws, tmp_path_factory.mktemp("app"), source)
        yield Shop(local_aws, database, data_api)


def eventually(read, expected):
    give_up = time.monotonic() + 90
    while (found := read()) != expected:
        assert time.monotonic() < give_up, f"still {found!r}"
        time.sleep(0.2)
    return found


def test_changes_reach_postgresql_through_firehose_s3_and_a_paused_cluster(shop):
    shop.data_api.resuming_calls = 3
    shop.put(id="1", status="NEW", total=Decimal("0.1"), lines=[{"sku": "it's :rows"}])
    shop.put(id="2", status="NEW", total="free")
    shop.put(id="3", status="NEW")
    eventually(lambda: shop.query("SELECT count(*) FROM orders"), [(3,)])

    shop.put(id="1", status="PAID\0", total=10**37 + 1, lines=[{"sku": "it's :rows"}])
    shop.delete(id="3")

    eventually(
        lambda: shop.query("SELECT id, status, total, lines, _unconverted FROM orders ORDER BY id"),
        [
            ("1", "PAID␀0", 10**37 + 1, [{"sku": "it's :rows"}], None),
            ("2", "NEW", None, None, {"total": "free"}),
        ],
    )
    eventually(shop.files, [])


def test_the_loader_answers_a_verify_and_a_repair_goes_through_firehose(shop):
    shop.put(id="edited", status="NEW")
    status = "SELECT status FROM orders WHERE id = 'edited'"
    eventually(lambda: shop.query(status), [("NEW",)])
    shop.database.execute("UPDATE orders_rows SET status = 'WRONG' WHERE id = 'edited'")
    consumer = find_consumer(shop.aws, "Warehouse/Orders")

    assert drift(consumer, wait=1) == [("different", "edited")]
    repair(consumer)
    eventually(lambda: shop.query(status), [("NEW",)])


@pytest.mark.parametrize("way", ["move the message", "copy the file in place", "sweep"])
def test_a_file_that_the_loader_gave_up_on_is_kept_and_can_be_loaded(shop, way):
    sqs, s3 = shop.aws.client("sqs"), shop.aws.client("s3")
    shop.put(id=way, status="NEW")
    status = f"SELECT status FROM orders WHERE id = '{way}'"
    eventually(lambda: shop.query(status), [("NEW",)])
    eventually(shop.files, [])
    # Ten attempts six minutes apart would take an hour.
    attributes = sqs.get_queue_attributes(QueueUrl=shop.queue, AttributeNames=["RedrivePolicy"])
    policy = json.loads(attributes["Attributes"]["RedrivePolicy"]) | {"maxReceiveCount": 1}
    sqs.set_queue_attributes(
        QueueUrl=shop.queue,
        Attributes={"VisibilityTimeout": "2", "RedrivePolicy": json.dumps(policy)},
    )
    shop.database.execute(
        "ALTER TABLE orders_rows ADD CONSTRAINT mine CHECK (status <> 'ODD') NOT VALID"
    )

    shop.put(id=way, status="ODD")
    (key,) = eventually(shop.files, [ANY])

    def given_up():
        # On a busy machine, an earlier file may have taken over two seconds to load.
        received = sqs.receive_message(QueueUrl=shop.dead_letters).get("Messages", [])
        return [each for each in received if key in each["Body"]]

    (message,) = eventually(given_up, [ANY])

    shop.database.execute("ALTER TABLE orders_rows DROP CONSTRAINT mine")
    sqs.delete_message(QueueUrl=shop.dead_letters, ReceiptHandle=message["ReceiptHandle"])
    if way == "move the message":
        # What StartMessageMoveTask does; MiniStack lacks it.
        sqs.send_message(QueueUrl=shop.queue, MessageBody=message["Body"])
    elif way == "sweep":
        later = datetime.now(UTC) + timedelta(minutes=15)
        sweep = {"sweep": shop.bucket, "time": f"{later:%FT%TZ}"}
        sqs.send_message(QueueUrl=shop.queue, MessageBody=json.dumps(sweep))
    else:
        file = {"Bucket": shop.bucket, "Key": key}
        s3.copy_object(**file, CopySource=file, MetadataDirective="REPLACE")

    eventually(lambda: shop.query(status), [("ODD",)])
    eventually(shop.files, [])

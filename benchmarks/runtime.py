"""A user's own handler: `each_change` beside Powertools."""

import json
import multiprocessing
import os
import runpy
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)
from aws_lambda_powertools.utilities.data_classes.dynamo_db_stream_event import DynamoDBRecord

from benchmarks.peers import client, each_record, each_record_pooled
from benchmarks.results import Comparison, Result
from benchmarks.steady import POOL_SIZES, fastest
from benchmarks.timing import Context, Handler, race
from benchmarks.workloads import Event, large, order, tiny, updates
from stream_constructs.protocol.records import through_relay
from stream_constructs.runtime import Change, each_change, entry
from stream_constructs.runtime.invocation import Invocation
from stream_constructs.runtime.surroundings import CONSUMER_VARIABLE
from stream_constructs.testing.table_stream import STREAM_ARN

_RELAY_ARN = "arn:aws:kinesis:us-east-1:000000000000:stream/relay"
_SUCCESS = '{"batchItemFailures": []}'


@each_change
def read_images(change: Change) -> None:
    _ = change.old.to_dict(), change.new.to_dict()


def _peer_reads_images(record: DynamoDBRecord) -> None:
    data = record.dynamodb
    _ = data.old_image, data.new_image


def _peer_behind_relay() -> Handler:
    def read(record: dict[str, dict[str, str]]) -> None:
        _peer_reads_images(DynamoDBRecord(json.loads(b64decode(record["kinesis"]["data"]))))

    processor = BatchProcessor(EventType.KinesisDataStreams)
    return lambda event, context: process_partial_response(event, read, processor, context)


def invocations() -> Iterator[Result]:
    """A whole invocation, from the event's text to the reply's, on small and large batches."""
    orders = updates(order, 1_000)
    cases = {
        "1 order": updates(order, 1),
        "1,000 orders": orders,
        "10,000 tiny items": updates(tiny, 10_000),
        "7 items of 400 KB": updates(large, 7),
        "1,000 relayed orders": {
            "Records": [through_relay(each, _RELAY_ARN) for each in orders["Records"]]
        },
    }
    for name, event in cases.items():
        # A process of its own, since a function reads its variables only once.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            yield Comparison(f"CPU for an invocation with {name}", *pool.apply(_race, [event]))


def _race(event: Event) -> list[float]:
    is_relayed = "kinesis" in event["Records"][0]
    consumer = {"stream": _RELAY_ARN if is_relayed else STREAM_ARN, "bucket": "b", "allowance": 900}
    variables = {
        CONSUMER_VARIABLE: json.dumps(consumer),
        entry.HANDLER_VARIABLE: f"{__name__}.read_images",
    }
    with mock.patch.dict(os.environ, variables):
        ours = runpy.run_path(entry.__file__)["handler"]
        assert Invocation(print, event, Context()).parks
    peer = _peer_behind_relay() if is_relayed else each_record(_peer_reads_images)
    text = json.dumps(event)
    best = race(partial(_as_lambda, ours, text), partial(_as_lambda, peer, text), seconds=1.5)
    return [each.cpu for each in best]


def _as_lambda(handler: Handler, text: str) -> None:
    assert json.dumps(handler(json.loads(text), Context())) == _SUCCESS


def overlap() -> Iterator[Result]:
    """A 10 ms call for each record, with each item's order kept."""
    event = updates(order, 500, items=250)

    def wait(_: int) -> Callable[[object], None]:
        return lambda _: time.sleep(0.01)

    def our_put(threads: int) -> Callable[[Change], object]:
        dynamodb = client("dynamodb", threads)
        return lambda change: dynamodb.put_item(TableName="seen", Item=change.keys.raw)

    def their_put(threads: int) -> Callable[[DynamoDBRecord], object]:
        dynamodb = client("dynamodb", threads)
        return lambda record: dynamodb.put_item(TableName="seen", Item=record["dynamodb"]["Keys"])

    for name, our_call, their_call, sizes in (
        ("wait", wait, wait, (256, 128, 64)),
        ("boto3 `PutItem`", our_put, their_put, POOL_SIZES),
    ):
        ours, _ = fastest(lambda n, c=our_call: each_change(concurrency=n)(c(n)), event, sizes)
        theirs, _ = fastest(lambda n, c=their_call: each_record_pooled(c(n), n), event, sizes)
        mine, peer = race(ours, theirs, seconds=2)
        yield Comparison(f"A 10 ms {name} for each of 500 records", mine.wall, peer.wall)

"""A user's own handler: `each_change` beside Powertools' `BatchProcessor`."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial

from aws_lambda_powertools.utilities.data_classes.dynamo_db_stream_event import DynamoDBRecord

from benchmarks.peers import client, each_record, each_record_pooled
from benchmarks.results import Comparison, Result, duration, megabytes, table, times
from benchmarks.steady import fastest
from benchmarks.timing import Handler, invocation, peak_memory, race
from benchmarks.workloads import Event, order, shapes, tiny, updates
from stream_constructs.runtime import Change, each_change


@each_change
def _ours_in_full(change: Change) -> None:
    _ = change.old.to_dict(), change.new.to_dict()


@each_change
def _ours_one(change: Change) -> None:
    _ = change.new["total"]


@each_record
def _peer_in_full(record: DynamoDBRecord) -> None:
    data = record.dynamodb
    _ = data.old_image, data.new_image


@each_record
def _peer_one(record: DynamoDBRecord) -> None:
    _ = record.dynamodb.new_image["total"]


_HANDLERS = _ours_in_full, _peer_in_full, _ours_one, _peer_one


def records() -> Iterator[Result]:
    """CPU for each record, on every shape of batch."""
    event = updates(order, 1000)
    text = json.dumps(event)
    full, peer_full, one, peer_one = _per_record(event, seconds=2)
    yield Comparison("CPU per record, both images read", full, peer_full)
    yield Comparison("CPU per record, one attribute read", one, peer_one)

    whole = race(*(partial(_from_text, handler, text) for handler in _HANDLERS), seconds=2)
    parsing = race(partial(json.loads, text))[0]
    full, peer_full, one, peer_one, alone = (t.cpu / 1000 for t in (*whole, parsing))
    yield table(
        "invocation",
        ["CPU per record, with parsing the event", "Ours", "Powertools", "Peer / ours"],
        [
            ["Both images read", duration(full), duration(peer_full), times(peer_full / full)],
            ["One attribute read", duration(one), duration(peer_one), times(peer_one / one)],
            ["Parsing alone", duration(alone), duration(alone), ""],
        ],
    )

    rows = []
    for name, event in shapes().items():
        full, peer_full, one, peer_one = _per_record(event, seconds=0.5)
        rows.append(
            [name, duration(full), times(peer_full / full), duration(one), times(peer_one / one)]
        )
    header = ["Batch", "Both images", "Peer / ours", "One attribute", "Peer / ours"]
    yield table("record-shapes", header, rows)

    yield table(
        "record-memory",
        ["Memory beyond the event", "Ours", "Powertools"],
        (
            [f"{count:,} tiny items"]
            + [megabytes(peak_memory(invocation(h, updates(tiny, count)))) for h in _HANDLERS[:2]]
            for count in (1_000, 10_000)
        ),
    )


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

    for name, our_call, their_call in ("wait", wait, wait), ("boto3 `PutItem`", our_put, their_put):
        ours, _ = fastest(lambda n, call=our_call: each_change(concurrency=n)(call(n)), event)
        theirs, _ = fastest(lambda n, call=their_call: each_record_pooled(call(n), n), event)
        mine, peer = race(ours, theirs)
        yield Comparison(f"A 10 ms {name} for each of 500 records", mine.wall, peer.wall)


def _per_record(event: Event, seconds: float) -> list[float]:
    best = race(*(invocation(handler, event) for handler in _HANDLERS), seconds=seconds)
    return [each.cpu / len(event["Records"]) for each in best]


def _from_text(handler: Handler, text: str) -> None:
    invocation(handler, json.loads(text))()

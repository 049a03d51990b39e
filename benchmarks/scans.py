"""`backfill` and `verify` of a replication, beside scripts that scan one page after another."""

import json
import multiprocessing
import resource
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import boto3

from benchmarks.peers import CONFIG
from benchmarks.results import Comparison, Result, duration, megabytes, table
from benchmarks.timing import race
from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.deployed.table_reader import PAGE_ITEMS
from stream_constructs.operations.jobs.here import run_here
from stream_constructs.operations.jobs.plan import Operation, Request
from stream_constructs.protocol.delivery_rules import DEFAULTS
from stream_constructs.protocol.manifest import Manifest
from stream_constructs.protocol.mirror import TableMirror
from stream_constructs.testing.table_stream import STREAM_ARN

_ITEMS = 12_000
_SIZES = 6_000, 60_000
_UNLIMITED_RATE = 1e9
_FUNCTION = "copy"


def scans() -> Iterator[Result]:
    """Backfill and verify, with the rate limit lifted."""
    aws, script = Aws(), _Script()
    rows = []
    for name, ours, theirs in (
        ("Backfill", _backfill, script.backfill),
        ("Verify", _verify, script.verify),
    ):
        ours(aws, 1_000)  # each opens its connections
        theirs(100)
        mine, paged, whole = race(
            partial(ours, aws, _ITEMS),
            partial(theirs, _ITEMS, Limit=PAGE_ITEMS),
            partial(theirs, _ITEMS),
            rounds=1,
        )
        yield Comparison(f"{name}, against {PAGE_ITEMS}-item pages", mine.wall, paged.wall)
        yield Comparison(f"{name}, against 1 MB pages", mine.wall, whole.wall)
        rows.append(
            [
                *(name, f"{_ITEMS / mine.wall:,.0f}", duration(mine.cpu / _ITEMS)),
                f"{mine.cpu / mine.wall:.0%}",
                *(megabytes(_process_size(ours, items)) for items in _SIZES),
            ]
        )
    header = [
        "Command",
        "Items/s",
        "CPU per item",
        "CPU busy",
    ]
    header += (f"Process at {items:,} items" for items in _SIZES)
    yield table("scans", header, rows)


def _process_size(command: Callable[[Aws, int], None], items: int) -> int:
    # From a fork server, as any other child starts with this process's peak.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(_run_and_measure, (command, items))


def _run_and_measure(command: Callable[[Aws, int], None], items: int) -> int:
    command(Aws(), items)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _consumer(aws: Aws, items: int) -> Consumer:
    name = f"orders-{items}"
    manifest = Manifest(
        path="Orders",
        mapping="",
        table=name,
        bucket="journal",
        queue="",
        mirror=TableMirror(table=name),
    )
    consumer = Consumer(aws, manifest)
    consumer.mapping = {
        "FunctionArn": _FUNCTION,
        "EventSourceArn": STREAM_ARN,
        "BatchSize": DEFAULTS.batch_size,
        "State": "Enabled",
    }
    return consumer


def _backfill(aws: Aws, items: int) -> None:
    request = Request(operation=Operation.BACKFILL, rate=_UNLIMITED_RATE)
    tally = run_here(_consumer(aws, items), request).tally
    assert tally.sent == items, tally


def _verify(aws: Aws, items: int) -> None:
    request = Request(operation=Operation.VERIFY, rate=_UNLIMITED_RATE)
    tally = run_here(_consumer(aws, items), request).tally
    assert (tally.checked, tally.drift) == (items, 0), tally


class _Script:
    """It keeps no journal and does not read an item again, so it is unsafe beside live writes."""

    def __init__(self) -> None:
        self._dynamodb = boto3.client("dynamodb", config=CONFIG)
        self._lambda = boto3.client("lambda", config=CONFIG)

    def backfill(self, items: int, **paging: int) -> None:
        for page in self._pages(items, paging):
            records = [
                {
                    "eventName": "INSERT",
                    "dynamodb": {"Keys": {"pk": i["pk"]}, "NewImage": i, "SequenceNumber": str(n)},
                }
                for n, i in enumerate(page)
            ]
            payload = json.dumps({"Records": records})
            reply = self._lambda.invoke(FunctionName=_FUNCTION, Payload=payload)
            assert not json.load(reply["Payload"])["batchItemFailures"]

    def verify(self, items: int, **paging: int) -> None:
        """Look up each table's items in the other, which keeps memory flat as ours does."""
        name = f"orders-{items}"
        for _ in ("source", "target"):
            for page in self._pages(items, paging):
                for start in range(0, len(page), 100):
                    some = {item["pk"]["S"]: item for item in page[start : start + 100]}
                    wanted = {"Keys": [{"pk": {"S": key}} for key in some], "ConsistentRead": True}
                    found = self._dynamodb.batch_get_item(RequestItems={name: wanted})
                    assert {item["pk"]["S"]: item for item in found["Responses"][name]} == some

    def _pages(self, items: int, paging: dict[str, int]) -> Iterator[list[dict[str, Any]]]:
        scan = self._dynamodb.get_paginator("scan")
        for page in scan.paginate(TableName=f"orders-{items}", ConsistentRead=True, **paging):
            if page["Items"]:
                yield page["Items"]

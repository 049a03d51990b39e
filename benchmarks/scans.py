"""`backfill` and `verify` of a replication, beside scripts that scan pages of 1 MB."""

import json
import multiprocessing
import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import Any

from benchmarks import peers
from benchmarks.results import Comparison, Result, duration, megabytes, table
from benchmarks.timing import race
from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.jobs.here import run_here
from stream_constructs.operations.jobs.plan import Operation, Request
from stream_constructs.protocol.delivery_rules import DEFAULTS
from stream_constructs.protocol.manifest import Manifest
from stream_constructs.protocol.mirror import TableMirror
from stream_constructs.testing.table_stream import STREAM_ARN

_SIZES = 1_000, 40_000
_MEMORY_SIZES = 25_000, 100_000
_THREADS = 4, 16
_UNLIMITED_RATE = 1e9
_FUNCTION = "copy"

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
Page = list[dict[str, Any]]


def scans() -> Iterator[Result]:
    """Backfill and verify, with the rate limit lifted."""
    aws, scripts = Aws(), [_Script(threads) for threads in (1, *_THREADS)]
    rows = []
    for name, ours, theirs in (
        ("Backfill", _backfill, _Script.backfill),
        ("Verify", _verify, _Script.verify),
    ):
        rivals = [partial(ours, aws), *(partial(theirs, each) for each in scripts)]
        for rival in rivals:
            rival(_SIZES[0])  # each opens its connections
        for items in _SIZES:
            mine, sequential, *pooled = race(*(partial(each, items) for each in rivals))
            work = f"{name} of {items:,} items"
            yield Comparison(f"{work}, against a sequential scan", mine.wall, sequential.wall)
            best = min(each.wall for each in pooled)
            yield Comparison(f"{work}, against a parallel scan", mine.wall, best)
        rows.append(
            [
                name,
                f"{items / mine.wall:,.0f}",
                *(duration(each.cpu / items) for each in (mine, sequential)),
                *(megabytes(_process_size(ours, size)) for size in _MEMORY_SIZES),
            ]
        )
    header = ["Command", "Items/s", "CPU per item", "Sequential scan's"]
    header += (f"Process at {items:,} items" for items in _MEMORY_SIZES)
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
    """Scans a segment on each of its threads.

    It keeps no journal and does not read an item again, so it is unsafe beside live writes.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._dynamodb = peers.client("dynamodb", threads)
        self._lambda = peers.client("lambda", threads)

    def backfill(self, items: int) -> None:
        """Send each page in one invocation, with only the fields that a handler needs."""
        numbers = count()

        def send(page: Page) -> None:
            changes = (
                {"Keys": {"pk": item["pk"]}, "NewImage": item, "SequenceNumber": str(next(numbers))}
                for item in page
            )
            records = [{"eventName": "INSERT", "dynamodb": each} for each in changes]
            payload = _to_json({"Records": records})
            reply = self._lambda.invoke(FunctionName=_FUNCTION, Payload=payload)
            assert not json.load(reply["Payload"])["batchItemFailures"]

        self._scan(items, send)
        assert next(numbers) == items

    def verify(self, items: int) -> None:
        """Look up each table's items in the other, which keeps memory flat as ours does."""
        name = f"orders-{items}"

        def compare(page: Page) -> None:
            for start in range(0, len(page), 100):
                some = {item["pk"]["S"]: item for item in page[start : start + 100]}
                wanted = {"Keys": [{"pk": {"S": key}} for key in some], "ConsistentRead": True}
                found = self._dynamodb.batch_get_item(RequestItems={name: wanted})
                assert {item["pk"]["S"]: item for item in found["Responses"][name]} == some

        for _ in ("source", "target"):
            self._scan(items, compare)

    def _scan(self, items: int, handle: Callable[[Page], None]) -> None:
        def scan(segment: int) -> None:
            for page in self._dynamodb.get_paginator("scan").paginate(
                TableName=f"orders-{items}",
                ConsistentRead=True,
                Segment=segment,
                TotalSegments=self._threads,
            ):
                if page["Items"]:
                    handle(page["Items"])

        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(scan, range(self._threads)))

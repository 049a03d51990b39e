"""A backfill of a billion items in Step Functions, simulated.

The worker's own code coordinates, claims, paces, backs off and checkpoints, over a bucket in
memory and on a simulated clock. Items are only counted: a model stands in for reading the table
and for settling a round.
"""

import heapq
import io
import itertools
import math
import random
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from botocore.exceptions import ClientError

from benchmarks.results import Result, table
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.jobs import (
    board,
    checkpoint,
    coordinating,
    in_aws,
    job,
    journal,
    patience,
    step,
)
from stream_constructs.operations.jobs.part import Part
from stream_constructs.operations.jobs.settle import Rounds
from stream_constructs.protocol.jobs import WORKER_MEGABYTES, WORKER_SECONDS, Task
from stream_constructs.protocol.manifest import Manifest
from stream_constructs.protocol.prices import Prices

ITEMS = 10**9
_UNITS_AN_ITEM = 1 / 4  # 1 KB, in a strongly consistent scan
_QUOTA = 40_000
_QUOTA_WINDOW = 10
_RATE = 78_000
_HOT_SHARE = 0.01
_PAGE_ITEMS, _BATCH_ITEMS = 1_024, 100
_SCAN_SECONDS, _INVOKE_SECONDS, _CHECKPOINT_SECONDS = 0.06, 0.2, 0.06
_KEY_BYTES = 50
_LEAD_SECONDS = 5
_EVENTS_A_STEP, _EVENTS_A_SHIFT = 9, 14
_EXECUTION = "arn:aws:states:us-east-1:0:execution:Jobs:billion"


def billion(items: int = ITEMS) -> Iterator[Result]:
    """A backfill of a billion 1 KB items in Step Functions, simulated."""
    world = _World(items)
    seconds, used, prices = world.run(), world.used, Prices()
    assert used["settled"] == items, used
    least = 2 * items * _UNITS_AN_ITEM / _QUOTA
    bill = {
        "Reading the table": used["units"] * prices.read_unit,
        "Workers": used["worker seconds"] * WORKER_MEGABYTES / 1024 * prices.lambda_gb_second,
        "Requests to the function": used["invocations"] * prices.lambda_invocation,
        "Checkpoints": used["puts"] * prices.s3_put
        + used["gets"] * prices.s3_get
        + (items * _KEY_BYTES + used["bytes"]) / 2**30 * prices.s3_gb_month,
        "Step Functions": 3 * used["tasks"] * prices.state_transition,
    }
    yield table(
        "billion",
        ["Simulated", ""],
        [
            ["Time", f"{seconds / 3600:.2f} hours"],
            ["Against the least that the read quota allows", f"{seconds / least:.2f}x"],
            ["Segments", f"{len(world.sizes):,}"],
            ["Throttled reads", f"{used['throttles']:,}"],
            ["Most items that a worker held", f"{world.most['items']:,}"],
            ["Longest history, of 25,000 events", f"{world.most['events']:,}"],
            ["Largest state, of 262,144 bytes", f"{world.most['state']:,}"],
            *([name, f"${dollars:,.2f}"] for name, dollars in bill.items()),
            ["**Total**", f"**${sum(bill.values()):,.2f}**"],
        ],
    )


class _Clock:
    """Each thread has its own time. One runs at once, and never far ahead of the others."""

    def __init__(self) -> None:
        self.now = 1.8e9
        self._waiting: list[tuple[float, int, threading.Lock]] = []
        self._order = itertools.count()

    def time(self) -> float:
        return self.now

    def sleep(self, seconds: float) -> None:
        self.now += seconds
        if self._waiting and self.now > self._waiting[0][0] + _LEAD_SECONDS:
            turn = self._queue()
            self._hand_over()
            turn.acquire()

    def side_by_side(self, runs: list[Callable[[], None]]) -> None:
        def run(work: Callable[[], None], turn: threading.Lock) -> float:
            turn.acquire()
            try:
                work()
                return self.now
            finally:
                self._hand_over()

        with ThreadPoolExecutor(len(runs)) as pool:
            ends = pool.map(run, runs, [self._queue() for _ in runs])
            self._hand_over()
            self.now = max(ends)

    def _queue(self) -> threading.Lock:
        turn = threading.Lock()
        turn.acquire()
        heapq.heappush(self._waiting, (self.now, next(self._order), turn))
        return turn

    def _hand_over(self) -> None:
        if self._waiting:
            self.now, _, turn = heapq.heappop(self._waiting)
            turn.release()


@dataclass(frozen=True)
class _Page:
    """Its one item stands for `cost` of them."""

    items: list[dict[str, Any]]
    next_key: dict[str, Any] | None
    cost: int
    read_at: float = 0
    units: float = 0  # so that it is confirmed by scanning again, as 1 KB items are


class _World:
    """The table, the function, the bucket and the state machine."""

    def __init__(self, items: int) -> None:
        self.clock = _Clock()
        self.used: Counter[str] = Counter()
        self.most: Counter[str] = Counter()
        self.sizes: list[int] = []
        self._items = items
        self._spent: Counter[int] = Counter()
        self._objects: dict[str, tuple[bytes, str]] = {}
        self._etags = map(str, itertools.count())

    def run(self) -> float:
        began, state = self.clock.now, dict[str, Any]()
        with ExitStack() as patches:
            for module in (board, checkpoint, coordinating, in_aws, job, journal, patience, step):
                patches.enter_context(patch.object(module, "time", self.clock))
            patches.enter_context(patch.object(Part, "read", lambda *given: self._read(*given)))
            patches.enter_context(patch.object(Rounds, "settle", self._settle))
            for shifts in itertools.count(1):
                state = self._call(Task.COORDINATE, state)
                self._note("events", shifts * _EVENTS_A_SHIFT)
                if state["next"] != "work":
                    break
                self.clock.side_by_side([self._worker(each) for each in state["workers"]])
        assert state["next"] == "done", state
        return self.clock.now - began

    def _worker(self, first: dict[str, Any]) -> Callable[[], None]:
        def run() -> None:
            state = first
            for steps in itertools.count(1):
                state = self._call(Task.WORK, state)
                self._note("events", steps * _EVENTS_A_STEP)
                if state["next"] == "done":
                    return
                self.clock.sleep(state["seconds"] + 0.1)

        return run

    def _call(self, task: Task, state: dict[str, Any]) -> dict[str, Any]:
        manifest = Manifest(path="Orders", mapping="", table="orders", bucket="b", queue="")
        aws: Any = SimpleNamespace(client=lambda *_: self)
        consumer, began = Consumer(aws, manifest), self.clock.now
        given = {"operation": "backfill", "rate": _RATE}
        event = {"task": task, "execution": _EXECUTION, "input": given, "state": state}
        result = in_aws.run_task(consumer, event, WORKER_SECONDS)
        assert self.clock.now - began < WORKER_SECONDS
        self.used["worker seconds"] += math.ceil(self.clock.now - began)
        self.used["tasks"] += 1
        self._note("state", len(str(result)))
        return result

    def _note(self, name: str, value: int) -> None:
        self.most[name] = max(self.most[name], value)

    def _read(self, part: Part, segment: int, segments: int, start: Any, limit: int) -> _Page:
        if not self.sizes:
            # Segments differ by a fifth either way, and the very last also has one huge key.
            dice = random.Random(0)
            weights = [dice.uniform(0.8, 1.2) for _ in range(segments)]
            scale = self._items * (1 - _HOT_SHARE) / sum(weights)
            self.sizes = [int(weight * scale) for weight in weights]
            self.sizes[-1] += self._items - sum(self.sizes)
        done = int(start["pk"]["N"]) if start else 0
        count = min(limit, self.sizes[segment] - done)
        while self._spent[window := int(self.clock.now / _QUOTA_WINDOW)] >= _QUOTA * _QUOTA_WINDOW:
            self.used["throttles"] += 1
            part.table.on_throttle()
            self.clock.sleep(1)
        self._spent[window] += (units := math.ceil(count * _UNITS_AN_ITEM))
        self.used["units"] += units
        self._note("items", count)
        self.clock.sleep(math.ceil(count / _PAGE_ITEMS) * _SCAN_SECONDS)
        key = {"pk": {"N": str(done + count)}}
        item = key | {"count": count}
        return _Page([item], key if done + count < self.sizes[segment] else None, count)

    def _settle(
        self, sightings: Any, send: Any, first_look: Any
    ) -> tuple[dict[str, Any], list[Any]]:
        count = sightings[0].item["count"]
        batches = math.ceil(count / _BATCH_ITEMS)
        waves = math.ceil(batches / send.count_senders(count))
        self.clock.sleep(_CHECKPOINT_SECONDS + waves * _INVOKE_SECONDS)
        first_look(sightings)
        self.used["settled"] += count
        self.used["invocations"] += batches
        return {}, []

    def describe_table(self, **_: Any) -> dict[str, Any]:
        description = {
            "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}],
            "AttributeDefinitions": [{"AttributeName": "pk", "AttributeType": "N"}],
            "TableSizeBytes": self._items * 1024,
        }
        return {"Table": description}

    def get_event_source_mapping(self, **_: Any) -> dict[str, Any]:
        return {
            "BatchSize": _BATCH_ITEMS,
            "FunctionArn": "copy",
            "EventSourceArn": "arn:aws:dynamodb",
        }

    def describe_execution(self, **_: Any) -> dict[str, Any]:
        return {"status": "RUNNING"}

    def get_function_configuration(self, **_: Any) -> dict[str, Any]:
        return {"Timeout": 300}

    def get_object(self, **request: Any) -> dict[str, Any]:
        self.used["gets"] += 1
        if request["Key"] not in self._objects:
            raise ClientError({"Error": {"Code": "NoSuchKey"}}, "GetObject")
        body, etag = self._objects[request["Key"]]
        return {"Body": io.BytesIO(body), "ETag": etag}

    def put_object(self, **request: Any) -> dict[str, Any]:
        self.used["puts"] += 1
        self.used["bytes"] += len(request["Body"])
        self._objects[request["Key"]] = request["Body"], (etag := next(self._etags))
        return {"ETag": etag}

    def delete_object(self, **request: Any) -> None:
        self._objects.pop(request["Key"], None)

    def list_objects_v2(self, **request: Any) -> dict[str, Any]:
        keys = sorted(key for key in self._objects if key.startswith(request["Prefix"]))
        return {"Contents": [{"Key": key} for key in keys]}


if __name__ == "__main__":
    for result in billion(*map(int, sys.argv[1:])):
        print(getattr(result, "markdown", result))

"""Many shards adding to the same totals, simulated.

The deployed handler's own code runs, one thread at a time, on a clock that only requests and pauses
move. So the figures are the same on any machine. A transaction holds its rows from start to end,
even one that is cancelled, and is billed in full either way. CPU time is charged by the change, so
publishing takes none of its own.
"""

import heapq
import io
import json
import random
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from decimal import Decimal
from itertools import count, islice
from math import ceil
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from botocore.exceptions import ClientError

from benchmarks.item_store import ItemStore, Refusal, size_of
from benchmarks.results import Result, table
from lambda_handlers.aggregates import noticeboard
from lambda_handlers.aggregates.aggregator import Aggregator
from stream_constructs.recipes.aggregates.settings import AggregatesSettings
from stream_constructs.runtime import deadline, each_batch, threads
from stream_constructs.runtime.errors import SinkUnavailable
from stream_constructs.runtime.surroundings import Surroundings
from stream_constructs.runtime.values import Item
from stream_constructs.testing import Crash, TableStream
from stream_constructs.testing.function import Context

_SETTINGS = AggregatesSettings(
    totals_table="Totals", contributions_table="Contributions", group_by=["region"], sums=["total"]
)
_KEYS = {"Totals": "group", "Contributions": "item"}
_REQUEST_SECONDS, _TRANSACTION_SECONDS, _ACTION_SECONDS = 0.01, 0.02, 0.001
_CPU_SECONDS_A_CHANGE = 0.0002
_ROW_UNITS_A_SECOND = 1_000
_BATCH_SIZE, _WINDOW_SECONDS, _TIMEOUT_SECONDS = 1_000, 1, 60
_ITEMS_A_SHARD = 1_000


@dataclass(frozen=True, kw_only=True)
class Load:
    """Inserts, updates that also move an item to a random group, and one delete in ten.

    Attributes:
        rate: Changes a second, on all shards together.
        hot_share: The share of writes that go to the first group, on top of its even share.
        crash_chance: How often a function dies just before a request, and how often just after.
    """

    groups: int
    shards: int = 16
    rate: int = 2_000
    seconds: float = 20
    hot_share: float = 0
    crash_chance: float = 0
    seed: int = 1


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """`most_behind` is the longest time from a change to the end of the batch that published it."""

    most_behind: float
    write_units: float
    read_units: float
    exact: bool
    crashes: int


def contention() -> Iterator[Result]:
    """Aggregates with many shards on the same groups, simulated."""
    rows = []
    for load in (
        Load(groups=1),
        Load(groups=20),
        Load(groups=200, seconds=15),
        Load(groups=1_000, seconds=15),
        Load(groups=5_000, seconds=10),
        Load(groups=100_000, hot_share=0.1, seconds=10),
        Load(groups=20, shards=64, rate=8_000, seconds=8),
    ):
        outcome = simulate(load)
        rows.append(
            [
                f"{load.shards} shards, {load.rate:,} changes/s",
                f"{load.groups:,}" + f", one with {load.hot_share:.0%}" * bool(load.hot_share),
                f"{outcome.most_behind:.1f} s",
                *(f"{outcome.write_units:.2f}", f"{outcome.read_units:.2f}"),
                "yes" if outcome.exact else "**no**",
            ]
        )
    header = ["Load", "Groups", "Most behind", "Write units a change", "Read units", "Exact"]
    yield table("contention", header, rows)


def simulate(load: Load) -> Outcome:
    dice, clock = random.Random(load.seed), _Clock()
    dynamodb = _DynamoDB(clock, lambda: dice.random() < load.crash_chance)
    shards = [_Shard(number, load, dice) for number in range(load.shards)]
    with ExitStack() as patches:
        patches.enter_context(patch.object(threads, "run_all", clock.run_all))
        patches.enter_context(patch.object(noticeboard, "time", clock))
        patches.enter_context(patch.object(deadline, "os", SimpleNamespace(urandom=dice.randbytes)))
        patches.enter_context(redirect_stdout(io.StringIO()))  # the function's log
        clock.run_all(lambda shard: shard.consume(dynamodb, clock), shards, len(shards))
    changes = sum(shard.changes for shard in shards)
    return Outcome(
        most_behind=max(shard.most_behind for shard in shards),
        write_units=dynamodb.units["write"] / changes,
        read_units=dynamodb.units["read"] / changes,
        exact=dynamodb.totals(load.groups) == _recount(shards),
        crashes=dynamodb.crashes,
    )


class _Clock:
    """Runs whichever thread is due soonest, and no other."""

    def __init__(self) -> None:
        self._now = 0.0
        self._due: list[tuple[float, int, threading.Lock]] = []
        self._order = count()

    def time(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        turn = self._book(_held_lock(), after=seconds)
        self._hand_over()
        turn.acquire()

    def run_all(
        self, work: Callable[[Any], None], jobs: Sequence[Any], concurrency: int, *_: object
    ) -> None:
        """Stand in for the runtime's thread pool."""
        waiting, errors, joined = deque(jobs), list[BaseException](), _held_lock()
        running = min(concurrency, len(jobs))

        def drain(turn: threading.Lock) -> None:
            nonlocal running
            turn.acquire()
            try:
                while waiting:
                    work(waiting.popleft())
            except BaseException as error:
                errors.append(error)
            running -= 1
            if not running:
                self._book(joined)
            self._hand_over()

        for _worker in range(running):
            threading.Thread(target=drain, args=[self._book(_held_lock())], daemon=True).start()
        self._hand_over()
        joined.acquire()
        if errors:
            raise errors[0]

    def _book(self, turn: threading.Lock, after: float = 0) -> threading.Lock:
        heapq.heappush(self._due, (self._now + after, next(self._order), turn))
        return turn

    def _hand_over(self) -> None:
        self._now, _, turn = heapq.heappop(self._due)
        turn.release()


def _held_lock() -> threading.Lock:
    lock = threading.Lock()
    lock.acquire()
    return lock


class _DynamoDB:
    """A client that takes time, bills, and refuses conflicts and too many writes to one row."""

    def __init__(self, clock: _Clock, crashes_now: Callable[[], bool]) -> None:
        self.units = Counter[str]()
        self.crashes = 0
        self._clock = clock
        self._crashes_now = crashes_now
        self._store = ItemStore()
        self._held: set[tuple[str, str]] = set()
        self._written = Counter[tuple[str, str, int]]()

    def batch_get_item(self, *, RequestItems: dict[str, Any]) -> dict[str, Any]:  # noqa: N803
        self._maybe_crash()
        self._clock.sleep(_REQUEST_SECONDS / 2)
        found = {}
        for name, asked in RequestItems.items():
            rows = [self._store.get(name, key) for key in asked["Keys"]]
            self.units["read"] += sum(ceil(size_of(row) / 4096) if row else 1 for row in rows)
            found[name] = list(filter(None, rows))
        self._clock.sleep(_REQUEST_SECONDS / 2)
        return {"Responses": found}

    def update_item(self, **request: Any) -> None:
        self._maybe_crash()
        self._clock.sleep(_REQUEST_SECONDS)
        if not self._bill(request, units=1):
            raise _error("ThrottlingException")
        try:
            self._store.write("Update", request, now=0)
        except Refusal:
            raise _error("ConditionalCheckFailedException") from None
        self._maybe_crash()

    def transact_write_items(self, *, TransactItems: list[dict[str, Any]]) -> None:  # noqa: N803
        self._maybe_crash()
        actions = [action for each in TransactItems for action in each.values()]
        assert len(actions) <= 100
        codes, taken = [], set()
        for action in actions:
            if not self._bill(action, units=2):
                codes.append("ThrottlingError")
            elif (place := _place(action)) in self._held:
                codes.append("TransactionConflict")
            else:
                codes.append("None")
                taken.add(place)
        self._held |= taken
        self._clock.sleep(_TRANSACTION_SECONDS + _ACTION_SECONDS * len(actions))
        self._held -= taken
        if len(taken) < len(actions):
            raise _error("TransactionCanceledException", [{"Code": code} for code in codes])
        try:
            self._store.transact(TransactItems, now=0, until=0)
        except Refusal as refusal:
            reasons = refusal.document["CancellationReasons"]
            raise _error("TransactionCanceledException", reasons) from None
        self._maybe_crash()

    def totals(self, groups: int) -> dict[str, tuple[int, Decimal]]:
        """Read each group as the recipe's page tells a reader to."""
        totals = {}
        for region in map(_region, range(groups)):
            key = json.dumps({"region": region}, separators=(",", ":"))
            if row := self._store.get("Totals", {"group": {"S": key}}):
                totals[region] = int(row["count"]["N"]), Decimal(row["sums"]["M"]["total"]["N"])
        return totals

    def _bill(self, action: dict[str, Any], units: int) -> bool:
        """Count a write, and tell whether its row is still within its limit for this second."""
        name, key = _place(action)
        old = self._store.get(name, {_KEYS[name]: {"S": key}}) or {}
        units *= ceil(max(size_of(old), size_of(action.get("Item", {})), 1) / 1024)
        self.units["write"] += units
        self._written[second := (name, key, int(self._clock.time()))] += units
        return self._written[second] <= _ROW_UNITS_A_SECOND

    def _maybe_crash(self) -> None:
        if self._crashes_now():
            self.crashes += 1
            raise Crash


def _place(action: dict[str, Any]) -> tuple[str, str]:
    name = action["TableName"]
    return name, (action.get("Key") or action["Item"])[_KEYS[name]]["S"]


def _error(code: str, reasons: object = ()) -> ClientError:
    return ClientError({"Error": {"Code": code}, "CancellationReasons": reasons}, "Simulated")


class _Shard:
    """Its changes come at random moments, and Lambda batches them by the recipe's defaults."""

    def __init__(self, number: int, load: Load, dice: random.Random) -> None:
        self.most_behind = 0.0
        self._table = table = TableStream()
        self._unread: deque[tuple[float, Item]] = deque()

        def item() -> dict[str, object]:
            group = 0 if dice.random() < load.hot_share else dice.randrange(load.groups)
            return {"region": _region(group), "total": dice.randrange(10**6)}

        at = dice.random()
        while (at := at + dice.expovariate(load.rate / load.shards)) < load.seconds:
            change = None
            while not change:  # a write that alters nothing would lower the rate
                key = {"pk": f"order-{number}-{dice.randrange(_ITEMS_A_SHARD):07}"}
                change = table.delete(key) if dice.random() < 0.1 else table.put(key | item())
            self._unread.append((at, change.raw))
        self.changes = len(self._unread)

    @property
    def items(self) -> list[Item]:
        return list(self._table.items.values())

    def consume(self, dynamodb: Any, clock: _Clock) -> None:
        handler, began = None, self._unread[0][0]
        while self._unread:
            began = max(began + _WINDOW_SECONDS, self._unread[0][0], clock.time())
            clock.sleep(began - clock.time())
            batch = [record for at, record in islice(self._unread, _BATCH_SIZE) if at <= began]
            while batch:
                handler = handler or each_batch(Aggregator(_SETTINGS, dynamodb).apply)
                try:
                    done = _invoke(handler, batch, clock)
                except Crash:
                    handler, done = None, 0
                for _ in range(done):
                    at, _record = self._unread.popleft()
                    self.most_behind = max(self.most_behind, clock.time() - at)
                batch = batch[done:]


def _invoke(handler: Callable[..., Any], records: list[Any], clock: _Clock) -> int:
    """Return how many of the records are done with."""
    context = Context(Surroundings(clock=clock), _TIMEOUT_SECONDS)
    clock.sleep(_CPU_SECONDS_A_CHANGE * len(records))
    try:
        failures = handler({"Records": records}, context)["batchItemFailures"]
    except SinkUnavailable:
        return 0
    numbers = [record["dynamodb"]["SequenceNumber"] for record in records]
    return numbers.index(failures[0]["itemIdentifier"]) if failures else len(records)


def _region(number: int) -> str:
    return f"region-{number}"


def _recount(shards: list[_Shard]) -> dict[str, tuple[int, Decimal]]:
    amounts = defaultdict(list)
    for shard in shards:
        for item in shard.items:
            amounts[item["region"]["S"]].append(Decimal(item["total"]["N"]))
    return {region: (len(each), sum(each, Decimal(0))) for region, each in amounts.items()}

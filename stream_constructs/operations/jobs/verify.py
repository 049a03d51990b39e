"""Comparing the copy that a consumer keeps with its table."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from botocore.exceptions import ClientError

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.audit import AUDIT_TASK, check_derived
from stream_constructs.operations.jobs.checkpoint import Checkpoint, Claim
from stream_constructs.operations.jobs.function_sink import FunctionSink
from stream_constructs.operations.jobs.key_lists import KeyLists, Row
from stream_constructs.operations.jobs.part import Part
from stream_constructs.operations.jobs.plan import Outcome, Plan, Tally
from stream_constructs.operations.jobs.sinks import Held, Sink
from stream_constructs.operations.jobs.snapshots import Sighting, passes_filters, sight
from stream_constructs.operations.jobs.step import Worker
from stream_constructs.operations.jobs.table_sink import TableSink
from stream_constructs.operations.status import recent_lag_seconds
from stream_constructs.runtime import Origin
from stream_constructs.runtime.values import Item

_LEAST_WAIT_SECONDS = 5


class Problem(StrEnum):
    MISSING = "missing"
    EXTRA = "extra"
    DIFFERENT = "different"


@dataclass(frozen=True)
class Drift:
    """An entry that the sink derives has no item, so its keys are just `{"derived": name}`."""

    problem: Problem
    keys: Item


def open_sink(
    consumer: Consumer, where: str | None = None, on_throttle: Callable[[], None] = lambda: None
) -> Sink:
    """Return a consumer's sink, or raise if it has none that can be read.

    Args:
        where: The job's condition. A scan may leave out the keys that cannot meet it.
        on_throttle: To be called when the sink pushes back, which slows the job.
    """
    manifest = consumer.manifest
    if manifest.mirror:
        return TableSink(consumer, manifest.mirror, where, on_throttle)
    if manifest.function_mirror:
        return FunctionSink(consumer, manifest.function_mirror, on_throttle)
    raise OperationError(
        f"{consumer.name} declares no mirror, so it has no copy to verify; if its recipe keeps "
        "one, deploy its stack again with this release"
    )


def check_verify(consumer: Consumer, wait: float | None) -> None:
    consumer.refuse_if_relay("verify")
    open_sink(consumer)
    if wait is None and (reader := stopped_reader(consumer)):
        raise OperationError(
            f"{reader.name} is {reader.mapping['State'].lower()}, so unread "
            "changes would look like drift; resume it, or pass --wait 0"
        )


def stopped_reader(consumer: Consumer) -> Consumer | None:
    """Return the consumer or its relay, if that is not reading."""
    if consumer.mapping["State"] != "Enabled":
        return consumer
    with suppress(ClientError):  # the caller may not be allowed to see the relay
        if consumer.relay and consumer.relay.mapping["State"] != "Enabled":
            return consumer.relay
    return None


def time_to_catch_up(consumer: Consumer, sink: Sink) -> float:
    """Return for how many seconds a change may now be on its way to the sink."""
    window: int = consumer.mapping.get("MaximumBatchingWindowInSeconds", 0)
    lag = recent_lag_seconds(consumer) or 0
    return _LEAST_WAIT_SECONDS + window + 2 * lag + sink.lag_seconds()


def drift_of(consumer: Consumer, outcome: Outcome) -> Iterator[Drift]:
    lists = KeyLists(Bucket(consumer))
    for first in (outcome.derived, *outcome.drift):
        for keys, problem in lists.rows(first):
            yield Drift(Problem(problem), keys)


class Verify:
    """Each task scans a segment of the table or the sink, and later looks again at its suspects."""

    origin = Origin.REPAIR

    def __init__(self, consumer: Consumer, plan: Plan) -> None:
        self._consumer = consumer
        self._plan = plan
        self._part = Part(consumer.table, plan.where)
        self._lists = KeyLists(Bucket(consumer))

    @cached_property
    def _sink(self) -> Sink:
        # By now the job has set the hook.
        return open_sink(self._consumer, self._plan.where, self._consumer.table.on_throttle)

    def tasks(self) -> dict[str, Checkpoint]:
        counts = {"table": self._plan.segments, "sink": self._plan.sink_segments}
        tasks = [f"{side}-{n}" for side, count in counts.items() for n in range(count)]
        return {task: Checkpoint() for task in [AUDIT_TASK] * self._plan.audits + tasks}

    def advance(self, worker: Worker, task: str, claim: Claim) -> None:
        side, _, segment = task.partition("-")
        if task == AUDIT_TASK:
            check_derived(self._consumer, worker, claim)
        elif claim.checkpoint.finished:
            self._look_again(worker, claim)
        else:
            scan = self._scan_table if side == "table" else self._scan_sink
            scan(worker, int(segment), claim)
        claim.write()

    def _scan_table(self, worker: Worker, segment: int, claim: Claim) -> None:
        place, plan, keys_of = claim.checkpoint, self._plan, self._consumer.table.keys_of
        page = self._part.read(segment, plan.segments, place.next_key, worker.round_size)
        worker.charge(page.cost)
        wanted = None if plan.limit is None else plan.limit - place.tally.checked
        items = list(filter(self._part.selects, page.items))[:wanted]
        seen = [Sighting(keys_of(item), item, page.read_at) for item in items]
        # What the sink must not hold is found from the other side.
        due = [pair for pair in zip(seen, self._expected(seen), strict=True) if pair[1]]
        entries = self._sink.read([each.keys for each, _ in due])
        suspects = [
            (each.keys, digest)
            for (each, digest), held in zip(due, entries, strict=True)
            if self._problem(each, digest, held)
        ]
        self._move_on(
            worker,
            claim,
            suspects,
            Tally(scanned=len(page.items), checked=len(items)),
            finished=page.next_key is None or len(items) == wanted,
            next_key=page.next_key,
        )

    def _scan_sink(self, worker: Worker, segment: int, claim: Claim) -> None:
        part, start = self._part, claim.checkpoint.position
        page = self._sink.scan(segment, self._plan.sink_segments, start, worker.round_size)
        worker.charge(page.cost)
        entries = [
            each for each in page.entries if not part.tests_only_keys or part.selects(each.keys)
        ]
        seen = sight(self._consumer, [each.keys for each in entries])
        suspects: list[Row] = [
            (each.keys, None)
            for each, expected, held in zip(seen, self._expected(seen), entries, strict=True)
            # Of an item that is gone, only the keys can show that it met the condition.
            if (part.tests_only_keys or (each.item is not None and part.selects(each.item)))
            and expected is None
            and self._problem(each, None, held)
        ]
        tally = Tally(scanned=len(page.entries))
        self._move_on(worker, claim, suspects, tally, finished=not page.next, position=page.next)

    def _move_on(
        self,
        worker: Worker,
        claim: Claim,
        suspects: list[Row],
        tally: Tally,
        *,
        finished: bool,
        **place: object,
    ) -> None:
        first = self._lists.prepend(self._plan.id, suspects, claim.checkpoint.suspects)
        due_at = 0.0
        if finished and first:
            if (wait := worker.job.board.wait) is None:
                wait = time_to_catch_up(self._consumer, self._sink)
            due_at = time.time() + wait
        claim.change(tally, suspects=first, finished=finished, due_at=due_at, **place)

    def _look_again(self, worker: Worker, claim: Claim) -> None:
        place = claim.checkpoint
        assert place.suspects
        suspects, rest = self._lists.page(place.suspects)
        worker.charge(len(suspects))
        keys = [each for each, _ in suspects]
        # The table is read last: if it asks for the same entry as before, that has had time.
        entries, seen = self._sink.read(keys), sight(self._consumer, keys)
        counts, drift = Counter[str](), list[Row]()
        looks = zip(suspects, seen, self._expected(seen), entries, strict=True)
        for (_, before), each, expected, held in looks:
            if (problem := self._problem(each, expected, held)) is None:
                counts["in_flight"] += 1
            elif expected == before:
                counts[problem.value] += 1
                drift.append((each.keys, problem))
            else:
                counts["unjudged"] += 1
        first = self._lists.prepend(self._plan.id, drift, next(iter(place.drift), None))
        claim.change(Tally(**counts), suspects=rest, drift=[first] if first else [])

    def _expected(self, seen: Sequence[Sighting]) -> list[str | None]:
        digests = iter(self._sink.expected([each.item for each in seen if each.item]))
        return [next(digests) if each.item else None for each in seen]

    def _problem(self, seen: Sighting, expected: str | None, held: Held | None) -> Problem | None:
        if expected == (held and held.digest) or (held and held.outlives_item and not seen.item):
            return None
        # A key that the filters pass over is not this consumer's: the sink may be shared.
        if not passes_filters(self._consumer, seen):
            return None
        if expected is None:
            return Problem.EXTRA
        return Problem.MISSING if held is None else Problem.DIFFERENT

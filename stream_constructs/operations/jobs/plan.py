"""What a job was asked to do, how it was cut up, and what came of it."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from hashlib import sha256
from typing import Self, TypeVar

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.journal import FORMAT_VERSION, UNREADABLE, parse_document
from stream_constructs.operations.jobs.partiql import parse_condition
from stream_constructs.protocol.manifest import OPERATIONS_PREFIX
from stream_constructs.protocol.typed import dump, load
from stream_constructs.runtime.models import WrongShape

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 24 * 60 * 60
_PARENT_FIELD = "AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID"  # links an execution to its starter


class Operation(StrEnum):
    BACKFILL = "backfill"
    VERIFY = "verify"
    REPAIR = "repair"
    """Sends the drift that the last verify of the same items found."""


class Extent(StrEnum):
    WHOLE = "whole"
    TRIAL = "trial"
    """Some of the items, chosen by a condition or a limit."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """A command's options, which are also the input of an execution.

    Attributes:
        rate: Items a second. Default: that of the run which this resumes, or `DEFAULT_RATE`.
        cancel: Drop the unfinished job, once what it had in hand is settled.
        repair: Whether an execution goes on from a verify to its repair.
        without_recount: Whether a repair may send items though some totals were not recounted.
        scheduled: Whether an execution reports its drift to the alarm, and gives way, without
            failing, to a run in progress or a pause.
    """

    operation: Operation
    where: str | None = None
    limit: int | None = None
    rate: float | None = None
    wait: float | None = None
    restart: bool = False
    cancel: bool = False
    keep_going: bool = False
    repair: bool = False
    without_recount: bool = False
    scheduled: bool = False

    @classmethod
    def read(cls, document: object) -> Self:
        """Read an execution's input. A misspelt `limit` must not become a whole backfill."""
        known = [each.name for each in fields(cls)]
        given = document if isinstance(document, dict) else {}
        if unknown := sorted(given.keys() - {*known, _PARENT_FIELD}):
            raise OperationError(
                f"the input has {unknown[0]!r:.80}; it may have {', '.join(known)}"
            )
        if given.get("operation") not in list(Operation):
            raise OperationError(
                f"the input must be an object whose operation is one of {', '.join(Operation)}"
            )
        try:
            return load(cls, given)
        except WrongShape as error:
            problem = str(error).removeprefix(f"{cls.__name__}.")
            raise OperationError(f"the input is not a job: {problem}") from None

    def __post_init__(self) -> None:
        for name, value in (("limit", self.limit), ("rate", self.rate)):
            if value is not None and not 1 <= value < math.inf:
                raise OperationError(f"{name} must be at least 1, got {value}")
        if not 0 <= (self.wait or 0) <= _LONGEST_WAIT_SECONDS:
            raise OperationError(f"wait must be 0 to {_LONGEST_WAIT_SECONDS}, got {self.wait}")
        if self.operation is not Operation.VERIFY and (
            self.repair or self.scheduled or self.wait is not None
        ):
            raise OperationError("repair, scheduled and wait apply only to a verify")
        if self.without_recount and self.operation is Operation.BACKFILL:
            raise OperationError("without_recount applies only to a repair")
        if self.where is not None:
            parse_condition(self.where)

    @property
    def scope(self) -> str:
        return scope_of(self.where, self.limit)

    @property
    def items(self) -> str:
        """The items that it covers, in words."""
        some = f"up to {self.limit:,} items" if self.limit else "all the items"
        return some if self.where is None else f"{some} where {self.where}"

    def turned_to(self, operation: Operation) -> "Request":
        """Return the request for another operation on the same items."""
        if operation is self.operation:
            return self
        return replace(self, operation=operation, wait=None, repair=False, scheduled=False)


def scope_of(where: str | None, limit: int | None) -> str:
    """Name the items that a run covers. Only runs of one scope share checkpoints."""
    if where is None and limit is None:
        return ""
    condition = None if where is None else parse_condition(where)
    return sha256(json.dumps([condition, limit]).encode()).hexdigest()[:16]


@dataclass(frozen=True, kw_only=True)
class Tally:
    """Counts of items.

    Attributes:
        scanned: Those read from the table or the sink, which is the measure of progress.
        checked: Those of the table that a verify compared.
        in_flight: Mismatches that went away while the consumer caught up.
        unjudged: Those that remained, but of items whose copy was meanwhile due to change again.
    """

    scanned: int = 0
    sent: int = 0
    filtered_out: int = 0
    parked: int = 0
    checked: int = 0
    missing: int = 0
    extra: int = 0
    different: int = 0
    in_flight: int = 0
    unjudged: int = 0

    @property
    def drift(self) -> int:
        return self.missing + self.extra + self.different

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: n + vars(other)[name] for name, n in vars(self).items()})

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(**{name: n - vars(other)[name] for name, n in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A job from its first run until it is finished, however often it is stopped.

    Attributes:
        id: Its checkpoints bear this. The position in any other is ignored.
        sink_segments: Into how many a verify cuts the sink.
        expected: About how many items it will scan, or 0 if that is unknown.
        adopts: Whether it also owns the checkpoints of 0.1, which bear no ID.
        earlier_run_ended: The writer of any such checkpoint began no invocation after this time.
        drift: For a repair, the first page of each list of keys to send.
        audits: Whether a verify also checks the entries that the sink derives.
        derived: For a repair, the first page of the list of those that are wrong.
    """

    id: str
    operation: Operation
    where: str | None = None
    limit: int | None = None
    segments: int
    sink_segments: int = 0
    expected: int = 0
    rate: float
    adopts: bool = False
    earlier_run_ended: float = 0
    drift: list[str] = field(default_factory=list)
    audits: bool = False
    derived: str | None = None

    @property
    def extent(self) -> Extent | None:
        """Which items it covers. One that only cancels another has no segments, so covers none."""
        if not self.segments:
            return None
        return Extent.WHOLE if self.where is None and self.limit is None else Extent.TRIAL


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A finished job.

    Attributes:
        tally: The counts of all its runs.
        last_run: Those of the run that finished it.
        drift: For a verify, the first page of each list of drifted keys.
        derived: The same for the list of derived entries, such as totals.
        unjudged_derived: How many of the tally's `unjudged` are derived entries.
        ended: When it was finished.
    """

    plan: Plan
    tally: Tally
    last_run: Tally
    resumed: bool
    drift: list[str] = field(default_factory=list)
    derived: str | None = None
    unjudged_derived: int = 0
    ended: float = 0

    @property
    def counts(self) -> dict[str, int]:
        """Those of all its runs that its operation has. They are an execution's output."""
        names: tuple[str, ...] = "sent", "filtered_out", "parked"
        if self.plan.derived:
            names += ("unjudged",)
        if self.plan.operation is Operation.VERIFY:
            names = "checked", "missing", "extra", "different", "in_flight", "unjudged"
        return {name: max(0, vars(self.tally)[name]) for name in names}


class Records:
    """The plans and the last outcomes of one operation, in the consumer's bucket."""

    def __init__(self, bucket: Bucket, operation: Operation) -> None:
        self._bucket = bucket
        self._operation = operation
        self._prefix = f"{OPERATIONS_PREFIX}{operation}/"

    def plan(self, scope: str) -> Plan | None:
        return self._get(self._plan_key(scope), Plan)

    def plans(self) -> Iterator[Plan]:
        """Yield every unfinished plan."""
        for listed in self._bucket.list(f"{self._prefix}plans/"):
            if plan := self._get(listed["Key"], Plan):
                yield plan

    def save_plan(self, scope: str, plan: Plan) -> None:
        self._bucket.put(self._plan_key(scope), versioned(plan))

    def delete_plan(self, scope: str) -> None:
        self._bucket.delete(self._plan_key(scope))

    def outcome(self) -> Outcome | None:
        return self._get(f"{self._prefix}result", Outcome)

    def outcome_of(self, extent: Extent) -> Outcome | None:
        """Return that of the last verify or repair of an extent, whatever others have run since."""
        if (last := self.outcome()) and last.plan.extent is extent:
            return last
        return self._get(self._kept_key(extent), Outcome)

    def forget_earlier(self, extent: Extent) -> None:
        self._bucket.delete(self._kept_key(extent))

    def save_outcome(self, outcome: Outcome) -> None:
        last = self._operation is not Operation.BACKFILL and self.outcome()
        if last and (extent := last.plan.extent) and extent is not outcome.plan.extent:
            self._bucket.put(self._kept_key(extent), versioned(last))
        self._bucket.put(f"{self._prefix}result", versioned(outcome))

    def _kept_key(self, extent: Extent) -> str:
        return f"{self._prefix}{extent}-result"

    def _plan_key(self, scope: str) -> str:
        return f"{self._prefix}plans/{scope or 'all'}"

    def _get(self, key: str, kind: type[T]) -> T | None:
        stored = self._bucket.get_bytes(key)
        try:
            return parse_document(stored[0], self._operation, kind) if stored else None
        except UNREADABLE:
            return None  # the job begins again, and still settles what its checkpoints list


def versioned(value: object) -> dict[str, object]:
    return {"version": FORMAT_VERSION, **dump(value)}

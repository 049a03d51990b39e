"""What the workers of a run share: the queue of tasks, the rate, and the signal to stop.

Nothing here is needed for safety. A task that the board loses is found again in the checkpoints.
"""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.journal import UNREADABLE, parse_document
from stream_constructs.operations.jobs.plan import Operation, Tally, versioned
from stream_constructs.protocol.manifest import OPERATIONS_PREFIX

_CUT = 0.7
_LOWEST_LEVEL = 0.01
_SECONDS_BETWEEN_CUTS = 2
_SECONDS_TO_DOUBLE = 300
_SECONDS_BETWEEN_MARKS = 60
_MAX_NOTICES = 10
_MAX_TRIES = 40


@dataclass(kw_only=True)
class Board:
    """One run of a job.

    Attributes:
        run: The ID under which it holds the lease.
        plan: The ID of the plan that it carries out.
        shift: Counts the times that tasks were handed out. A worker of an earlier shift ends.
        shift_ends: When the workers return, so that no execution's history grows too long.
        crew: How many workers the rate called for when the shift began.
        seats: The task of each worker that has not run out of tasks.
        level: The share of the rate to which throttling last cut the job, at `cut_at`.
        before: The tally when the run began.
        marks: How many items had been scanned at one or two recent times.
        checked_at: When a worker last asked whether its execution is still running.
        patience: What the workers know of failing items.
        notices: The latest lines for the operator. There have been `noticed` in all, the last
            at `noticed_at`.
    """

    run: str
    plan: str
    scope: str
    rate: float
    wait: float | None = None
    keep_going: bool = False
    resumed: bool = False
    stop: bool = False
    failure: str | None = None
    shift: int = 0
    shift_ends: float = 0
    crew: int = 0
    queue: list[str] = field(default_factory=list)
    seats: dict[str, str] = field(default_factory=dict)
    level: float = 1
    cut_at: float = 0
    tally: Tally = field(default_factory=Tally)
    before: Tally | None = None
    marks: list[tuple[float, int]] = field(default_factory=list)
    checked_at: float = 0
    patience: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    noticed: int = 0
    noticed_at: float = 0

    @property
    def present_rate(self) -> float:
        """The rate, less what throttling has taken off it and time has not yet given back."""
        doublings = min(max(0, time.time() - self.cut_at) / _SECONDS_TO_DOUBLE, 10)
        return self.rate * min(1, self.level * 2.0**doublings)

    @property
    def speed(self) -> float:
        """The items scanned a second, over the last minute or two."""
        then, scanned = self.marks[0] if self.marks else (0, self.tally.scanned)
        return max(0, self.tally.scanned - scanned) / max(1, time.time() - then)

    def count(self, more: Tally) -> None:
        self.tally += more
        if self.marks and time.time() - self.marks[-1][0] >= _SECONDS_BETWEEN_MARKS:
            self.marks = [self.marks[-1], (time.time(), self.tally.scanned)]

    def slow_down(self, throttled_at_rate: float) -> None:
        """Cut the whole job's rate, unless another worker has answered the same throttling."""
        is_news = self.present_rate > throttled_at_rate * (1 + _CUT) / 2
        if is_news and time.time() - self.cut_at >= _SECONDS_BETWEEN_CUTS:
            self.level = max(_LOWEST_LEVEL, _CUT * self.present_rate / self.rate)
            self.cut_at = time.time()

    def to_document(self) -> dict[str, Any]:
        """Return a copy as JSON. It is made often, and `dump` is slow over a long queue."""
        rest = replace(self, queue=[])
        return versioned(rest) | {"queue": list(self.queue)}

    def post(self, notices: list[str]) -> None:
        news = [text for text in notices if text not in self.notices[-1:]]
        self.notices = [*self.notices, *news][-_MAX_NOTICES:]
        self.noticed += len(news)
        self.noticed_at = time.time() if news else self.noticed_at


class BoardStore(Protocol):
    def update(self, change: Callable[[Board], None]) -> Board:
        """Apply a change, perhaps more than once if there are rivals, and return the result."""


class MemoryBoard:
    """For workers that are threads of one process."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._lock = threading.Lock()

    def update(self, change: Callable[[Board], None]) -> Board:
        with self._lock:
            change(self._board)
            return self._board


class BucketBoard:
    """For workers in Lambda, and for a command that watches them."""

    def __init__(self, bucket: Bucket, operation: Operation) -> None:
        self._bucket = bucket
        self._operation = operation
        self._key = f"{OPERATIONS_PREFIX}{operation}/board"

    def read(self) -> Board | None:
        return self._read()[0]

    def put(self, board: Board) -> None:
        self._bucket.put(self._key, board.to_document())

    def update(self, change: Callable[[Board], None]) -> Board:
        for tries in range(_MAX_TRIES):
            board, etag = self._read()
            if board is None:
                break
            before = board.to_document()
            change(board)
            if (after := board.to_document()) == before or self._bucket.replace(
                self._key, after, etag
            ):
                return board
            time.sleep(random.uniform(0, min(0.05 * 2**tries, 3)))
        raise OperationError(f"{self._key} in the bucket cannot be updated; run the job again")

    def _read(self) -> tuple[Board | None, str | None]:
        if stored := self._bucket.get_bytes(self._key):
            try:
                return parse_document(stored[0], self._operation, Board), stored[1]
            except UNREADABLE:
                pass
        return None, None

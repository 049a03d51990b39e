"""One run of a backfill, verify or repair, as a process sees it."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.jobs.board import Board, BoardStore
from stream_constructs.operations.jobs.checkpoint import Checkpoint, Claim
from stream_constructs.operations.jobs.journal import (
    UNREADABLE,
    entry_key,
    parse_entry,
    read_entries,
)
from stream_constructs.operations.jobs.patience import Patience
from stream_constructs.operations.jobs.plan import Plan, Tally
from stream_constructs.runtime import Origin

if TYPE_CHECKING:
    from stream_constructs.operations.jobs.step import Worker

SECONDS_BETWEEN_SYNCS = 15
RATE_PER_INVOCATION = 50
"""What one invocation at a time can be counted on to take, in items a second."""


class Work(Protocol):
    """What sets one operation apart from the others."""

    origin: Origin

    def tasks(self) -> dict[str, Checkpoint]:
        """Return where each task begins, by its name."""

    def advance(self, worker: Worker, task: str, claim: Claim) -> None:
        """Do the next round of a task that is due, and has no keys in hand."""


@dataclass(frozen=True, kw_only=True)
class Crew:
    """How much a driver can do side by side.

    Attributes:
        invocations: The most invocations of the consumer's function at once, over all workers.
        items_in_hand: The most items that the rounds of all its workers hold together.
    """

    most_workers: int
    rate_per_worker: float
    invocations: int
    items_in_hand: float = math.inf

    def size_for(self, rate: float) -> int:
        return max(1, min(self.most_workers, math.ceil(rate / self.rate_per_worker)))


class Job:
    """The workers of a process share it.

    Args:
        check_run: Raises if this process may no longer work.
        notify: Default: notices go on the board.
        progress: Is told how many more items have been scanned.

    Attributes:
        board: As this process last saw it.
        stopping: Set this to have the workers confirm what they have sent, and return.
    """

    def __init__(
        self,
        consumer: Consumer,
        plan: Plan,
        work: Work,
        store: BoardStore,
        board: Board,
        crew: Crew,
        *,
        check_run: Callable[[], None] = lambda: None,
        notify: Callable[[str], None] | None = None,
        progress: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.consumer, self.plan, self.work, self.crew = consumer, plan, work, crew
        self.board, self.run, self.scope = board, board.run, board.scope
        self.keeps_going = board.keep_going
        self.bucket = Bucket(consumer)
        self.check_run = check_run
        self.progress = progress
        self.stopping = threading.Event()
        self._store = store
        self._lock = threading.Lock()
        self._notices: list[str] = []
        self.notify = notify or self._notices.append
        self.patience = Patience(consumer, self.notify, keep_going=board.keep_going)
        self.patience.learn(board.patience)
        self._counted = Tally()
        self._throttled_at_rate: float | None = None
        self._synced_at = time.time()
        consumer.table.on_throttle = self.throttled

    @cached_property
    def tasks(self) -> dict[str, Checkpoint]:
        return self.work.tasks()

    def checkpoints(self, report: Callable[[str], None]) -> dict[str, Checkpoint]:
        """Return where every task stands, and any other checkpoint of this scope."""
        operation, is_key = self.plan.operation, self.consumer.table.is_key
        stored = {}
        for name, each in read_entries(self.bucket, operation, Checkpoint, is_key, report).items():
            scope, _, task = name.rpartition(".")
            if scope == self.scope:
                stored[task] = each
        return {task: self._place(task, stored.get(task)) for task in stored | self.tasks}

    def claim(self, task: str) -> Claim:
        key, checkpoint = self.key_of(task), None
        if stored := self.bucket.get_bytes(key):
            try:
                is_key = self.consumer.table.is_key
                checkpoint = parse_entry(stored[0], self.plan.operation, Checkpoint, is_key)
            except UNREADABLE:
                pass  # it was reported when the run began
        return Claim(
            self.bucket,
            key,
            self._place(task, checkpoint),
            stored[1] if stored else None,
            function_timeout=lambda: self.consumer.function["Timeout"],
            check_run=self.check_run,
        )

    def key_of(self, task: str) -> str:
        return entry_key(self.plan.operation, f"{self.scope}.{task}" if self.scope else task)

    def count(self, more: Tally) -> None:
        with self._lock:
            self._counted += more
        self.progress(more.scanned)

    def throttled(self) -> None:
        self._throttled_at_rate = self._throttled_at_rate or self.board.present_rate

    def sync_if_due(self) -> None:
        is_urgent = self._throttled_at_rate or self._notices
        if is_urgent or time.time() - self._synced_at >= SECONDS_BETWEEN_SYNCS:
            self.sync()

    def sync(self, change: Callable[[Board], None] = lambda _: None) -> Board:
        """Tell the board what this process has done, make a change to it, and learn the rest."""
        with self._lock:
            notices, throttled_at_rate = list(self._notices), self._throttled_at_rate
            news = self.patience.news()

            def update(board: Board) -> None:
                if board.run != self.run:
                    return
                board.count(self._counted)
                board.patience = self.patience.pool(board.patience, news)
                board.post(notices)
                if throttled_at_rate:
                    board.slow_down(throttled_at_rate)
                change(board)

            self.board = self._store.update(update)
            self.patience.learn(self.board.patience, news)
            del self._notices[: len(notices)]
            self._counted, self._throttled_at_rate, self._synced_at = Tally(), None, time.time()
            return self.board

    def _place(self, task: str, stored: Checkpoint | None) -> Checkpoint:
        plan = self.plan
        start = replace(self.tasks.get(task) or Checkpoint(finished=True), plan=plan.id)
        if stored is None:
            return start
        if stored.plan == plan.id:
            return stored
        if stored.plan is None:
            stored = replace(stored, until=plan.earlier_run_ended or time.time())
            if plan.adopts and task in self.tasks:
                return replace(stored, plan=plan.id, tally=Tally(scanned=stored.scanned))
        # Another plan's position means nothing here, but what it had in hand must be settled.
        return replace(
            start,
            pending=stored.pending,
            until=stored.until,
            doubts=stored.doubts,
            due_at=stored.due_at if stored.doubts else 0,
        )

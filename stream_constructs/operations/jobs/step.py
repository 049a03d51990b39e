"""A worker's step: as much of a job as fits before a deadline.

The command's threads and the state machine's Distributed Map both drive this one function.
"""

import math
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

from stream_constructs.operations.deployed.invoking import Outcomes, Sender
from stream_constructs.operations.deployed.table_reader import PAGE_ITEMS
from stream_constructs.operations.jobs import job as jobs
from stream_constructs.operations.jobs.board import Board
from stream_constructs.operations.jobs.checkpoint import Claim, Displaced
from stream_constructs.operations.jobs.job import Job
from stream_constructs.operations.jobs.journal import LEASE_SECONDS, distinct
from stream_constructs.operations.jobs.patience import Hold, HoldSoFar
from stream_constructs.operations.jobs.plan import Tally
from stream_constructs.operations.jobs.settle import Look, Rounds
from stream_constructs.operations.jobs.snapshots import Sighting, sight
from stream_constructs.operations.letters.store import Letters
from stream_constructs.runtime.change import Record
from stream_constructs.runtime.values import item_id

MOST_IN_A_ROUND = 4_000
_SECONDS_IN_A_ROUND = 2
_MOST_SENDERS = 40  # a whole round at once, so that the last worker is as fast as a partition
_THROTTLING = re.compile(
    r"throttl|ThroughputExceeded|LimitExceeded|TooManyRequests|SlowDown|unprocessed|\b429\b",
    re.IGNORECASE,
)


class Next(StrEnum):
    CONTINUE = "continue"
    WAIT = "wait"
    DONE = "done"


@dataclass(frozen=True, kw_only=True)
class Cursor:
    """What a worker carries from step to step. An old copy of it does no harm.

    Attributes:
        free_at: When the work so far is paid for, at the worker's share of the rate.
        stalled: Whether the last step ended before the function had decided any item.
    """

    worker: int
    shift: int
    free_at: float = 0
    hold: HoldSoFar | None = None
    stalled: bool = False


@dataclass(frozen=True)
class Step:
    """Attributes:
    seconds: How long to wait, if that is next.
    """

    next: Next
    cursor: Cursor
    seconds: int = 0


def step(job: Job, cursor: Cursor, deadline: float) -> Step:
    """Work until there are no more tasks, the shift is over, or the deadline has passed.

    It may be killed at any moment, run again with the same cursor, or run twice at once.
    """
    worker = Worker(job, cursor, deadline)
    try:
        worker.work()
    except Displaced:
        return Step(Next.WAIT, worker.cursor, LEASE_SECONDS)
    job.sync()
    if worker.task is None or worker.is_dismissed:
        return Step(Next.DONE, worker.cursor)
    seconds = math.floor(worker.cursor.free_at - time.time())
    return Step(Next.WAIT if seconds > 0 else Next.CONTINUE, worker.cursor, max(0, seconds))


def round_size_for(rate: float) -> int:
    """Return how many items a worker that has such a rate reads in a round."""
    return int(max(PAGE_ITEMS, min(rate * _SECONDS_IN_A_ROUND, MOST_IN_A_ROUND)))


class Worker:
    """What a `Work` may use during a round."""

    def __init__(self, job: Job, cursor: Cursor, deadline: float) -> None:
        self.job = job
        self.cursor = cursor
        self._deadline = deadline
        self._seat = str(cursor.worker)
        self._rounds = Rounds(job.consumer, job.work.origin)
        self._letters = Letters(job.consumer)
        self._round_began = 0.0

    @property
    def task(self) -> str | None:
        return self.job.board.seats.get(self._seat)

    @property
    def is_dismissed(self) -> bool:
        job, board = self.job, self.job.board
        return (
            job.stopping.is_set()
            or (board.run, board.shift) != (job.run, self.cursor.shift)
            or board.stop
            or board.failure is not None
            or board.keep_going != job.keeps_going
            or board.crew != job.crew.size_for(board.rate)
            or time.time() >= board.shift_ends
        )

    @property
    def round_size(self) -> int:
        """How many items to read in a round."""
        room = self.job.crew.items_in_hand / max(1, len(self.job.board.seats))
        return int(min(round_size_for(self._share), room))

    def work(self) -> None:
        while (task := self.task) is not None and not self._must_end():
            claim = self.job.claim(task)
            if claim.inherited:
                self.job.notify(
                    f"First resending {claim.inherited:,} item(s) that an interrupted run "
                    "was working on"
                )
            try:
                while claim.checkpoint.is_due and self._round(task, claim):
                    pass
            except (Exception, KeyboardInterrupt):
                claim.release(quietly=True)
                raise
            claim.release()
            if claim.checkpoint.is_due:
                return
            self.job.sync(partial(self._take_next, task))

    def charge(self, cost: float) -> None:
        """Count so many items against the rate."""
        free_at = max(self.cursor.free_at, self._round_began) + cost / self._share
        self.cursor = replace(self.cursor, free_at=free_at)

    def deliver(
        self, claim: Claim, sightings: Sequence[Sighting], first_look: Look | None = None
    ) -> None:
        """Store the checkpoint with these items in hand, and then settle or park each.

        Any that there is no time for stay in hand.
        """
        claim.change(pending=[each.keys for each in sightings])
        claim.write()
        sender = Sender(self.job.consumer, claim.before_invoking)
        sender.on_throttle = self.job.throttled
        with Hold(self.job.patience, self.cursor.hold) as hold:
            while True:
                send = _Try(self, sender, hold, ends_task=claim.checkpoint.finished)
                unsettled, sightings = self._rounds.settle(sightings, send, first_look)
                for each in unsettled.values():
                    self._letters.park(self.job.plan.operation, each.record, each.cause)
                claim.all_confirmed([each.keys for each in sightings])
                if count := len(unsettled):
                    # A parked item is settled by its redrive; another try would park it twice.
                    doubts = [k for k in claim.checkpoint.doubts if item_id(k) not in unsettled]
                    claim.change(Tally(sent=-count, parked=count), doubts=doubts)
                if not (sightings and send.is_held and self._wait_until(hold.pause())):
                    break
                sightings, first_look = self._rounds.look_again(sightings), None
            hold.interrupted = bool(sightings)
            self.cursor = replace(
                self.cursor,
                hold=hold.so_far if sightings else None,
                stalled=bool(sightings) and not send.has_decided,
            )

    @property
    def _share(self) -> float:
        board = self.job.board
        return board.present_rate / max(1, len(board.seats))

    def _round(self, task: str, claim: Claim) -> bool:
        """Do a round, and tell whether another may follow."""
        if not self._wait_until(self.cursor.free_at):
            return False
        self._round_began, before = time.time(), claim.checkpoint
        if before.doubts and before.due_at <= time.time():
            claim.change(pending=distinct(before.pending + before.doubts), doubts=[])
        if keys := claim.checkpoint.pending:
            self.charge(len(keys))
            self.deliver(claim, sight(self.job.consumer, keys))
        else:
            self.job.work.advance(self, task, claim)
        self.job.count(claim.checkpoint.tally - before.tally)
        if claim.checkpoint.pending:
            self.job.patience.check()
        return not claim.checkpoint.pending

    def _take_next(self, finished: str, board: Board) -> None:
        if board.shift == self.cursor.shift and board.seats.get(self._seat) == finished:
            if board.queue:
                board.seats[self._seat] = board.queue.pop(0)
            else:
                del board.seats[self._seat]  # which leaves its share of the rate to the others

    def _must_end(self) -> bool:
        self.job.sync_if_due()
        return self.is_dismissed or time.time() >= self._deadline

    def _wait_until(self, moment: float) -> bool:
        """Return false if the step must end first."""
        while not self._must_end():
            if (left := moment - time.time()) <= 0:
                return True
            time.sleep(min(left, 1))
        return False


class _Try:
    """Sends the rounds of one try at some items, several invocations at once if the rate asks.

    Attributes:
        is_held: Whether an item failed that is to be tried again after a pause.
    """

    def __init__(self, worker: Worker, sender: Sender, hold: Hold, *, ends_task: bool) -> None:
        self.is_held = self.has_decided = False
        self._worker, self._sender, self._hold = worker, sender, hold
        self._is_first, self._ends_task = True, ends_task

    def __call__(self, records: list[Record]) -> tuple[Outcomes, list[int]]:
        outcomes: Outcomes = {}
        held: set[int] = set()
        is_first, self._is_first = self._is_first, False
        job, hold = self._worker.job, self._hold

        def must_stop() -> bool:
            # Later rounds replace stale data, so they are never put off.
            return bool(held) or (is_first and (hold.has_parked_enough or self._worker._must_end()))

        def send(indexes: range) -> None:
            for some in self._sender.send_stepwise([records[index] for index in indexes]):
                decided = {indexes[at]: failure for at, failure in some.items()}
                if any(each and _THROTTLING.search(each.cause) for each in decided.values()):
                    job.throttled()
                outcomes.update(decided)
                held.update(hold.select(decided))
                if must_stop():
                    return

        count = self.count_senders(len(records))
        hold.begin_try()
        # If finding a bad record takes a whole step, the next must not begin that search again.
        if first := int(is_first and self._worker.cursor.stalled):
            send(range(1))
        rest = range(first, 0 if held else len(records))
        if count == 1:
            send(rest)
        elif rest:
            # With no round to follow, one is kept back: it can show that a failure is no outage.
            rest, last = (rest[:-1], rest[-1:]) if self._ends_task else (rest, range(0))
            batch = job.consumer.mapping["BatchSize"]
            size = batch * math.ceil(len(records) / count / batch)
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(send, (rest[at : at + size] for at in range(0, len(rest), size))))
            if last and not must_stop():
                send(last)
        self.is_held |= bool(held)
        self.has_decided |= bool(outcomes)
        # The untried go first, so that a bad item cannot hide that the sink takes others.
        untried = [index for index in range(len(records)) if index not in outcomes]
        decided = {index: outcomes[index] for index in sorted(outcomes.keys() - held)}
        return decided, [*untried, *sorted(held)]

    def count_senders(self, records: int) -> int:
        worker, job = self._worker, self._worker.job
        if self._hold.so_far:
            return 1
        batches = math.ceil(records / job.consumer.mapping["BatchSize"])
        wanted = math.ceil(worker._share / jobs.RATE_PER_INVOCATION)
        allowed = job.crew.invocations // max(1, len(job.board.seats))
        return max(1, min(batches, wanted, allowed, _MOST_SENDERS))

"""Beginning a run, handing out its tasks, and ending it. Both drivers do that with these."""

import math
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from stream_constructs.operations import DEFAULT_RATE
from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.audit import AUDIT_TASK, check_all_judged
from stream_constructs.operations.jobs.backfill import Backfill, check_backfill
from stream_constructs.operations.jobs.board import Board
from stream_constructs.operations.jobs.checkpoint import Checkpoint
from stream_constructs.operations.jobs.job import Job, Work
from stream_constructs.operations.jobs.journal import Journal, read_entries
from stream_constructs.operations.jobs.key_lists import KeyLists, plan_of
from stream_constructs.operations.jobs.part import Part
from stream_constructs.operations.jobs.plan import (
    Extent,
    Operation,
    Outcome,
    Plan,
    Records,
    Request,
    Tally,
    scope_of,
)
from stream_constructs.operations.jobs.repair import Repair, check_repair
from stream_constructs.operations.jobs.step import Cursor
from stream_constructs.operations.jobs.verify import Verify, check_verify, open_sink

SHIFT_SECONDS = 4 * 60 * 60
_SEGMENTS_OF_0_1 = 32
_DRIFT_IN_A_TASK = 500
_DELETERS = 32

WORKS: dict[Operation, Callable[[Consumer, Plan], Work]] = {
    Operation.BACKFILL: Backfill,
    Operation.VERIFY: Verify,
    Operation.REPAIR: Repair,
}


@dataclass(frozen=True)
class Shift:
    """What is next for a run: workers to start, a wait, or its outcome."""

    cursors: list[Cursor] = field(default_factory=list)
    seconds: int = 0
    outcome: Outcome | None = None


def check_request(consumer: Consumer, request: Request) -> None:
    """Raise if the job could not run, without changing anything."""
    if request.operation is Operation.BACKFILL:
        check_backfill(consumer)
    else:
        compares = request.operation is Operation.VERIFY and not request.cancel
        check_verify(consumer, request.wait if compares else 0)
        repairs = request.repair or request.operation is Operation.REPAIR
        # One that goes on was checked as it began, perhaps with other options.
        if repairs and not unfinished_plan(consumer, request.turned_to(Operation.REPAIR)):
            check_repair(consumer, request)
    Part(consumer.table, request.where)


def count_to_scan(consumer: Consumer, request: Request) -> int:
    """Return about how many items a backfill or verify will read, or 0 if that is unknown."""
    if request.limit or Part(consumer.table, request.where).partitions is not None:
        return 0
    sides = 2 if request.operation is Operation.VERIFY else 1
    return sides * consumer.table.description.get("ItemCount", 0)


def unfinished_plan(consumer: Consumer, request: Request) -> Plan | None:
    """Return the plan that a request would resume."""
    records = Records(Bucket(consumer), request.operation)
    if request.restart or request.cancel or not (plan := records.plan(request.scope)):
        return None
    last = records.outcome()  # a run may have been killed as it tidied up
    return None if last and last.plan.id == plan.id else plan


def begin(consumer: Consumer, request: Request, journal: Journal) -> tuple[Plan, Board]:
    """Make a plan or take up the unfinished one, with the lease in hand."""
    plan = unfinished_plan(consumer, request)
    resumed = plan is not None
    plan = plan or _new_plan(consumer, request, journal)
    plan = replace(plan, rate=request.rate or plan.rate)
    Records(Bucket(consumer), request.operation).save_plan(request.scope, plan)
    return plan, Board(
        run=journal.run,
        plan=plan.id,
        scope=request.scope,
        rate=plan.rate,
        wait=request.wait,
        keep_going=request.keep_going,
        resumed=resumed or plan.adopts,
    )


def next_shift(job: Job, deadline: float) -> Shift:
    """Read every checkpoint, and hand out the tasks that are due. No worker should be running."""
    is_first = job.board.before is None
    places = job.checkpoints(job.notify if is_first else lambda _: None)
    tally = sum((each.tally for each in places.values()), Tally())
    # What may be stale in the sink goes first.
    due = sorted((t for t in places if places[t].is_due), key=lambda t: not places[t].pending)

    def hand_out(board: Board) -> None:
        board.tally, board.before = tally, board.before or tally
        board.marks = [(time.time(), tally.scanned)]
        board.shift, board.shift_ends = board.shift + 1, time.time() + SHIFT_SECONDS
        board.crew = job.crew.size_for(board.rate)
        board.seats = {str(seat): task for seat, task in enumerate(due[: board.crew])}
        board.queue = due[board.crew :]

    board = job.sync(hand_out)
    if is_first:
        job.progress(tally.scanned)
    if due:
        return Shift([Cursor(worker=int(seat), shift=board.shift) for seat in board.seats])
    if times := [at for each in places.values() if (at := each.next_due) is not None]:
        seconds = max(1, math.ceil(max(times) - time.time()))
        job.notify(
            f"Waiting {seconds} s, to tell changes in flight from drift"
            if job.plan.operation is Operation.VERIFY
            else f"All is sent. Waiting {seconds} s more, since the function may still be writing "
            "for an interrupted run; its items are then sent once more"
        )
        job.sync()
        return Shift(seconds=seconds)
    return Shift(outcome=_finish(job, places, tally, deadline))


def _finish(job: Job, places: dict[str, Checkpoint], tally: Tally, deadline: float) -> Outcome:
    last_run = tally - (job.board.before or Tally())
    audit = places.get(AUDIT_TASK, Checkpoint())
    outcome = Outcome(
        plan=job.plan,
        tally=tally,
        last_run=replace(last_run, sent=max(0, last_run.sent)),
        resumed=job.board.resumed,
        drift=[first for task in places if task != AUDIT_TASK for first in places[task].drift],
        derived=next(iter(audit.drift), None),
        unjudged_derived=audit.tally.unjudged,
        ended=time.time(),
    )
    job.check_run()
    Records(job.bucket, job.plan.operation).save_outcome(outcome)
    tidy_up(job, list(places), deadline)
    return outcome


def tidy_up(job: Job, tasks: list[str], deadline: float) -> None:
    """Delete a job's checkpoints and plan, and the lists of keys that nothing needs any more."""
    with ThreadPoolExecutor(_DELETERS) as pool:
        list(pool.map(job.bucket.delete, map(job.key_of, tasks)))
    Records(job.bucket, job.plan.operation).delete_plan(job.scope)
    if job.plan.operation is Operation.VERIFY:
        repairs = Records(job.bucket, Operation.REPAIR).plans()
        verifies = Records(job.bucket, Operation.VERIFY)
        if job.plan.extent is Extent.WHOLE:
            verifies.forget_earlier(Extent.TRIAL)
        in_use = {job.plan.id, *(plan.id for plan in verifies.plans())}
        in_use.update(found.plan.id for found in map(verifies.outcome_of, Extent) if found)
        firsts = (first for plan in repairs for first in (*plan.drift, plan.derived))
        in_use.update(map(plan_of, filter(None, firsts)))
        KeyLists(job.bucket).sweep(in_use, deadline)


def _new_plan(consumer: Consumer, request: Request, journal: Journal) -> Plan:
    part, bucket = Part(consumer.table, request.where), Bucket(consumer)
    plan = Plan(
        id=uuid.uuid4().hex,
        operation=request.operation,
        where=request.where,
        limit=request.limit,
        segments=1 if request.limit else part.count_segments(),  # so one checkpoint can count
        expected=count_to_scan(consumer, request),
        rate=DEFAULT_RATE,
    )
    if request.cancel:
        return replace(plan, segments=0, earlier_run_ended=journal.previous_run_ended)
    if request.operation is Operation.VERIFY:
        if request.limit:
            return plan
        sink = open_sink(consumer, request.where)
        audits = sink.derives and request.where is None
        return replace(plan, sink_segments=sink.count_segments(), audits=audits)
    if request.operation is Operation.REPAIR:
        extent = Extent.TRIAL if request.scope else Extent.WHOLE
        found = Records(bucket, Operation.VERIFY).outcome_of(extent)
        if not found or scope_of(found.plan.where, found.plan.limit) != request.scope:
            raise OperationError("the last verify was not of these items; verify them again")
        check_all_judged(consumer, request, found)
        count = found.tally.drift
        tasks = min(len(found.drift), math.ceil(count / _DRIFT_IN_A_TASK))
        plan = replace(plan, segments=tasks, expected=count, drift=found.drift)
        if found.derived:  # one task, so that these are right before any item adds to them
            plan = replace(plan, segments=1, derived=found.derived)
    if request.scope:
        return plan
    stored = read_entries(
        bucket, request.operation, Checkpoint, consumer.table.is_key, lambda _: None
    )
    if all(each.plan for each in stored.values()):
        return plan
    # 0.1 recorded no plan, since it knew only one.
    plan = replace(plan, earlier_run_ended=journal.previous_run_ended)
    if request.restart or request.operation is Operation.REPAIR:
        return plan
    return replace(plan, segments=_SEGMENTS_OF_0_1, adopts=True)

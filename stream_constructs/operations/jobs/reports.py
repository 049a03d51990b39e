"""What `status` says of a consumer's backfills, verifies and repairs."""

import shlex
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.durations import describe_duration
from stream_constructs.operations.jobs.board import Board, BucketBoard
from stream_constructs.operations.jobs.executions import last_ending, name_of, running_executions
from stream_constructs.operations.jobs.journal import is_execution, running
from stream_constructs.operations.jobs.plan import Extent, Operation, Plan, Records, Request

_RECENT_SECONDS = 24 * 60 * 60
_COMMANDS = {
    Operation.BACKFILL: "backfill",
    Operation.VERIFY: "verify",
    Operation.REPAIR: "verify --repair",
}


@dataclass
class JobReport:
    """Attributes:
    operations: Those of which it has something to say.
    """

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    operations: set[str] = field(default_factory=set)


def report_jobs(consumer: Consumer) -> JobReport:
    bucket, report = Bucket(consumer), JobReport()
    executions = {each.arn for each in running_executions(consumer)}
    failure = last_ending(consumer, only_failures=True)
    for operation in Operation:
        if not (plans := list(Records(bucket, operation).plans())):
            continue
        report.operations.add(operation)
        holder, board = running(bucket, operation), BucketBoard(bucket, operation).read()
        if holder and not is_execution(holder):
            report.notes.append(f"a {operation} is running on someone's machine")
            continue
        for plan in plans:
            own = board if board and board.plan == plan.id else None
            if own and own.run in executions:
                report.notes.append(f"a {operation} is running in AWS: {_progress(plan, own)}")
                continue
            fate = "was stopped" if own and own.stop else "was interrupted"
            if own and own.failure:
                fate = f"failed ({own.failure})"
                failure = None if failure and failure.arn == own.run else failure
            # A verify that is left unfinished has changed nothing.
            is_harmless = operation is Operation.VERIFY and not (own and own.failure)
            lines = report.notes if is_harmless else report.problems
            lines.append(f"a {operation} {fate}. Run: {_command(consumer, plan)}")
    # One that failed before it began, or whose worker cannot run, has left nothing in the bucket.
    if failure and time.time() - failure.at < _RECENT_SECONDS:
        report.notes.append(
            f"the execution {name_of(failure.arn)} failed {_ago(failure.at)}: {failure.cause}"
        )
    if Operation.BACKFILL not in report.operations and (done := recent_backfill(consumer)):
        report.notes.append(done)
    if Operation.REPAIR not in report.operations:
        report.notes += _unrepaired_drift(bucket)
    return report


def _unrepaired_drift(bucket: Bucket) -> Iterator[str]:
    """Tell what the last whole verify found, and any trial since."""
    verifies, repairs = Records(bucket, Operation.VERIFY), Records(bucket, Operation.REPAIR)
    for extent in Extent:
        if not (found := verifies.outcome_of(extent)) or not found.tally.drift:
            continue
        repair = repairs.outcome_of(extent)
        if not repair or (repair.plan.drift, repair.plan.derived) != (found.drift, found.derived):
            trial = f"verify, of {_items(found.plan)},"
            which = trial if extent is Extent.TRIAL else "whole verify"
            yield f"the last {which} found {found.tally.drift:,} drifted item(s)"
        elif busy := repair.tally.unjudged:
            yield (
                f"{busy:,} derived entries, such as totals, were too busy to repair; pause the "
                "consumer, run verify --repair --wait 0, and resume it"
            )


def recent_backfill(consumer: Consumer) -> str | None:
    """Tell of one that has lately finished in AWS, where nobody may have been watching."""
    last = consumer.manifest.jobs and Records(Bucket(consumer), Operation.BACKFILL).outcome()
    if not (last and last.plan.extent and time.time() - last.ended < _RECENT_SECONDS):
        return None
    items = _items(last.plan)
    return f"a backfill of {items} finished {_ago(last.ended)}: {describe_counts(last.counts)}"


def describe_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def _items(plan: Plan) -> str:
    return Request(operation=plan.operation, where=plan.where, limit=plan.limit).items


def _ago(moment: float) -> str:
    return f"{describe_duration(time.time() - moment)} ago"


def _progress(plan: Plan, board: Board) -> str:
    scanned, speed = board.tally.scanned, board.speed
    text = f"{scanned:,} items read, {speed:,.0f} a second (its rate is {board.rate:,.0f})"
    if speed and plan.expected > scanned:
        text += f", about {describe_duration((plan.expected - scanned) / speed)} left"
    if board.present_rate < board.rate:
        text += f"; throttling has slowed it to {board.present_rate:,.0f}"
    text += "; it is stopping" * board.stop
    if board.notices:
        text += f". It said {_ago(board.noticed_at)}: {board.notices[-1]}"
    return text


def _command(consumer: Consumer, plan: Plan) -> str:
    words = [consumer.name]
    for option, value in (("--where", plan.where), ("--limit", plan.limit)):
        words += [] if value is None else [option, str(value)]
    return f"stream-constructs {_COMMANDS[plan.operation]} {shlex.join(words)}"

"""Running a backfill, verify or repair for the operator, in AWS or on this machine."""

import shlex
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

import click

from stream_constructs.cli.output import Dialogue, notice, progress
from stream_constructs.operations import DEFAULT_RATE
from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.durations import describe_duration
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs import here, in_aws
from stream_constructs.operations.jobs.board import Board
from stream_constructs.operations.jobs.coordinating import check_request, unfinished_plan
from stream_constructs.operations.jobs.estimate import estimate
from stream_constructs.operations.jobs.executions import (
    Ending,
    Execution,
    find_execution,
    start_execution,
)
from stream_constructs.operations.jobs.plan import Operation, Outcome, Records, Request
from stream_constructs.protocol import prices

_DOING = {
    Operation.BACKFILL: "Backfilling",
    Operation.VERIFY: "Comparing",
    Operation.REPAIR: "Repairing",
}


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Attributes:
    stay_here: Run on this machine, though the consumer has jobs.
    detach: Exit once an execution has started.
    """

    consumer: Consumer
    dialogue: Dialogue
    stay_here: bool
    detach: bool

    @property
    def in_aws(self) -> bool:
        return bool(self.consumer.manifest.jobs) and not self.stay_here

    def check(self, request: Request) -> None:
        if self.detach and not self.in_aws:
            raise OperationError(
                "--detach needs a job that runs in AWS: call add_jobs() on the consumer, "
                "and leave out --here"
            )
        check_request(self.consumer, request)

    def is_running(self, request: Request) -> bool:
        return self.in_aws and find_execution(self.consumer, request) is not None

    def confirm(self, request: Request, question: str) -> None:
        """Ask, with an estimate if there is anyone to read it.

        Args:
            question: It has `{items}` where they are to be described.
        """
        if self.dialogue.yes and not self.dialogue.dry_run:
            return
        begun = unfinished_plan(self.consumer, request)
        rate = request.rate or (begun.rate if begun else DEFAULT_RATE)
        crew = in_aws.CREW if self.in_aws else here.CREW
        whole = estimate(self.consumer, request, rate, crew, in_aws=self.in_aws)
        about = "at least" if whole.basis == "at least" else "about"
        count = f"{whole.basis} {whole.items:,}".removeprefix("exact ")
        cost = f"{about} ${whole.dollars:,.2f}" if whole.dollars >= 0.01 else "under $0.01"
        if whole.basis == "at least" and whole.dollars < 0.01:
            cost = "under $0.01 for those"
        self.dialogue.tell(
            f"The whole job reads {about} {whole.scanned:,} items of the table. At {rate:,.0f} a "
            f"second, {'in AWS' if self.in_aws else 'on this machine'}, it takes {about} "
            f"{describe_duration(whole.seconds)} and costs {cost}, besides what the function and "
            f"its sink cost. Prices: {prices.AS_OF}."
        )
        table = self.consumer.table.name
        self.dialogue.confirm(
            question.replace("{items}", f"{count} item(s) of {table}", 1),
            {
                "table": table,
                "approximate_items": whole.items,
                "basis": whole.basis,
                "items_read": whole.scanned,
                "rate": rate,
                "seconds": round(whole.seconds),
                "dollars": round(whole.dollars, 4),
                "in_aws": self.in_aws,
                "resumes": begun is not None,
            },
        )

    def run(self, request: Request, total: int = 0) -> dict[Operation, Outcome]:
        """Run a job, or attach to it if it is running. An execution may do a repair as well.

        Args:
            total: About how many items it will read, if that is known.
        """
        if not self.in_aws:
            with self.dialogue.progress(_DOING[request.operation], total) as advance:
                outcome = here.run_here(self.consumer, request, progress=advance, notify=notice)
            return {request.operation: outcome}
        if execution := find_execution(self.consumer, request):
            self._attach(execution, request)
        else:
            execution = start_execution(self.consumer, request)
            notice(f"Started the execution {execution.name}. It goes on if this command ends.")
        if self.detach:
            self.dialogue.finish(
                {"execution": execution.arn}, f"To watch it, run: {_job('watch', self.consumer)}"
            )
            raise click.exceptions.Exit
        outcomes = execution.outcomes(watch(execution))
        if request.operation not in outcomes:  # it gave way, or had only a repair left to do
            raise OperationError(f"that execution did no {request.operation}; run this again")
        return outcomes

    def cancel(self, request: Request, operations: list[Operation]) -> None:
        """Drop unfinished jobs, once the items that they had in hand are settled."""
        requests = [replace(request.turned_to(each), cancel=True) for each in operations]
        for each in requests:
            find_execution(self.consumer, each)  # raises if it is running
        bucket = Bucket(self.consumer)
        begun = [each for each in requests if Records(bucket, each.operation).plan(each.scope)]
        what = f"unfinished {request.operation} of {request.items}"
        if not begun:
            raise OperationError(f"{self.consumer.name} has no {what}")
        self.dialogue.confirm(f"Cancel the {what}?")
        for each in begun:
            here.run_here(self.consumer, each, notify=notice)
        self.dialogue.finish({"cancelled": True}, "Cancelled.")

    def _attach(self, execution: Execution, request: Request) -> None:
        """Give a running job the options that it can take up."""
        if self.detach and request.repair and not execution.request.repair:
            raise OperationError(
                f"the execution {execution.name} is running a verify that will repair nothing; "
                "leave out --detach, to wait for it and repair what it finds"
            )
        notice(f"Attached to the execution {execution.name}")
        given = {
            "rate": request.rate,
            "wait": request.wait,
            "keep_going": request.keep_going or None,
        }
        if settings := {name: value for name, value in given.items() if value is not None}:
            execution.steer(**settings)


def watch(execution: Execution) -> Ending:
    """Show an execution's progress until it ends."""
    try:
        with ExitStack() as bars:
            return execution.wait(_Watcher(execution, bars).show)
    except KeyboardInterrupt:
        notice(f"The job goes on. To stop it, run: {_job('stop', execution.consumer)}")
        raise


def _job(command: str, consumer: Consumer) -> str:
    return f"stream-constructs job {command} {shlex.quote(consumer.name)}"


class _Watcher:
    """Shows an execution's progress, with a bar for each of its operations."""

    def __init__(self, execution: Execution, bars: ExitStack) -> None:
        self._bucket = Bucket(execution.consumer)
        self._bars = bars
        self._operation: Operation | None = None
        self._advance: Callable[[int], None] = lambda _: None
        self._scanned = self._noticed = 0

    def show(self, operation: Operation, board: Board) -> None:
        if operation is not self._operation:
            if board.before is None:
                return
            self._bars.close()
            plan = Records(self._bucket, operation).plan(board.scope)
            bar = progress(_DOING[operation], plan.expected if plan else 0)
            self._operation, self._advance = operation, self._bars.enter_context(bar)
            self._scanned = self._noticed = 0
        self._advance(board.tally.scanned - self._scanned)
        for text in board.notices[max(0, len(board.notices) - board.noticed + self._noticed) :]:
            notice(text)
        self._scanned, self._noticed = board.tally.scanned, board.noticed

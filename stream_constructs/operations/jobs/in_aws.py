"""The tasks of the state machine, which runs a job with a Lambda invocation for each step.

Each may be killed, retried or run twice. `cdk/jobs.py` has the states that call them.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.audit import TooBusy
from stream_constructs.operations.jobs.board import Board, BucketBoard
from stream_constructs.operations.jobs.coordinating import (
    SHIFT_SECONDS,
    WORKS,
    begin,
    check_request,
    next_shift,
    tidy_up,
    unfinished_plan,
)
from stream_constructs.operations.jobs.executions import describe, has_ended, message_in
from stream_constructs.operations.jobs.job import SECONDS_BETWEEN_SYNCS, Crew, Job
from stream_constructs.operations.jobs.journal import Busy, Journal, is_execution, running
from stream_constructs.operations.jobs.patience import TooManyParked
from stream_constructs.operations.jobs.plan import Operation, Plan, Records, Request
from stream_constructs.operations.jobs.step import Cursor, Next, step
from stream_constructs.operations.jobs.verify import stopped_reader
from stream_constructs.protocol import jobs as protocol
from stream_constructs.protocol.typed import dump, load
from stream_constructs.sdk import services

CREW = Crew(most_workers=protocol.MOST_WORKERS, rate_per_worker=500, invocations=256)
_LEASE_SECONDS = SHIFT_SECONDS + 60 * 60
_LEAST_STEP_SECONDS = 120
_SECONDS_TO_CONFIRM = 60
_MOST_STEPS_IN_A_SHIFT = 1_000  # a child's history holds 25,000 events, and a step makes about ten

State = dict[str, Any]


class Tasks:
    """The tasks of one execution.

    Args:
        seconds_left: For how long this invocation may run.
    """

    def __init__(self, consumer: Consumer, execution: str, seconds_left: float) -> None:
        self._consumer = consumer
        self._execution = execution
        self._bucket = Bucket(consumer)
        self._killed_at = time.time() + seconds_left

    def coordinate(self, given: object, state: State) -> State:
        """Begin the job if need be, and say what is next: work, wait, done or failed."""
        try:
            request = Request.read(given)
            if request.scheduled and "operation" not in state and self._expects_drift():
                return {"next": "done", "done": {}}
            operation = Operation(state.get("operation") or self._first_operation(request))
            done = state.get("done", {})
            request = replace(request, rate=state.get("rate", request.rate))
            return {"operation": operation, "done": done} | self._coordinate(
                request.turned_to(operation), done, then_repair=request.repair
            )
        except OperationError as error:
            return self.abandon(str(error))

    def work(self, state: State) -> State:
        """Take one worker's next step."""
        operation, cursor = Operation(state["operation"]), load(Cursor, state["cursor"])
        board = BucketBoard(self._bucket, operation).read()
        if not (board and board.run == self._execution and (plan := self._plan(operation, board))):
            return {"next": Next.DONE}
        job = self._job(plan, board)
        # An invocation that begins just before the deadline must still end before we are killed.
        deadline = self._killed_at - self._consumer.function["Timeout"] - _SECONDS_TO_CONFIRM
        try:
            result = step(job, cursor, max(deadline, time.time() + _LEAST_STEP_SECONDS))
        except (TooBusy, TooManyParked) as error:
            job.sync()
            return self.give_up(state, str(error))
        if (steps := state.get("steps", 0) + 1) >= _MOST_STEPS_IN_A_SHIFT:
            job.sync(lambda board: setattr(board, "shift_ends", 0))
        return {**state, **dump(result), "steps": steps}

    def give_up(self, state: State, cause: str) -> State:
        """End a worker that cannot go on. The others confirm what they have sent, and end too."""
        BucketBoard(self._bucket, Operation(state["operation"])).update(partial(self._fail, cause))
        return {"next": Next.DONE}

    def abandon(self, cause: str) -> State:
        """Dismiss any workers and free the lease, so that the job can be resumed at once."""
        for operation in Operation:
            store = BucketBoard(self._bucket, operation)
            if (board := store.read()) and board.run == self._execution:
                store.update(partial(self._fail, cause))
            self._journal(operation).release()
        return {"next": "failed", "cause": cause[:1_000]}

    def _first_operation(self, request: Request) -> Operation:
        if request.repair and unfinished_plan(self._consumer, request.turned_to(Operation.REPAIR)):
            return Operation.REPAIR
        return request.operation

    def _expects_drift(self) -> bool:
        """Tell whether it or its relay is paused, or the copy is being filled or repaired."""
        holders = (running(self._bucket, each) for each in (Operation.BACKFILL, Operation.REPAIR))
        return stopped_reader(self._consumer) is not None or any(
            run and not (is_execution(run) and has_ended(self._consumer, run)) for run in holders
        )

    def _coordinate(self, request: Request, done: State, *, then_repair: bool) -> State:
        operation, journal = request.operation, self._journal(request.operation)
        store, records = BucketBoard(self._bucket, operation), Records(self._bucket, operation)
        board = store.read()
        is_new = not board or board.run != self._execution
        if is_new:
            check_request(self._consumer, request)
        try:
            journal.take(_LEASE_SECONDS)
        except Busy:
            if request.scheduled:
                return {"next": "done"}
            raise
        if is_new or not board:
            _, board = begin(self._consumer, request, journal)
            board.post(journal.problems)
            store.put(board)
        if board.failure is not None:
            raise OperationError(board.failure)
        plan, outcome = self._plan(operation, board), records.outcome()
        if outcome and outcome.plan.id == board.plan:  # this task is being retried
            if plan:
                job = self._job(plan, board)
                tidy_up(job, list(job.checkpoints(lambda _: None)), self._killed_at - 60)
        elif not plan:
            raise OperationError(f"the plan of this {operation} was deleted; run it again")
        else:
            if plan.rate != board.rate:
                records.save_plan(board.scope, replace(plan, rate=board.rate))
            if board.stop:
                return self._abort(journal)
            shift = next_shift(self._job(plan, board), self._killed_at - 60)
            if shift.cursors:
                job_of = {"execution": self._execution, "operation": operation}
                workers = [job_of | {"cursor": dump(each)} for each in shift.cursors]
                return {"next": "work", "workers": workers}
            if not (outcome := shift.outcome):
                # Short enough to notice a stop, and few enough for the history.
                seconds = min(shift.seconds, max(15, min(shift.seconds // 10, 300)))
                return {"next": "wait", "seconds": seconds}
        journal.release()
        done = done | {operation: outcome.counts}
        if request.scheduled:
            self._report_drift(outcome.tally.drift)
        if then_repair and operation is Operation.VERIFY:
            repair = {"operation": Operation.REPAIR, "rate": board.rate, "done": done}
            return {"next": "wait", "seconds": 0, **repair}
        return {"next": "done", "done": done}

    def _abort(self, journal: Journal) -> State:
        # A pipeline must not take a stop for success, nor the alarm for a failure.
        journal.release()
        self._consumer.aws.client(services.STEP_FUNCTIONS).stop_execution(
            executionArn=self._execution, cause="It was stopped, and can be resumed"
        )
        return {"next": "wait", "seconds": 60}

    def _fail(self, cause: str, board: Board) -> None:
        if board.run == self._execution and board.failure is None:
            board.failure = cause[:1_000]

    def _journal(self, operation: Operation) -> Journal:
        ended = partial(has_ended, self._consumer)
        return Journal(self._bucket, operation, execution=self._execution, has_ended=ended)

    def _plan(self, operation: Operation, board: Board) -> Plan | None:
        plan = Records(self._bucket, operation).plan(board.scope)
        return plan if plan and plan.id == board.plan else None

    def _job(self, plan: Plan, board: Board) -> Job:
        work = WORKS[plan.operation](self._consumer, plan)
        store = _WorkersBoard(self._consumer, plan.operation)
        return Job(self._consumer, plan, work, store, board, CREW)

    def _report_drift(self, count: int) -> None:
        metric = {
            "Namespace": protocol.NAMESPACE,
            "Dimensions": [[protocol.DIMENSION]],
            "Metrics": [{"Name": protocol.DRIFT_METRIC, "Unit": "Count"}],
        }
        embedded = {
            "_aws": {"Timestamp": int(time.time() * 1000), "CloudWatchMetrics": [metric]},
            protocol.DIMENSION: self._consumer.manifest.mapping,
            protocol.DRIFT_METRIC: count,
        }
        print(json.dumps(embedded))


class _WorkersBoard(BucketBoard):
    """Stops the workers of an execution that was aborted, since their invocations outlive it."""

    def __init__(self, consumer: Consumer, operation: Operation) -> None:
        super().__init__(Bucket(consumer), operation)
        self._consumer = consumer

    def update(self, change: Callable[[Board], None]) -> Board:
        def check_and_change(board: Board) -> None:
            # One asks for all, since DescribeExecution's quota is the whole account's.
            if time.time() - board.checked_at >= SECONDS_BETWEEN_SYNCS:
                board.checked_at = time.time()
                with suppress(ClientError):  # the next to ask may have more luck
                    board.stop |= describe(self._consumer, board.run)["status"] != "RUNNING"
            change(board)

        return super().update(check_and_change)


def run_task(consumer: Consumer, event: State, seconds_left: float) -> State:
    """Do what a state of the machine asks."""
    tasks, state = Tasks(consumer, event["execution"], seconds_left), event["state"]
    result = {
        protocol.Task.COORDINATE: lambda: tasks.coordinate(event["input"], state),
        protocol.Task.WORK: lambda: tasks.work(state),
        protocol.Task.GIVE_UP: lambda: tasks.give_up(state, _cause(state)),
        protocol.Task.ABANDON: lambda: tasks.abandon(_cause(state)),
    }[event["task"]]()
    plain: State = dump(result)
    return plain


def _cause(state: State) -> str:
    """Return the message of the error that Step Functions caught."""
    caught = state.get("error", {})
    return message_in(str(caught.get("Cause") or caught.get("Error")))

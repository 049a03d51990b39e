"""Starting, watching and steering a job that runs in Step Functions.

Step Functions describes and lists executions with eventual consistency.
"""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.board import Board, BucketBoard
from stream_constructs.operations.jobs.journal import is_execution, running
from stream_constructs.operations.jobs.plan import Operation, Outcome, Records, Request, scope_of
from stream_constructs.protocol.typed import dump
from stream_constructs.sdk import error_code, services

if TYPE_CHECKING:
    from types_boto3_stepfunctions.type_defs import DescribeExecutionOutputTypeDef as Description

_SECONDS_BETWEEN_LOOKS = 2
_LOOKS_FOR_A_NEW_ONE = 15


def describe(consumer: Consumer, execution: str) -> Description:
    return consumer.aws.client(services.STEP_FUNCTIONS).describe_execution(executionArn=execution)


def _look_up(consumer: Consumer, execution: str) -> Description | None:
    try:
        return describe(consumer, execution)
    except Exception as error:
        if error_code(error) != "ExecutionDoesNotExist":
            raise
        return None


def has_ended(consumer: Consumer, execution: str) -> bool:
    found = _look_up(consumer, execution)
    return not found or found["status"] != "RUNNING"


def message_in(cause: str) -> str:
    """Return the message of an error that Step Functions caught, which may be a function's."""
    try:
        return str(json.loads(cause)["errorMessage"])
    except (LookupError, TypeError, ValueError):
        return cause


@dataclass(frozen=True)
class Ending:
    """How an execution ended.

    Attributes:
        counts: Those of each operation, if it succeeded.
    """

    arn: str
    status: str
    at: float
    cause: str
    counts: dict[str, dict[str, int]]

    @classmethod
    def of(cls, arn: str, described: Description) -> Ending:
        status, stopped = described["status"], described.get("stopDate")
        cause = message_in(described.get("cause") or described.get("error") or status)
        counts = json.loads(described["output"]) if status == "SUCCEEDED" else {}
        return cls(arn, status, stopped.timestamp() if stopped else time.time(), cause, counts)

    def check(self) -> None:
        """Raise unless it succeeded."""
        if self.status == "ABORTED":
            raise OperationError("the job was stopped; `status` gives the command that resumes it")
        if self.status != "SUCCEEDED":
            raise OperationError(f"the execution {name_of(self.arn)} failed: {self.cause}")


@dataclass(frozen=True)
class Execution:
    consumer: Consumer
    arn: str
    request: Request

    @property
    def name(self) -> str:
        return name_of(self.arn)

    @property
    def operations(self) -> list[Operation]:
        """What it does, in order."""
        return [self.request.operation, *([Operation.REPAIR] if self.request.repair else [])]

    def board(self) -> tuple[Operation, Board] | None:
        """Return what it is doing and how far it has got, once it has begun."""
        for operation in reversed(self.operations):
            board = BucketBoard(Bucket(self.consumer), operation).read()
            if board and board.run == self.arn:
                return operation, board
        return None

    def steer(self, **settings: Any) -> None:
        """Change its board, which each worker reads every few seconds."""
        while not (found := self.board()):
            if self._ending():
                return
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        BucketBoard(Bucket(self.consumer), found[0]).update(
            lambda board: vars(board).update(settings) if board.run == self.arn else None
        )

    def wait(self, show: Callable[[Operation, Board], None] = lambda *_: None) -> Ending:
        while True:
            ending = self._ending()
            if found := self.board():
                show(*found)
            if ending:
                return ending
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def wait_for_stop(self) -> Ending:
        # It may have gone on from a verify to its repair, which has another board.
        return self.wait(lambda _, board: None if board.stop else self.steer(stop=True))

    def outcomes(self, ending: Ending) -> dict[Operation, Outcome]:
        """Return what came of each operation, or raise unless it succeeded."""
        ending.check()
        outcomes = {}
        for operation in map(Operation, ending.counts):
            outcome = Records(Bucket(self.consumer), operation).outcome()
            if (
                not outcome
                or scope_of(outcome.plan.where, outcome.plan.limit) != self.request.scope
            ):
                raise OperationError(
                    f"the {operation} is done; its counts are the output of {self.arn}"
                )
            outcomes[operation] = outcome
        return outcomes

    def _ending(self) -> Ending | None:
        for _ in range(_LOOKS_FOR_A_NEW_ONE):
            if found := _look_up(self.consumer, self.arn):
                return None if found["status"] == "RUNNING" else Ending.of(self.arn, found)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        raise OperationError(f"the execution {self.name} is gone, with its state machine")


def name_of(execution: str) -> str:
    return execution.rpartition(":")[2]


def running_executions(consumer: Consumer) -> list[Execution]:
    """Return the consumer's jobs that are running in AWS, oldest first."""
    if not consumer.manifest.jobs:
        return []
    # One that has a lease may not be listed yet, and one that is listed may have ended.
    holders = filter(None, (running(Bucket(consumer), each) for each in Operation))
    listed = reversed(_list(consumer, statusFilter="RUNNING"))
    found = []
    for arn in dict.fromkeys([*listed, *filter(is_execution, holders)]):
        if (described := _look_up(consumer, arn)) and described["status"] == "RUNNING":
            try:
                request = Request.read(json.loads(described.get("input", "null")))
            except OperationError:
                continue  # it is about to fail
            found.append(Execution(consumer, arn, request))
    return found


def last_ending(consumer: Consumer, *, only_failures: bool = False) -> Ending | None:
    """Return how the latest execution ended, if there is one and it has."""
    wanted = {"statusFilter": "FAILED"} if only_failures else {}
    for arn in _list(consumer, maxResults=1, **wanted):
        if (described := _look_up(consumer, arn)) and described["status"] != "RUNNING":
            return Ending.of(arn, described)
    return None


def _list(consumer: Consumer, **wanted: Any) -> list[str]:
    if not (machine := consumer.manifest.jobs):
        return []
    states = consumer.aws.client(services.STEP_FUNCTIONS)
    listed = states.list_executions(stateMachineArn=machine, **wanted)["executions"]
    return [each["executionArn"] for each in listed]


def find_execution(consumer: Consumer, request: Request) -> Execution | None:
    """Return the execution that is doing just this. Raise if one is in the way."""
    for each in running_executions(consumer):
        if request.operation in each.operations:
            its = each.request
            if its.scope == request.scope and its.restart >= request.restart and not request.cancel:
                return each
            raise OperationError(
                f"the execution {each.name} is running a {request.operation} of "
                f"{its.items}; wait for it, or stop it with `stream-constructs job stop`"
            )
    return None


def start_execution(consumer: Consumer, request: Request) -> Execution:
    assert consumer.manifest.jobs
    holder = running(Bucket(consumer), request.operation)
    if holder and not is_execution(holder):  # the execution would fail, and raise the alarm
        raise OperationError(
            f"someone is running a {request.operation} of this consumer on their own machine; "
            "if that was killed, try again in 30 seconds"
        )
    given = {k: v for k, v in dump(request).items() if v is not None and v is not False}
    started = consumer.aws.client(services.STEP_FUNCTIONS).start_execution(
        stateMachineArn=consumer.manifest.jobs,
        name=f"{request.operation}-{uuid.uuid4()}",  # so that a retried request starts only one
        input=json.dumps(given),
    )
    return Execution(consumer, started["executionArn"], request)

"""The states of `cdk/jobs_states.py` as a loop, in which every task is a process that can die."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

from stream_constructs.operations.jobs.in_aws import run_task
from stream_constructs.protocol.jobs import WORKER_SECONDS, Task
from tests.operations.world import FAST, Killed


class Machine:
    """Attributes:
    statuses: Each execution's, by its ARN.
    events: What each task was called with.
    between_steps: Called before each of a worker's steps.
    lists_them: Whether `ListExecutions` has caught up.
    """

    def __init__(self, world, *, threads=1, **manifest):
        self.world = world
        self.statuses = {}
        self.events = []
        self.between_steps = lambda: None
        self.lists_them = True
        self._threads = threads
        self._manifest = manifest
        self._inputs = {}
        self._ends = {}

    def operator(self):
        consumer = self.world.operator(jobs="arn:machine", **self._manifest)
        client = consumer.aws.client
        states = SimpleNamespace(
            describe_execution=self._describe,
            list_executions=self._list,
            stop_execution=lambda **asked: self.statuses.update({asked["executionArn"]: "ABORTED"}),
        )
        consumer.aws.client = lambda name, *more: (
            states if name == "stepfunctions" else client(name, *more)
        )
        return consumer

    def execute(self, operation="backfill", **given):
        """Return the last state."""
        arn, state = f"arn:execution:{len(self.statuses)}", {"done": {}}
        self.statuses[arn] = "RUNNING"
        self._inputs[arn] = {"operation": operation, "rate": FAST} | given
        while self.statuses[arn] == "RUNNING":
            state = self._call(Task.COORDINATE, arn, state)
            if state["next"] == "work":
                with ThreadPoolExecutor(self._threads) as pool:
                    list(pool.map(self._work, state["workers"]))
            elif state["next"] == "wait":
                self.world.sleep(state["seconds"])
            else:
                self._ends[arn] = {
                    "output": json.dumps(state.get("done")),
                    "cause": state.get("cause"),
                    "stopDate": datetime.fromtimestamp(self.world.clock.time(), UTC),
                }
                self.statuses[arn] = "SUCCEEDED" if state["next"] == "done" else "FAILED"
        return state

    def run_once(self, event):
        """Return a task's result, or `None` if it was killed."""
        try:
            return json.loads(json.dumps(run_task(self.operator(), event, WORKER_SECONDS)))
        except Killed:
            return None

    def _describe(self, executionArn):  # noqa: N803
        given, end = self._inputs[executionArn], self._ends.get(executionArn, {})
        return {"status": self.statuses[executionArn], "input": json.dumps(given), **end}

    def _list(self, **asked):
        wanted = asked.get("statusFilter")
        found = [arn for arn, status in self.statuses.items() if wanted in (None, status)]
        listed = found[::-1][: asked.get("maxResults")] if self.lists_them else []
        return {"executions": [{"executionArn": arn} for arn in listed]}

    def _work(self, state):
        while state.get("next") != "done":
            self.world.sleep(state.get("seconds", 0))
            self.between_steps()
            state = self._call(Task.WORK, state["execution"], state)

    def _call(self, task, arn, state):
        event = {"task": task, "execution": arn, "input": self._inputs[arn], "state": state}
        self.events.append(event)
        while (result := self.run_once(event)) is None:
            self.world.sleep(5)
        return result

"""The metrics that MiniStack lacks: failed executions, and those embedded in a function's log."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stream_constructs.local.patches.patching import Properties, Wrapper, service, wraps

METRICS_FILE = "metrics.jsonl"
"""Each line is a `_Value`, for the local alarms."""

_Value = tuple[str, str, dict[str, str], float]
"""A metric's namespace, name and dimensions, and a value of it."""


def emit_to_file(folder: Path) -> None:
    path = folder / METRICS_FILE
    path.touch()

    def emit(value: _Value) -> None:
        with path.open("a") as file:
            file.write(f"{json.dumps(value)}\n")

    @wraps(service("stepfunctions"), "_fail_execution")
    def count_failure(original: Wrapper, execution: Properties, *why: str) -> None:
        original(execution, *why)
        machine = {"StateMachineArn": execution["stateMachineArn"]}
        emit(("AWS/States", "ExecutionsFailed", machine, 1))

    @wraps(service("lambda_svc"), "_emit_lambda_logs")
    def extract(
        original: Wrapper, function: Properties, id: str, log: str | None, *more: Any, **named: Any
    ) -> None:
        original(function, id, log, *more, **named)
        for line in (log or "").splitlines():
            if "CloudWatchMetrics" in line:
                # CloudWatch, too, passes over a line that is not of its format.
                with contextlib.suppress(LookupError, TypeError, ValueError):
                    for value in _embedded(json.loads(line)):
                        emit(value)


def _embedded(line: Properties) -> Iterator[_Value]:
    for directive in line["_aws"]["CloudWatchMetrics"]:
        for names in directive["Dimensions"]:
            dimensions = {name: str(line[name]) for name in names}
            for name in (metric["Name"] for metric in directive["Metrics"]):
                yield directive["Namespace"], name, dimensions, float(line[name])

"""Timing rivals in turn, so that a busy moment falls on all of them."""

import gc
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent

Handler = Callable[[dict[str, Any], Any], Any]


@dataclass(frozen=True)
class Time:
    """Seconds on the clock, and seconds of CPU on all of this process's threads."""

    wall: float
    cpu: float


def race(*rivals: Callable[[], object], seconds: float = 1, rounds: int = 2) -> list[Time]:
    """Return each rival's best times, from at least so many rounds and so many seconds.

    A rival's `prepare` method, if it has one, is called before each round and is not timed.
    """
    samples: list[list[Time]] = [[] for _ in rivals]
    gc.collect()
    gc.freeze()  # or collections would walk the workloads, which no function holds
    end = time.perf_counter() + seconds
    while len(samples[0]) < rounds or time.perf_counter() < end:
        for rival, own in zip(rivals, samples, strict=True):
            if prepare := getattr(rival, "prepare", None):
                prepare()
            gc.collect()  # or one rival's garbage could fall due in another's turn
            wall, cpu = time.perf_counter(), time.process_time()
            rival()
            own.append(Time(time.perf_counter() - wall, time.process_time() - cpu))
    return [Time(min(t.wall for t in own), min(t.cpu for t in own)) for own in samples]


class Context:
    """Lambda's context, with five minutes to go."""

    def __init__(self) -> None:
        self._deadline_ms = int(time.time() * 1000) + 300_000

    def get_remaining_time_in_millis(self) -> int:
        return max(self._deadline_ms - int(time.time() * 1000), 0)


def invocation(handler: Handler, event: dict[str, Any]) -> Callable[[], None]:
    """Return a call of the handler that raises unless every record succeeds."""

    def invoke() -> None:
        response = handler(event, Context())
        if response and response["batchItemFailures"]:
            raise RuntimeError(f"{handler} failed: {response}")

    return invoke


def run(*command: str | Path, env: dict[str, str] | None = None, cwd: Path = ROOT) -> str:
    """Run a command, and return what it printed."""
    result = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def python(*arguments: str | Path, env: dict[str, str] | None = None, cwd: Path = ROOT) -> str:
    return run(sys.executable, *arguments, env=env, cwd=cwd)


def peak_memory(work: Callable[[], object]) -> int:
    """Return the most bytes that the work held at once."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

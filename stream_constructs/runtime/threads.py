"""Running jobs side by side, on threads that stay warm between invocations."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache

from stream_constructs.runtime.errors import TimedOut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

_SHORT_TURN_SECONDS = 0.0002
_changing_turns = threading.Lock()


def run_all(
    work: Callable[[T], None],
    jobs: Iterable[T],
    concurrency: int,
    report_overdue: Callable[[T, BaseException], None],
) -> None:
    """Run the jobs, starting them in order, and return only when none is still running.

    Lambda freezes a thread that outlives its invocation and thaws it in a later one, when its write
    could land on top of newer data. So past the deadline, this lets the function time out.

    Args:
        jobs: Unless it is a sequence, each starts while the next is being made.
    """
    waiting: deque[T] = deque()
    workers: list[Future[None]] = []
    running: dict[int, T] = {}

    def drain(worker: int) -> None:
        while True:
            try:
                job = running[worker] = waiting.popleft()
            except IndexError:
                running.pop(worker, None)
                return
            work(job)

    def add_worker() -> None:
        workers.append(pool.submit(contextvars.copy_context().run, drain, len(workers)))

    def finish() -> None:
        try:
            wait(workers)
        except TimedOut as error:
            for job in list(running.values())[:1]:
                report_overdue(job, error)
            wait(workers)

    pool = _pool(concurrency, os.getpid(), threading.get_ident())
    try:
        if isinstance(jobs, Sequence):
            waiting += jobs
            for _ in range(min(concurrency, len(jobs))):
                add_worker()
        else:
            with _short_turns():
                for job in jobs:
                    waiting.append(job)
                    add_worker()  # the others may have found nothing to do, and ended
    finally:
        finish()
    for worker in workers:
        worker.result()


@contextmanager
def _short_turns() -> Iterator[None]:
    """Keep a thread that only computes from holding up those that are sending.

    They give up the interpreter for each write to a socket, and by default wait 5 ms for it back.
    """
    if not _changing_turns.acquire(blocking=False):
        yield
        return
    usual = sys.getswitchinterval()
    try:
        sys.setswitchinterval(_SHORT_TURN_SECONDS)
        yield
    finally:
        sys.setswitchinterval(usual)
        _changing_turns.release()


@cache
def _pool(size: int, process: int, caller: int) -> ThreadPoolExecutor:
    # One for each calling thread, so that a job which runs jobs cannot starve its own pool.
    # A forked process inherits pools, but not their threads.
    return ThreadPoolExecutor(size)

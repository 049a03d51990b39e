"""Running a job on this machine, with a thread for each worker."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.jobs.board import MemoryBoard
from stream_constructs.operations.jobs.collecting import collecting_seldom
from stream_constructs.operations.jobs.coordinating import WORKS, begin, check_request, next_shift
from stream_constructs.operations.jobs.executions import has_ended
from stream_constructs.operations.jobs.job import RATE_PER_INVOCATION, Crew, Job
from stream_constructs.operations.jobs.journal import Journal
from stream_constructs.operations.jobs.plan import Outcome, Request
from stream_constructs.operations.jobs.step import Cursor, Next, step

CREW = Crew(
    most_workers=32, rate_per_worker=RATE_PER_INVOCATION, invocations=32, items_in_hand=16_000
)


def run_here(
    consumer: Consumer,
    request: Request,
    *,
    progress: Callable[[int], None] = lambda _: None,
    notify: Callable[[str], None] = print,
) -> Outcome:
    """Run a job to its end, going on from an interrupted run if there is one.

    After an error or Ctrl-C, what has been sent is confirmed, and no more is read.
    """
    check_request(consumer, request)
    ended = partial(has_ended, consumer)
    with Journal(Bucket(consumer), request.operation, has_ended=ended) as journal:
        for problem in journal.problems:
            notify(problem)
        plan, board = begin(consumer, request, journal)
        job = Job(
            consumer,
            plan,
            WORKS[plan.operation](consumer, plan),
            MemoryBoard(board),
            board,
            CREW,
            check_run=journal.check_held,
            notify=notify,
            progress=progress,
        )
        while not (shift := next_shift(job, math.inf)).outcome:
            if shift.cursors:
                _work(job, shift.cursors)
            else:
                time.sleep(shift.seconds)
        return shift.outcome


@collecting_seldom()
def _work(job: Job, cursors: list[Cursor]) -> None:
    def work(cursor: Cursor) -> None:
        try:
            while (result := step(job, cursor, math.inf)).next is not Next.DONE:
                time.sleep(result.seconds)
                cursor = result.cursor
        except BaseException:
            job.stopping.set()
            raise

    with ThreadPoolExecutor(len(cursors)) as pool:
        try:
            workers = [pool.submit(work, cursor) for cursor in cursors]
            wait(workers)
        except BaseException:
            job.stopping.set()
            raise
    for each in workers:
        each.result()

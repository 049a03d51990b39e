"""The changes of one invocation, and how far they got."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

from stream_constructs.runtime.change import Change, Image
from stream_constructs.runtime.deadline import Deadline
from stream_constructs.runtime.errors import OutOfTime, TimedOut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T")

WaitOut = Callable[[Change, BaseException, int], bool]
"""Given a change, its error and how often it has been retried, waits and returns true, or not."""


def handler_errors() -> tuple[type[BaseException], ...]:
    """Return what counts as a change's failure. Lambda would log anything else whole."""
    # `asyncio.run` lets this one out, and importing asyncio takes too long.
    cancelled = getattr(sys.modules.get("asyncio"), "CancelledError", Exception)
    return Exception, SystemExit, TimedOut, cancelled


class Failure:
    """A change that was not applied.

    Attributes:
        step: Which request to the sink failed, if it was one.
        blamed: Whether the handler named this change, or only failed with it among others.
    """

    __slots__ = ("blamed", "change", "error", "step")

    def __init__(
        self, change: Change, error: BaseException, step: object = None, *, blamed: bool = True
    ) -> None:
        self.change = change
        self.error = error
        self.step = step
        self.blamed = blamed


def step_of(function: Callable[..., object]) -> object:
    """Return what a function has in common with its copies, such as one closure for each batch."""
    return getattr(function, "__code__", type(function))


class Batch(Sequence[Change]):
    """Changes in stream order.

    The batch remembers its earliest failure. Everything before that change counts as done, and
    that change and all later ones come again.

    Attributes:
        accepted_by: The steps at which the sink really took something.
        saw: Shows an error to the testing kit, even one that a retry mends.
    """

    def __init__(
        self,
        changes: list[Change],
        deadline: Deadline,
        wait_out: WaitOut,
        saw: Callable[[BaseException], None],
    ) -> None:
        self.saw = saw
        self._changes = changes
        self._deadline = deadline
        self._wait_out = wait_out
        self._checkpoint = changes[-1].position + 1 if changes else 0
        self._lock = threading.Lock()
        self.failure: Failure | None = None
        self.accepted_by: set[object] = set()

    def __getitem__(self, index: Any) -> Any:
        return self._changes[index]

    def __iter__(self) -> Iterator[Change]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)

    def through(self, last: Change) -> Batch:
        """Return a batch of the changes up to and including one, to group them by item."""
        return Batch(
            [c for c in self._changes if c.position <= last.position],
            self._deadline,
            self._wait_out,
            self.saw,
        )

    def by_item(self) -> list[list[Change]]:
        """Group the changes by item, keeping their order.

        When one write stands for a whole group and fails, report the group's first change.
        """
        groups: dict[str, list[Change]] = {}
        for change in self._changes:
            groups.setdefault(change.item_id, []).append(change)
        return list(groups.values())

    def last_states(self) -> Iterator[tuple[Change, Change, Image | None]]:
        """Yield each item's first change, its last, and what the item holds after that.

        This is all that a sink which mirrors the table needs: write the state, which is `None` for
        a deleted item, and report a failure on the first change.

        Raises:
            MissingImage: The stream's view type leaves out new images.
        """
        for changes in self.by_item():
            yield changes[0], changes[-1], changes[-1].after()

    def fail(self, change: Change, error: BaseException, *, step: object = None) -> None:
        """Report that a change was not applied. The handler must still apply all earlier ones."""
        self.saw(error)
        with self._lock:
            if self.wants(change):
                self._checkpoint = change.position
                self.failure = Failure(change, error, step)

    def wants(self, change: Change) -> bool:
        """Tell whether work on a change still counts, as it lies before every failure."""
        return change.position < self._checkpoint

    def should_retry(
        self, change: Change, error: BaseException, attempt: int, step: object
    ) -> bool:
        """Wait out a transient error and return true, or else fail the change."""
        if self.wants(change) and self._wait_out(change, error, attempt):
            self.saw(error)
            return self.wants(change)
        self.fail(change, error, step=step)
        return False

    def run(
        self,
        work: Callable[[T], object],
        tasks: Iterable[tuple[Change, T]],
        *,
        concurrency: int = 1,
        ordered: bool = True,
        reaches_sink: bool = True,
    ) -> None:
        """Call `work` for each task, retrying transient errors and recording failures.

        No task starts once an earlier change has failed, or when time is short.

        Args:
            tasks: Pairs of the earliest change that the task stands for, and the task.
            ordered: Whether tasks for the same item run one after another.
            reaches_sink: Whether a task that succeeds shows that the sink is up. One that may
                have done nothing does not.
        """
        step = step_of(work) if reaches_sink else None
        if concurrency > 1:
            lanes: dict[object, list[tuple[Change, T]]] = {}
            for index, task in enumerate(tasks):
                lanes.setdefault(task[0].item_id if ordered else index, []).append(task)
            if len(lanes) > 1:
                self._run_lanes(work, list(lanes.values()), concurrency, step)
                return
            tasks = next(iter(lanes.values()), [])
        self._run_lane(work, tasks, step)

    def _run_lane(
        self, work: Callable[[T], object], tasks: Iterable[tuple[Change, T]], step: object
    ) -> None:
        deadline = self._deadline
        remaining_ms = deadline.remaining_ms
        before = remaining_ms()
        for change, task in tasks:
            if change.position >= self._checkpoint:
                continue
            if before <= deadline.needed_ms:
                self.fail(change, OutOfTime("stopped before the function's timeout"))
                continue
            attempt = 0
            while True:
                try:
                    if (result := work(task)) is not None:
                        refuse_unfinished(result)
                except handler_errors() as error:
                    if self.should_retry(change, error, attempt, step):
                        attempt += 1
                        before = remaining_ms()  # the wait says nothing of how slow the work is
                        continue
                else:
                    if step:
                        self.accepted_by.add(step)
                break
            after = remaining_ms()
            if before - after > deadline.slowest_ms:
                deadline.record_slowest(before - after)
            before = after

    def _run_lanes(
        self,
        work: Callable[[T], object],
        lanes: list[list[tuple[Change, T]]],
        concurrency: int,
        step: object,
    ) -> None:
        from stream_constructs.runtime.threads import run_all

        def report_overdue(lane: list[tuple[Change, T]], error: BaseException) -> None:
            from stream_constructs.runtime import failures

            failures.log(failures.FAILED, error, lane[0][0], whole=False)

        run_all(lambda lane: self._run_lane(work, lane, step), lanes, concurrency, report_overdue)


def refuse_unfinished(result: object) -> None:
    """Raise if a handler returned work still to be done, which would otherwise pass as success."""
    if hasattr(result, "__await__") or hasattr(result, "gi_frame") or hasattr(result, "ag_frame"):
        if hasattr(result, "close"):
            result.close()
        raise TypeError(
            f"the handler returned a {type(result).__name__} that nothing would run; "
            "write a plain function, and call asyncio.run() inside it if need be"
        )

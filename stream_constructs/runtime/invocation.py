"""One call of a function: running the handler, and choosing who deals with a failure."""

from __future__ import annotations

import threading
from collections.abc import Callable

from stream_constructs.runtime.batch import (
    Batch,
    Failure,
    WaitOut,
    handler_errors,
    refuse_unfinished,
)
from stream_constructs.runtime.change import Change, Origin
from stream_constructs.runtime.deadline import Deadline
from stream_constructs.runtime.events import read_changes
from stream_constructs.runtime.surroundings import Surroundings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stream_constructs.runtime.recovery import Recovery

OUR_FIELD = "streamConstructs"
"""In an event, it marks a command's call. In the reply, it says what became of each change."""


class Invocation:
    """Nothing that only a failure needs is loaded or fetched before one happens.

    Args:
        blames_exactly: Whether the handler works on one change at a time, so that a change which
            fails among others would fail alone too.
    """

    def __init__(
        self,
        process: Callable[[Batch], object],
        event: Any,
        context: Any,
        *,
        blames_exactly: bool = False,
    ) -> None:
        self.changes = read_changes(event)
        self.event: dict[str, Any] = event
        self.context = context
        self.blames_exactly = blames_exactly
        self.surroundings = Surroundings.of(context)
        self.deadline = Deadline(context)
        self._process = process
        self._recovery: Recovery | None = None
        self._lock = threading.Lock()

    def respond(self, *, even_if_empty: bool = False) -> dict[str, Any]:
        """Process the event, and give the answer that loses and repeats the least."""
        # Under a tumbling window, Lambda takes a response without a state for a failure.
        windowed = "window" in self.event
        response: dict[str, Any] = {"state": self.event.get("state") or {}} if windowed else {}
        response["batchItemFailures"] = []
        if not (self.changes or even_if_empty):
            return response
        with self.deadline:
            batch = self.attempt(self.changes, lambda *failed: self.recovery.wait_out(*failed))
            if batch.failure:
                return response | self.recovery.recover(batch.failure)
        if self._recovery:
            self._recovery.succeeded()
        return response

    def attempt(self, changes: list[Change], wait_out: WaitOut) -> Batch:
        """Run the handler on some changes. The batch says how far it got."""
        batch = Batch(changes, self.deadline, wait_out, self.surroundings.saw)
        try:
            if (result := self._process(batch)) is not None:
                refuse_unfinished(result)
        except handler_errors() as error:
            batch.failure = Failure(
                next(iter(changes), _NO_CHANGE), error, blamed=len(changes) == 1
            )
            self.surroundings.saw(error)
        return batch

    @property
    def parks(self) -> bool:
        """Whether this is a live event from the mapping whose dead letters we may add to."""
        surroundings = self.surroundings
        return (
            surroundings.allowance is not None
            and not self.event.keys() & {"window", OUR_FIELD}
            and all(change.origin is Origin.LIVE for change in self.changes)
            # With enhanced fan-out, a record names the stream's registered consumer.
            and all(
                str(record.get("eventSourceARN")).partition("/consumer/")[0] == surroundings.stream
                for record in self.event["Records"]
            )
        )

    @property
    def recovery(self) -> Recovery:
        with self._lock:  # the handler's threads may all meet their first error at once
            self._recovery = self._recovery or self._choose_recovery()
            return self._recovery

    def _choose_recovery(self) -> Recovery:
        if self.parks:
            from stream_constructs.runtime.recovery.parking import Parking

            return Parking(self)
        if OUR_FIELD in self.event and "window" not in self.event:
            from stream_constructs.runtime.recovery.reporting import Reporting

            return Reporting(self)
        from stream_constructs.runtime.recovery.deferring import Deferring

        return Deferring(self)


# Stands in when a window's final call, which has no changes, fails.
_NO_CHANGE = Change({"dynamodb": {"Keys": {}, "SequenceNumber": ""}})

"""Puts that got no answer, and so may still land."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from botocore.exceptions import ConnectTimeoutError, EndpointConnectionError

from stream_constructs.protocol.relay import LATE_PUT_SECONDS
from stream_constructs.runtime import Change

if TYPE_CHECKING:
    from stream_constructs.runtime.surroundings import Clock

_GAVE_UP_WAITING = (408, 502, 504)


class Doubts:
    """A repeat of a change does no harm. One that lands after its item's next change does."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_item: dict[str, dict[int, float]] = {}
        self._lock = threading.Lock()

    def note(self, changes: Iterable[Change], error: BaseException) -> None:
        """Remember the changes of a put that failed, unless it is known to be over."""
        response = getattr(error, "response", None) or {}
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        # botocore's other failures to connect, of TLS or of a proxy, may come after the request.
        never_sent = isinstance(error, EndpointConnectionError | ConnectTimeoutError)
        if never_sent or (status and status not in _GAVE_UP_WAITING):
            return
        until = self._clock.time() + LATE_PUT_SECONDS
        with self._lock:
            for change in changes:
                self._by_item.setdefault(change.item_id, {})[change.position] = until

    def wait_before(self, changes: Iterable[Change]) -> None:
        """Wait until no earlier change to any of these items can still land."""
        if self._by_item:
            with self._lock:
                deadlines = [
                    until
                    for change in changes
                    for position, until in self._by_item.get(change.item_id, {}).items()
                    if position < change.position
                ]
            self._wait(deadlines)

    def wait_for_all(self) -> None:
        self._wait(until for doubts in self._by_item.values() for until in doubts.values())

    def _wait(self, deadlines: Iterable[float]) -> None:
        if (seconds := max(deadlines, default=0) - self._clock.time()) > 0:
            self._clock.sleep(seconds)

"""Where a change stands among its item's changes, whatever order they reach the database in."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from stream_constructs.runtime import Change
from stream_constructs.runtime.change import ORIGIN_FIELD

if TYPE_CHECKING:
    from stream_constructs.runtime.surroundings import Clock

_SEQUENCE_DIGITS = 40
_CLOCK_MARGIN_SECONDS = 2
_IDLE_SECONDS = 5


class Versions:
    """Gives each change a second, and text that orders changes within it. Greater is newer.

    Time comes first because sequence numbers are not promised to compare across shards or
    streams, and a snapshot has none.
    """

    def __init__(self, clock: Clock = time) -> None:
        self._clock = clock
        self._last_snapshot_at = -math.inf

    def of(self, change: Change) -> tuple[int, str]:
        if ORIGIN_FIELD in change.raw and change.origin.is_snapshot:
            return self._of_snapshot()
        if (second := change.created_at) is None:
            raise ValueError("the record has no ApproximateCreationDateTime to order it by")
        return int(second), f"stream {change.sequence_number.zfill(_SEQUENCE_DIGITS)}"

    def _of_snapshot(self) -> tuple[int, str]:
        # The command reads the item again once we answer, so only writes after that must win.
        # For those, a snapshot is dated early, and "read" sorts before "stream". It must still beat
        # the rows from before the command began, so a run's first snapshot outwaits that margin.
        # If all did, an item that is written every second would never settle.
        if self._clock.time() - self._last_snapshot_at > _IDLE_SECONDS:
            self._clock.sleep(_CLOCK_MARGIN_SECONDS + 1)
        now = self._last_snapshot_at = self._clock.time()
        return int(now) - _CLOCK_MARGIN_SECONDS, f"read {int(now * 1e9)}"

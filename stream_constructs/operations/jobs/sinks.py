"""How a verify reads the copy that a consumer keeps, whatever kind of store holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from stream_constructs.runtime.values import Item

Position = dict[str, Any]
"""Where a scan of a sink goes on. It is JSON, and must still work hours later."""


@dataclass(frozen=True)
class Held:
    """What a sink holds for one item of the table.

    Attributes:
        keys: The item's keys in the table.
        digest: Equal to what `Sink.expected` gives exactly when the entry is right. A scan may
            leave it out.
        outlives_item: Whether the entry is meant to stay after its item has gone.
    """

    keys: Item
    digest: str = ""
    outlives_item: bool = False


@dataclass(frozen=True)
class SinkPage:
    """Attributes:
    entries: Only those that are provably this consumer's, each once.
    next: `None` at the segment's end.
    cost: What it counts against the rate, in items.
    """

    entries: list[Held]
    next: Position | None
    cost: float


class Sink(Protocol):
    """Threads may share it."""

    def lag_seconds(self) -> float:
        """Return how long after the function has taken a change the sink may now lack it."""

    @property
    def caveat(self) -> str | None:
        """What cannot be compared, if anything."""

    @property
    def derives(self) -> bool:
        """Whether it has entries that come from many items, such as totals."""

    def count_segments(self) -> int:
        """Return into how many segments a scan can be cut. That may take a read of the sink."""

    def expected(self, items: Sequence[Item]) -> list[str | None]:
        """Return the digest of the entry that each item should have, or `None` if it should not."""

    def read(self, keys: Sequence[Item]) -> list[Held | None]:
        """Return the entry for each of up to 4,000 distinct keys."""

    def scan(self, segment: int, segments: int, start: Position | None, limit: int) -> SinkPage:
        """Return the next entries of a segment, up to about so many."""

"""What a part reports, and how it reads as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import ceil

_LONGEST_LIST = 8


@dataclass(frozen=True)
class Comparison:
    """The seconds that some work takes us, and those that it takes the peer.

    Attributes:
        chart_only: Whether another table has its figures already.
    """

    work: str
    ours: float
    peer: float
    chart_only: bool = False

    @property
    def factor(self) -> float:
        return self.peer / self.ours


@dataclass(frozen=True)
class Section:
    """The text between a pair of the page's markers."""

    name: str
    markdown: str


Result = Comparison | Section


def table(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Section:
    rows, alignment = list(rows), ["---", *["--:"] * (len(header) - 1)]
    if len(header) == 2 and len(rows) > _LONGEST_LIST:  # it reads better in two columns
        half = ceil(len(rows) / 2)
        pairs = zip_longest(rows[:half], rows[half:], fillvalue=["", ""])
        header, alignment, rows = [*header] * 2, alignment * 2, [[*a, *b] for a, b in pairs]
    lines = [header, alignment, *rows]
    return Section(name, "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))


def sections_of(results: Sequence[Result]) -> list[Section]:
    """Return the sections, and one more that lists the comparisons."""
    sections = [each for each in results if isinstance(each, Section)]
    rows = [
        [each.work, duration(each.ours), duration(each.peer), times(each.factor)]
        for each in results
        if isinstance(each, Comparison) and not each.chart_only
    ]
    if rows:
        sections.append(table("comparisons", ["Work", "Ours", "Peer", "Gain"], rows))
    return sections


def duration(seconds: float) -> str:
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def times(factor: float) -> str:
    return f"{factor:.0f}x" if factor >= 10 else f"{factor:.2f}x"


def megabytes(size: float) -> str:
    return f"{size / 2**20:.3g} MB"

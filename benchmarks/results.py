"""What a part reports, and how it reads as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """The seconds that some work takes us, and those that it takes the peer."""

    work: str
    ours: float
    peer: float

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
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return Section(name, "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))


def comparisons_table(comparisons: Iterable[Comparison]) -> Section:
    rows = ([c.work, duration(c.ours), duration(c.peer), times(c.factor)] for c in comparisons)
    return table("comparisons", ["Work", "Ours", "Peer", "Peer / ours"], rows)


def duration(seconds: float) -> str:
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def times(factor: float) -> str:
    return f"{factor:.0f}x" if factor >= 100 else f"{factor:.3g}x"


def megabytes(size: float) -> str:
    return f"{size / 2**20:.3g} MB"

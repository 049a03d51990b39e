"""Printing to the terminal. Whatever comes from a table or from AWS is shown as plain text."""

import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from stream_constructs.operations.durations import describe_duration
from stream_constructs.operations.errors import OperationError
from stream_constructs.runtime import to_json

_NARROWEST_TABLE = 80
_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_MARKS = 45


@cache  # a progress bar makes way only for lines that its own console prints
def console(*, stderr: bool = False) -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)


def printable(text: str) -> str:
    """Spell out the characters that could move the cursor, or recolour or reorder the text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str, style: str | None = None, *, stderr: bool = False) -> None:
    """Print one line."""
    console(stderr=stderr).print(printable(text), style=style)


def notice(text: str) -> None:
    """Print a line about work in progress."""
    say(text, stderr=True)


def when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def print_json(document: object) -> None:
    click.echo(to_json(document))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], *, stderr: bool = False
) -> None:
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, overflow="fold", no_wrap=index == 0)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    output = console(stderr=stderr)
    if output.is_terminal and output.width >= _NARROWEST_TABLE:
        output.print(table, soft_wrap=False)
        return
    # A row is a line, for grep.
    for line in Console(width=10_000).render_lines(table, pad=False):
        click.echo("".join(segment.text for segment in line).rstrip(), err=stderr)


@contextmanager
def progress(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal, or else a line now and then. Give the function that advances it."""
    output = console(stderr=True)
    if not output.is_terminal:
        yield _ProgressLines(doing, total).advance
        return
    pace = _Pace(total)
    columns = TextColumn(doing), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=output, transient=True) as bar:
        task = bar.add_task("", total=total or None)
        yield lambda count: bar.update(
            task, advance=count, description=pace.advance(count, time.monotonic())
        )


class _Pace:
    """The speed over the last minute or two, and the time left at it. Threads may share it."""

    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._marks: deque[tuple[float, int]] = deque(maxlen=3)
        self._lock = threading.Lock()

    def advance(self, count: int, now: float) -> str:
        with self._lock:
            self._done += count
            # The first count may be all that an earlier run did, so speed is measured from it.
            if not self._marks or now - self._marks[-1][0] >= _SECONDS_BETWEEN_MARKS:
                self._marks.append((now, self._done))
            then, before = self._marks[0]
            if now - then < 1 or (speed := (self._done - before) / (now - then)) <= 0:
                return ""
            left = (self._total - self._done) / speed
            return f"{speed:,.0f} a second" + f", {describe_duration(left)} left" * (left > 0)


class _ProgressLines:
    """Progress for a log, such as a CI job's. Threads may share it."""

    def __init__(self, doing: str, total: int) -> None:
        self._doing, self._total, self._done = doing, total, 0
        self._told_at, self._pace = time.monotonic(), _Pace(total)
        self._lock = threading.Lock()

    def advance(self, count: int) -> None:
        with self._lock:
            self._done += count
            pace = self._pace.advance(count, now := time.monotonic())
            if now - self._told_at >= _SECONDS_BETWEEN_LINES:
                self._told_at = now
                of = f" of {self._total:,}" if self._done <= self._total else ""  # an estimate
                notice(f"{self._doing}: {self._done:,}{of}, {pace}".removesuffix(", "))


@dataclass(frozen=True, kw_only=True)
class Dialogue:
    """The conversation of a command that changes something.

    With `as_json`, stdout carries one JSON document, and all else goes to stderr.
    """

    yes: bool
    dry_run: bool
    as_json: bool

    def tell(self, text: str, style: str | None = None) -> None:
        say(text, style, stderr=self.as_json)

    def confirm(self, question: str, plan: Mapping[str, object] | None = None) -> None:
        """Return only if the work should go ahead."""
        if self.dry_run:
            self.tell(f"Would {question[0].lower()}{question[1:].removesuffix('?')}.")
            self.finish(
                {"dry_run": True, **(plan or {})}, "This is a dry run; nothing was changed."
            )
            raise click.exceptions.Exit
        if self.yes:
            return
        try:
            agreed = click.confirm(printable(question), err=True)
        except click.Abort:
            if sys.stdin.isatty():
                raise
            raise OperationError(
                "no answer, so nothing was changed; --yes skips the question"
            ) from None
        if not agreed:
            raise click.Abort

    @contextmanager
    def progress(self, doing: str, total: int) -> Iterator[Callable[[int], None]]:
        """Show the progress of work that a first Ctrl-C lets stop cleanly."""

        def interrupt(*_: object) -> None:
            # Being killed is safe too; it only costs the next run a wait.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            display.close()
            notice("Stopping; Ctrl-C again does so at once. Run the same command to go on.")
            raise KeyboardInterrupt

        with ExitStack() as display:
            advance = display.enter_context(progress(doing, total))
            previous = signal.signal(signal.SIGINT, interrupt)
            try:
                yield advance
            finally:
                signal.signal(signal.SIGINT, previous)

    def finish(self, result: Mapping[str, object], summary: str, *, trouble: bool = False) -> None:
        """Print the result, and exit with 1 if there was trouble."""
        if self.as_json:
            print_json(result)
        else:
            say(summary, "red" if trouble else "green")
        if trouble:
            raise click.exceptions.Exit(1)

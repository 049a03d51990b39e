"""Reading a stream directly, and giving its records the shape that Lambda gives them."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal

from stream_constructs.follow.errors import ChangesMissed
from stream_constructs.follow.patience import Patience
from stream_constructs.follow.position import Position, ShardPosition
from stream_constructs.follow.shard_reader import (
    EXPIRING_SECONDS,
    FEWEST_EMPTY_PAGES,
    PUBLISHING_SECONDS,
    ShardReader,
)
from stream_constructs.follow.stream_apis import Connect, Listing, open_api
from stream_constructs.runtime import Change, NotAStreamEvent, TransientError, read_changes
from stream_constructs.runtime.change import Record
from stream_constructs.sdk import error_code

if TYPE_CHECKING:
    from stream_constructs.runtime.surroundings import Clock

Start = Literal["TRIM_HORIZON", "LATEST"] | float | Position

PATIENCE_SECONDS = 60

_RELIST_SECONDS = 60
_LISTING_DELAY = 10  # for a new shard to be listed
_LATEST_MARGIN = 5
_EMPTY_PAGES_AT_AN_END = 100


class StreamReader:
    """Follows a DynamoDB or Kinesis stream through splits and merges, parents before children.

    It raises `ChangesMissed` if records expire before they are read, unless they were within ten
    minutes of that when it began. After any other error it can go on, and loses nothing.

    Args:
        start: `TRIM_HORIZON` for all that the stream holds, `LATEST` for what comes next, a time
            in seconds since 1970 for what arrived from then on, or an earlier reader's `position`.
        patience: For how many seconds a throttle or a lost connection is waited out.

    Attributes:
        until: The time of arrival past which `to_end` need not read.
    """

    def __init__(
        self,
        connect: Connect,
        stream_arn: str,
        start: Start = "TRIM_HORIZON",
        *,
        patience: float = PATIENCE_SECONDS,
        clock: Clock = time,
    ) -> None:
        self.api = open_api(connect, stream_arn, clock)
        self.until = math.inf
        self._start = start
        self._clock = clock
        self._patience = patience
        self._position: Position | None = None
        self._listing = Listing({}, False)
        self._lister = Patience(clock, patience)
        self._readers: dict[str, ShardReader] = {}
        self._orphans: dict[str, float] = {}
        self._unsettled_until = 0.0

    @property
    def position(self) -> Position:
        """How far the stream has been read. The reader goes on changing it."""
        return self._position or self.open()

    @property
    def horizon(self) -> float:
        """The time since which the stream holds every record, and will for a while."""
        return self.api.now() - self.api.retention + EXPIRING_SECONDS

    @property
    def trouble(self) -> Exception | None:
        """An error that is being waited out."""
        waits = [self._lister, *(reader.patience for reader in self._readers.copy().values())]
        return next((each.error for each in waits if each.error), None)

    def open(self) -> Position:
        """Settle where the reading begins, if that has not been done."""
        if self._position is None:
            self._position = self._lister.call(self._begin)
        return self._position

    def sweep(self) -> Iterator[Record]:
        """Yield the next page of each shard that may be read now. Nothing is not the end.

        The position passes a record only when the one after it is asked for.
        """
        position = self.position
        if self._should_list():
            self._try_listing()
        fewest = FEWEST_EMPTY_PAGES if self.until == math.inf else _EMPTY_PAGES_AT_AN_END
        if self._listing.disabled and self.until == math.inf and not position.readable():
            raise ChangesMissed(f"{self.api.arn} was turned off, and has no later changes")
        due = self._due_readers()
        # Alone, since the caller may take longer over another shard's page than these have left.
        urgent = {name: reader for name, reader in due.items() if reader.must_look_ahead}
        for name, reader in (urgent or due).items():
            try:
                ended = yield from reader.read(fewest)
            except Exception as error:
                ended = self._has_vanished(name, error)
            if ended:
                del self._readers[name]
                position.finish(name, self.api.now())
                if not reader.closed:
                    self._unsettled_until = self.api.now() + _LISTING_DELAY

    def poll(self) -> list[Record]:
        """Return the records of one `sweep`."""
        records: list[Record] = []
        try:
            for record in self.sweep():
                records.append(record)  # noqa: PERF402
        except Exception:
            if not records:  # otherwise they would be lost, and the next poll will meet the error
                raise
        return records

    def pause(self, idle: float = 1) -> float:
        """Return the seconds to wait before the next sweep: `idle`, unless there is a backlog."""
        if any(reader.behind for reader in self._due_readers().values()):
            return min(idle, self.api.seconds_between_reads)
        return idle

    def follow(self) -> Iterator[Change]:
        """Yield changes for ever."""
        while True:
            yield from changes_in(self.sweep())
            self._clock.sleep(self.pause())

    def to_end(self, until: float) -> Iterator[Record]:
        """Yield every record that arrives up to a time, and perhaps some later ones."""
        self.until = until
        self.open()
        self._clock.sleep(max(0, until + 2 * PUBLISHING_SECONDS - self.api.now()))
        while True:
            yield from self.sweep()
            if self._has_ended():
                self._lister.call(self._list)  # a shard may have opened since the last look
                if self._has_ended():
                    return
            self._clock.sleep(self.pause(0.25))

    def _has_ended(self) -> bool:
        position = self.position
        if self._orphans or any(s.read_to <= self.until for s in position.readable().values()):
            return False
        return self._listing.disabled or (
            position.read_to > self.until and self.api.now() >= self._unsettled_until
        )

    def _begin(self) -> Position:
        start, listing = self._start, self.api.list_shards()
        self._listing, now = listing, self.api.now()
        if isinstance(start, Position):
            self._adopt(start, now)
            return start
        since = 0
        if start != "TRIM_HORIZON":
            # DynamoDB's stamps are whole seconds. LATEST has a time, to find its place again.
            since = math.floor(now - _LATEST_MARGIN if isinstance(start, str) else start)
        read_to = max(min(since, now), self.horizon, self.api.created_at - 1)
        shards = {
            name: ShardPosition(parents=listed.parents, read_to=read_to, since=since)
            for name, listed in listing.shards.items()
        }
        position = Position(stream_arn=self.api.arn, listed_at=now, shards=shards)
        if start == "LATEST":
            self._readers.clear()
            for name in (name for name, listed in listing.shards.items() if listed.closed):
                shards[name].finished_at = now
            for name, shard in position.readable().items():
                self._reader(name, shard).skip_to_latest()
        return position

    def _due_readers(self) -> dict[str, ShardReader]:
        return {
            name: reader
            for name, shard in self.position.readable().items()
            if (reader := self._reader(name, shard)).patience.is_due and shard.read_to <= self.until
        }

    def _reader(self, name: str, shard: ShardPosition) -> ShardReader:
        if name not in self._readers:
            patience = Patience(self._clock, self._patience)
            self._readers[name] = ShardReader(self.api, name, shard, patience)
        reader, listed = self._readers[name], self._listing.shards.get(name)
        reader.closed = reader.closed or bool(listed and listed.closed)
        return reader

    def _should_list(self) -> bool:
        position, now = self.position, self.api.now()
        awaited = self._orphans or not position.shards or position.childless()
        hurry = awaited or now < self._unsettled_until
        due = not 0 <= now - position.listed_at < (1 if hurry else _RELIST_SECONDS)
        return due and self._lister.is_due

    def _try_listing(self) -> None:
        try:
            self._list()
            self._lister.succeeded()
        except Exception as error:
            self._lister.failed(error)

    def _list(self) -> None:
        now = self.api.now()
        try:
            self._listing = self.api.list_shards()
        except Exception as error:
            if error_code(error) != "ResourceNotFoundException":
                raise
            raise ChangesMissed(f"{self.api.arn} no longer exists") from error
        self._adopt(self.position, now)

    def _adopt(self, position: Position, now: float) -> None:
        """Add the listing's new shards to a position, and forget those that are long gone."""
        listed, shards = self._listing.shards, position.shards
        new = {name: shard for name, shard in listed.items() if name not in shards}
        # A listing is no snapshot, and can show a child without its parent.
        self._orphans = {
            name: self._orphans.get(name, now)
            for name, shard in new.items()
            if any(parent not in shards and parent not in listed for parent in shard.parents)
        }
        if any(now - seen_at < _LISTING_DELAY for seen_at in self._orphans.values()):
            return
        self._orphans = {}
        for name, shard in new.items():
            times = [shards[parent].read_to for parent in shard.parents if parent in shards]
            read_to = max([position.listed_at - _LISTING_DELAY, *times])
            shards[name] = ShardPosition(parents=shard.parents, read_to=read_to)
            self._unsettled_until = now + _LISTING_DELAY  # it may have a sibling
        for name, known in list(shards.items()):
            # Were it forgotten at once, a shard that one listing missed would be read again.
            long_finished = (known.finished_at or now) < now - self.api.retention
            if long_finished and name not in listed and shards.keys().isdisjoint(known.parents):
                del shards[name]
        position.listed_at = now

    def _has_vanished(self, name: str, error: Exception) -> bool:
        """Deal with a failure to read a shard, and tell whether it has left the stream."""
        reader = self._readers[name]
        if error_code(error) == "ResourceNotFoundException":
            self._lister.call(self._list)
            if name not in self._listing.shards:
                reader.check_trimming_was_harmless()
                if self.api.created_at > self.horizon:
                    raise ChangesMissed(f"{self.api.arn} has no shard {name}") from error
                return True
            error = TransientError(f"shard {name} is listed, but cannot be read yet")
        reader.patience.failed(error)
        return False


def changes_in(records: Iterable[Record]) -> Iterator[Change]:
    """Yield each record's change, passing over whatever else a Kinesis stream carries."""
    for record in records:
        try:
            (change,) = read_changes({"Records": [record]})
        except NotAStreamEvent:
            continue
        yield change

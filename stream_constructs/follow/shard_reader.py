"""Reading one shard, and judging how far that has got."""

from collections import deque
from collections.abc import Generator, Iterator
from datetime import UTC, datetime

from stream_constructs.follow.errors import ChangesMissed
from stream_constructs.follow.patience import Patience
from stream_constructs.follow.position import ShardPosition
from stream_constructs.follow.stream_apis import Page, StreamApi, arrival_of
from stream_constructs.protocol.responses import sequence_number_of
from stream_constructs.runtime.change import Record
from stream_constructs.sdk import error_code

# DynamoDB never says that an open shard has no more records, and a quiet stretch of one comes as
# empty pages. So the longer the stretch may be, the more of them it takes to believe in its end.
FEWEST_EMPTY_PAGES = 3
MOST_EMPTY_PAGES = 500
_SECONDS_IN_AN_EMPTY_PAGE = 30
_SLOW_TURN_SECONDS = 1
_AT_RISK_SECONDS = 4 * 3600  # a slow caller may spend hours on one page

PUBLISHING_SECONDS = 1  # for a write to show in the stream
EXPIRING_SECONDS = 600  # a record this near its end may go before a new reader gets to it


class ShardReader:
    """Moves a `ShardPosition` on. Whatever fails, the next `read` goes on from that.

    Attributes:
        closed: Whether the shard is known to take no more records.
        behind: Whether another read is worth making at once.
    """

    def __init__(
        self, api: StreamApi, name: str, position: ShardPosition, patience: Patience
    ) -> None:
        self.patience = patience
        self.closed = False
        self.behind = True
        self._api = api
        self._name = name
        self._position = position
        self._iterator: str | None = None
        self._reached = 0.0
        self._empty_at: deque[float] = deque()
        self._turn_ended_at = api.now()
        self._was_trimmed = self._has_seen_first = False

    @property
    def must_look_ahead(self) -> bool:
        """Whether its position will soon expire, though its first record may be far younger."""
        at_risk = self._api.now() - self._api.retention + _AT_RISK_SECONDS
        position = self._position
        return position.after is None and not self._has_seen_first and position.read_to < at_risk

    def skip_to_latest(self) -> None:
        now = self._api.now()
        self._start(self._api.iterator(self._name, "LATEST"), now)
        self._position.read_to = max(self._position.read_to, now - PUBLISHING_SECONDS)

    def read(self, fewest_empty_pages: int) -> Generator[Record, None, bool]:
        """Yield the next page's records, and return whether the shard has ended.

        The position passes a record only when the one after it is asked for. If it must look
        ahead, it only notes when the first record arrived, and leaves that page for the next read.
        """
        began_at, only_looks = self._api.now(), self.must_look_ahead
        # At one empty page a turn, a quiet shard would expire while busy ones had all the time.
        is_slow = began_at - self._turn_ended_at > _SLOW_TURN_SECONDS
        for _ in range(MOST_EMPTY_PAGES if is_slow else 1):
            asked_at = self._api.now()
            page = self._next_page()
            self.patience.succeeded()
            if page is None:
                return False
            if only_looks and page.records:
                self._position.read_to = max(self._position.read_to, arrival_of(page.records[0]))
                self._has_seen_first = self.behind = True
                return False
            yield from self._unread(page)
            self._iterator = page.following
            if not page.following:
                return True
            self._judge(page, asked_at, fewest_empty_pages)
            caught_up = not self.behind or self._reached >= began_at - PUBLISHING_SECONDS
            if page.records or caught_up or self._api.seconds_between_reads:
                break
        self._turn_ended_at = self._api.now()
        return False

    def check_trimming_was_harmless(self) -> None:
        """Raise unless what the stream has dropped from the shard is what had been read."""
        position = self._position
        place = position.after_arrived_at if position.after else self._reached - EXPIRING_SECONDS
        if place > self._api.now() - self._api.retention:
            raise self._missed()

    def _unread(self, page: Page) -> Iterator[Record]:
        position = self._position
        last = -1 if position.after is None else int(position.after)
        for record in page.records:
            number, arrived_at = sequence_number_of(record), arrival_of(record)
            self._reached = arrived_at
            if int(number) <= last:
                continue
            if position.since is None or arrived_at >= position.since:
                yield record
                position.since = None  # not sooner: until `after` is set, it is the only place
            position.after, position.after_arrived_at = number, arrived_at
            position.read_to = max(position.read_to, arrived_at)

    def _next_page(self) -> Page | None:
        # Kinesis moves an expired position up to its oldest record, and does not say so.
        if self._position.read_to < self._api.now() - self._api.retention:
            raise self._missed()
        try:
            return self._api.read(self._iterator or self._seek())
        except Exception as error:
            if error_code(error) == "ExpiredIteratorException":
                self._iterator = None
            elif error_code(error) == "TrimmedDataAccessException":
                self._iterator = None
                self.check_trimming_was_harmless()
                self._was_trimmed = True  # an iterator got now would be trimmed by the next turn
            else:
                raise
        return None

    def _seek(self) -> str:
        api, name, position = self._api, self._name, self._position
        if self._was_trimmed or position.since == 0:
            return self._seek_oldest()
        if position.after:
            after = api.iterator(name, "AFTER_SEQUENCE_NUMBER", position.after)
            return self._start(after, position.after_arrived_at)
        if position.since is None:
            return self._start(api.iterator(name, "TRIM_HORIZON"), position.read_to)
        since = min(position.since, api.now() - PUBLISHING_SECONDS)  # the future is refused
        if at_time := api.iterator_at(name, since):
            return self._start(at_time, since)
        return self._seek_oldest()

    def _seek_oldest(self) -> str:
        oldest = self._api.iterator(self._name, "TRIM_HORIZON")
        self._was_trimmed = False
        return self._start(oldest, self._api.created_at)

    def _start(self, iterator: str, reached: float) -> str:
        self._iterator, self._reached, self.behind = iterator, reached, True
        self._empty_at.clear()
        return iterator

    def _judge(self, page: Page, asked_at: float, fewest: int) -> None:
        """Work out from a page how late in the shard the iterator stands."""
        if self.closed:
            self.behind = True  # its children hold the latest changes
        elif page.behind is not None:
            self.behind = page.behind > 0
            if not self.behind:
                self._reached = asked_at - PUBLISHING_SECONDS
        elif page.records:
            self._empty_at.clear()
            self.behind = asked_at - self._reached > 2 * PUBLISHING_SECONDS
        else:
            self._empty_at.append(asked_at)
            while len(self._empty_at) >= (needed := self._empty_pages_needed(fewest)):
                self._reached = self._empty_at.popleft() - PUBLISHING_SECONDS
            self.behind = needed > FEWEST_EMPTY_PAGES
        self._position.read_to = max(self._position.read_to, self._reached)

    def _empty_pages_needed(self, fewest: int) -> int:
        stretch = self._empty_at[0] - self._reached
        return max(fewest, min(int(stretch / _SECONDS_IN_AN_EMPTY_PAGE), MOST_EMPTY_PAGES))

    def _missed(self) -> ChangesMissed:
        return ChangesMissed(
            f"the position has expired: {self._api.arn} was read up to "
            f"{in_words(self._position.read_to)}, and may have dropped changes made since"
        )


def in_words(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"

"""The write path for sinks that take many entries in a request and may reject only some."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, count
from operator import attrgetter
from typing import Generic, TypeVar

from stream_constructs.runtime.batch import Batch, step_of
from stream_constructs.runtime.change import Change
from stream_constructs.runtime.errors import SinkRefusal, TransientError
from stream_constructs.runtime.transient import RETRYABLE_CODES, is_transient

Entry = TypeVar("Entry")

Send = Callable[[list[Entry]], Mapping[int, Exception]]
"""Makes one request, and returns the error of each rejected entry by its index in the list."""


class Write(Generic[Entry]):
    """One entry of a request.

    Attributes:
        change: The earliest change that the entry stands for.
        size: The bytes that it counts towards the request's limit.
    """

    __slots__ = ("change", "entry", "size")

    def __init__(self, change: Change, entry: Entry, size: int = 0) -> None:
        self.change = change
        self.entry = entry
        self.size = size


class Rejected(SinkRefusal):
    """The sink refused an entry, and would refuse it again."""


class Deferred(SinkRefusal, TransientError):
    """The sink refused an entry for now."""


def rejection(code: str, message: str = "", *, transient: bool = False) -> Exception:
    """Return the error for an entry that a response lists as failed."""
    retry = transient or code in RETRYABLE_CODES
    return (Deferred if retry else Rejected)(f"{code}: {message}" if message else code, code)


def write_all(
    batch: Batch,
    writes: Iterable[Write[Entry]],
    send: Send[Entry],
    *,
    max_entries: int,
    max_bytes: float = float("inf"),
    concurrency: int = 1,
    ordered: bool = False,
    step: object = None,
    send_early: bool = False,
) -> None:
    """Send the writes in overlapping requests, and report the earliest failure to the batch.

    Transient rejections are resent with backoff. A request that is refused whole is halved until
    the entry to blame stands alone.

    Args:
        writes: In the order of their changes.
        ordered: Send an item's next write only after its last was accepted. Within one request, a
            rejected entry would be overtaken by those after it.
        step: Names where the entries go, if one `send` serves several places. That one place takes
            other items says nothing of the next.
        send_early: Send each request as soon as it is full, while `writes` yields the rest. It pays
            if they are large. If `writes` raises, those that were sent will be sent again.
    """
    step = step or step_of(send)

    def run(requests: Iterable[list[Write[Entry]]]) -> None:
        batch.run(
            lambda request: _deliver(batch, request, send, step),
            [(request[0].change, request) for request in requests],
            concurrency=concurrency,
            ordered=False,
            reaches_sink=False,
        )

    for wave in _waves(writes) if ordered else [writes]:
        packed = _pack(wave, max_entries, max_bytes, attrgetter("size"))
        if not (start := next(packed, None)):
            continue
        first, has_more = start
        requests = chain([first], (request for request, _ in packed))
        if send_early and has_more and concurrency > 1:
            from stream_constructs.runtime.threads import run_all

            run_all(lambda request: run([request]), requests, concurrency, _report_overdue)
        else:
            run(requests)


def _waves(writes: Iterable[Write[Entry]]) -> Iterator[Iterable[Write[Entry]]]:
    """Yield every item's first write, then every item's second, and so on."""
    later: list[list[Write[Entry]]] = []

    def first() -> Iterator[Write[Entry]]:
        repeats: dict[str, int] = {}
        for write in writes:
            item = write.change.item_id
            earlier = repeats[item] = repeats.get(item, -1) + 1
            if not earlier:
                yield write
            elif earlier > len(later):
                later.append([write])
            else:
                later[earlier - 1].append(write)

    yield first()
    yield from later


def pack(
    entries: Iterable[Entry], max_entries: int, max_bytes: float, size_of: Callable[[Entry], int]
) -> Iterator[list[Entry]]:
    """Cut entries into lists within both limits. An entry that is too big stands alone."""
    return (request for request, _ in _pack(entries, max_entries, max_bytes, size_of))


def _pack(
    entries: Iterable[Entry], max_entries: int, max_bytes: float, size_of: Callable[[Entry], int]
) -> Iterator[tuple[list[Entry], bool]]:
    """Yield each list, and whether another follows."""
    request: list[Entry] = []
    total = 0
    for entry in entries:
        size = size_of(entry)
        if request and (len(request) == max_entries or total + size > max_bytes):
            yield request, True
            request, total = [], 0
        request.append(entry)
        total += size
    if request:
        yield request, False


def _report_overdue(request: list[Write[Entry]], error: BaseException) -> None:
    from stream_constructs.runtime import failures

    failures.log(failures.FAILED, error, request[0].change, whole=False)


def _deliver(batch: Batch, writes: list[Write[Entry]], send: Send[Entry], step: object) -> None:
    for attempt in count():
        writes = [write for write in writes if batch.wants(write.change)]
        if not writes:
            return
        try:
            errors = send([write.entry for write in writes])
        except Exception as error:
            if len(writes) > 1 and not is_transient(error):
                batch.saw(error)
                _deliver(batch, writes[: len(writes) // 2], send, step)
                _deliver(batch, writes[len(writes) // 2 :], send, step)
                return
            errors = dict.fromkeys(range(len(writes)), error)
        if len(errors) < len(writes):
            batch.accepted_by.add(step)
        again = []
        for index in sorted(errors):
            if is_transient(errors[index]):
                again.append(index)
            else:
                batch.fail(writes[index].change, errors[index], step=step)
        if not again:
            return
        if not batch.should_retry(writes[again[0]].change, errors[again[0]], attempt, step):
            return
        writes = [writes[index] for index in again]

"""How a recipe's function answers `verify` about a store that only it can reach."""

import json
import traceback
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import sha256
from pathlib import PurePath
from typing import Any

from stream_constructs.protocol.records import MAX_EVENT_BYTES
from stream_constructs.runtime import Image, failures
from stream_constructs.runtime.deadline import Deadline
from stream_constructs.runtime.errors import TimedOut
from stream_constructs.runtime.invocation import OUR_FIELD
from stream_constructs.runtime.surroundings import Surroundings
from stream_constructs.runtime.transient import is_transient
from stream_constructs.runtime.values import AttributeValue, Item, canonical, encode

MIRROR_FIELD = "mirror"
"""In an event's `OUR_FIELD` it holds a question, and in the reply the answer."""
MOST_IN_A_QUESTION = 1000


class Unreadable(Exception):
    """The store cannot be read until someone changes something. The message quotes no entry."""


@dataclass(frozen=True, kw_only=True)
class MirrorLayout:
    """What a `verify` needs to know before it begins.

    Attributes:
        segments: Into how many parts a scan is cut, to be read side by side.
        caveat: What cannot be compared in this store, if anything. The operator is told.
        derives: Whether the store also derives entries from many items, which `audit` checks.
    """

    segments: int = 1
    caveat: str | None = None
    derives: bool = False


@dataclass(frozen=True, kw_only=True)
class MirrorScan:
    """A request for the next entries of one segment.

    Attributes:
        start: The last page's `next`, or `None` at the segment's start.
        limit: About how many entries to read. It is 1,000 at most.
        key_types: `"S"`, `"N"` or `"B"` for each of the table's keys, by name.
    """

    segment: int
    segments: int
    start: Any
    limit: int
    key_types: dict[str, str]

    def keys_from(self, values: Mapping[str, object]) -> Item | None:
        """Return the table's keys among some plain values, or `None` if they are not all there.

        A number is an `int` or a `Decimal`, never text. A binary key is bytes or base64.
        """
        keys = {name: _typed(kind, values.get(name)) for name, kind in self.key_types.items()}
        return keys if all(keys.values()) else None


@dataclass(frozen=True)
class MirrorPage:
    """Part of a scan.

    Attributes:
        keys: For each entry that was read, its item's keys. Give `None` for an entry that is not
            provably this consumer's, since a repair deletes those whose items are gone.
        next: Any JSON value that says where to go on, even hours later. `None` ends the segment.
    """

    keys: Sequence[Item | None]
    next: Any = None


@dataclass(frozen=True, kw_only=True)
class MirrorAudit:
    """A request to go on checking the entries, such as totals, that come from many items' entries.

    It may be repeated, or arrive twice at once.

    Attributes:
        start: The last `AuditProgress.next`, or `None` at first.
        limit: About how many entries to read.
        repair: The names of the entries to check again and put right. `None` only checks, all.
    """

    start: Any
    limit: int
    repair: list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class AuditProgress:
    """Attributes:
    read: How many entries were read, which counts against the job's rate.
    drift: `"missing"`, `"extra"` or `"different"` for each wrong entry, by a name that the
        operator is shown. In a repair, these have been put right.
    unjudged: How many entries changed too often to be checked.
    next: Any JSON value of up to 2 MB that says where to go on. `None` ends the audit.
    """

    read: int = 0
    drift: dict[str, str] = field(default_factory=dict)
    unjudged: int = 0
    next: Any = None


class MirrorReader(ABC):
    """Subclass it to let `verify` check a store, and wrap the function's handler in `serving`.

    An entry is any value that DynamoDB could hold. Only its digest leaves the function.
    Yield large entries, so that they are not all in memory at once.
    """

    @abstractmethod
    def expected(self, items: Sequence[Image]) -> Iterable[object]:
        """Return the entry that each of up to 1,000 items should have, or `None` for none."""

    @abstractmethod
    def read(self, keys: Sequence[Image]) -> Iterable[object]:
        """Return the entry that the store has for each of up to 1,000 keys, or `None` for none."""

    @abstractmethod
    def scan(self, scan: MirrorScan) -> MirrorPage:
        """Return the keys of a segment's next entries."""

    def layout(self) -> MirrorLayout:
        """Say how the store is to be scanned. By default it is one segment."""
        return MirrorLayout()

    def audit(self, audit: MirrorAudit) -> AuditProgress:
        """Check some derived entries against the items' entries, if the layout says it has any."""
        raise NotImplementedError("the layout says that the store derives entries; define audit")

    def serving(self, handler: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Return a Lambda handler that answers `verify`, and passes on every other event."""

        def serve(event: Any, context: Any) -> Any:
            ours = event.get(OUR_FIELD) if isinstance(event, dict) else None
            if not (ours and MIRROR_FIELD in ours):
                return handler(event, context)
            try:
                with Deadline(context):
                    reply = {"answer": self._answer(ours[MIRROR_FIELD])}
            # Raised, these would be logged whole, and count towards the stream's alarms.
            except TimedOut:
                reply = {"cause": "its function ran out of time", "too_much": True}
            except Exception as error:
                reply = {"cause": self._cause(error, context), "transient": is_transient(error)}
            return {MIRROR_FIELD: reply}

        return serve

    def _cause(self, error: Exception, context: Any) -> str:
        """A job logs this, and keeps it in its history. A message may quote an entry."""
        if isinstance(error, Unreadable):
            return str(error)
        if Surroundings.of(context).log_messages:
            return failures.cause_of(error)
        places = [
            f" at {PurePath(frame.f_code.co_filename).name}:{line} in {frame.f_code.co_name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals["__name__"] == type(self).__module__
        ]
        return failures.name_of(error) + "".join(places[-1:])

    def _answer(self, question: object) -> object:
        match question:
            case {"expected": list(items)}:
                return _digests(self.expected, items)
            case {"read": list(keys)}:
                return _digests(self.read, keys)
            case {"scan": dict(fields)}:
                return self._page(fields)
            case {"audit": dict(fields)}:
                return vars(self.audit(MirrorAudit(**fields)))
            case {"layout": _}:
                return vars(self.layout())
        raise Unreadable("the function does not know this question; deploy its stack again")

    def _page(self, fields: dict[str, Any]) -> dict[str, object]:
        page = self.scan(MirrorScan(**fields))
        answer = {"keys": list(page.keys), "next": page.next}
        if fields["limit"] > 1 and len(json.dumps(answer)) > MAX_EVENT_BYTES:  # a reply's limit too
            return self._page(fields | {"limit": fields["limit"] // 2})
        return answer


def _digests(
    entries_of: Callable[[list[Image]], Iterable[object]], items: list[Item]
) -> list[str | None]:
    digests = list(map(_digest, entries_of(list(map(Image, items)))))
    if len(digests) != len(items):
        raise Unreadable(f"{entries_of.__name__} gave {len(digests)} entries for {len(items)}")
    return digests


def _digest(entry: object) -> str | None:
    if entry is None:
        return None
    try:
        value = encode(entry)
    except TypeError as error:  # it names only a type
        raise Unreadable(f"an entry must be a value that DynamoDB could hold: {error}") from None
    return sha256(ascii(canonical(value)).encode()).hexdigest()


def _typed(kind: str, value: object) -> AttributeValue:
    match kind, value:
        case (("S" | "B"), str()):
            return {kind: value}
        case "B", bytes() as data:
            return {kind: b64encode(data).decode()}
        case "N", (int() | Decimal()) if not isinstance(value, bool):
            return {kind: str(value)}
    return {}

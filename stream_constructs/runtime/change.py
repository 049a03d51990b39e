"""One change to one item."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import StrEnum

from stream_constructs.runtime.errors import MissingImage
from stream_constructs.runtime.values import Item, decode, decode_item, item_id, same_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Record = dict[str, "Any"]
"""One entry of the `Records` list that Lambda delivers from a DynamoDB stream."""

ORIGIN_FIELD = "streamConstructsOrigin"
EARLIER_FIELD = "streamConstructsEarlier"
"""On a snapshot that is an insert: what the item held before, if that is known."""
RELAY_FIELD = "relayFormat"
PACKED_FIELD = "packedImages"


class Kind(StrEnum):
    """What happened to the item."""

    INSERT = "INSERT"
    MODIFY = "MODIFY"
    REMOVE = "REMOVE"


class Origin(StrEnum):
    """Who sent a change to the function."""

    LIVE = "live"
    """Lambda, reading the stream."""
    REDRIVE = "redrive"
    """`dlq redrive`, with a record as the stream gave it."""
    BACKFILL = "backfill"
    """`backfill`, with the item as it is now."""
    REPAIR = "repair"
    """`dlq redrive` or `verify --repair`, with the item as it is now."""
    REJUDGE = "rejudge"
    """`rejudge`, with the item as it is now. Only a consumer that writes verdicts gets these."""

    @property
    def is_snapshot(self) -> bool:
        """Whether the change was read from the table, and so has no place in the stream's order."""
        return self in _SNAPSHOTS


KINDS = {kind.value: kind for kind in Kind}

# Calling an enum, or even naming a member, is slow beside the rest of reading a change.
_LIVE = Origin.LIVE
_SNAPSHOTS = frozenset({Origin.BACKFILL, Origin.REPAIR, Origin.REJUDGE})


class Image(Mapping[str, "Any"]):
    """A read-only view of an item, which decodes an attribute each time it is read."""

    __slots__ = ("raw",)

    def __init__(self, raw: Item) -> None:
        self.raw = raw

    def __getitem__(self, name: str) -> Any:
        return decode(self.raw[name])

    def __contains__(self, name: object) -> bool:
        return name in self.raw

    def __iter__(self) -> Iterator[str]:
        return iter(self.raw)

    def __len__(self) -> int:
        return len(self.raw)

    def keys(self) -> Any:
        # dict(image) calls this; the inherited view would cost a generator step for each name.
        return self.raw.keys()

    def to_dict(self) -> dict[str, Any]:
        """Decode every attribute."""
        return decode_item(self.raw)

    def __repr__(self) -> str:
        return f"Image({self.to_dict()!r})"


class Change:
    """One insert, update or delete.

    Attributes:
        raw: The stream record, undecoded.
        position: The change's index in the event that delivered it.
    """

    __slots__ = ("_checkpoint", "_data", "position", "raw")

    def __init__(self, raw: Record, position: int = 0, checkpoint: str | None = None) -> None:
        self.raw = raw
        self.position = position
        self._checkpoint = checkpoint
        self._data: dict[str, Any] = raw["dynamodb"]

    @property
    def kind(self) -> Kind:
        return KINDS[self.raw["eventName"]]

    @property
    def keys(self) -> Image:
        return Image(self._data["Keys"])

    @property
    def old(self) -> Image | None:
        """The item before the change; `None` for an insert, or if the view type leaves it out."""
        image = self._data.get("OldImage")
        return None if image is None else Image(image)

    @property
    def new(self) -> Image | None:
        """The item after the change; `None` for a delete, or if the view type leaves it out."""
        image = self._data.get("NewImage")
        return None if image is None else Image(image)

    @property
    def sequence_number(self) -> str:
        """The record's place in its shard. Lengths vary, so compare these as integers."""
        number: str = self._data["SequenceNumber"]
        return number

    @property
    def checkpoint(self) -> str:
        """What names the change in `batchItemFailures`. Behind a relay, it is Kinesis's number."""
        return self._checkpoint or self.sequence_number

    @property
    def created_at(self) -> float | None:
        """Roughly when the change was made, in seconds since 1970. Too coarse to order by."""
        seconds: float | None = self._data.get("ApproximateCreationDateTime")
        return seconds

    @property
    def item_id(self) -> str:
        """Text that is the same for every change to this item, and for no other item's."""
        return item_id(self._data["Keys"])

    @property
    def expired(self) -> bool:
        """Whether this is DynamoDB deleting an item whose time to live has passed."""
        identity = self.raw.get("userIdentity") or {}
        return (
            self.kind is Kind.REMOVE
            and identity.get("type") == "Service"
            and identity.get("principalId") == "dynamodb.amazonaws.com"
        )

    @property
    def origin(self) -> Origin:
        return Origin(self.raw[ORIGIN_FIELD]) if ORIGIN_FIELD in self.raw else _LIVE

    def before(self) -> Image | None:
        """Return the item before the change, which is `None` only if it did not exist.

        Raises:
            MissingImage: The stream's view type leaves out old images.
        """
        return None if self.raw["eventName"] == "INSERT" else self._image("OldImage", "old")

    def after(self) -> Image | None:
        """Return the item after the change, which is `None` only if it was deleted.

        Raises:
            MissingImage: The stream's view type leaves out new images.
        """
        return None if self.raw["eventName"] == "REMOVE" else self._image("NewImage", "new")

    def changed(self, name: str) -> bool:
        """Tell whether the attribute was added, removed or given another value.

        Raises:
            MissingImage: The stream's view type leaves out an image that the answer depends on.
        """
        old, new = self.before(), self.after()
        return not same_value(
            old.raw.get(name) if old else None, new.raw.get(name) if new else None
        )

    def _image(self, field: str, which: str) -> Image:
        # An imported table's view type is unknown at synthesis, so this can first show here.
        if field not in self._data:
            raise MissingImage(
                f"this {self.kind} has no {which} image; "
                "give the table's stream the view type NEW_AND_OLD_IMAGES"
            )
        return Image(self._data[field])

    def __repr__(self) -> str:
        return f"Change({self.kind}, {self.keys.to_dict()!r}, {self.sequence_number!r})"


def update_before(change: Change) -> Change | None:
    """Return the update that led to a snapshot, if the snapshot says what the item held before."""
    if (earlier := change.raw.get(EARLIER_FIELD)) is None:
        return None
    data = {**change.raw["dynamodb"], "OldImage": earlier}
    record = {**change.raw, "eventName": Kind.MODIFY.value, "dynamodb": data}
    return Change(record, change.position, change.checkpoint)

"""An item as it is now, in the form of a stream record."""

import itertools
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.deployed.forms import as_delivered
from stream_constructs.protocol.records import FinishedRecord, make_record
from stream_constructs.protocol.schema import ViewType
from stream_constructs.runtime import Kind, Origin
from stream_constructs.runtime.change import EARLIER_FIELD, ORIGIN_FIELD, Record
from stream_constructs.runtime.values import Item, canonical

_sequence_numbers = itertools.count(1)
_event_ids = random.Random()  # uuid4 makes a system call, on which every thread yields


@dataclass(frozen=True, slots=True)
class Sighting:
    """An item as it was just read.

    Attributes:
        item: `None` if it was absent.
        read_at: A time just before the read, by which a sink may order it among live changes.
        earlier: What the item held before, if that is known.
    """

    keys: Item
    item: Item | None
    read_at: float
    earlier: Item | None = None


def fingerprint(item: Item | None) -> str:
    """Return text that is equal for equal states of an item, without revealing them."""
    return sha256(ascii(item and canonical({"M": item})).encode()).hexdigest()


def sight(consumer: Consumer, keys: Sequence[Item]) -> list[Sighting]:
    """Read the items with some distinct keys."""
    now = time.time()
    items = consumer.table.read(keys)
    return [Sighting(key, item, now) for key, item in zip(keys, items, strict=True)]


def why_no_snapshots(consumer: Consumer) -> str | None:
    """Say why the handler cannot be sent items as they are now, if it cannot."""
    if consumer.is_windowed:
        return "it counts changes in tumbling windows, and an item's present state belongs to none"
    return consumer.manifest.no_backfill


def snapshot(
    consumer: Consumer, sighting: Sighting, origin: Origin, *, as_update: bool = False
) -> Record:
    """Return an insert of the item's present state, or its removal, as the stream would give it."""
    kind = Kind.REMOVE if sighting.item is None else Kind.MODIFY if as_update else Kind.INSERT
    is_enveloped = consumer.is_relayed or consumer.is_enveloped
    both_images = is_enveloped and consumer.is_unordered
    record = make_record(
        kind,
        keys=sighting.keys,
        old=None if kind is Kind.INSERT else sighting.earlier,
        new=sighting.item,
        sequence_number=next(_sequence_numbers),
        created_at=sighting.read_at,
        view_type=ViewType.NEW_AND_OLD_IMAGES if both_images else consumer.table.view_type,
        stream_arn=consumer.table_stream_arn,
        measured=False,
    )
    # A new ID each time, so that a handler which drops repeats by ID drops none of these.
    record |= {"eventID": f"{_event_ids.getrandbits(128):032x}", ORIGIN_FIELD: origin.value}
    if kind is Kind.INSERT and sighting.earlier and "NewImage" in record["dynamodb"]:
        record[EARLIER_FIELD] = sighting.earlier
    finished = FinishedRecord(record)
    return as_delivered(consumer, finished) if is_enveloped else finished


def passes_filters(consumer: Consumer, sighting: Sighting) -> bool:
    return not consumer.patterns or consumer.matches(snapshot(consumer, sighting, Origin.BACKFILL))

"""What subscribers are told about a change."""

import hashlib
import os
from collections.abc import Iterator
from json.encoder import encode_basestring_ascii
from typing import Any

from stream_constructs.recipes.fan_out.settings import FanOutSettings
from stream_constructs.runtime import Change, Image, Kind, MissingImage
from stream_constructs.runtime.json_text import JsonWriter, Written, describe
from stream_constructs.runtime.values import Item, same_value

Message = dict[str, Any]

# What subscribers filter on goes last, so that a message which is too big still reaches them.
_LEFT_OUT_IN_TURN = [("old", "new"), ("changed",), ("attributes",)]


def messages_for(
    change: Change, table_kind: Kind, settings: FanOutSettings, writer: JsonWriter
) -> Iterator[Message]:
    """Yield the whole message, then ever smaller ones that say so. The last has only the keys."""
    message, origin = describe(change), change.origin
    old, new = change.old, change.new
    image = (new or old or change.keys).raw
    changed = _changed_names(change)
    if old and new and changed is not None:
        message["old"], message["new"] = _write_both(old.raw, new.raw, changed, writer)
    message |= {
        "id": _message_id(change, settings),
        "table": settings.table_name,
        "origin": origin,
        "created_at": change.created_at,
        "changed": changed,
        "attributes": Image({n: image[n] for n in settings.attributes if n in image}),
        "truncated": False,
    }
    if settings.selection.where:
        message["table_kind"] = table_kind
    if origin.is_snapshot or settings.via_kinesis:
        message["sequence_number"] = None  # it would put an item's changes in the wrong order
    yield message
    for fields in _LEFT_OUT_IN_TURN:
        message = message | dict.fromkeys(fields) | {"truncated": True}
        yield message


def digest(*parts: str | None) -> str:
    """Return an ID that SNS accepts, however long the parts are and whatever they hold."""
    texts = ["null" if part is None else encode_basestring_ascii(part) for part in parts]
    return hashlib.sha256(f"[{', '.join(texts)}]".encode()).hexdigest()


def _message_id(change: Change, settings: FanOutSettings) -> str:
    if change.origin.is_snapshot:
        # An item can go from A to B and back while it settles, and the second A must arrive.
        return os.urandom(32).hex()
    # Kinesis numbers each copy of a change anew.
    event = change.raw["eventID"] if settings.via_kinesis else change.sequence_number
    return digest(change.raw.get("eventSourceARN"), change.item_id, event)


def _write_both(
    old: Item, new: Item, changed: list[str], writer: JsonWriter
) -> tuple[Written, Written]:
    """Most attributes are the same in both images, and those are written once."""
    members = dict(zip(new, writer.members(new), strict=True))
    after = ",".join(members.values())
    for name in changed:
        if name in old:
            [members[name]] = writer.members({name: old[name]})
        else:
            del members[name]
    return Written(f"{{{','.join(members.values())}}}"), Written(f"{{{after}}}")


def _changed_names(change: Change) -> list[str] | None:
    try:
        before, after = change.before(), change.after()
    except MissingImage:
        return None
    old, new = before.raw if before else {}, after.raw if after else {}
    altered = [
        name
        for name, value in new.items()
        if value != (was := old.get(name)) and not same_value(was, value)
    ]
    return sorted([*altered, *(old.keys() - new.keys())])

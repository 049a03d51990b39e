"""An item's document and its id."""

import re
from functools import lru_cache
from hashlib import sha256

from stream_constructs.runtime import Image, to_json
from stream_constructs.runtime.json_text import JsonWriter, Written
from stream_constructs.runtime.values import Item, item_id

MAX_ID_BYTES = 512

# OpenSearch keeps these for itself at the top of a document.
_METADATA_FIELDS = frozenset(
    {
        "_data_stream_timestamp",
        "_doc_count",
        "_feature",
        "_field_names",
        "_id",
        "_ignored",
        "_index",
        "_nested_path",
        "_primary_term",
        "_routing",
        "_seq_no",
        "_size",
        "_source",
        "_type",
        "_version",
    }
)
# A dot, which would make a path; the start of a blank name; and what already looks escaped.
_TO_ESCAPE = re.compile(r"\.|\A\s(?=\s*\Z)|%(?=[0-9A-F]{2})")
_EMPTY_NAME = "%00"


def document_id(keys: Item) -> str:
    """Return the item's keys as a JSON array or, if that is too long, a digest of it."""
    text = item_id(keys)  # ASCII, and starts with "[" as no digest does
    return text if len(text) <= MAX_ID_BYTES else sha256(text.encode()).hexdigest()


def document(item: Image) -> str:
    """Return the JSON for an item."""
    if _METADATA_FIELDS.isdisjoint(item.raw):
        return _writer.write_item(item.raw)
    return to_json(
        {top_field_name(name): Written(_writer.write_typed(v)) for name, v in item.raw.items()}
    )


def field_name(name: str) -> str:
    """Percent-encode what OpenSearch would refuse or misread. No two names give the same field."""
    return _TO_ESCAPE.sub(lambda match: _percent_encoded(match[0]), name) or _EMPTY_NAME


def top_field_name(name: str) -> str:
    return _percent_encoded(name[0]) + name[1:] if name in _METADATA_FIELDS else field_name(name)


def _percent_encoded(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())


_writer = JsonWriter(label=lru_cache(maxsize=1024)(lambda name: to_json(field_name(name))))

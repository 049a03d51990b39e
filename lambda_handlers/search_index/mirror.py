"""Bringing the index up to date with a batch."""

from math import ceil

from lambda_handlers.search_index.documents import document, document_id
from lambda_handlers.search_index.index import Entry, Index
from stream_constructs.protocol.selection import Selection
from stream_constructs.runtime import Batch, Change, Image
from stream_constructs.runtime.bulk import Write, write_all

CONCURRENCY = 8
USUAL_ENTRIES = 250  # more only where a batch would otherwise need a second round of requests
MAX_BYTES = 2**20  # the smallest instances take 10 MiB


def mirror(batch: Batch, index: Index, selection: Selection) -> None:
    """Write each item once, as its last change left it. So requests can overlap in any order."""
    index.ensure_exists()
    write_all(
        batch,
        (_write_for(first, item) for first, _, item in selection.last_states(batch)),
        index.write,
        max_entries=max(USUAL_ENTRIES, ceil(len(batch) / CONCURRENCY)),
        max_bytes=MAX_BYTES,
        concurrency=CONCURRENCY,
        send_early=True,
    )


def _write_for(first: Change, item: Image | None) -> Write[Entry]:
    entry = Entry(document_id(first.keys.raw), document(item) if item else None)
    return Write(first, entry, len(entry.id) + len(entry.source or ""))

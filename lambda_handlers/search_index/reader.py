"""Reading the index for `verify`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from lambda_handlers.search_index.documents import document, document_id, top_field_name
from lambda_handlers.search_index.index import Request
from lambda_handlers.search_index.refusals import error_in, refusal
from stream_constructs.protocol.mirror_reader import (
    MirrorLayout,
    MirrorPage,
    MirrorReader,
    MirrorScan,
    Unreadable,
)
from stream_constructs.runtime import Image
from stream_constructs.runtime.bulk import rejection
from stream_constructs.runtime.transient import is_transient_status
from stream_constructs.runtime.values import Item

# A scan goes by `_seq_no`, which each shard counts up. Unlike a scroll it never expires, and
# unlike a sort by `_id` it loads nothing into the server's heap. Segments take blocks in turn.
BLOCK = 2**16
_MOST_SEGMENTS = 64
_DOCUMENTS_IN_A_READ = 100  # 40 MB of the largest items
_MOST_HITS = 10_000  # the default of index.max_result_window
_NO_INDEX = "index_not_found_exception"
# With a derived source, a document is rebuilt from what was indexed, rounded and reordered.
_ALTERING_UNLESS = {
    "index.default_pipeline": "_none",
    "index.final_pipeline": "_none",
    "index.derived_source.enabled": "false",
}


class IndexReader(MirrorReader):
    def __init__(self, request: Request, index: str) -> None:
        self._request = request
        self._path = f"/{quote(index, safe='')}"

    def layout(self) -> MirrorLayout:
        caveat = (
            "The index alters its documents, through an ingest pipeline, a derived source or its "
            "_source mapping, so their content is not compared, and an extra one is found only if "
            "it still holds the table's keys."
        )
        return MirrorLayout(
            segments=min(self._last_sequence_number() // BLOCK + 1, _MOST_SEGMENTS),
            caveat=caveat if self._alters_documents() else None,
        )

    def expected(self, items: Sequence[Image]) -> Iterable[object]:
        if self._alters_documents():
            return [True] * len(items)
        return (_parse(document(item)) for item in items)

    def read(self, keys: Sequence[Image]) -> Iterable[object]:
        whole = not self._alters_documents()
        wanted = [{"_id": document_id(each.raw), "_source": whole} for each in keys]
        for start in range(0, len(wanted), _DOCUMENTS_IN_A_READ):
            # Unlike a search, this sees a write at once, whatever the index's refresh interval.
            some = wanted[start : start + _DOCUMENTS_IN_A_READ]
            found = self._get("/_mget", {"docs": some}).get("docs") or [{}] * len(some)
            yield from (_entry(each, whole=whole) for each in found)

    def scan(self, scan: MirrorScan) -> MirrorPage:
        # The end is fixed, or a scan would chase the live writes.
        at, end = scan.start or (scan.segment * BLOCK, self._last_sequence_number())
        block_end = at - at % BLOCK + BLOCK
        fields = {name: top_field_name(name) for name in scan.key_types}
        hits, following = self._hits_from(at, block_end, scan.limit, list(fields.values()))
        if following is None:
            following = self._next_in_segment(block_end, scan)
        keys = [_keys_of(hit, fields, scan) for hit in hits]
        return MirrorPage(keys, None if following is None or following > end else [following, end])

    def _hits_from(
        self, start: int, end: int, size: int, fields: list[str]
    ) -> tuple[list[dict[str, Any]], int | None]:
        """Return a range's first hits, and the number at which to go on, if any are left."""
        hits = self._search({"gte": start, "lt": end}, size, fields)
        if len(hits) < size:
            return hits, None
        # Every shard may have a document with the last number, so that number is read again.
        last = hits[-1]["sort"][0]
        if earlier := [hit for hit in hits if hit["sort"][0] < last]:
            return earlier, last
        tied = self._search({"gte": last, "lte": last}, _MOST_HITS, fields)
        return tied, last + 1 if last + 1 < end else None

    def _next_in_segment(self, start: int, scan: MirrorScan) -> int | None:
        """Return the start of the segment's first block that could hold a later document."""
        for hit in self._search({"gte": start}, 1):
            block: int = hit["sort"][0] // BLOCK
            return (block + (scan.segment - block) % scan.segments) * BLOCK
        return None

    def _last_sequence_number(self) -> int:
        return next((hit["sort"][0] for hit in self._search({"gte": 0}, 1, order="desc")), 0)

    def _search(
        self, numbers: dict[str, int], size: int, fields: Sequence[str] = (), order: str = "asc"
    ) -> list[dict[str, Any]]:
        query = {
            "query": {"range": {"_seq_no": numbers}},
            # An index that was made with no mappings lacks even this field until its first write.
            "sort": [{"_seq_no": {"order": order, "unmapped_type": "long"}}],
            "size": size,
            "track_total_hits": False,
            "_source": list(fields) or False,
        }
        reply = self._get("/_search", query)
        if reply.get("timed_out") or reply.get("_shards", {}).get("failed"):
            raise rejection("some of the index's shards did not answer", transient=True)
        return list(reply.get("hits", {}).get("hits", []))

    def _alters_documents(self) -> bool:
        indexes = self._get("").values()
        if len(indexes) > 1:
            raise Unreadable(
                "the alias leads to several indexes, of which a repair could reach only one; "
                "verify when it has just that one"
            )
        return any(
            _alters(each["mappings"], dict(_flattened(each["settings"]))) for each in indexes
        )

    def _get(self, path: str, query: object = None) -> dict[str, Any]:
        """Return the reply, which is empty if the index is yet to be created."""
        body = b"" if query is None else json.dumps(query).encode()
        status, reply = self._request("GET", self._path + path, body)
        if status == 200:
            return dict(_parse(reply))
        if (error := error_in(reply)).get("type") == _NO_INDEX:
            return {}
        # A write waits for access to be granted, but an operator is better told at once.
        problem = refusal(status, error)
        raise problem if is_transient_status(status) else Unreadable(str(problem))


def _alters(mappings: Mapping[str, Any], settings: Mapping[str, object]) -> bool:
    # An index with no vectors may have this setting too, and keeps its documents whole.
    rounds_vectors = settings.get("index.knn.derived_source.enabled") == "true" and any(
        value == "knn_vector" for _, value in _flattened(mappings)
    )
    return (
        rounds_vectors
        or bool(mappings.get("_source"))
        or any(settings.get(name, plain) != plain for name, plain in _ALTERING_UNLESS.items())
    )


def _flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, object]]:
    """Yield whole names, which the server cuts at some dots and not at others."""
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _entry(found: dict[str, Any], *, whole: bool) -> object:
    if (error := found.get("error")) and error.get("type") != _NO_INDEX:
        raise rejection(str(error.get("type")), transient=True)
    if not found.get("found"):
        return None
    return found["_source"] if whole else True


def _keys_of(hit: dict[str, Any], fields: dict[str, str], scan: MirrorScan) -> Item | None:
    """Return a document's keys, if it holds the table's and they give its ID."""
    source = hit.get("_source", {})
    if not all(field in source for field in fields.values()):
        return None
    values = {name: source[field] for name, field in fields.items()}
    # The server rounds a long number when it picks fields. An ID that is no digest has it whole.
    with suppress(ValueError, RecursionError):
        if hit["_id"].startswith("["):
            values = dict(zip(sorted(fields), _parse(hit["_id"]), strict=True))
    keys = scan.keys_from(values)
    return keys if keys and document_id(keys) == hit["_id"] else None


def _parse(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal)

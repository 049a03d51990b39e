"""One OpenSearch index: creating it, and writing to it in bulk."""

import json
import time
from collections.abc import Callable, Mapping
from json.encoder import encode_basestring_ascii
from typing import Any, NamedTuple
from urllib.parse import quote

from lambda_handlers.search_index.refusals import error_in, member_of, refusal
from stream_constructs.runtime import TransientError
from stream_constructs.runtime.bulk import Rejected

Request = Callable[[str, str, bytes], tuple[int, bytes]]
"""Takes a method, a path and a body, and returns the status and the body."""

RECHECK_SECONDS = 5

# Left to guess, OpenSearch types a field by its first value. After a 1, it would search 1.5 as 1
# and refuse 38 digits; after a string that looks like a date, it would refuse any other.
_NUMBERS_AS_DOUBLES = [
    {f"{guess}_as_double": {"match_mapping_type": guess, "mapping": {"type": "double"}}}
    for guess in ("long", "double")
]


class Entry(NamedTuple):
    """A document to store, as JSON, or with `None` one to delete."""

    id: str
    source: str | None


class Index:
    """An index, or an alias for one.

    Args:
        mappings: The user's, which win over ours when the index is created.
        settings: The user's, for when it is created.
        now: Gives nanoseconds since 1970.
    """

    def __init__(
        self,
        request: Request,
        name: str,
        mappings: Mapping[str, Any],
        settings: Mapping[str, Any] | None = None,
        now: Callable[[], int] = time.time_ns,
    ) -> None:
        self._request = request
        self._path = f"/{quote(name, safe='')}"
        templates = [*mappings.get("dynamic_templates", ()), *_NUMBERS_AS_DOUBLES]
        mappings = {"date_detection": False, **mappings, "dynamic_templates": templates}
        self._definition = {"mappings": mappings} | ({"settings": settings} if settings else {})
        self._now = now
        self._recheck_at = 0

    def ensure_exists(self) -> None:
        """Create the index if it is missing, before a write creates it with guessed mappings."""
        if self._now() < self._recheck_at:
            return
        status, _ = self._request("HEAD", self._path, b"")
        if status == 404:
            self._create()
        elif status != 200:
            raise refusal(status, {})
        self._recheck_at = self._now() + RECHECK_SECONDS * 10**9

    def write(self, entries: list[Entry]) -> dict[int, Exception]:
        """Make one bulk request, and return the error of each rejected entry by its position."""
        # A request that we gave up on may still be queued on the server. With the time of sending
        # as its version, it cannot land on top of a later one. A sequence number would not do: it
        # is too long, and a backfill has none.
        version = f'"version":{self._now()},"version_type":"external"'
        lines = [
            f'{{"delete":{{"_id":{encode_basestring_ascii(id)},{version}}}}}\n'
            if source is None
            else f'{{"index":{{"_id":{encode_basestring_ascii(id)},{version}}}}}\n{source}\n'
            for id, source in entries
        ]
        status, body = self._request("POST", f"{self._path}/_bulk", "".join(lines).encode())
        if status != 200:
            raise refusal(status, error_in(body))
        results = member_of(body, "items") or []
        if len(results) != len(entries):
            raise TransientError(
                f"OpenSearch answered for {len(results)} of {len(entries)} entries"
            )
        return {
            position: refusal(result["status"], result.get("error", {}))
            for position, by_action in enumerate(results)
            for action, result in by_action.items()
            if result["status"] >= 300 and (action, result["status"]) != ("delete", 404)
        }

    def _create(self) -> None:
        definition = json.dumps(self._definition).encode()
        status, body = self._request("PUT", self._path, definition)
        error = error_in(body)
        if status == 200 or error.get("type") == "resource_already_exists_exception":
            return
        if status == 400:
            raise Rejected(f"cannot create the index: {error.get('reason')}", "cannot create index")
        raise refusal(status, error)

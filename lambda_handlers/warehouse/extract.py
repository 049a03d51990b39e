"""Sending each item's newest change to Firehose."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lambda_handlers.warehouse.records import join_lines, row_id
from lambda_handlers.warehouse.version import Versions
from stream_constructs.recipes.warehouse.settings import ExtractSettings
from stream_constructs.runtime import Batch, Change, Image
from stream_constructs.runtime.bulk import Write, pack, rejection, write_all

if TYPE_CHECKING:
    from types_boto3_firehose import FirehoseClient

CONCURRENCY = 8

# Firehose rounds each record up to 5 KB, which adds at most 5% to one of this size.
_RECORD_BYTES = 100 * 1024
# A quarter of what a call may hold, so that a big batch makes calls that overlap.
_REQUEST_BYTES = 1024 * 1024
_MAX_LINES = 10_000

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def extract(
    batch: Batch, firehose: FirehoseClient, settings: ExtractSettings, versions: Versions
) -> None:
    def send(lines: list[bytes]) -> dict[int, Exception]:
        records = list(pack(range(len(lines)), _MAX_LINES, _RECORD_BYTES, lambda i: len(lines[i])))
        response = firehose.put_record_batch(
            DeliveryStreamName=settings.delivery_stream,
            Records=[{"Data": join_lines(lines[i] for i in record)} for record in records],
        )
        return {
            index: rejection(result["ErrorCode"], result.get("ErrorMessage", ""))
            for record, result in zip(records, response["RequestResponses"], strict=True)
            if result.get("ErrorCode")
            for index in record
        }

    def writes() -> Iterator[Write[bytes]]:
        for first, last, state in settings.selection.last_states(batch):
            line = _line(last, versions.of(last), state, settings)
            yield Write(first, line, len(line))

    write_all(
        batch,
        writes(),
        send,
        max_entries=_MAX_LINES,
        max_bytes=_REQUEST_BYTES,
        concurrency=CONCURRENCY,
        send_early=True,
    )


def _line(
    change: Change, version: tuple[int, str], state: Image | None, settings: ExtractSettings
) -> bytes:
    """Return `[second, sequence, keys, attributes]`, where a delete has null for attributes."""
    if state is None and settings.selection.where:
        # It may never have been selected, so its row's ID stands in for its keys.
        return f"{_to_json([*version, row_id(change.keys.raw), None])}\n".encode()
    raw = None if state is None else state.raw
    item = {name: raw[name] for name in settings.attributes if name in raw} if raw else None
    return f"{_to_json([*version, change.keys.raw, item])}\n".encode()

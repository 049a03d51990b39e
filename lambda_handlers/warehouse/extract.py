"""Sending each item's newest change to Firehose."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring_ascii as quote
from typing import TYPE_CHECKING

from lambda_handlers.warehouse.records import join_lines, row_id
from lambda_handlers.warehouse.version import Versions
from stream_constructs.recipes.warehouse.settings import ExtractSettings
from stream_constructs.runtime import Batch, Change, Image
from stream_constructs.runtime.bulk import Write, rejection, write_all
from stream_constructs.runtime.values import Item

if TYPE_CHECKING:
    from types_boto3_firehose import FirehoseClient

CONCURRENCY = 8

# Firehose rounds each record up to 5 KB, which adds at most 5% to one of this size.
_RECORD_BYTES = 100 * 1024
_MAX_LINES = 10_000

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def extract(
    batch: Batch, firehose: FirehoseClient, settings: ExtractSettings, versions: Versions
) -> None:
    def send(lines: list[bytes]) -> dict[int, Exception]:
        # One record to a call, so that it travels while the next is being written.
        (result,) = firehose.put_record_batch(
            DeliveryStreamName=settings.delivery_stream, Records=[{"Data": join_lines(lines)}]
        )["RequestResponses"]
        if not result.get("ErrorCode"):
            return {}
        error = rejection(result["ErrorCode"], result.get("ErrorMessage", ""))
        return dict.fromkeys(range(len(lines)), error)

    def writes() -> Iterator[Write[bytes]]:
        for first, last, state in settings.selection.last_states(batch):
            line = _line(last, versions.of(last), state, settings)
            yield Write(first, line, len(line))

    write_all(
        batch,
        writes(),
        send,
        max_entries=_MAX_LINES,
        max_bytes=_RECORD_BYTES,
        concurrency=CONCURRENCY,
        send_early=True,
    )


def _line(
    change: Change, version: tuple[int, str], state: Image | None, settings: ExtractSettings
) -> bytes:
    """Return `[second, sequence, keys, attributes]`, where a delete has null for attributes."""
    keys = change.raw["dynamodb"]["Keys"]
    if state is not None:
        rest = f"{_typed_json(keys, keys)},{_typed_json(state.raw, settings.attributes)}"
    elif settings.selection.where:
        # It may never have been selected, so its row's ID stands in for its keys.
        rest = f'"{row_id(keys)}",null'
    else:
        rest = f"{_typed_json(keys, keys)},null"
    return f"[{version[0]},{quote(version[1])},{rest}]\n".encode()


def _typed_json(item: Item, names: Iterable[str]) -> str:
    """Write some attributes. Most are text or numbers, for which `json` is slow to start."""
    members, others = [], {}
    for name in names:
        if (value := item.get(name)) is None:
            continue
        if "S" in value:
            members.append(f'{quote(name)}:{{"S":{quote(value["S"])}}}')
        elif "N" in value:
            members.append(f'{quote(name)}:{{"N":{quote(value["N"])}}}')
        else:
            others[name] = value
    if others:
        members.append(_to_json(others)[1:-1])
    return f"{{{','.join(members)}}}"

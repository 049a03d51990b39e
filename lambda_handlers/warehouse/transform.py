"""Turning Firehose records into typed rows."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from lambda_handlers.warehouse import metrics
from lambda_handlers.warehouse.conversion import Unconvertible, convert, to_line
from lambda_handlers.warehouse.records import row_id, split_lines
from stream_constructs.recipes.warehouse.settings import (
    UNCONVERTED_ROWS,
    ColumnSetting,
    TransformSettings,
)
from stream_constructs.runtime import failures
from stream_constructs.runtime.values import Item, decode, decode_item

# Lambda's 6 MB, less room for the records' IDs.
_MAX_REPLY_BYTES = 6_000_000
_RECORD_OVERHEAD_BYTES = 64


def transform(event: dict[str, Any], settings: TransformSettings) -> dict[str, Any]:
    """Answer Firehose. A record that fails, or has no room in the reply, is left for the loader."""
    records = event["records"]
    room = _MAX_REPLY_BYTES - sum(len(r["recordId"]) + _RECORD_OVERHEAD_BYTES for r in records)
    replies = []
    for record in records:
        try:
            data = b64encode(b"".join(rows_of(record["data"], settings))).decode()
        except Exception as error:  # Lambda and Firehose would log its message
            failures.log(failures.FAILED, error, None, whole=False)
            data = None
        if data is not None and len(data) <= room:
            room -= len(data)
            replies.append({"recordId": record["recordId"], "result": "Ok", "data": data})
        else:
            # Firehose stores the record as it received it, whatever data comes back.
            replies.append(
                {"recordId": record["recordId"], "result": "ProcessingFailed", "data": ""}
            )
    return {"records": replies}


def rows_of(base64_record: str, settings: TransformSettings) -> list[bytes]:
    """Return a line for each change in a record, and report those with unconverted values."""
    rows = [_row(line, settings.columns) for line in split_lines(b64decode(base64_record))]
    if misfits := [row["_unconverted"] for row in rows if "_unconverted" in row]:
        columns = sorted({name for values in misfits for name in values})
        metrics.report(UNCONVERTED_ROWS, len(misfits), settings.metric_id, columns=columns)
    return list(map(to_line, rows))


def _row(line: bytes, columns: Iterable[ColumnSetting]) -> dict[str, Any]:
    second, sequence, keys, item = json.loads(line)
    keys_withheld = isinstance(keys, str)
    return {
        "_id": keys if keys_withheld else row_id(keys),
        "_keys": {} if keys_withheld else decode_item(keys),
        "_as_of": convert(Decimal(second), "timestamptz"),
        "_sequence": sequence,
        "_deleted": item is None,
        **column_values(item or {}, columns),
    }


def column_values(item: Item, columns: Iterable[ColumnSetting]) -> dict[str, Any]:
    """Return what an item puts in the user's columns, and in `_unconverted`."""
    row: dict[str, Any] = {}
    for name, column_type, attribute in columns:
        if attribute in item:
            value = decode(item[attribute])
            try:
                row[name] = convert(value, column_type)
            except Unconvertible:
                # Holding the row back would leave an older one standing as the item's state.
                row.setdefault("_unconverted", {})[name] = value
    return row

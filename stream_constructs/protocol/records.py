"""Making stream records, for changes that did not come from a stream."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

from stream_constructs.protocol.schema import ViewType
from stream_constructs.runtime.bulk import pack
from stream_constructs.runtime.change import Kind, Record
from stream_constructs.runtime.relayed import to_data
from stream_constructs.runtime.values import Item, recode_binary

MAX_EVENT_BYTES = 6_000_000
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def make_record(
    kind: Kind,
    *,
    keys: Item,
    old: Item | None,
    new: Item | None,
    sequence_number: int,
    created_at: float,
    view_type: ViewType,
    stream_arn: str,
    measured: bool = True,
) -> Record:
    """Return a record as Lambda delivers it, with the images that the view type carries.

    Args:
        measured: Pass false to leave its size to a `FinishedRecord`.
    """
    data: dict[str, Any] = {"ApproximateCreationDateTime": int(created_at), "Keys": keys}
    if new is not None and view_type.has_new:
        data["NewImage"] = new
    if old is not None and view_type.has_old:
        data["OldImage"] = old
    data |= {
        "SequenceNumber": str(sequence_number).zfill(21),
        "SizeBytes": len(json.dumps(data)) if measured else 0,
        "StreamViewType": view_type.value,
    }
    return {
        "eventID": f"{sequence_number:032x}",
        "eventName": kind.value,
        "eventVersion": "1.1",
        "eventSource": "aws:dynamodb",
        "awsRegion": stream_arn.split(":")[3],
        "dynamodb": data,
        "eventSourceARN": stream_arn,
    }


class FinishedRecord(dict[str, Any]):
    """A record that is not changed any more, and so is made JSON once, to measure and to send."""

    __slots__ = ("text",)

    def __init__(self, unmeasured: Record) -> None:
        super().__init__(unmeasured)
        # No item can hold this text, since its values are objects and its quotes are escaped.
        before, _, after = _to_json(unmeasured).rpartition('"SizeBytes":0')
        size = self["dynamodb"]["SizeBytes"] = len(before) - before.index('"dynamodb":')
        self.text = f'{before}"SizeBytes":{size}{after}'


def text_of(record: Record) -> str:
    return record.text if isinstance(record, FinishedRecord) else _to_json(record)


def through_kinesis(record: Record, stream_arn: str, table_name: str) -> Record:
    """Return the record as Lambda delivers it from a table's Kinesis stream."""
    change = json.loads(json.dumps(record))
    data = change["dynamodb"]
    sequence_number, seconds = data.pop("SequenceNumber"), data["ApproximateCreationDateTime"]
    del data["StreamViewType"], change["eventVersion"], change["eventSourceARN"]
    data["ApproximateCreationDateTime"] = int(seconds * 1000)
    recode_binary(data, lambda text: b64encode(text.encode()).decode())
    change.setdefault("userIdentity", None)
    change |= {"recordFormat": "application/json", "tableName": table_name}
    return kinesis_envelope(
        json.dumps(change).encode(), change["eventID"], sequence_number, seconds, stream_arn
    )


def through_relay(record: Record, stream_arn: str) -> Record:
    """Return the record as Lambda delivers it from a relay's stream."""
    data = record["dynamodb"]
    arrived_at = data.get("ApproximateCreationDateTime", 0)
    return kinesis_envelope(
        to_data(record), "relayed", data["SequenceNumber"], arrived_at, stream_arn
    )


def kinesis_envelope(
    data: bytes, partition_key: str, sequence_number: str, arrived_at: float, stream_arn: str
) -> Record:
    return {
        "kinesis": {
            "kinesisSchemaVersion": "1.0",
            "partitionKey": partition_key,
            "sequenceNumber": sequence_number,
            "data": b64encode(data).decode(),
            "approximateArrivalTimestamp": arrived_at,
        },
        "eventSource": "aws:kinesis",
        "eventVersion": "1.0",
        "eventName": "aws:kinesis:record",
        "awsRegion": stream_arn.split(":")[3],
        "eventSourceARN": stream_arn,
    }


def into_batches(records: Iterable[Record], batch_size: int) -> Iterator[list[Record]]:
    """Group records into events that Lambda accepts."""
    return pack(records, batch_size, MAX_EVENT_BYTES, lambda record: len(json.dumps(record)) + 2)

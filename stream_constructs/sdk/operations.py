"""The operations that skip botocore's client: those made for every batch, and those with items."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from stream_constructs.sdk import services
from stream_constructs.sdk.protocols import Fields, Json, JsonWithRecords, PublishBatchForm


class Operation(NamedTuple):
    """One operation of a service.

    Attributes:
        resources: Cuts a call's parameters down to those that can affect its endpoint.
        token: The parameter that makes a repeat harmless, which is filled in if it is missing.
        finish: Gives a result's values the types that botocore would.
    """

    protocol: Json | PublishBatchForm
    resources: Callable[[Fields], Fields]
    token: str | None = None
    finish: Callable[[Fields], None] | None = None


def _only(*names: str) -> Callable[[Fields], Fields]:
    return lambda params: {name: params[name] for name in names if name in params}


def _batch_tables(params: Fields) -> Fields:
    return {"RequestItems": {table: {} for table in params.get("RequestItems", ())}}


def _transaction_tables(params: Fields) -> Fields:
    actions = dict.fromkeys(
        (verb, action.get("TableName"))
        for each in params.get("TransactItems", ())
        for verb, action in each.items()
    )
    return {"TransactItems": [{verb: {"TableName": table}} for verb, table in actions]}


def _date_records(result: Fields) -> None:
    name = "ApproximateCreationDateTime"
    for record in result.get("Records", ()):
        if name in (data := record.get("dynamodb", ())):
            data[name] = datetime.fromtimestamp(data[name], UTC)


_DYNAMODB = Json("DynamoDB_20120810", "1.0")
_ON_A_TABLE = Operation(_DYNAMODB, _only("TableName"))
_COMPREHEND = Operation(Json("Comprehend_20171127", "1.1"), _only())

OPERATIONS: dict[str, dict[str, Operation]] = {
    services.COMPREHEND: {
        "BatchDetectDominantLanguage": _COMPREHEND,
        "DetectPiiEntities": _COMPREHEND,
        "DetectToxicContent": _COMPREHEND,
    },
    services.DYNAMODB: {
        "BatchExecuteStatement": Operation(_DYNAMODB, _only()),
        "BatchGetItem": Operation(_DYNAMODB, _batch_tables),
        "BatchWriteItem": Operation(_DYNAMODB, _batch_tables),
        "DeleteItem": _ON_A_TABLE,
        "ExecuteStatement": Operation(_DYNAMODB, _only()),
        "ExecuteTransaction": Operation(_DYNAMODB, _only(), "ClientRequestToken"),
        "GetItem": _ON_A_TABLE,
        "PutItem": _ON_A_TABLE,
        "Query": _ON_A_TABLE,
        "Scan": _ON_A_TABLE,
        "TransactGetItems": Operation(_DYNAMODB, _transaction_tables),
        "TransactWriteItems": Operation(_DYNAMODB, _transaction_tables, "ClientRequestToken"),
        "UpdateItem": _ON_A_TABLE,
    },
    services.DYNAMODBSTREAMS: {
        "GetRecords": Operation(
            Json("DynamoDBStreams_20120810", "1.0"), _only("ShardIterator"), finish=_date_records
        ),
    },
    services.EVENTS: {"PutEvents": Operation(Json("AWSEvents", "1.1"), _only("EndpointId"))},
    services.FIREHOSE: {
        "PutRecordBatch": Operation(JsonWithRecords("Firehose_20150804", "1.1"), _only())
    },
    services.KINESIS: {
        "PutRecords": Operation(
            JsonWithRecords("Kinesis_20131202", "1.1"), _only("StreamARN", "StreamId")
        ),
    },
    services.SNS: {"PublishBatch": Operation(PublishBatchForm(), _only())},
}

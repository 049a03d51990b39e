"""What the simulated AWS answers, and what the real one would bill.

Other than DynamoDB's items, it stores only the operations' checkpoints. A table called `orders-N`
holds N orders, which are made as they are read.
"""

import json
import re
from base64 import b64decode
from collections import Counter
from collections.abc import Iterable
from functools import cache
from math import ceil
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from benchmarks import workloads
from benchmarks.item_store import ItemStore, Refusal, size_of
from stream_constructs.local.http_server import Request
from stream_constructs.protocol.manifest import OPERATIONS_PREFIX
from stream_constructs.runtime.values import encode_item

_PAGE_BYTES = 2**20
_TOXIC_LABELS = (
    *("GRAPHIC", "HARASSMENT_OR_ABUSE", "HATE_SPEECH", "INSULT"),
    *("PROFANITY", "SEXUAL", "VIOLENCE_OR_THREAT"),
)
_ORDER = encode_item(workloads.order(0))
_ORDER_JSON = json.dumps(_ORDER)
_INDEXED = {
    "_index": "orders",
    "_id": "order-0000000",
    "_version": 1,
    "result": "updated",
    "_shards": {"total": 2, "successful": 2, "failed": 0},
    "_seq_no": 1,
    "_primary_term": 1,
    "status": 200,
}
_REQUEST_ID = "<ResponseMetadata><RequestId>0</RequestId></ResponseMetadata>"
_UUID = "00000000-0000-0000-0000-000000000000"
_checkpoints: dict[str, str] = {}
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

tables = ItemStore()


def delay_of(request: Request) -> float:
    """Return the seconds from a request's last byte to its answer's first."""
    if request.operation == "TransactWriteItems":
        return 0.02 + 0.001 * request.body.count(b'"TableName"')
    return 0.05 if request.headers.get("x-amz-target", "").startswith("Comprehend") else 0.01


def answer(request: Request, now: float) -> tuple[int, str]:
    if request.headers.get("x-amz-target", "").startswith("DynamoDB_"):
        try:
            return 200, _answer_dynamodb(request, now)
        except Refusal as refusal:
            return 400, _to_json(refusal.document)
    if request.operation:
        return 200, _to_json(_document(request))
    if _is_action(request, "PublishBatch"):
        members = (
            f"<member><Id>{id.decode()}</Id><MessageId>{_UUID}</MessageId></member>"
            for id in re.findall(rb"\.Id=(\w+)", request.body)
        )
        return _result("PublishBatch", f"<Successful>{''.join(members)}</Successful><Failed/>")
    if _is_action(request, "GetTopicAttributes"):
        return _result("GetTopicAttributes", "<Attributes/>")
    if "/_bulk" in request.path:
        entry = _bulk_entry(urlsplit(request.path).query)
        items = ",".join([entry] * (request.body.count(b"\n") // 2))
        return 200, f'{{"errors":false,"items":[{items}]}}' if entry else '{"errors":false}'
    if request.path.endswith("/invocations"):
        return 200, '{"batchItemFailures":[]}'
    return _answer_s3(request)


def _is_action(request: Request, action: str) -> bool:
    is_form = "urlencoded" in request.headers.get("content-type", "")
    return is_form and f"Action={action}".encode() in request.body


def _result(action: str, xml: str) -> tuple[int, str]:
    result = f"<{action}Result>{xml}</{action}Result>"
    return 200, f"<{action}Response>{result}{_REQUEST_ID}</{action}Response>"


@cache
def _bulk_entry(query: str) -> str:
    """Return what `filter_path` leaves of one document's result."""
    paths = parse_qs(query).get("filter_path", ["items"])[0].split(",")
    kept = {
        name: value
        for name, value in _INDEXED.items()
        if any(path in ("items", f"items.*.{name}") for path in paths)
    }
    return _to_json({"index": kept}) if kept else ""


def _answer_s3(request: Request) -> tuple[int, str]:
    url = urlsplit(request.path)
    if "list-type" in url.query:
        prefix = parse_qs(url.query).get("prefix", [""])[0]
        keys = (key for key in sorted(_checkpoints) if key.startswith(prefix))
        listed = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
        return 200, f"<ListBucketResult><IsTruncated>false</IsTruncated>{listed}</ListBucketResult>"
    key = unquote(url.path).lstrip("/").partition("/")[2]
    if request.method == "GET":
        missing = 404, "<Error><Code>NoSuchKey</Code></Error>"
        return (200, _checkpoints[key]) if key in _checkpoints else missing
    if request.method == "DELETE":
        _checkpoints.pop(key, None)
    elif key.startswith(OPERATIONS_PREFIX):
        _checkpoints[key] = request.body.decode()
    return 200, ""


def _answer_dynamodb(request: Request, now: float) -> str:
    asked = request.json()
    match request.operation:
        case "Scan":
            return _scan(asked)
        case "DescribeTable":
            description = {
                "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}],
                "AttributeDefinitions": [{"AttributeName": "pk", "AttributeType": "S"}],
                "CreationDateTime": 0,
            }
            return _to_json({"Table": description})
        case "GetItem":
            consistent = asked.get("ConsistentRead", False)
            item = tables.get(asked["TableName"], asked["Key"], consistent=consistent)
            return _to_json({"Item": item} if item else {})
        case "BatchGetItem":
            found = (f'"{name}":{_get(name, each)}' for name, each in asked["RequestItems"].items())
            return f'{{"Responses":{{{",".join(found)}}},"UnprocessedKeys":{{}}}}'
        case "BatchWriteItem":
            for name, writes in asked["RequestItems"].items():
                for ((kind, action),) in (write.items() for write in writes):
                    tables.write(kind.removesuffix("Request"), action | {"TableName": name}, now)
            return '{"UnprocessedItems":{}}'
        case "PutItem" | "UpdateItem" | "DeleteItem":
            item = tables.write(request.operation.removesuffix("Item"), asked, now)
            return _to_json({"Attributes": item} if asked.get("ReturnValues") == "ALL_NEW" else {})
        case "TransactWriteItems":
            tables.transact(asked["TransactItems"], now, until=now + delay_of(request))
            return "{}"
    raise NotImplementedError(request.operation)


def _get(table: str, wanted: dict[str, Any]) -> str:
    if table.startswith("orders-"):
        return f"[{','.join(_orders(key['pk']['S'] for key in wanted['Keys']))}]"
    consistent = wanted.get("ConsistentRead", False)
    items = (tables.get(table, key, consistent=consistent) for key in wanted["Keys"])
    return _to_json(list(filter(None, items)))


def _document(request: Request) -> object:
    match request.operation:
        case "DescribeEventBus":
            return {}
        case "DescribeStreamSummary":
            return {"StreamDescriptionSummary": {}}
        # Entries are counted, since parsing megabytes would hold up the other answers.
        case "PutRecords":
            result = {"SequenceNumber": "4" * 56, "ShardId": "shardId-000000000000"}
            return {"FailedRecordCount": 0, "Records": [result] * request.body.count(b'"Data"')}
        case "PutEvents":
            count = request.body.count(b'"DetailType"')
            return {"FailedEntryCount": 0, "Entries": [{"EventId": _UUID}] * count}
        case "PutRecordBatch":
            stored = [{"RecordId": "0" * 224}] * request.body.count(b'"Data"')
            return {"FailedPutCount": 0, "RequestResponses": stored}
    asked = request.json()
    match request.operation:
        case "DetectToxicContent":
            labels = [{"Name": name, "Score": 0.02} for name in _TOXIC_LABELS]
            return {
                "ResultList": [{"Labels": labels, "Toxicity": 0.03}] * len(asked["TextSegments"])
            }
        case "BatchDetectDominantLanguage":
            english = [{"LanguageCode": "en", "Score": 0.99}]
            found = [{"Index": i, "Languages": english} for i in range(len(asked["TextList"]))]
            return {"ResultList": found, "ErrorList": []}
    raise NotImplementedError(request.operation)


def _orders(keys: Iterable[str]) -> list[str]:
    return [_ORDER_JSON.replace(_ORDER["pk"]["S"], key) for key in keys]


def _scan(asked: dict[str, Any]) -> str:
    table, step = asked["TableName"], asked.get("TotalSegments", 1)
    after = asked.get("ExclusiveStartKey")
    first = _number_in(after["pk"]["S"]) + step if after else asked.get("Segment", 0)
    left = range(first, _number_in(table), step)
    limit = min(asked.get("Limit", _PAGE_BYTES), _PAGE_BYTES // size_of(_ORDER))
    keys = [f"order-{number:07}" for number in left[:limit]]
    more = f',"LastEvaluatedKey":{{"pk":{{"S":"{keys[-1]}"}}}}' if len(keys) == limit else ""
    items = "" if asked.get("Select") == "COUNT" else f',"Items":[{",".join(_orders(keys))}]'
    return f'{{"Count":{len(keys)}{items}{more}}}'


def _number_in(name: str) -> int:
    return int(name.rpartition("-")[2])


def usage_of(request: Request) -> Counter[str]:
    """Count the request, and the units that it is billed in. `tables` counts DynamoDB's."""
    usage = Counter({"requests": 1})
    asked = request.json() if request.operation else {}
    match request.operation:
        case "DetectToxicContent" | "BatchDetectDominantLanguage":
            texts = asked.get("TextList") or [each["Text"] for each in asked["TextSegments"]]
            usage["Comprehend calls"] = 1
            usage["Comprehend units"] = sum(max(3, ceil(len(text) / 100)) for text in texts)
        case "PutRecordBatch":
            sizes = (len(b64decode(record["Data"])) for record in asked["Records"])
            usage["Firehose KB"] = sum(5 * ceil(size / 5120) for size in sizes)
        case "PutEvents":
            usage["events"] = len(asked["Entries"])
        case _ if _is_action(request, "PublishBatch"):
            usage["SNS requests"] = ceil(len(request.body) / 2**16)
    return usage

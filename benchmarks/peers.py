"""The best handlers that a careful engineer would write with Powertools and boto3.

Each is given the size of its thread pool, makes its clients once, turns off parameter validation,
fills its requests, and skips the changes that a later one makes needless. If anything fails it
raises, and Lambda repeats the batch, which does no harm.

Unlike the recipes, they know their table: its one string key, and that it has no binary values and
no number too long for a float. So they use Powertools only where they need decoded values.
"""

import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from decimal import Decimal
from functools import partial
from itertools import chain, islice, zip_longest
from math import ceil
from typing import Any

import boto3
import urllib3
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)
from aws_lambda_powertools.utilities.data_classes.dynamo_db_stream_event import DynamoDBRecord
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config

from benchmarks.network import endpoint
from benchmarks.timing import Handler
from benchmarks.workloads import Event
from stream_constructs.runtime.bulk import pack

Record = dict[str, Any]

CONFIG = Config(parameter_validation=False, tcp_keepalive=True)
TOTALS, CONTRIBUTIONS = "peer-totals", "peer-contributions"


def _plain(value: Any) -> object:
    return float(value) if isinstance(value, Decimal) else sorted(value)


_to_json = json.JSONEncoder(separators=(",", ":"), default=_plain, check_circular=False).encode


def client(service: str, threads: int) -> Any:
    return boto3.client(service, config=CONFIG.merge(Config(max_pool_connections=threads)))


class _Pool:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._executor = ThreadPoolExecutor(threads)

    def map(self, work: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Any]:
        first = list(islice(jobs := iter(jobs), 2))
        jobs = chain(first, jobs)
        if len(first) == 1 or self._threads == 1:
            return list(map(work, jobs))
        futures = [self._executor.submit(work, job) for job in jobs]
        wait(futures)  # all, so that no write outlives a failed invocation
        return [future.result() for future in futures]

    def share(self, work: Callable[[Any], Any], entries: Sequence[Any]) -> None:
        """Give each thread a part, for an API that might take all the entries in one request."""
        self.map(work, _chunks(entries, ceil(len(entries) / self._threads)))


def each_record(function: Callable[[DynamoDBRecord], object]) -> Handler:
    processor = BatchProcessor(EventType.DynamoDBStreams)
    return lambda event, context: process_partial_response(event, function, processor, context)


def each_record_pooled(function: Callable[[DynamoDBRecord], object], threads: int) -> Handler:
    """Powertools' own async processor would not keep an item's changes in order."""
    pool = _Pool(threads)

    def one_item(records: list[Record]) -> None:
        for record in records:
            function(DynamoDBRecord(record))

    def handler(event: Event, _: Any) -> None:
        pool.map(one_item, _by_item(event))

    return handler


def replication(threads: int) -> Handler:
    dynamodb, pool = client("dynamodb", threads), _Pool(threads)

    def write(changes: list[Record]) -> None:
        requests = [
            {"PutRequest": {"Item": data["NewImage"]}}
            if "NewImage" in data
            else {"DeleteRequest": {"Key": data["Keys"]}}
            for data in changes
        ]
        _check(dynamodb.batch_write_item(RequestItems={"peer-copy": requests})["UnprocessedItems"])

    def handler(event: Event, _: Any) -> None:
        pool.map(write, _chunks(_newest(event), 25))

    return handler


def moderation(threads: int) -> Handler:
    """It checks no language, and keeps no record of findings or of people's decisions."""
    comprehend, dynamodb = client("comprehend", threads), client("dynamodb", threads)
    pool = _Pool(threads)

    def score(texts: list[str]) -> Iterator[tuple[str, float]]:
        segments = [{"Text": text} for text in texts]
        results = comprehend.detect_toxic_content(TextSegments=segments, LanguageCode="en")
        return zip(texts, (each["Toxicity"] for each in results["ResultList"]), strict=True)

    def rule(scores: dict[str, float], data: Record) -> None:
        body = data["NewImage"]["body"]
        approved = all(scores[piece] < 0.5 for piece in _chunks(body["S"], 1000))
        try:
            dynamodb.update_item(
                TableName="posts",
                Key=data["Keys"],
                UpdateExpression="SET approved = :approved",
                ConditionExpression="body = :body",
                ExpressionAttributeValues={":approved": {"BOOL": approved}, ":body": body},
            )
        except dynamodb.exceptions.ConditionalCheckFailedException:
            return  # the edit is on the stream

    def handler(event: Event, _: Any) -> None:
        edited = {
            _key(record)
            for record in event["Records"]
            if _body(record["dynamodb"], "OldImage") != _body(record["dynamodb"], "NewImage")
        }
        posts = [
            data
            for data in _newest(event)
            if data["Keys"]["pk"]["S"] in edited and _body(data, "NewImage")
        ]
        pieces = {piece for data in posts for piece in _chunks(_body(data, "NewImage"), 1000)}
        scored = pool.map(score, _chunks(list(pieces), 10))
        pool.map(partial(rule, dict(pair for some in scored for pair in some)), posts)

    return handler


def _body(data: Record, image: str) -> str:
    return data.get(image, {}).get("body", {}).get("S", "")


def fan_out_to_topic(arn: str, threads: int) -> Handler:
    """A standard topic keeps no order, so neither side waits to keep one."""
    sns, pool, limit = client("sns", threads), _Pool(threads), 250 * 1024

    def entry(index: int, record: Record) -> dict[str, Any]:
        message, text = _message(record, limit)
        attributes = {
            name: {"DataType": "String", "StringValue": str(message[name])}
            for name in ("kind", "origin", "table", "expired", "truncated")
        }
        changed = {"DataType": "String.Array", "StringValue": _to_json(message["changed"])}
        attributes["changed"] = changed
        return {"Id": str(index), "Message": text, "MessageAttributes": attributes}

    def publish(records: list[Record]) -> None:
        entries = (entry(*each) for each in enumerate(records))
        for some in pack(entries, 10, limit, lambda entry: len(entry["Message"])):
            _check(sns.publish_batch(TopicArn=arn, PublishBatchRequestEntries=some)["Failed"])

    def handler(event: Event, _: Any) -> None:
        pool.map(publish, _chunks(event["Records"], 10))

    return handler


def fan_out_to_bus(arn: str, threads: int) -> Handler:
    events, pool, limit = client("events", threads), _Pool(threads), 990_000
    envelope = {"EventBusName": arn, "Source": "orders", "DetailType": "Item Changed"}

    def put(details: list[str]) -> None:
        entries = [envelope | {"Detail": detail} for detail in details]
        _check(events.put_events(Entries=entries)["FailedEntryCount"])

    def handler(event: Event, _: Any) -> None:
        details = (_message(record, limit)[1] for record in event["Records"])
        pool.map(put, pack(details, 10, limit, len))

    return handler


def _message(record: Record, limit: int) -> tuple[dict[str, Any], str]:
    raw, data = record["dynamodb"], DynamoDBRecord(record).dynamodb
    old, new = data.old_image, data.new_image
    message = {
        "id": record["eventID"],
        "kind": record["eventName"],
        "table": "orders",
        "origin": "live",
        "keys": {"pk": _key(record)},
        "old": old,
        "new": new,
        "changed": sorted(name for name in old | new if old.get(name) != new.get(name)),
        "sequence_number": raw["SequenceNumber"],
        "created_at": raw["ApproximateCreationDateTime"],
        "expired": "userIdentity" in record,
        "truncated": False,
    }
    if len(text := _to_json(message)) > limit:
        message |= {"old": None, "new": None, "truncated": True}
        text = _to_json(message)
    return message, text


def relay(arn: str, threads: int) -> Handler:
    """`PutRecords` keeps no order, so a request holds at most one change to an item."""
    kinesis, pool = client("kinesis", threads), _Pool(threads)

    def copy(items: list[list[Record]]) -> None:
        for wave in zip_longest(*items):
            entries = (
                {"Data": _to_json(record).encode(), "PartitionKey": _key(record)}
                for record in wave
                if record
            )
            for some in pack(entries, 500, 9 * 2**20, lambda entry: len(entry["Data"])):
                _check(kinesis.put_records(StreamARN=arn, Records=some)["FailedRecordCount"])

    return lambda event, _: pool.share(copy, _by_item(event))


def search_index(threads: int) -> Handler:
    signer = SigV4Auth(boto3.Session().get_credentials(), "es", "us-east-1")
    http, pool = urllib3.PoolManager(maxsize=threads), _Pool(threads)
    url = f"{endpoint()}/orders/_bulk?filter_path=errors%2Citems.%2A.error"

    def lines(version: str, data: Record) -> str:
        action = f'{{"_id":{_to_json(data["Keys"]["pk"]["S"])},{version}}}'
        if "NewImage" not in data:
            return f'{{"delete":{action}}}\n'
        item = DynamoDBRecord({"dynamodb": data}).dynamodb.new_image
        return f'{{"index":{action}}}\n{_to_json(item)}\n'

    def write(changes: list[Record]) -> None:
        version = f'"version":{time.time_ns()},"version_type":"external"'
        for some in pack((lines(version, data) for data in changes), 10_000, 5 * 2**20, len):
            body = "".join(some).encode()
            request = AWSRequest("POST", url, {"Content-Type": "application/x-ndjson"}, body)
            signer.add_auth(request)
            response = http.request("POST", url, body=body, headers=dict(request.headers))
            _check(response.json()["errors"])

    return lambda event, _: pool.share(write, _newest(event))


def warehouse(attributes: Iterable[str], threads: int) -> Handler:
    """It puts many lines in a record, since Firehose bills each record as at least 5 KB."""
    firehose, pool = client("firehose", threads), _Pool(threads)

    def line(data: Record) -> str:
        image = data.get("NewImage")
        item = image and {name: image[name] for name in attributes if name in image}
        row = [data["ApproximateCreationDateTime"], data["SequenceNumber"], data["Keys"], item]
        return f"{_to_json(row)}\n"

    def put(changes: list[Record]) -> None:
        joined = map("".join, pack(map(line, changes), 10_000, 1000 * 1024, len))
        for some in pack(joined, 500, 4 * 2**20, len):
            records = [{"Data": text.encode()} for text in some]
            response = firehose.put_record_batch(DeliveryStreamName="orders", Records=records)
            _check(response["FailedPutCount"])

    return lambda event, _: pool.share(put, _newest(event))


def aggregates(threads: int) -> Handler:
    """It swaps what each item last added, and adds the difference to totals that it never reads.

    So a repeat adds nothing. A group's items stay on one thread, whose transactions would otherwise
    cancel each other. It keeps empty groups, and its sums stop at 38 digits.
    """
    dynamodb, pool = client("dynamodb", threads), _Pool(threads)

    def read(changes: list[Record]) -> dict[str, Record]:
        wanted = {"Keys": [data["Keys"] for data in changes], "ConsistentRead": True}
        response = dynamodb.batch_get_item(RequestItems={CONTRIBUTIONS: wanted})
        _check(response["UnprocessedKeys"])
        return {row["pk"]["S"]: row for row in response["Responses"][CONTRIBUTIONS]}

    def apply(stored: dict[str, Record], lane: list[Record]) -> None:
        while lane:
            for attempt in range(10):
                actions, taken = _transaction(lane, stored)
                try:
                    if actions:
                        dynamodb.transact_write_items(TransactItems=actions)
                    break
                except dynamodb.exceptions.TransactionCanceledException:
                    time.sleep(random.uniform(0, 0.02 * 2**attempt))
                    stored = stored | dict.fromkeys(data["Keys"]["pk"]["S"] for data in lane[:100])
                    stored |= read(lane[:100])
            else:
                raise RuntimeError("other writers keep cancelling the transaction")
            lane = lane[taken:]

    def handler(event: Event, _: Any) -> None:
        changes, stored = _newest(event), {}
        for rows in pool.map(read, _chunks(changes, 100)):
            stored |= rows
        groups = defaultdict(list)
        for data in changes:
            groups[(data.get("NewImage") or data["OldImage"])["region"]["S"]].append(data)
        lanes = defaultdict(list)
        for number, group in enumerate(groups.values()):
            lanes[number % threads] += group
        pool.map(partial(apply, stored), lanes.values())

    return handler


def _transaction(changes: list[Record], stored: dict[str, Record]) -> tuple[list[Record], int]:
    """Return the actions for as many of the changes as fit, and how many that is."""
    actions: list[Record] = []
    deltas: defaultdict[str, list[Any]] = defaultdict(lambda: [0, Decimal(0)])
    taken = 0
    for data in changes:
        if len(actions) + len(deltas) > 97:  # one more may need its own action and two groups'
            break
        taken += 1
        old, image = stored.get(data["Keys"]["pk"]["S"]), data.get("NewImage")
        new = image and {name: image[name] for name in ("pk", "region", "total")}
        if old == new:
            continue
        for row, sign in (old, -1), (new, 1):
            if row:
                delta = deltas[row["region"]["S"]]
                delta[0] += sign
                delta[1] += sign * Decimal(row["total"]["N"])
        swap = {"TableName": CONTRIBUTIONS, "ConditionExpression": "attribute_not_exists(pk)"}
        if old:
            swap |= {
                "ConditionExpression": "#r = :r AND #t = :t",
                "ExpressionAttributeNames": {"#r": "region", "#t": "total"},
                "ExpressionAttributeValues": {":r": old["region"], ":t": old["total"]},
            }
        actions.append(
            {"Put": swap | {"Item": new}} if new else {"Delete": swap | {"Key": data["Keys"]}}
        )
    for region, (count, total) in deltas.items():
        update = {
            "TableName": TOTALS,
            "Key": {"pk": {"S": region}},
            "UpdateExpression": "ADD orders :count, takings :sum",
            "ExpressionAttributeValues": {":count": {"N": str(count)}, ":sum": {"N": str(total)}},
        }
        actions.append({"Update": update})
    return actions, taken


def _key(record: Record) -> str:
    return record["dynamodb"]["Keys"]["pk"]["S"]


def _by_item(event: Event) -> list[list[Record]]:
    items = defaultdict(list)
    for record in event["Records"]:
        items[_key(record)].append(record)
    return list(items.values())


def _newest(event: Event) -> list[Record]:
    """Return the `dynamodb` part of each item's last record."""
    changes = (record["dynamodb"] for record in event["Records"])
    return list({data["Keys"]["pk"]["S"]: data for data in changes}.values())


def _chunks(entries: Sequence[Any], size: int) -> list[Any]:
    return [entries[start : start + size] for start in range(0, len(entries), size)]


def _check(failures: object) -> None:
    if failures:
        raise RuntimeError(f"the service refused entries: {failures}")

"""The three functions, joined by a Firehose and a bucket in memory."""

import json
import threading
import uuid
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from types import SimpleNamespace

from lambda_handlers.warehouse.extract import extract
from lambda_handlers.warehouse.load import FileLoader
from lambda_handlers.warehouse.transform import transform
from lambda_handlers.warehouse.version import Versions
from stream_constructs.protocol.selection import Selection
from stream_constructs.recipes.warehouse.settings import (
    ROWS_PREFIX,
    UNTRANSFORMED_PREFIX,
    ExtractSettings,
    LoadSettings,
)
from stream_constructs.runtime import each_batch
from stream_constructs.runtime.change import ORIGIN_FIELD
from stream_constructs.runtime.surroundings import Surroundings
from stream_constructs.testing import SimulatedClock, deliver
from stream_constructs.testing.function import Context
from tests.support.fake_s3 import FakeS3
from tests.support.faults import aws_error

MAX_LAMBDA_PAYLOAD = 6 * 1024 * 1024

_SIZE = 400 * 1024 - 100
SWOLLEN_VALUES = {
    "control characters": lambda dice: "".join(map(chr, dice.choices(range(32), k=_SIZE))),
    "any ASCII": lambda dice: "".join(map(chr, dice.choices(range(128), k=_SIZE))),
    "NUL": lambda dice: "\0" * _SIZE,
    "emoji": lambda dice: "".join(map(chr, dice.choices(range(0x10000, 0x10FFFF), k=_SIZE // 4))),
    "bytes": lambda dice: dice.randbytes(_SIZE),
    "flags": lambda dice: dice.choices([None, True, False], k=_SIZE // 2),
}
"""Makers of values of about 400 KB, as DynamoDB counts, that grow the most as JSON."""


class Firehose:
    """PutRecordBatch, with its documented limits.

    Attributes:
        rejects: Given a record's index in its call, tells whether to reject it.
    """

    def __init__(self, misfortune=None):
        self.records = []
        self.calls = []
        self.rejects = lambda index: misfortune and misfortune.rejects()
        self._misfortune = misfortune
        self._lock = threading.Lock()

    def put_record_batch(self, *, DeliveryStreamName, Records):  # noqa: N803
        records = [record["Data"] for record in Records]
        sizes = list(map(len, records))
        if not 1 <= len(sizes) <= 500 or max(sizes) > 1000 * 1024 or sum(sizes) > 4 * 1024**2:
            raise aws_error("InvalidArgumentException")
        if self._misfortune:
            self._misfortune.before()
        results = []
        with self._lock:
            self.calls.append(records)
            for index, record in enumerate(records):
                if self.rejects(index):
                    results.append({"ErrorCode": "ServiceUnavailableException"})
                else:
                    self.records.append(record)
                    results.append({"RecordId": uuid.uuid4().hex})
        if self._misfortune:
            self._misfortune.after()
        failed = sum("ErrorCode" in result for result in results)
        return {"FailedPutCount": failed, "RequestResponses": results}


class Pipeline:
    """Each column is `(name, type)` or `(name, type, attribute)`."""

    def __init__(
        self,
        *columns,
        data_client=None,
        database="",
        schema="public",
        table="items",
        misfortune=None,
        clock=None,
        selection=None,
    ):
        self.settings = LoadSettings(
            columns=[[*column, column[0]][:3] for column in columns],
            metric_id="Test",
            cluster_arn="arn:aws:rds:us-east-1:000000000000:cluster:test",
            secret_arn="arn:aws:secretsmanager:us-east-1:000000000000:secret:test",
            database=database,
            schema=schema,
            table=table,
        )
        self.firehose = Firehose(misfortune)
        self.clock = clock or SimulatedClock()
        self.s3 = FakeS3(self.clock, keys_per_page=2)
        self.bucket = self.s3.add_bucket("test")
        self.data_client = data_client
        self.loader = self.new_loader()
        attributes = [attribute for _, _, attribute in self.settings.columns]
        settings = ExtractSettings(
            delivery_stream="test", attributes=attributes, selection=selection or Selection()
        )
        versions = Versions(self.clock)
        self.handler = each_batch(lambda batch: extract(batch, self.firehose, settings, versions))

    def new_loader(self):
        return FileLoader(self.s3, self.data_client, self.settings)

    def add_file(self, content, prefix=ROWS_PREFIX):
        key = f"{prefix}{uuid.uuid4()}"
        self.bucket[key] = content
        return key

    def extract(self, *changes):
        """Return the Firehose records that the changes make."""
        self.clock.sleep(0.001)
        delivery = deliver(self.handler, changes, batch_size=10_000)
        assert not delivery.dead_letters
        records, self.firehose.records = self.firehose.records, []
        return records

    def transform(self, records):
        """Write the files that Firehose would for one call of the transform; return their keys."""
        sent = {str(n): b64encode(record).decode() for n, record in enumerate(records)}
        event = {"records": [{"recordId": n, "data": data} for n, data in sent.items()]}
        reply = transform(event, self.settings)
        assert len(json.dumps(reply)) <= MAX_LAMBDA_PAYLOAD
        assert [record["recordId"] for record in reply["records"]] == list(sent)
        rows = b"".join(b64decode(r["data"]) for r in reply["records"] if r["result"] == "Ok")
        failed = [records[int(r["recordId"])] for r in reply["records"] if r["result"] != "Ok"]
        keys = [self.add_file(rows)] if rows else []
        return [*keys, self.fail_to_transform(failed)] if failed else keys

    def fail_to_transform(self, records):
        lines = [
            json.dumps({"errorCode": "Lambda.FunctionError", "rawData": b64encode(each).decode()})
            for each in records
        ]
        content = "".join(f"{line}\r\n" for line in lines).encode()
        return self.add_file(content, f"{UNTRANSFORMED_PREFIX}processing-failed/")

    def file(self, *changes):
        (key,) = self.transform(self.extract(*changes))
        return key

    def rows(self, *changes):
        return [json.loads(line) for line in self.bucket[self.file(*changes)].splitlines()]

    def load(self, key, loader=None, **options):
        self._tell(
            {"detail": {"bucket": {"name": "test"}, "object": {"key": key}}}, loader, **options
        )

    def sweep(self):
        self._tell(
            {"sweep": "test", "time": f"{datetime.fromtimestamp(self.clock.time(), UTC):%FT%TZ}"}
        )

    def _tell(self, body, loader=None, *, on_sleep=lambda: None):
        """Run the loader on a message, with five minutes of simulated time to wait in."""
        clock = SimulatedClock(0)
        watched = SimpleNamespace(time=clock.time, sleep=lambda s: (clock.sleep(s), on_sleep()))
        context = Context(Surroundings(clock=watched), 300)
        (loader or self.loader).handle({"Records": [{"body": json.dumps(body)}]}, context)

    def run(self, *changes):
        for key in self.transform(self.extract(*changes)):
            self.load(key)


def recorded(change, *, at, sequence=None, origin=None):
    """Return a change's record with another time, and perhaps another number or origin."""
    data = change.raw["dynamodb"] | {"ApproximateCreationDateTime": at}
    if sequence:
        data["SequenceNumber"] = str(sequence)
    return change.raw | {"dynamodb": data} | ({ORIGIN_FIELD: origin} if origin else {})

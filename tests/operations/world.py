"""A table, its live consumer and a mirror, in memory, with an operator's process that can die."""

import dataclasses
import io
import json
import random
import threading
from types import SimpleNamespace

import pytest

from lambda_handlers.replication.replicator import Replicator
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.protocol.delivery_rules import DEFAULT_ALLOWANCE_SECONDS
from stream_constructs.protocol.manifest import Manifest, Replay
from stream_constructs.protocol.mirror import FunctionMirror, TableMirror
from stream_constructs.recipes.replication.settings import ReplicationSettings
from stream_constructs.runtime import each_batch
from stream_constructs.testing import deliver
from stream_constructs.testing.function import Context, MemoryStore, WarmFunction
from stream_constructs.testing.table_stream import STREAM_ARN
from tests.operations.timeline import Timeline
from tests.support.fake_dynamodb import FakeDynamoDB
from tests.support.fake_s3 import FakeS3

TIMEOUT = 60
FAST = 1e9


class Killed(BaseException):
    pass


class World:
    """The tables, the bucket and the function, and hooks into the operator's AWS calls.

    Attributes:
        meanwhile: Moves the world on before each call, in one thread at a time.
        dies_at: Given that call's number and method, tells whether the process is killed there.
        in_flight: Given a call's method and arguments, runs just before the service gets it, while
            other threads go on. Only this hook sees the heartbeat's calls.
    """

    def __init__(self, view_type="NEW_AND_OLD_IMAGES", keys=None, items_per_scan=3, **mapping):
        self.timeline = Timeline()
        self.clock = self.timeline.clock
        # Small pages, so that few items are enough to need several.
        self.near, self.far = (
            FakeDynamoDB(items_per_scan=items_per_scan, items_per_read=60) for _ in range(2)
        )
        self.source = self.near.add_table(
            "Test", keys, view_type=view_type, clock=self.clock
        ).stream
        self.target = self.far.add_table("Copy", keys)
        self.replicate()
        self.s3 = FakeS3(self.clock, keys_per_page=20)
        self.bucket = self.s3.add_bucket("b")
        self.events = []
        self.meanwhile = lambda: None
        self.dies_at = None
        self.in_flight = lambda method, request: None
        self.orphans = []
        self._mapping = mapping
        self._manifest = {}
        self._read = 0
        self._names = random.Random(0)
        self._lock = threading.RLock()
        # The function's waits go through `sleep`, so that the lease is renewed meanwhile.
        self._function = WarmFunction(
            MemoryStore(_never_parks, 0, random.Random(0)),
            lambda error: None,
            stream=STREAM_ARN,
            allowance=DEFAULT_ALLOWANCE_SECONDS,
            max_age=None,
            clock=SimpleNamespace(time=self.clock.time, sleep=self.sleep),
        )
        self._function.log_messages = False

    def replicate(self, **options):
        """Deploy a replication as the function."""
        mirror = TableMirror(table="Copy", **options)
        self.settings = ReplicationSettings(mirror=mirror, source="Test", concurrency=1)
        self.handler = each_batch(Replicator(self.settings, self.far, self.near).replicate)

    def mirror_through(self, handler, **mirror):
        """Deploy a function that keeps a copy elsewhere, and answers `verify` about it."""
        self.handler = handler
        self._manifest = {"mirror": None, "function_mirror": FunctionMirror(**mirror)}

    def fill(self, count=200):
        """Add items that the live consumer never sees."""
        for n in range(count):
            self.source.put({"pk": f"item-{n}", "v": 1})
        self.skip_stream()

    def catch_up(self, limit=None):
        """Let the live consumer handle the next changes, and park what it fails on."""
        changes = self.source.changes[self._read :][:limit]
        self._read += len(changes)
        self.park(deliver(self.handler, changes, retry_attempts=0).failure_records)

    def skip_stream(self):
        self._read = len(self.source.changes)

    def park(self, failure_records):
        for record in failure_records:
            # Real names sort by the second and then at random.
            key = f"aws/lambda/uuid/shard/{self._names.random()}"
            self.bucket[key] = json.dumps(record).encode()

    def parked(self):
        return [key for key in self.bucket if key.startswith("aws/lambda/")]

    def sleep(self, seconds):
        with self._lock:
            self.timeline.sleep(seconds)
            self.land_orphans()

    def land_orphans(self):
        """Finish the invocations that a killed process began, at their last possible moment."""
        while self.orphans and self.orphans[0][0] <= self.clock.time():
            self._invoke(self.orphans.pop(0)[1])

    def operator(self, replay=Replay.CURRENT_STATE, **manifest):
        """Start a process, which finds the consumer."""
        process = SimpleNamespace(dead=False, calls=0)
        mapping = {"BatchSize": 100, "State": "Enabled", "EventSourceArn": STREAM_ARN}
        mapping |= {"FunctionArn": "arn:aws:lambda:us-east-1:0:function:Test", **self._mapping}
        services = {
            "s3": self.s3,
            "cloudwatch": SimpleNamespace(get_metric_data=lambda **_: {"MetricDataResults": []}),
            "sqs": SimpleNamespace(
                receive_message=lambda **_: {},
                delete_message_batch=None,
                change_message_visibility_batch=None,
            ),
            "lambda": SimpleNamespace(
                get_event_source_mapping=lambda **_: mapping,
                get_function_configuration=lambda **_: {"Timeout": TIMEOUT},
                invoke=lambda Payload, **_: self._invoke(json.loads(Payload)),  # noqa: N803
            ),
        }

        def client(service, region=None):
            real = services.get(service) or (self.far if region == "far" else self.near)
            return _Intercepted(lambda method, request: self._call(process, real, method, request))

        mirror = dataclasses.replace(self.settings.mirror, region="far")
        fields = {"mapping": "uuid", "table": "Test", "bucket": "b", "queue": "q", "mirror": mirror}
        aws = SimpleNamespace(client=client, invoker=lambda: client("lambda"))
        fields |= self._manifest | manifest
        return Consumer(aws, Manifest(path="Shop/Orders", replay=replay, **fields))

    def _call(self, process, service, method, request):
        if not self.timeline.owns_this_thread():
            self._take_turn(process, method, request)
        elif process.dead:
            raise ConnectionAbortedError  # not `Killed`, which nothing in that thread would catch
        self.in_flight(method, request)
        return getattr(service, method)(**request)

    def _take_turn(self, process, method, request):
        with self._lock:
            if process.dead:
                raise Killed
            self.meanwhile()
            process.calls += 1
            if self.dies_at and self.dies_at(process.calls, method):
                process.dead = True
                if method == "invoke":
                    self.orphans.append(
                        (self.clock.time() + TIMEOUT - 1, json.loads(request["Payload"]))
                    )
                raise Killed

    def _invoke(self, event):
        self.events.append(event)
        try:
            reply, extra = self.handler(event, Context(self._function, TIMEOUT)), {}
        except Exception as error:
            reply, extra = (
                {"errorMessage": str(error), "errorType": type(error).__name__},
                {"FunctionError": "Unhandled"},
            )
        return {"Payload": io.BytesIO(json.dumps(reply).encode()), **extra}


def _never_parks(letter, is_new):
    pytest.fail("the function parked a change that a command sent")


class _Intercepted:
    def __init__(self, call):
        self._call = call

    def __getattr__(self, method):
        return lambda **request: self._call(method, request)

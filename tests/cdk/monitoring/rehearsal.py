"""A synthesized consumer living through an incident: its mapping, runtime and alarms together."""

import json
import random
from collections import deque
from itertools import islice, takewhile

from aws_cdk import Stack
from aws_cdk.assertions import Template

from stream_constructs.protocol.delivery_rules import DeliveryRules
from stream_constructs.testing import Crash, SimulatedClock, TableStream
from stream_constructs.testing.alarms import ALARM, INSUFFICIENT_DATA, OK, next_state
from stream_constructs.testing.function import Context, MemoryStore, WarmFunction
from stream_constructs.testing.mapping import FunctionError, MappingModel, Throttled, Undeliverable
from stream_constructs.testing.metrics import Metric, Metrics, lambda_metrics
from stream_constructs.testing.table_stream import STREAM_ARN

DEPLOYED = 1_800_000_000
HOUR = 60
# The mapping first polls after 74 seconds, as one was reported to. A metric then takes two minutes.
FIRST_POLL, TRANSIT = 74, 120


class Rehearsal:
    """Times are in minutes since the deploy. Each span is a pair of them.

    Attributes:
        letters: When each dead letter was stored.
        lost: The records that were neither handled nor kept.
        still_firing: The alarms that had not cleared by the end of `pages`.
    """

    def __init__(self, consumer, *, timeout=None):
        stack = Stack.of(consumer)
        self._resources = Template.from_stack(stack).to_json()["Resources"]
        self._id = lambda construct: stack.get_logical_id(construct.node.default_child)
        self.alarms = {id: self._properties(alarm) for id, alarm in consumer.alarms.items()}
        self.mapping = mapping = self._properties(consumer.mapping)
        self._uuid, self._queue = self._id(consumer.mapping), self._id(consumer.dead_letter_queue)
        target = mapping["FunctionName"].rpartition(":function:")[2]
        self._function_arn = f"arn:aws:lambda:us-east-1:0:function:{target}"
        function = self._deployed(self._resources.get(target, {}).get("Properties", {}))
        variables = function.get("Environment", {}).get("Variables", {})
        surroundings = json.loads(variables.get("STREAM_CONSTRUCTS_CONSUMER", "{}"))
        self._allowance = surroundings.get("allowance")
        self._max_age = surroundings.get("max_age")
        self._timeout = timeout or function["Timeout"]
        destination = mapping["DestinationConfig"]["OnFailure"]["Destination"]
        self._announces = destination == self._id(consumer.dead_letter_bucket)
        self.metrics, self.letters, self.lost = Metrics(), [], []
        self.paused = self.throttled = self.no_bucket = (0, 0)
        self.clock = SimulatedClock(DEPLOYED)
        if "Sweeper" in self.alarms:
            self.put("Sweeper", 0, range(15, 48 * HOUR, 15))

    @property
    def minute(self):
        """The time on the shard that is being run."""
        return (self.clock.time() - DEPLOYED) / 60

    def during(self, span):
        return span[0] <= self.minute < span[1]

    def run_shard(self, handler, writes, *, until):
        """Deliver one shard, to which the item `str(minute)` is written at each of `writes`."""
        table, pending = TableStream(), deque()
        for minute in writes:
            pending.append(table.put({"pk": str(minute)}).raw)
            pending[-1]["dynamodb"]["ApproximateCreationDateTime"] = DEPLOYED + minute * 60
        self.clock = SimulatedClock(DEPLOYED + FIRST_POLL)
        model = self._model(handler)

        def is_written(record):
            return record["dynamodb"]["ApproximateCreationDateTime"] <= self.clock.time()

        while self.minute < until:
            page = []
            if not self.during(self.paused):
                page = list(takewhile(is_written, islice(pending, self.mapping["BatchSize"])))
                model.feed([pending.popleft() for _ in page])
            self.clock.sleep(0 if page else 30)
        self.lost += model.lost

    def pages(self, *, until, redriven_at=None):
        """Return what the topic is told of trouble, by alarm: each `(minute, state)`."""
        depth = Metric.of("AWS/SQS", "ApproximateNumberOfMessagesVisible", QueueName=self._queue)
        states, told = dict.fromkeys(self.alarms, INSUFFICIENT_DATA), {}
        for minute in range(1, until):
            now = DEPLOYED + minute * 60
            if self._announces and (parked := sum(at <= minute for at in self.letters)):
                left = 0 if redriven_at and minute >= redriven_at else parked
                self.metrics.put(depth, left, stamped=now, arrives=now + TRANSIT)
            for id, alarm in self.alarms.items():
                old = states[id]
                states[id] = new = next_state(
                    alarm, old, self.metrics, now=now, created_at=DEPLOYED
                )
                actions = alarm.get({ALARM: "AlarmActions", OK: "OKActions"}.get(new))
                if new != old and ALARM in (old, new) and actions:
                    told.setdefault(id, []).append((minute, new))
        self.still_firing = {id for id, state in states.items() if state == ALARM}
        return told

    def put(self, id, value, minutes):
        """Emit the metric that an alarm watches, for a service that is not modelled."""
        for at in (DEPLOYED + minute * 60 for minute in minutes):
            metric = Metric.watched_by(self.alarms[id])
            self.metrics.put(metric, value, stamped=at, arrives=at + TRANSIT)

    def _model(self, handler):
        mapping, rehearsal = self.mapping, self

        class Bucket(MemoryStore):
            def _maybe_fail(self):
                if rehearsal.during(rehearsal.no_bucket):
                    raise PermissionError("AccessDenied")

        bucket = Bucket(lambda _, is_new: is_new and self._store(), 0, random.Random(0))
        function = WarmFunction(
            bucket,
            lambda _: None,
            stream=STREAM_ARN,
            allowance=self._allowance,
            max_age=self._max_age,
            clock=self.clock,
        )

        def invoke(event):
            if self.during(self.throttled):
                self.clock.sleep(30)
                raise Throttled
            try:
                return handler(event, Context(function, self._timeout))
            except (Exception, Crash):
                raise FunctionError from None

        def emit(name, value, stamped):
            for metric in lambda_metrics(name, function_arn=self._function_arn, mapping=self._uuid):
                self.metrics.put(
                    metric, value, stamped=stamped, arrives=self.clock.time() + TRANSIT
                )

        return MappingModel(
            DeliveryRules(
                batch_size=mapping["BatchSize"],
                retry_attempts=mapping["MaximumRetryAttempts"],
                max_record_age=mapping["MaximumRecordAgeInSeconds"],
                bisect_batch_on_error=mapping["BisectBatchOnFunctionError"],
            ),
            invoke=invoke,
            on_failure=lambda _: self._store(),
            on_metric=emit,
            clock=self.clock,
            function_arn=self._function_arn,
            stream_arn=STREAM_ARN,
        )

    def _store(self):
        if self.during(self.no_bucket):
            raise Undeliverable
        self.letters.append(self.minute)

    def _properties(self, construct):
        return self._deployed(self._resources[self._id(construct)]["Properties"])

    def _deployed(self, value):
        """Resolve a template's value, naming each resource after its logical ID."""
        match value:
            case {"Ref": id}:
                return self._attribute(id, None)
            case {"Fn::GetAtt": [id, name]}:
                return self._attribute(id, name)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._deployed(parts))
            case {"Fn::Split": [separator, text]}:
                return self._deployed(text).split(separator)
            case {"Fn::Select": [index, items]}:
                return self._deployed(items)[index]
            case dict():
                return {name: self._deployed(each) for name, each in value.items()}
            case list():
                return list(map(self._deployed, value))
        return value

    def _attribute(self, id, name):
        resource = self._resources.get(id, {})
        arn = "arn:aws:lambda:us-east-1:0:function:"
        match resource.get("Type"), name:
            case "AWS::Lambda::Function", "Arn":
                return arn + id
            case "AWS::Lambda::Version", "Version":
                return "7"
            case "AWS::Lambda::Version" | "AWS::Lambda::Alias", _:
                given = self._deployed(resource["Properties"])
                return f"{arn}{given['FunctionName']}:{given.get('Name', '7')}"
        return id

"""One reader of a table's stream that serves many consumers, each in order."""

import dataclasses
from typing import Unpack

from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from constructs import Construct

from stream_constructs.cdk.access.following import grant_follow_relay
from stream_constructs.cdk.access.operator import ForwardingGrants
from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.consumer import ConsumerOptions, StreamConsumer
from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.function.code import library_code
from stream_constructs.cdk.handler import Handler, HandlerConfig
from stream_constructs.cdk.known import key_of, node_of, note_scope, path_of, seconds_in
from stream_constructs.cdk.monitoring.metrics import longest_invocation
from stream_constructs.cdk.monitoring.options import AlarmOptions
from stream_constructs.cdk.source.relay_stream import RelayStream
from stream_constructs.protocol.relay import LATE_PUT_SECONDS, RelaySettings

_NEEDS_EVERY_CHANGE = "would keep changes from every consumer; set it on a consumer instead"
_READS_THE_TABLE = "does not apply, since a relay reads the table's own stream; remove it"
_REFUSED_OPTIONS = {
    "filters": _NEEDS_EVERY_CHANGE,
    "start_at": _NEEDS_EVERY_CHANGE,
    "tumbling_window": "does not apply to a relay; set it on a consumer instead",
    "on_failure": "would leave a redrive no dead letters to give the consumers; remove it",
    "kinesis_stream": _READS_THE_TABLE,
    "relay": _READS_THE_TABLE,
}
_LEAST_TIMEOUT_SECONDS = 4 * LATE_PUT_SECONDS


class StreamRelay(Construct):
    """Copies a table's changes, in order, into a Kinesis stream that twenty consumers can read.

    Whoever may read the stream sees a week of whole items.

    Args:
        stream: An existing stream, for this relay alone.
        stream_props: For the stream that it creates. Default: on demand, seven days, retained,
            and encrypted with the table's customer key if it has one.
        options: For the relay's own reader, such as `alarms` or `parallelization_factor`.

    Attributes:
        reader: The consumer of the table's stream that does the copying.
        consumers: Those that read the relay.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        table: dynamodb.ITable,
        stream: kinesis.IStream | None = None,
        stream_props: kinesis.StreamProps | None = None,
        **options: Unpack[ConsumerOptions],
    ) -> None:
        super().__init__(scope, id)
        note_scope(self, scope)
        for name, reason in _REFUSED_OPTIONS.items():
            if options.get(name) is not None:
                raise ConfigurationError(self, f"{name} {reason}")
        self.table: dynamodb.ITable = table
        self._source = RelayStream(self, table, stream, stream_props)
        self.stream: kinesis.IStream = self._source.stream
        self.reader: StreamConsumer = StreamConsumer(
            self, "Reader", table=table, handler=_Copying(self._source), **options
        )
        self.reader._answer_to(path_of(self), is_relay=True)
        self.alarm_topic: sns.ITopic = self.reader.alarm_topic
        self.consumers: list[StreamConsumer] = []
        self._forwarding = ForwardingGrants()

    def add_consumer(
        self, id: str, *, handler: Handler, **options: Unpack[ConsumerOptions]
    ) -> StreamConsumer:
        """Add a consumer with its own position, function, dead letters and alarms.

        It shares the relay's alarm topic unless it is given its own.
        """
        if node_of(self).try_find_child(id):
            raise ConfigurationError(self, f"already has a child {id!r}; choose another ID")
        options = sharing_topic(options, self.alarm_topic)
        options["relay"] = self
        return StreamConsumer(self, id, table=self.table, handler=handler, **options)

    def grant_follow(self, grantee: iam.IGrantable) -> None:
        """Allow a role to use `follow` and `Replica` on the table, through this relay."""
        grant_follow_relay(self.table, self.stream, self.reader, grantee)

    def grant_operate(self, role: iam.IRole) -> None:
        """Allow a role to operate the relay, and to copy its dead letters to every consumer.

        Operating a consumer takes that consumer's own `grant_operate`.
        """
        self.reader.grant_operate(role)
        self._forwarding.add_role(role)

    def _admit(self, consumer: StreamConsumer) -> None:
        self.consumers.append(consumer)
        self._forwarding.add_consumer(consumer)

    def _notify(self, topic: sns.ITopic) -> None:
        """Send the alarms that go to the relay's topic to another too, which becomes its own."""
        shared = self.alarm_topic.topic_arn
        for consumer in (self.reader, *self.consumers):
            if consumer.alarm_topic.topic_arn == shared != topic.topic_arn:
                consumer._binding.alarms._also_notify(topic)
        self.alarm_topic = topic


def sharing_topic(options: ConsumerOptions, topic: sns.ITopic | None) -> ConsumerOptions:
    """Return options whose alarms go to a topic, unless they name their own."""
    alarms = options.get("alarms") or AlarmOptions()
    return options | {"alarms": dataclasses.replace(alarms, topic=alarms.topic or topic)}


@dataclasses.dataclass(frozen=True)
class _Copying(Handler):
    into: RelayStream

    def bind(self, binding: Binding) -> HandlerConfig:
        function = binding.create_function(
            library_code("relay"),
            settings=RelaySettings(stream_arn=self.into.arn),
            defaults=lambda_.FunctionOptions(memory_size=1024),
        )
        timeout = seconds_in(longest_invocation(function))
        if timeout is not None and timeout < _LEAST_TIMEOUT_SECONDS:
            raise binding.error(
                f"function_options.timeout must be {_LEAST_TIMEOUT_SECONDS} seconds or more, to "
                f"wait out a put that may land late; got {timeout:g}"
            )
        actions = ["kinesis:DescribeStreamSummary", "kinesis:PutRecords"]
        binding.permissions.allow(actions, [self.into.arn])
        binding.permissions.allow_key(key_of(self.into.stream), "kms:GenerateDataKey")
        return HandlerConfig(
            mapping_defaults={"batch_size": 10_000},
            no_backfill="it is a relay, which takes only live changes; name one of its consumers",
        )

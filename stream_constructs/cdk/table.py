"""A table, its stream and its consumers."""

from typing import Any, Unpack

from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_sns as sns
from constructs import Construct

from stream_constructs.cdk.access.following import grant_follow
from stream_constructs.cdk.consumer import ConsumerOptions, StreamConsumer
from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.handler import Handler
from stream_constructs.cdk.known import node_of, note_scope, path_of
from stream_constructs.cdk.relay import StreamRelay, sharing_topic
from stream_constructs.cdk.structs import given_fields

_MAIN_ID = "Consumer"


class StreamTable(Construct):
    """A `TableV2` with a stream, point-in-time recovery and a consumer.

    It can take the place of a deployed `TableV2` of the same ID, and keeps that table.

    Args:
        view_type: Default: NEW_AND_OLD_IMAGES. Changing it later replaces the stream.
        handler: What `consumer` runs. Without it, call `add_consumer`.
        options: That consumer's options.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        table_props: dynamodb.TablePropsV2,
        view_type: dynamodb.StreamViewType | None = None,
        handler: Handler | None = None,
        **options: Unpack[ConsumerOptions],
    ) -> None:
        super().__init__(scope, id)
        note_scope(self, scope)
        if options and handler is None:
            raise ConfigurationError(
                self,
                f"{next(iter(options))} is a consumer's option, but there is no handler; "
                "pass one, or move the option to add_consumer",
            )
        # "Default" is left out of logical IDs, so the table's is that of TableV2(scope, id).
        self.table = dynamodb.TableV2(self, "Default", **self._table_props(table_props, view_type))
        note_scope(self.table, self)
        self.consumers: list[StreamConsumer] = []
        self._relays: list[StreamRelay] = []
        self._topic: sns.ITopic | None = None
        if handler is not None:
            self.add_consumer(_MAIN_ID, handler=handler, **options)

    @property
    def consumer(self) -> StreamConsumer:
        """The consumer that `handler` made, or else the only one. The table's path names it too."""
        if self._is_ambiguous:
            ids = ", ".join(each.node.id for each in self.consumers)
            raise ConfigurationError(
                self, f"has several consumers ({ids}); use the one that add_consumer returned"
            )
        return self._first_consumer

    @property
    def alarm_topic(self) -> sns.ITopic:
        """The topic of the first consumer or relay. Later ones share it unless given their own."""
        return self._topic or self._first_consumer.alarm_topic

    def add_consumer(
        self, id: str, *, handler: Handler, **options: Unpack[ConsumerOptions]
    ) -> StreamConsumer:
        """Add a consumer with its own function, dead letters and alarms."""
        relay = options.get("relay")
        # A first consumer that moves onto a relay was deployed with a topic, and must keep it.
        moved_first = relay is not None and not self.consumers
        options = sharing_topic(options, None if moved_first else self._topic)
        consumer = StreamConsumer(self, id, table=self.table, handler=handler, **options)
        if moved_first:
            self._adopt_topic(consumer.alarm_topic)
        self._topic = self._topic or consumer.alarm_topic
        self.consumers.append(consumer)
        self.consumers[0]._answer_to(None if self._is_ambiguous else path_of(self))
        return consumer

    def add_relay(
        self,
        id: str = "Relay",
        *,
        stream: kinesis.IStream | None = None,
        stream_props: kinesis.StreamProps | None = None,
        **options: Unpack[ConsumerOptions],
    ) -> StreamRelay:
        """Add one reader that serves twenty consumers. The arguments are `StreamRelay`'s."""
        options = sharing_topic(options, self._topic)
        relay = StreamRelay(
            self, id, table=self.table, stream=stream, stream_props=stream_props, **options
        )
        self._topic = self._topic or relay.alarm_topic
        self._relays.append(relay)
        return relay

    def grant_follow(self, grantee: iam.IGrantable) -> None:
        """Allow a role to use `follow` and `Replica` on the table's own stream."""
        grant_follow(self.table, grantee)

    def _adopt_topic(self, topic: sns.ITopic) -> None:
        """Make the first consumer's topic the table's, and have every relay so far notify it."""
        for relay in self._relays:
            relay._notify(topic)
        self._topic = topic

    @property
    def _is_ambiguous(self) -> bool:
        # Were the first of several to stand for the table, swapping two lines would point every
        # grant and command at the other one.
        return len(self.consumers) > 1 and node_of(self.consumers[0]).id != _MAIN_ID

    @property
    def _first_consumer(self) -> StreamConsumer:
        if not self.consumers:
            raise ConfigurationError(self, "has no consumer; pass a handler, or call add_consumer")
        return self.consumers[0]

    def _table_props(
        self, table_props: dynamodb.TablePropsV2, view_type: dynamodb.StreamViewType | None
    ) -> dict[str, Any]:
        props = given_fields(table_props)
        stream = props.setdefault(
            "dynamo_stream", view_type or dynamodb.StreamViewType.NEW_AND_OLD_IMAGES
        )
        if view_type and view_type is not stream:
            raise ConfigurationError(
                self,
                f"view_type is {view_type.name} but table_props.dynamo_stream is {stream.name}; "
                "set only one",
            )
        if "point_in_time_recovery" not in props:
            props.setdefault(
                "point_in_time_recovery_specification",
                dynamodb.PointInTimeRecoverySpecification(point_in_time_recovery_enabled=True),
            )
        return props

"""The Kinesis stream behind a relay, and each consumer's own share of its throughput."""

from collections import defaultdict

from aws_cdk import Duration, Names, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kinesis as kinesis
from constructs import Construct

from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.known import (
    is_token,
    key_of,
    location_of,
    path_of,
    resource_of,
    stack_of,
)
from stream_constructs.cdk.registry import Claim, Registry
from stream_constructs.cdk.source.table_facts import differ
from stream_constructs.cdk.structs import given_fields

MAX_CONSUMERS = 20
"""Kinesis registers no more for enhanced fan-out."""
_RETENTION = Duration.days(7)
_REGISTERED_AT_ONCE = 4  # Kinesis refuses a sixth, and another stack may be registering one too


class RelayStream:
    """Creates the stream under `relay`, or checks the one that was given."""

    def __init__(
        self,
        relay: Construct,
        table: dynamodb.ITable,
        existing: kinesis.IStream | None,
        props: kinesis.StreamProps | None,
    ) -> None:
        if existing and props:
            raise ConfigurationError(
                relay, "stream_props cannot change an existing stream; set them where it is defined"
            )
        self.relay = relay
        self.table = table
        self.stream: kinesis.IStream = existing or self._create(props)
        self._registered: defaultdict[str, list[kinesis.CfnStreamConsumer]] = defaultdict(list)
        if existing:
            self._check_existing()
        self._check_ordered()
        self.arn = self.stream.stream_arn
        self._claim()

    def register(self, consumer: Construct) -> str:
        """Give a consumer 2 MiB a second of each shard to itself, and return the ARN to read."""
        if sum(map(len, self._registered.values())) == MAX_CONSUMERS:
            raise ConfigurationError(
                consumer,
                f"relay {self.relay.node.path} has {MAX_CONSUMERS} consumers, and Kinesis allows "
                "no more; add a second relay to the table, or make one of them recipes.FanOut",
            )
        registration = kinesis.CfnStreamConsumer(
            consumer,
            "Registration",
            stream_arn=self.arn,
            consumer_name=Names.unique_resource_name(consumer, max_length=128),
        )
        # Changing its tags needs a new registration, which fails since the name is taken.
        registration.add_property_deletion_override("Tags")
        neighbours = self._registered[path_of(stack_of(consumer))]
        if len(neighbours) >= _REGISTERED_AT_ONCE:
            registration.node.add_dependency(neighbours[-_REGISTERED_AT_ONCE])
        neighbours.append(registration)
        return registration.attr_consumer_arn

    def _create(self, given: kinesis.StreamProps | None) -> kinesis.Stream:
        props = given_fields(given)
        if "shard_count" not in props:
            props.setdefault("stream_mode", kinesis.StreamMode.ON_DEMAND)
        if not props.keys() & {"encryption", "encryption_key"}:
            key = key_of(self.table)
            # The keys that AWS manages each serve one service.
            if key and "alias/aws/" not in key.key_arn:
                props["encryption_key"] = key
            else:
                props["encryption"] = kinesis.StreamEncryption.MANAGED
        props.setdefault("retention_period", _RETENTION)
        props.setdefault("removal_policy", RemovalPolicy.RETAIN)
        return kinesis.Stream(self.relay, "Stream", **props)

    def _check_existing(self) -> None:
        relay, stream = self.relay, self.stream
        if not hasattr(stream, "stream_arn"):
            raise ConfigurationError(
                relay, f"stream must be a Kinesis stream, got a {type(stream).__name__}"
            )
        here, there = location_of(stack_of(relay)), stream.env
        if differ(there.region, here.region) or differ(there.account, here.account):
            raise ConfigurationError(
                relay, f"stream {stream.node.path} must be in the relay's own account and Region"
            )

    def _check_ordered(self) -> None:
        relay, stream = self.relay, self.stream
        resource = resource_of(stream)
        if (
            isinstance(resource, kinesis.CfnStream)
            and resource.record_distribution_strategy == "AUTO"
        ):
            raise ConfigurationError(
                relay,
                f"stream {stream.node.path} ignores partition keys, which would reorder each "
                "item's changes; remove its record_distribution_strategy",
            )

    def _claim(self) -> None:
        relay, stream = self.relay, self.stream
        claim = Claim(names=(self.arn,), consumer=relay, table=self.table)
        for earlier in Registry.of(relay).claim("relay stream", claim):
            raise ConfigurationError(
                relay,
                f"{earlier.consumer.node.path} also writes to stream {stream.node.path}, and "
                "consumers take every record for a change to their table; give each its own",
            )


def retention_of(stream: kinesis.IStream) -> float | None:
    """Return for how many seconds a Kinesis stream keeps its records, if the app says."""
    resource = resource_of(stream)
    if not isinstance(resource, kinesis.CfnStream):
        return None
    hours = resource.retention_period_hours or 24
    return None if is_token(hours) else hours * 3600

"""The stream that a consumer reads."""

import re
from functools import cached_property

from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kinesis as kinesis
from constructs import Construct

from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.errors import ConfigurationError, warn
from stream_constructs.cdk.known import key_of, location_of, path_of, stack_of, table_name
from stream_constructs.cdk.source.relay_stream import RelayStream, retention_of
from stream_constructs.cdk.source.table_facts import (
    TableFacts,
    address_of,
    differ,
    environment_of,
    facts_of,
    in_other_environment,
    sends_to_kinesis,
)
from stream_constructs.filters.tokens import is_unresolved, without_tokens
from stream_constructs.protocol.delivery_rules import STREAM_RETENTION_SECONDS
from stream_constructs.protocol.schema import StreamSchema, ViewType

_STREAM_ARN = re.compile(
    r"arn:[^:]*:(?:dynamodb|kinesis):(?P<region>[^:]*):(?P<account>[^:]*):"
    r"(?:table/(?P<table>[^/]*)/)?stream/.*"
)


class Source:
    """A table's own stream, its relay's, or the Kinesis stream that it sends its changes to.

    Attributes:
        table: The table whose changes it carries.
        facts: What the app says about that table.
        arn: The stream's ARN.
        reading_arn: What the mapping reads. Behind a relay, it is this consumer's registration.
        schema: What its records look like.
    """

    def __init__(
        self,
        consumer: Construct,
        table: dynamodb.ITable,
        kinesis_stream: kinesis.IStream | None,
        relay: RelayStream | None = None,
    ) -> None:
        self.table: dynamodb.ITable = table
        self.kinesis_stream: kinesis.IStream | None = kinesis_stream
        self.relay: RelayStream | None = relay
        self.facts: TableFacts = facts_of(table)
        self._consumer = consumer
        self._stack = stack_of(consumer)
        self._here = location_of(self._stack)
        in_this_stack = path_of(stack_of(table)) == path_of(self._stack)
        self._is_defined_here = in_this_stack and not self.facts.imported
        if not self._is_defined_here:
            self._check_same_environment()
        if relay:
            self.arn: str = self._relay_arn(relay)
        else:
            self.arn = (
                self._kinesis_arn(kinesis_stream) if kinesis_stream else self._table_stream_arn()
            )
            self._check_arn()
        self.reading_arn: str = relay.register(consumer) if relay else self.arn
        self.schema: StreamSchema = StreamSchema(
            keys=self.facts.keys,
            # Kinesis gets both images, whatever the table's own stream carries.
            view_type=ViewType.NEW_AND_OLD_IMAGES if kinesis_stream else self.facts.view_type,
            via_kinesis=kinesis_stream is not None,
            via_relay=relay is not None,
        )

    @property
    def table_address(self) -> str:
        """The `TableName` with which the consumer's account reaches the table."""
        return (
            table_name(self.table) if self._is_defined_here else address_of(self.table, self._stack)
        )

    @cached_property
    def retention_seconds(self) -> float | None:
        """For how long the stream keeps a change, if the app says."""
        return retention_of(self._kinesis) if self._kinesis else STREAM_RETENTION_SECONDS

    @property
    def _kinesis(self) -> kinesis.IStream | None:
        return self.relay.stream if self.relay else self.kinesis_stream

    def allow_reading(self, permissions: Permissions) -> None:
        if self.relay:
            actions = ["kinesis:DescribeStreamConsumer", "kinesis:SubscribeToShard"]
            permissions.allow(actions, [self.reading_arn])
        if self._kinesis:
            actions = ["DescribeStream", "DescribeStreamSummary", "ListShards"]
            service, key = "kinesis", key_of(self._kinesis)
        else:
            actions = ["DescribeStream", "ListStreams"]
            service, key = "dynamodb", key_of(self.table)
        actions += ["GetRecords", "GetShardIterator"]
        permissions.allow([f"{service}:{action}" for action in actions], [self.arn])
        permissions.allow_key(key)

    def _check_same_environment(self) -> None:
        # Before any ARN is read: reading one across environments makes the CDK rename the table.
        here, there = self._here, environment_of(self.table)
        if differ(here.region, there.region):
            raise self._error(
                f"is in {there.region}, but Lambda reads only streams in its own Region, "
                f"{here.region}; put the consumer in a stack in {there.region}"
            )
        if in_other_environment(self.table, self._stack):
            raise self._error(
                "is in a stack with another env; give both stacks the same one, or import it with "
                "TableV2.from_table_attributes(table_arn=..., table_stream_arn=...)"
            )

    def _relay_arn(self, relay: RelayStream) -> str:
        path = path_of(relay.relay)
        if self.kinesis_stream:
            raise ConfigurationError(
                self._consumer, "relay and kinesis_stream are both set; use one"
            )
        if self.table is not relay.table and self.table.table_arn != relay.table.table_arn:
            raise self._error(f"is not {relay.table.node.path}, whose changes relay {path} carries")
        if location_of(stack_of(relay.relay)) != self._here:
            raise ConfigurationError(
                self._consumer, f"relay {path} is in a stack with another env; give both the same"
            )
        return relay.arn

    def _kinesis_arn(self, stream: kinesis.IStream) -> str:
        if sends_to_kinesis(self.table) is False:
            raise self._error(
                "does not send its changes to Kinesis; set kinesis_stream in its props too"
            )
        return stream.stream_arn

    def _table_stream_arn(self) -> str:
        if self.facts.has_stream is False:
            prop = "stream" if isinstance(self.table, dynamodb.Table) else "dynamo_stream"
            raise self._error(f"has no stream; set {prop} on it")
        arn = self.table.table_stream_arn
        if not arn:
            raise self._error(
                "was imported without its stream; use lookup_table(scope, id, table_name=...), "
                "or from_table_attributes(table_arn=..., table_stream_arn=...)"
            )
        if arn.endswith("*"):
            raise self._error(
                "has only a wildcard for its stream ARN, as TableV2.replica() gives; import it "
                "with lookup_table(scope, id, table_name=...) in a stack in the replica's Region"
            )
        if not (self.facts.imported or self._is_defined_here):
            warn(
                self._consumer,
                "consumerInOtherStack",
                f"table {self.table.node.path} is in another stack, which now exports its stream "
                "ARN; its view type cannot change while this consumer imports that",
            )
        return arn

    def _check_arn(self) -> None:
        """Hold what can be read of an imported stream's ARN against the table and the stack."""
        argument = "kinesis_stream" if self.kinesis_stream else "table_stream_arn"
        # A token has colons of its own. Without it, its part of the ARN is empty, or incomplete.
        parts = _STREAM_ARN.fullmatch(without_tokens(self.arn))
        if parts is None:
            if is_unresolved(self.arn):
                return
            raise self._error(f"has a {argument} that is no stream's ARN, got {self.arn!r}")
        region, account, name = parts["region"], parts["account"], parts["table"]
        if region and differ(region, self._here.region):
            raise self._error(f"has a {argument} in {region}; it must be in {self._here.region}")
        if name and f"/{name}/" in self.arn and differ(name, self.table.table_name):
            raise self._error(
                f"is named {self.table.table_name}, but has the {argument} of {name}, so a "
                "backfill would read the wrong table; correct one of them"
            )
        if account and differ(account, environment_of(self.table).account):
            raise self._error(
                f"has a {argument} in account {account}, where the table must be too; import it "
                "with from_table_attributes(table_arn=...), since a name means this account's table"
            )
        if account and differ(account, self._here.account):
            warn(
                self._consumer,
                "streamInOtherAccount",
                f"the stream of {self.table.node.path} is in account {account}; the deployment "
                "will fail unless the stream's resource policy, and its key's if it has one, "
                "already admit the function's role. An AWS managed key cannot be shared",
            )

    def _error(self, problem: str) -> ConfigurationError:
        return ConfigurationError(self._consumer, f"table {self.table.node.path} {problem}")

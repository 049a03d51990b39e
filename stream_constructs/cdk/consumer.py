"""A function that reads a table's changes, with dead letters and alarms."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Unpack

import jsii
from aws_cdk import CfnOutput, Duration, RemovalPolicy, Resource
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IConstruct

from stream_constructs.cdk.access.operator import allow_operating, allow_running_jobs
from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.access.role_policy import RoleThroughPolicy, attach_policy
from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.checks.loop_guard import guard_against_loops
from stream_constructs.cdk.checks.readers import add_reader
from stream_constructs.cdk.dead_letters import DeadLetters
from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.failure_policy import set_failure_policy
from stream_constructs.cdk.filtering import Filtering
from stream_constructs.cdk.function.python_function import check_function_options
from stream_constructs.cdk.handler import Handler, HandlerConfig, bind_handler
from stream_constructs.cdk.known import key_of, mapping_id, note_scope, path_of, stack_of
from stream_constructs.cdk.mapping import MappingOptions, create_mapping
from stream_constructs.cdk.monitoring.alarms import Alarms
from stream_constructs.cdk.monitoring.dashboard import create_dashboard
from stream_constructs.cdk.monitoring.delivery_alarms import watch_delivery
from stream_constructs.cdk.monitoring.options import AlarmOptions
from stream_constructs.cdk.monitoring.sweeper import sweep_for
from stream_constructs.cdk.source.stream import Source
from stream_constructs.cdk.structs import check_names, given_fields
from stream_constructs.protocol.delivery_rules import default_record_age
from stream_constructs.protocol.manifest import OUTPUT_DESCRIPTION, Manifest, Replay
from stream_constructs.protocol.mirror import FunctionMirror, TableMirror

if TYPE_CHECKING:
    from stream_constructs.cdk.jobs import Jobs
    from stream_constructs.cdk.relay import StreamRelay


class ConsumerOptions(MappingOptions, total=False):
    """Everything about a consumer but its table and handler."""

    alarms: AlarmOptions
    dead_letter_key: kms.IKey
    """Default: the table's customer key if this app defines it, and otherwise S3's own."""
    function_options: lambda_.FunctionOptions
    """Default: arm64, 512 MB, five minutes, and logs kept for a month."""
    kinesis_stream: kinesis.IStream
    """Read the Kinesis stream that the table sends its changes to, instead of its own stream."""
    log_error_messages: bool
    """Log errors whole, though they may quote an item. Default: messages go only to the bucket."""
    outage_allowance: Duration
    """For how long the stream may be held, in order, at a failing change. Default: 50 minutes."""
    relay: "StreamRelay"
    """Read this relay of the table. Unlike `relay.add_consumer`, it keeps the consumer's path."""
    removal_policy: RemovalPolicy
    """For the dead letters and logs, which DESTROY deletes with the consumer. Default: RETAIN."""


@jsii.implements(iam.IGrantable)
class StreamConsumer(Construct):
    """Runs a handler on every change to a table, keeps what fails, and raises alarms.

    Grant it whatever its handler needs: `bucket.grant_put(consumer)`.

    Attributes:
        mapping: Holds the consumer's place in the stream.
        dead_letter_bucket: Holds the records that failed.
        dead_letter_queue: Gets one message for each object in the bucket.
        alarms: Each alarm, by its ID.
        resources: What a recipe created besides the function, by name.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        table: dynamodb.ITable,
        handler: Handler,
        **options: Unpack[ConsumerOptions],
    ) -> None:
        super().__init__(scope, id)
        note_scope(self, scope)
        given = given_fields(options)
        self._check_options(given)
        function_options = given_fields(given.pop("function_options", None))
        check_function_options(self, function_options)
        removal_policy = given.pop("removal_policy", RemovalPolicy.RETAIN)

        self.table: dynamodb.ITable = table
        relay = given.pop("relay", None)
        source = Source(self, table, given.pop("kinesis_stream", None), relay and relay._source)
        filtering = Filtering(self, given, source.schema)
        alarms = Alarms(self, "Alarms", given.pop("alarms", None) or AlarmOptions())
        dead_letters = DeadLetters(
            self,
            "DeadLetters",
            encryption_key=given.pop("dead_letter_key", None) or _own_key(table),
            removal_policy=removal_policy,
        )
        packed_filter = filtering.for_function()
        if packed_filter and given.get("filter_encryption"):
            raise ConfigurationError(
                self,
                "filter_encryption cannot hide a filter on images behind a relay, since the "
                "function's code holds a copy; filter on keys and kind, or test in the handler",
            )
        self._binding = binding = Binding(
            self,
            source=source,
            alarms=alarms,
            function_options=function_options,
            packed_filter=packed_filter,
            removal_policy=removal_policy,
        )
        config = bind_handler(handler, binding)
        self.function: lambda_.IFunction = binding.function
        self.dead_letter_bucket: s3.IBucket = dead_letters.bucket
        self.dead_letter_queue: sqs.IQueue = dead_letters.queue
        self.alarm_topic: sns.ITopic = alarms.topic
        self.alarms: Mapping[str, cloudwatch.Alarm] = alarms.by_id
        self.resources: Mapping[str, IConstruct] = dict(config.resources)

        allowance = given.pop("outage_allowance", None)
        log_messages = given.pop("log_error_messages", False)
        mapping_options = {**_defaults_for(source), **config.mapping_defaults, **given}
        if config.mapping_defaults.keys() & Filtering.OPTIONS:  # the handler selects too
            filtering = Filtering(self, mapping_options, source.schema)
        policy = set_failure_policy(
            binding,
            dead_letters.bucket_name,
            mapping_options,
            allowance=allowance,
            log_messages=log_messages,
        )
        self.mapping: lambda_.EventSourceMapping = create_mapping(
            binding,
            {**policy.mapping_options, **mapping_options},
            filtering,
            dead_letters,
            keys_only_hint=config.filter_hint if config.replay is Replay.CURRENT_STATE else None,
        )
        watch_delivery(
            alarms,
            self.function,
            self.mapping,
            dead_letters.queue,
            handler=config,
            options=mapping_options,
        )
        if alarms.options.dead_letters is not None:
            sweep_for(stack_of(self), dead_letters, alarms)
        self.dashboard: cloudwatch.Dashboard | None = None
        if alarms.options.dashboard:
            self.dashboard = create_dashboard(
                self,
                "Dashboard",
                function=self.function,
                mapping=self.mapping,
                queue=dead_letters.queue,
                alarms=list(self.alarms.values()),
            )
        self._config, self._dead_letters = config, dead_letters
        self._publish_manifest(config, policy.allowance)
        add_reader(self, source, self.mapping)
        self._grants: iam.Policy | None = None
        guard_against_loops(self, table, binding.role, lambda: self._grants)
        self._operator_policy: iam.ManagedPolicy | None = None
        self._operators: list[Permissions] = []
        self._jobs: Jobs | None = None
        self._filter_key: kms.IKey | None = given.get("filter_encryption")
        self._relay: StreamRelay | None = relay
        if relay:
            relay._admit(self)

    def grant_operate(self, role: iam.IRole) -> None:
        """Allow a role to run every `stream-constructs` command on this consumer, and no more."""
        if self._operator_policy is None:
            # Managed, because a role's inline policies have room for only a few of these.
            self._operator_policy = iam.ManagedPolicy(self, "Operator")
            self._allow_operating(Permissions(self._operator_policy))
        self._operator_policy.attach_to_role(role)

    def add_jobs(
        self, *, verify_every: Duration | None = None, verify_rate: int | None = None
    ) -> "Jobs":
        """Have `backfill` and `verify` run in Step Functions, and not on the operator's machine.

        Args:
            verify_every: Verify the handler's copy this often, and raise an alarm on drift.
            verify_rate: Items a second for that. Default: 200.
        """
        # Here, so that an app with no jobs does not pay for importing Step Functions.
        from stream_constructs.cdk.jobs import Jobs

        self._jobs = jobs = Jobs(
            self._binding,
            self._manifest,
            self._allow_running_jobs,
            relay=self._relay.reader._manifest if self._relay else None,
            verify_every=verify_every,
            verify_rate=verify_rate,
        )
        alarms = [alarm.alarm_name for alarm in self.alarms.values()]
        self._amend_manifest(jobs=jobs.state_machine.state_machine_arn, alarms=alarms)
        for permissions in self._operators:
            jobs._allow_operating(permissions)
        return jobs

    def _allow_running_jobs(self, permissions: Permissions) -> None:
        allow_running_jobs(
            permissions,
            binding=self._binding,
            mapping=self.mapping,
            filter_key=self._filter_key,
            dead_letters=self._dead_letters,
        )
        if self._config.mirror:
            self._allow_for_handler(permissions)

    def _allow_operating(self, permissions: Permissions) -> None:
        self._operators.append(permissions)
        if self._jobs:
            self._jobs._allow_operating(permissions)
        allow_operating(
            permissions,
            binding=self._binding,
            mapping=self.mapping,
            filter_key=self._filter_key,
            dead_letters=self._dead_letters,
            alarms=self.alarms.values(),
        )
        self._allow_for_handler(permissions)

    def _allow_for_handler(self, permissions: Permissions) -> None:
        if (mirror := self._manifest.function_mirror) and mirror.function:
            permissions.allow(["lambda:InvokeFunction"], [mirror.function])
        if self._config.allow_operator:
            self._config.allow_operator(permissions)

    @property
    def grant_principal(self) -> iam.IPrincipal:
        """The principal to which grants go."""
        return self._grantee

    @cached_property
    def _grantee(self) -> iam.IPrincipal:
        if self._binding.owns_role:
            return self._binding.role
        return RoleThroughPolicy(self._binding.role, self._create_grants_policy)

    def _create_grants_policy(self) -> iam.Policy:
        # The role may be imported or in another stack. A policy of our own makes no cycle,
        # and is in place before the first record arrives.
        self._grants = policy = attach_policy(self, "Grants", self._binding.role)
        self.mapping.node.add_dependency(policy)
        return policy

    def _check_options(self, given: Mapping[str, Any]) -> None:
        if "provisioned_poller_config" in given:
            raise ConfigurationError(
                self, "provisioned_poller_config does not apply to DynamoDB streams; remove it"
            )
        if "relay" in given and not hasattr(given["relay"], "_source"):
            raise ConfigurationError(
                self, f"relay must be a StreamRelay, got a {type(given['relay']).__name__}"
            )
        if (key := given.get("dead_letter_key")) and ":alias/" in key.key_arn:
            raise ConfigurationError(
                self,
                f"dead_letter_key {key.node.path} is an alias, which may name a key that dead "
                "letters cannot be written with; pass the key, or import it with Key.from_key_arn",
            )
        check_names(self, given, ConsumerOptions.__optional_keys__)

    def _publish_manifest(self, config: HandlerConfig, allowance: float | None) -> None:
        self._manifest = Manifest(
            path=path_of(self),
            mapping=mapping_id(self.mapping),
            table=self._binding.source.table_address,
            bucket=self._dead_letters.bucket_name,
            queue=self._dead_letters.queue_url,
            alarms=[alarm.alarm_name for alarm in self.alarms.values()],
            replay=config.replay,
            no_backfill=config.no_backfill,
            allowance=allowance,
            mirror=config.mirror if isinstance(config.mirror, TableMirror) else None,
            function_mirror=config.mirror if isinstance(config.mirror, FunctionMirror) else None,
            relay=path_of(relay.relay) if (relay := self._binding.source.relay) else None,
            verdicts=config.verdicts,
        )
        self._output = CfnOutput(
            self, "Manifest", description=OUTPUT_DESCRIPTION, value=self._manifest.to_json()
        )

    def _answer_to(self, alias: str | None, *, is_relay: bool = False) -> None:
        """Set the second name by which the command knows this consumer."""
        self._amend_manifest(alias=alias, is_relay=is_relay)

    def _amend_manifest(self, **fields: Any) -> None:
        self._manifest = replace(self._manifest, **fields)
        self._output.value = self._manifest.to_json()


def _defaults_for(source: Source) -> MappingOptions:
    if not (source.relay and source.retention_seconds):
        return {}
    return {"max_record_age": _record_age_within(source.retention_seconds)}


@cache
def _record_age_within(retention_seconds: float) -> Duration:
    return Duration.seconds(default_record_age(retention_seconds))


def _own_key(table: dynamodb.ITable) -> kms.IKey | None:
    # An imported key's policy may admit DynamoDB alone, and then dead letters would be dropped.
    key = key_of(table)
    return key if key and Resource.is_owned_resource(key) else None

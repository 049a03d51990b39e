"""What the `stream-constructs` command needs in order to operate one consumer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from aws_cdk import ArnFormat, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3

from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.dead_letters import DeadLetters
from stream_constructs.protocol.manifest import FORWARDED_FOLDER, OPERATIONS_PREFIX
from stream_constructs.runtime.ledger import DEAD_LETTER_PREFIX, TROUBLE_PREFIX

if TYPE_CHECKING:
    from stream_constructs.cdk.consumer import StreamConsumer
    from stream_constructs.cdk.relay import StreamRelay

_UNKNOWN_NAMES = "The objects' names are not known in advance."
_CONSUMERS_IN_A_POLICY = 8  # a managed policy holds 6,144 characters


def allow_operating(
    permissions: Permissions,
    *,
    binding: Binding,
    mapping: lambda_.IEventSourceMapping,
    filter_key: kms.IKey | None,
    dead_letters: DeadLetters,
    alarms: Iterable[cloudwatch.IAlarm],
) -> None:
    allow = permissions.allow
    stack, source, function = Stack.of(binding.scope), binding.source, binding.function

    allow(["cloudformation:DescribeStacks"], [stack.stack_id])
    allow(
        ["cloudformation:ListStacks", "cloudwatch:GetMetricData"],
        ["*"],
        wildcard_reason="Neither action can be limited to a resource.",
    )
    if alarm_arns := [alarm.alarm_arn for alarm in alarms]:
        allow(["cloudwatch:DescribeAlarms"], alarm_arns)
        # It counts the subscribers without naming them, since an endpoint can be a secret.
        allow(["sns:GetTopicAttributes"], [binding.alarms.topic.topic_arn])
    allow(
        ["lambda:GetEventSourceMapping", "lambda:UpdateEventSourceMapping"],
        [mapping.event_source_mapping_arn],
    )
    permissions.allow_key(filter_key)
    allow(
        ["lambda:GetFunctionConfiguration", "lambda:InvokeFunction"], [binding.target.function_arn]
    )
    allow(
        ["logs:FilterLogEvents"],
        [_log_group_arn(stack, function)],
        wildcard_reason="It stands for the log group's streams.",
    )

    _allow_reading_table(permissions, binding)
    source.allow_reading(permissions)

    bucket = dead_letters.bucket
    allow(["s3:ListBucket"], [bucket.bucket_arn])
    allow(
        ["s3:DeleteObject", "s3:GetObject", "s3:PutObject"],
        [bucket.arn_for_objects(f"{each}*") for each in (DEAD_LETTER_PREFIX, OPERATIONS_PREFIX)],
        wildcard_reason=_UNKNOWN_NAMES,
    )
    _allow_reading_notes(permissions, bucket)
    permissions.allow_key(bucket.encryption_key, "kms:GenerateDataKey")
    allow(
        ["sqs:ChangeMessageVisibility", "sqs:DeleteMessage", "sqs:ReceiveMessage"],
        [dead_letters.queue.queue_arn],
    )
    if source.relay:
        _allow_watching(permissions, cast("StreamRelay", source.relay.relay).reader)


class ForwardingGrants:
    """Lets roles copy a relay's dead letters to its consumers, whichever is added first.

    Each policy is in the stack of the consumers that it names, which already depends on the
    relay's. Several share one, since IAM allows a role only ten.
    """

    def __init__(self) -> None:
        self._roles: list[iam.IRole] = []
        self._waiting: list[StreamConsumer] = []
        self._policies: list[iam.ManagedPolicy] = []
        self._places: dict[str, list[Permissions]] = {}

    def add_role(self, role: iam.IRole) -> None:
        self._roles.append(role)
        self._update()

    def add_consumer(self, consumer: StreamConsumer) -> None:
        self._waiting.append(consumer)
        self._update()

    def _update(self) -> None:
        while self._roles and self._waiting:
            consumer = self._waiting.pop(0)
            places = self._places.setdefault(Stack.of(consumer).node.path, [])
            if not places:
                self._policies.append(iam.ManagedPolicy(consumer, "RelayOperator"))
                places += [Permissions(self._policies[-1])] * _CONSUMERS_IN_A_POLICY
            _allow_forwarding(places.pop(), consumer)
        for policy in self._policies:
            for role in self._roles:
                policy.attach_to_role(role)


def _allow_forwarding(permissions: Permissions, consumer: StreamConsumer) -> None:
    allow, bucket = permissions.allow, consumer.dead_letter_bucket
    allow(["kinesis:ListStreamConsumers"], [consumer._binding.source.arn])
    allow(["cloudformation:DescribeStacks"], [Stack.of(consumer).stack_id])
    allow(["lambda:GetEventSourceMapping"], [consumer.mapping.event_source_mapping_arn])
    permissions.allow_key(consumer._filter_key)
    copies = bucket.arn_for_objects(f"{DEAD_LETTER_PREFIX}{FORWARDED_FOLDER}*")
    allow(["s3:PutObject"], [copies], wildcard_reason=_UNKNOWN_NAMES)
    permissions.allow_key(bucket.encryption_key, "kms:GenerateDataKey")


def _allow_watching(permissions: Permissions, reader: StreamConsumer) -> None:
    """Allow what `status` needs to tell how a consumer's relay is doing."""
    allow, bucket = permissions.allow, reader.dead_letter_bucket
    allow(["cloudformation:DescribeStacks"], [Stack.of(reader).stack_id])
    _allow_reading_lag(permissions, reader)
    allow(["s3:ListBucket"], [bucket.bucket_arn])
    _allow_reading_notes(permissions, bucket)
    permissions.allow_key(bucket.encryption_key)


def _allow_reading_lag(permissions: Permissions, reader: StreamConsumer) -> None:
    permissions.allow(["lambda:GetEventSourceMapping"], [reader.mapping.event_source_mapping_arn])
    permissions.allow(["lambda:GetFunctionConfiguration"], [reader._binding.target.function_arn])


def _allow_reading_notes(permissions: Permissions, bucket: s3.IBucket) -> None:
    notes = bucket.arn_for_objects(f"{TROUBLE_PREFIX}*")
    permissions.allow(["s3:GetObject"], [notes], wildcard_reason=_UNKNOWN_NAMES)


def allow_running_jobs(
    permissions: Permissions,
    *,
    binding: Binding,
    mapping: lambda_.IEventSourceMapping,
    filter_key: kms.IKey | None,
    dead_letters: DeadLetters,
) -> None:
    """Allow the part of that which a backfill, verify or repair needs."""
    allow, bucket = permissions.allow, dead_letters.bucket
    allow(["cloudwatch:GetMetricData"], ["*"], wildcard_reason="It has no resources.")
    allow(["lambda:GetEventSourceMapping"], [mapping.event_source_mapping_arn])
    permissions.allow_key(filter_key)
    allow(
        ["lambda:GetFunctionConfiguration", "lambda:InvokeFunction"], [binding.target.function_arn]
    )
    _allow_reading_table(permissions, binding)
    allow(["s3:ListBucket"], [bucket.bucket_arn])
    for actions, prefix in (
        (["s3:DeleteObject", "s3:GetObject", "s3:PutObject"], OPERATIONS_PREFIX),
        (["s3:PutObject"], DEAD_LETTER_PREFIX),
    ):
        allow(actions, [bucket.arn_for_objects(f"{prefix}*")], wildcard_reason=_UNKNOWN_NAMES)
    permissions.allow_key(bucket.encryption_key, "kms:GenerateDataKey")
    if relay := binding.source.relay:
        _allow_reading_lag(permissions, cast("StreamRelay", relay.relay).reader)


def _allow_reading_table(permissions: Permissions, binding: Binding) -> None:
    table = binding.source.table
    permissions.allow(
        ["dynamodb:BatchGetItem", "dynamodb:DescribeTable", "dynamodb:Query", "dynamodb:Scan"],
        [table.table_arn],
    )
    permissions.allow_key(table.encryption_key)


def _log_group_arn(stack: Stack, function: lambda_.IFunction) -> str:
    # Not function.log_group, which adds a custom resource to a function that has none.
    unqualified = (
        function.lambda_ if isinstance(function, lambda_.QualifiedFunctionBase) else function
    )
    resource = unqualified.node.default_child
    logging = resource.logging_config if isinstance(resource, lambda_.CfnFunction) else None
    name = getattr(logging, "log_group", None) or f"/aws/lambda/{unqualified.function_name}"
    return stack.format_arn(
        service="logs",
        resource="log-group",
        resource_name=f"{name}:*",
        arn_format=ArnFormat.COLON_RESOURCE_NAME,
    )

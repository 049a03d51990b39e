"""What this library makes for a stream table, written by hand with the CDK's L2 constructs.

The construct IDs are the library's, so that the two templates can be compared key by key. It
checks nothing, acknowledges no cdk-nag finding, has no manifest, and adds no runtime to the zip.
"""

import json
from collections.abc import Sequence
from typing import Any

from aws_cdk import Aws, Duration, Names, RemovalPolicy, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

_KEY = dynamodb.Attribute(name="pk", type=dynamodb.AttributeType.STRING)
_LETTERS = "aws/lambda/"
_READ_TABLE = [
    f"dynamodb:{each}"
    for each in ("DescribeStream", "ListStreams", "GetRecords", "GetShardIterator")
]


def handler(stack: Stack, ids: Sequence[str], folder: str) -> None:
    _sweep(stack, [_with_handler(stack, id, folder) for id in ids])


def recipe(stack: Stack, ids: Sequence[str], folder: str) -> None:
    _sweep(stack, [_with_replication(stack, id, folder) for id in ids])


def relay(stack: Stack, ids: Sequence[str], folder: str) -> None:
    _sweep(stack, [consumer for id in ids for consumer in _with_relay(stack, id, folder)])


def _with_handler(stack: Stack, id: str, folder: str) -> "_Consumer":
    scope, stream = _table(stack, id)
    return _Consumer(scope, "Consumer", folder, stream, [_allow(_READ_TABLE, stream)])


def _with_replication(stack: Stack, id: str, folder: str) -> "_Consumer":
    copy = dynamodb.TableV2(stack, f"{id}Copy", partition_key=_KEY)
    scope, stream = _table(stack, id)
    mirror = dict.fromkeys(["keep", "omit", "where"])
    mirror |= {"table": copy.table_name, "region": Aws.REGION, "role_arn": None, "archive_by": None}
    return _Consumer(
        scope,
        "Consumer",
        folder,
        stream,
        [_allow(["dynamodb:BatchWriteItem"], copy.table_arn), _allow(_READ_TABLE, stream)],
        entry="lambda_handlers.replication.handler.handler",
        settings={"mirror": mirror, "source": "", "concurrency": 32},
        memory_size=1024,
        batch_size=1_000,
    )


def _with_relay(stack: Stack, id: str, folder: str) -> "list[_Consumer]":
    table, stream = _table(stack, id)
    scope = Construct(table, "Relay")
    relayed = kinesis.Stream(
        scope,
        "Stream",
        stream_mode=kinesis.StreamMode.ON_DEMAND,
        encryption=kinesis.StreamEncryption.MANAGED,
        retention_period=Duration.days(7),
        removal_policy=RemovalPolicy.RETAIN,
    ).stream_arn
    write = _allow(["kinesis:DescribeStreamSummary", "kinesis:PutRecords"], relayed)
    reader = _Consumer(
        scope,
        "Reader",
        folder,
        stream,
        [write, _allow(_READ_TABLE, stream)],
        entry="lambda_handlers.relay.handler.handler",
        settings={"stream_arn": relayed},
        memory_size=1024,
        batch_size=10_000,
    )
    return [reader, _Consumer(scope, "Audit", folder, relayed, [], relay=reader)]


def _table(stack: Stack, id: str) -> tuple[Construct, str]:
    scope = Construct(stack, id)
    table = dynamodb.TableV2(
        scope,
        "Default",
        partition_key=_KEY,
        dynamo_stream=dynamodb.StreamViewType.NEW_AND_OLD_IMAGES,
        point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
            point_in_time_recovery_enabled=True
        ),
    )
    return scope, table.table_stream_arn


class _Consumer(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        folder: str,
        stream: str,
        grants: Sequence[iam.PolicyStatement],
        *,
        entry: str = "orders.handler",
        settings: object = None,
        memory_size: int = 512,
        batch_size: int = 100,
        relay: "_Consumer | None" = None,
    ) -> None:
        super().__init__(scope, id)
        source, grants = self._register(stream) if relay else (stream, grants)
        max_age = (166 if relay else 22) * 3600
        self.letters = letters = _DeadLetters(self, "DeadLetters")
        bucket = letters.arn
        surroundings = {"stream": stream, "bucket": letters.name, "allowance": 3000}
        variables = {
            "STREAM_CONSTRUCTS_HANDLER": entry,
            "STREAM_CONSTRUCTS_CONSUMER": _json(surroundings | {"max_age": max_age}),
            **({"STREAM_CONSTRUCTS_SETTINGS": _json(settings)} if settings else {}),
        }
        function, role = _function(
            self,
            code=lambda_.Code.from_asset(folder),
            handler="stream_constructs.runtime.entry.handler",
            environment=variables,
            memory_size=memory_size,
            timeout=Duration.minutes(5),
        )
        ours = {"StringEquals": {"s3:ResourceAccount": Aws.ACCOUNT_ID}}
        statements = [
            *grants,
            _allow(["s3:ListBucket"], bucket, conditions=ours),
            _allow(["s3:PutObject"], f"{bucket}/*", conditions=ours),
            _allow(["s3:DeleteObject", "s3:GetObject", "s3:PutObject"], f"{bucket}/trouble/*"),
        ]
        policy = iam.Policy(self, "Policy", roles=[role], statements=statements)
        mapping = lambda_.EventSourceMapping(
            self,
            "Mapping",
            target=function,
            event_source_arn=source,
            starting_position=lambda_.StartingPosition.TRIM_HORIZON,
            batch_size=batch_size,
            bisect_batch_on_error=True,
            report_batch_item_failures=True,
            retry_attempts=15,
            max_record_age=Duration.seconds(max_age),
            metrics_config=lambda_.MetricsConfig(metrics=[lambda_.MetricType.EVENT_COUNT]),
        )
        node = mapping.node
        # S3OnFailureDestination would also let the function read and delete dead letters.
        node.default_child.add_property_override("DestinationConfig.OnFailure.Destination", bucket)
        node.add_dependency(policy, *letters.announcement)
        alarms = Construct(self, "Alarms")
        self.notify = relay.notify if relay else actions.SnsAction(_topic(alarms))
        _alarms(alarms, self.notify, function, mapping.event_source_mapping_id, letters.queue)

    def _register(self, stream: str) -> tuple[str, list[iam.PolicyStatement]]:
        name = Names.unique_resource_name(self, max_length=128)
        arn = kinesis.CfnStreamConsumer(
            self, "Registration", stream_arn=stream, consumer_name=name
        ).attr_consumer_arn
        reads = "DescribeStream DescribeStreamSummary ListShards GetRecords GetShardIterator"
        return arn, [
            _allow(["kinesis:DescribeStreamConsumer", "kinesis:SubscribeToShard"], arn),
            _allow([f"kinesis:{each}" for each in reads.split()], stream),
        ]


def _function(
    scope: Construct, logs_policy: RemovalPolicy = RemovalPolicy.RETAIN, **props: Any
) -> tuple[lambda_.Function, iam.Role]:
    scope = Construct(scope, "Function")
    log_group = logs.LogGroup(
        scope, "Logs", retention=logs.RetentionDays.ONE_MONTH, removal_policy=logs_policy
    )
    write_logs = _allow(["logs:CreateLogStream", "logs:PutLogEvents"], log_group.log_group_arn)
    role = iam.Role(
        scope,
        "Role",
        assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"),
        inline_policies={"Logs": iam.PolicyDocument(statements=[write_logs])},
    )
    function = lambda_.Function(
        scope,
        "Default",
        runtime=lambda_.Runtime.PYTHON_3_14,
        architecture=lambda_.Architecture.ARM_64,
        logging_format=lambda_.LoggingFormat.JSON,
        log_group=log_group,
        role=role,
        **props,
    )
    return function, role


class _DeadLetters(Construct):
    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        month = Duration.days(30)
        bucket = s3.Bucket(
            self,
            "Bucket",
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.S3_MANAGED,
            enforce_ssl=True,
            versioned=True,
            lifecycle_rules=[
                s3.LifecycleRule(
                    noncurrent_version_expiration=month, expired_object_delete_marker=True
                ),
                s3.LifecycleRule(prefix="trouble/", expiration=month),
            ],
        )
        bucket.node.default_child.add_property_override(
            "NotificationConfiguration.EventBridgeConfiguration.EventBridgeEnabled", True
        )
        self.arn, self.name = bucket.bucket_arn, bucket.bucket_name
        self.queue = queue = sqs.Queue(
            self,
            "Queue",
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
            retention_period=Duration.days(14),
        )
        created = events.EventPattern(
            source=["aws.s3"],
            detail_type=["Object Created"],
            detail={"bucket": {"name": [self.name]}, "object": {"key": [{"prefix": _LETTERS}]}},
        )
        rule = events.Rule(
            self, "Announce", event_pattern=created, targets=[targets.SqsQueue(queue)]
        )
        self.announcement = rule, queue.node.find_child("Policy")


def _sweep(stack: Stack, consumers: Sequence[_Consumer]) -> None:
    scope, letters = Construct(stack, "StreamConstructsSweeper"), [c.letters for c in consumers]
    function, role = _function(
        scope,
        RemovalPolicy.DESTROY,
        code=lambda_.Code.from_inline("def handler(event, context): ..."),
        handler="index.handler",
        memory_size=256,
        timeout=Duration.minutes(10),
    )
    queues = [each.queue.queue_arn for each in letters]
    statements = [
        _allow(["s3:ListBucket"], *(each.arn for each in letters)),
        _allow(["sqs:GetQueueAttributes", "sqs:SendMessage"], *queues),
    ]
    iam.Policy(scope, "Policy", roles=[role], statements=statements)
    watched = [(each.name, each.queue.queue_url) for each in letters]
    event = json.dumps({"prefix": _LETTERS, "overdue_seconds": 300, "consumers": watched})
    target = events.CfnRule.TargetProperty(id="Sweep", arn=function.function_arn, input=event)
    rule = events.CfnRule(
        scope, "Schedule", schedule_expression="rate(15 minutes)", targets=[target]
    )
    function.add_permission(
        "Schedule", principal=iam.ServicePrincipal("events.amazonaws.com"), source_arn=rule.attr_arn
    )
    alarm = cloudwatch.Alarm(
        scope,
        "Sweeper",
        metric=function.metric_errors(statistic="Minimum"),
        threshold=1,
        evaluation_periods=24,
        treat_missing_data=cloudwatch.TreatMissingData.BREACHING,
        alarm_description="The sweeper keeps failing. See the runbook.",
    )
    alarm.add_alarm_action(consumers[0].notify)
    alarm.add_ok_action(consumers[0].notify)
    _warm_up(alarm, 120, in_full=False)


def _topic(scope: Construct) -> sns.Topic:
    topic = sns.Topic(scope, "Topic", enforce_ssl=True)
    topic.add_to_resource_policy(
        _allow(
            ["sns:Publish"],
            topic.topic_arn,
            principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
            conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
        )
    )
    return topic


def _alarms(
    scope: Construct,
    notify: actions.SnsAction,
    function: lambda_.Function,
    mapping: str,
    queue: sqs.Queue,
) -> None:
    def of_mapping(name: str) -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace="AWS/Lambda",
            metric_name=name,
            dimensions_map={"EventSourceMappingUUID": mapping},
            statistic="Sum",
        )

    def alarm(id, metric, periods, datapoints=None, *, recovers=True, **rule) -> cloudwatch.Alarm:
        rule = {
            "threshold": 1,
            "treat_missing_data": cloudwatch.TreatMissingData.NOT_BREACHING,
        } | rule
        created = cloudwatch.Alarm(
            scope,
            id,
            metric=metric,
            evaluation_periods=periods,
            datapoints_to_alarm=datapoints,
            alarm_description=f"The consumer has {id}. See the runbook.",
            **rule,
        )
        created.add_alarm_action(notify)
        if recovers:
            created.add_ok_action(notify)
        return created

    age = function.metric("IteratorAge", statistic="Maximum")
    _warm_up(alarm("Lag", age, 3, 1, threshold=600_000), 360, in_full=True)
    silence = alarm(
        "NotPolling",
        of_mapping("PolledEventCount"),
        12,
        threshold=0,
        comparison_operator=cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
        treat_missing_data=cloudwatch.TreatMissingData.BREACHING,
    )
    _warm_up(silence, 60, in_full=False)
    by_the_clock = cloudwatch.CfnAlarm.EvaluationWindowProperty(
        wall_clock_window=cloudwatch.CfnAlarm.WallClockWindowProperty(timezone="UTC")
    )
    for id, metric in (
        ("ReportedFailures", of_mapping("FailedInvokeEventCount")),
        ("FunctionErrors", function.metric_errors()),
        ("Throttles", function.metric_throttles()),
    ):
        alarm(id, metric, 5, 3).node.default_child.evaluation_window = by_the_clock
    alarm("DeadLetters", queue.metric_approximate_number_of_messages_visible(), 1)
    alarm("DroppedRecords", of_mapping("DroppedEventCount"), 3, 1, recovers=False)
    undelivered = function.metric("DestinationDeliveryFailures", statistic="Sum")
    alarm("DeadLetterFailures", undelivered, 3, 1, recovers=False)


def _warm_up(of: cloudwatch.Alarm, minutes: int, *, in_full: bool) -> None:
    of.node.default_child.warm_up_configuration = cloudwatch.CfnAlarm.WarmUpConfigurationProperty(
        warm_up_period_duration_in_minutes=minutes,
        only_start_evaluating_after_warm_up_period_ends=in_full,
    )


def _allow(actions: list[str], *resources: str, **more: Any) -> iam.PolicyStatement:
    return iam.PolicyStatement(actions=actions, resources=[*resources], **more)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))

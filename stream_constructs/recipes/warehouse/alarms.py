"""Alarms for what can fail after a change has left the consumer's own function."""

from functools import partial

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch

from stream_constructs.cdk.monitoring.alarms import Alarms
from stream_constructs.cdk.monitoring.metrics import function_metric, longest_invocation
from stream_constructs.protocol.mirror import LagMetric
from stream_constructs.recipes.warehouse.delivery import FirehoseDelivery
from stream_constructs.recipes.warehouse.loader import Loader
from stream_constructs.recipes.warehouse.settings import (
    METRIC_DIMENSION,
    METRIC_NAMESPACE,
    UNCONVERTED_ROWS,
    UNTRANSFORMED_FILES,
)

# Twice the longest time that Firehose may be asked to buffer.
_LATE_MINUTES = 30


def add_alarms(alarms: Alarms, delivery: FirehoseDelivery, loader: Loader, metric_id: str) -> None:
    late = Duration.minutes(_LATE_MINUTES).to_seconds()
    stream = {"DeliveryStreamName": delivery.stream.ref}
    firehose_logs = f"aws logs tail {delivery.log_group.log_group_name} --since 1d"
    loader_logs = f"aws logs tail {loader.function.log_group.log_group_name} --since 1d"
    files = f"s3://{loader.bucket.bucket_name}/"
    add = partial(alarms.add, command=None)

    add(
        "FirehoseLag",
        _metric("AWS/Firehose", "DeliveryToS3.DataFreshness", stream, "Maximum"),
        broke=f"Firehose is not writing files, and drops rows after 24 hours. Run: {firehose_logs}",
        threshold=late,
    )
    add(
        "FirehoseThrottles",
        _metric("AWS/Firehose", "ThrottledRecords", stream),
        broke="Firehose keeps throttling records, which are being resent. Raise its quota.",
        retried=True,
        catches_up=True,  # a new stream's limit is low, and Firehose raises it by itself
    )
    add(
        "TransformFailures",
        _metric(METRIC_NAMESPACE, UNTRANSFORMED_FILES, {METRIC_DIMENSION: metric_id}),
        broke="Firehose keeps failing to transform records, so the loader is doing it. "
        f"Run: {firehose_logs}",
        retried=True,
    )
    add(
        "UnconvertedRows",
        _metric(METRIC_NAMESPACE, UNCONVERTED_ROWS, {METRIC_DIMENSION: metric_id}),
        broke="values do not fit their columns' types, and are kept in the column _unconverted. "
        "Select the rows where it is not null, and correct the items.",
        recovers=False,
    )
    add(
        "UnannouncedFiles",
        _metric("AWS/Events", "FailedInvocations", {"RuleName": loader.announce.rule_name}),
        broke="the loader was not told of files. Restore its queue's policy, then run: "
        f"aws s3 cp {files} {files} --recursive --metadata-directive REPLACE",
        recovers=False,
    )
    add(
        "LoaderErrors",
        function_metric(loader.function, "Errors"),
        broke=f"files keep failing to load, and will be tried again. Run: {loader_logs}",
        retried=True,
        late_by=longest_invocation(loader.function),
    )
    add(
        "LoaderLag",
        loader.queue.metric_approximate_age_of_oldest_message(),
        broke=f"files are waiting to be loaded. The cluster is slow or down. Run: {loader_logs}",
        threshold=late,
        catches_up=True,
    )
    add(
        "LoaderDeadLetters",
        loader.dead_letter_queue.metric_approximate_number_of_messages_visible(),
        broke=f"the loader gave up on files, which are kept in {files}. Fix the cause, then run: "
        f"aws sqs start-message-move-task --source-arn {loader.dead_letter_queue.queue_arn}",
    )


def backlog_metrics(delivery: FirehoseDelivery, loader: Loader) -> list[LagMetric]:
    """Return what `FirehoseLag` and `LoaderLag` watch, which a verify waits out."""
    return [
        LagMetric(
            namespace="AWS/Firehose",
            name="DeliveryToS3.DataFreshness",
            dimensions={"DeliveryStreamName": delivery.stream.ref},
        ),
        LagMetric(
            namespace="AWS/SQS",
            name="ApproximateAgeOfOldestMessage",
            dimensions={"QueueName": loader.queue.queue_name},
        ),
    ]


def _metric(
    namespace: str, name: str, dimensions: dict[str, str], statistic: str = "Sum"
) -> cloudwatch.Metric:
    return cloudwatch.Metric(
        namespace=namespace, metric_name=name, dimensions_map=dimensions, statistic=statistic
    )

"""Telling a queue of each new object in a bucket, with no custom resource."""

from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from stream_constructs.cdk.known import bucket_name, resource_of

_TO_EVENTBRIDGE = s3.CfnBucket.NotificationConfigurationProperty(
    event_bridge_configuration=s3.CfnBucket.EventBridgeConfigurationProperty(
        event_bridge_enabled=True
    )
)


def announce_objects(
    scope: Construct, id: str, bucket: s3.Bucket, queue: sqs.IQueue, prefix: str | None = None
) -> events.Rule:
    """Send the queue one message for each object, or for each whose key has the prefix."""
    # The L2's event_bridge_enabled would add a custom resource.
    resource = resource_of(bucket)
    assert isinstance(resource, s3.CfnBucket)
    resource.notification_configuration = _TO_EVENTBRIDGE
    detail: dict[str, object] = {"bucket": {"name": [bucket_name(bucket)]}}
    if prefix:
        detail["object"] = {"key": [{"prefix": prefix}]}
    pattern = events.EventPattern(source=["aws.s3"], detail_type=["Object Created"], detail=detail)
    return events.Rule(scope, id, event_pattern=pattern, targets=[targets.SqsQueue(queue)])

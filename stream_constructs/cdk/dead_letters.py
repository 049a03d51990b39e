"""Where a consumer's failed records are kept, and how they are announced."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from stream_constructs.cdk.access.compliance import acknowledge
from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.announcing import announce_objects
from stream_constructs.cdk.buckets import private_bucket
from stream_constructs.cdk.known import bucket_name, location_of, stack_of
from stream_constructs.runtime.ledger import DEAD_LETTER_PREFIX, TROUBLE_PREFIX

_MONTH = Duration.days(30)
_LONGEST_IN_A_QUEUE = Duration.days(14)
_END_OF_THE_LINE = "This is the dead-letter queue, and the records are in the bucket."
_ACKNOWLEDGED = {
    "AwsSolutions-S1": "Access logs need a second bucket; CloudTrail can audit this one.",
    "AwsSolutions-SQS3": _END_OF_THE_LINE,
    "Serverless-SQSRedrivePolicy": _END_OF_THE_LINE,
    "Serverless-EventBusDLQ": "Its target is the dead-letter queue.",
}


class DeadLetters(Construct):
    """A bucket that holds whole records, and a queue that gets one message for each object.

    A queue as the destination would get only pointers into the stream, which last a day.

    Attributes:
        announcement: What must exist before an object is stored, for the queue to hear of it.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        encryption_key: kms.IKey | None = None,
        removal_policy: RemovalPolicy = RemovalPolicy.RETAIN,
    ) -> None:
        super().__init__(scope, id)
        self.bucket = private_bucket(
            self,
            "Bucket",
            encryption=s3.BucketEncryption.KMS
            if encryption_key
            else s3.BucketEncryption.S3_MANAGED,
            encryption_key=encryption_key,
            # Whoever may put an object may overwrite one. Versions make that, and a mistaken
            # discard, undoable for a month.
            versioned=True,
            lifecycle_rules=[
                s3.LifecycleRule(
                    noncurrent_version_expiration=_MONTH,
                    expired_object_delete_marker=True,
                ),
                # As long as logs last, since a note may hold the cause of one of Lambda's letters.
                s3.LifecycleRule(prefix=TROUBLE_PREFIX, expiration=_MONTH),
            ],
            removal_policy=removal_policy,
        )
        self.bucket_arn, self.bucket_name = self.bucket.bucket_arn, bucket_name(self.bucket)
        self._key = encryption_key
        self._account = location_of(stack_of(scope)).account
        self.queue = sqs.Queue(
            self,
            "Queue",
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
            retention_period=_LONGEST_IN_A_QUEUE,
        )
        self.queue_url = self.queue.queue_url
        announce = announce_objects(self, "Announce", self.bucket, self.queue, DEAD_LETTER_PREFIX)
        self.announcement = [announce, self.queue.node.find_child("Policy")]
        if removal_policy is RemovalPolicy.DESTROY:
            self.announcement.append(self.bucket)  # so the mapping is gone before it is emptied
        acknowledge(self, _ACKNOWLEDGED)

    def allow_function(self, permissions: Permissions, *, letters: bool, notes: bool) -> None:
        """Let a role keep the runtime's notes, and add dead letters but not read or delete them."""
        if not (letters or notes):
            return
        ours = {"StringEquals": {"s3:ResourceAccount": self._account}}
        permissions.allow(["s3:ListBucket"], [self.bucket_arn], conditions=ours)
        if letters:
            permissions.allow(
                ["s3:PutObject"],
                [f"{self.bucket_arn}/*"],
                conditions=ours,
                wildcard_reason="Lambda refuses the mapping if this is limited to a prefix.",
            )
        if notes:
            permissions.allow(
                ["s3:DeleteObject", "s3:GetObject", "s3:PutObject"],
                [f"{self.bucket_arn}/{TROUBLE_PREFIX}*"],
                wildcard_reason="A note is named for the change that is failing.",
            )
        permissions.allow_key(self._key, "kms:GenerateDataKey")

    def receive_from(self, mapping: lambda_.CfnEventSourceMapping) -> None:
        """Become a mapping's destination. Unlike `S3OnFailureDestination`, this grants nothing."""
        mapping.destination_config = mapping.DestinationConfigProperty(
            on_failure=mapping.OnFailureProperty(destination=self.bucket_arn)
        )

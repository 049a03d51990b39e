"""The Firehose stream, and the function with which it makes rows."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk.aws_kinesisfirehose import CfnDeliveryStream as Stream
from constructs import Construct

from stream_constructs.cdk.access.permissions import Permissions
from stream_constructs.cdk.access.role_policy import attach_policy
from stream_constructs.cdk.function.code import library_code
from stream_constructs.cdk.function.python_function import PythonFunction
from stream_constructs.cdk.function.settings import settings_environment
from stream_constructs.recipes.warehouse.settings import (
    ROWS_PREFIX,
    UNTRANSFORMED_PREFIX,
    TransformSettings,
)

_FILE_MIB = 5
# Rows are bigger than the changes they come from, and the reply is limited to 6 MB.
_TRANSFORM_MIB = 1
TRANSFORM_SECONDS = 60


class FirehoseDelivery(Construct):
    """Built on the L1, as the L2 would let Firehose delete files that are not loaded yet."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        bucket: s3.IBucket,
        settings: TransformSettings,
        buffer_seconds: float,
        removal_policy: RemovalPolicy,
    ) -> None:
        super().__init__(scope, id)
        transform = PythonFunction(
            self,
            "Transform",
            code=library_code("warehouse", "transform_handler"),
            options={
                "environment": settings_environment(scope, settings),
                "timeout": Duration.minutes(1),
            },
            removal_policy=removal_policy,
        ).function
        self.log_group = logs.LogGroup(
            self, "Logs", retention=logs.RetentionDays.ONE_MONTH, removal_policy=removal_policy
        )
        errors = self.log_group.add_stream("Errors")
        errors.apply_removal_policy(removal_policy)

        role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("firehose.amazonaws.com"))
        permissions = Permissions(attach_policy(self, "Policy", role))
        permissions.allow(
            ["s3:GetBucketLocation", "s3:ListBucket", "s3:ListBucketMultipartUploads"],
            [bucket.bucket_arn],
        )
        permissions.allow(
            ["s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject"],
            [bucket.arn_for_objects("*")],
            wildcard_reason="Firehose names the files, and the bucket holds nothing else.",
        )
        permissions.allow(
            ["lambda:GetFunctionConfiguration", "lambda:InvokeFunction"], [transform.function_arn]
        )
        permissions.allow(["logs:PutLogEvents"], [self.log_group.log_group_arn])

        self.stream = Stream(
            self,
            "Stream",
            delivery_stream_type="DirectPut",
            delivery_stream_encryption_configuration_input=(
                Stream.DeliveryStreamEncryptionConfigurationInputProperty(key_type="AWS_OWNED_CMK")
            ),
            extended_s3_destination_configuration=Stream.ExtendedS3DestinationConfigurationProperty(
                bucket_arn=bucket.bucket_arn,
                role_arn=role.role_arn,
                prefix=ROWS_PREFIX,
                error_output_prefix=UNTRANSFORMED_PREFIX,
                buffering_hints=Stream.BufferingHintsProperty(
                    interval_in_seconds=buffer_seconds, size_in_m_bs=_FILE_MIB
                ),
                cloud_watch_logging_options=Stream.CloudWatchLoggingOptionsProperty(
                    enabled=True,
                    log_group_name=self.log_group.log_group_name,
                    log_stream_name=errors.log_stream_name,
                ),
                processing_configuration=_processing(
                    LambdaArn=transform.function_arn,
                    BufferSizeInMBs=str(_TRANSFORM_MIB),
                    BufferIntervalInSeconds=str(TRANSFORM_SECONDS),
                ),
            ),
        )
        # Firehose checks the role's access at creation.
        self.stream.node.add_dependency(permissions.policy)


def _processing(**parameters: str) -> Stream.ProcessingConfigurationProperty:
    processor = Stream.ProcessorProperty(
        type="Lambda",
        parameters=[
            Stream.ProcessorParameterProperty(parameter_name=name, parameter_value=value)
            for name, value in parameters.items()
        ],
    )
    return Stream.ProcessingConfigurationProperty(enabled=True, processors=[processor])

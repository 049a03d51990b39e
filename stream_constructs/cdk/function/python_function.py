"""A Python function with a role and a log group of its own."""

from collections.abc import Mapping
from typing import Any

from aws_cdk import Annotations, Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from stream_constructs.cdk.access.compliance import acknowledge
from stream_constructs.cdk.access.role_policy import attach_policy
from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.function.code import InlineCode, PythonCode
from stream_constructs.cdk.known import stack_of
from stream_constructs.cdk.structs import given_fields
from stream_constructs.protocol.delivery_rules import DEFAULTS

_ASYNC_ONLY = "applies to asynchronous calls and does nothing for a stream"
_CUSTOM_RESOURCE = "needs a custom resource; pass a log_group instead"
_REFUSED_OPTIONS = {
    "dead_letter_queue": f"{_ASYNC_ONLY}; the consumer has its own dead letters",
    "dead_letter_queue_enabled": f"{_ASYNC_ONLY}; the consumer has its own dead letters",
    "dead_letter_topic": f"{_ASYNC_ONLY}; the consumer has its own dead letters",
    "max_event_age": f"{_ASYNC_ONLY}; set max_record_age on the consumer",
    "on_failure": f"{_ASYNC_ONLY}; the consumer has its own dead letters",
    "on_success": f"{_ASYNC_ONLY}; publish from the handler",
    "retry_attempts": f"{_ASYNC_ONLY}; set retry_attempts on the consumer",
    "durable_config": "wraps each event in a form that the runtime cannot read; remove it",
    "log_retention": _CUSTOM_RESOURCE,
    "log_removal_policy": _CUSTOM_RESOURCE,
    "tenancy_config": "cannot be used with an event source mapping; remove it",
}
_RUNTIME = lambda_.Runtime.PYTHON_3_14
_DEFAULT_OPTIONS = {
    "architecture": lambda_.Architecture.ARM_64,
    "memory_size": 512,
    "timeout": Duration.seconds(DEFAULTS.timeout),
}
_LAMBDA = iam.ServicePrincipal("lambda.amazonaws.com")
_VPC_POLICY = "service-role/AWSLambdaVPCAccessExecutionRole"


def check_function_options(consumer: Construct, options: Mapping[str, Any]) -> None:
    for name, reason in _REFUSED_OPTIONS.items():
        if options.get(name, False) is not False:
            raise ConfigurationError(consumer, f"function_options.{name} {reason}")
    if options.get("reserved_concurrent_executions") == 0:
        raise ConfigurationError(
            consumer,
            "function_options.reserved_concurrent_executions=0 throttles every call until the "
            "records are too old; to stop a consumer, set enabled=False",
        )
    if options.get("snap_start") and _is_provisioned(options):
        raise ConfigurationError(
            consumer,
            "function_options has both snap_start and provisioned concurrency, which Lambda "
            "does not allow on one version; remove one",
        )


def _is_provisioned(options: Mapping[str, Any]) -> bool:
    version = given_fields(options.get("current_version_options"))
    return bool(version.get("provisioned_concurrent_executions"))


class PythonFunction(Construct):
    """Its role may write its own logs, and nothing else until more is granted.

    Args:
        options: Fields of `FunctionOptions`, which win over the defaults.

    Attributes:
        target: What to invoke. SnapStart and provisioned concurrency serve only a version.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        code: PythonCode | InlineCode,
        options: Mapping[str, Any],
        runtime: lambda_.Runtime | None = None,
        removal_policy: RemovalPolicy = RemovalPolicy.RETAIN,
    ) -> None:
        super().__init__(scope, id)
        props: dict[str, Any] = {
            **_DEFAULT_OPTIONS,
            **({} if "log_format" in options else {"logging_format": lambda_.LoggingFormat.JSON}),
            **options,
        }
        if "log_group" not in props:
            props["log_group"] = logs.LogGroup(
                self, "Logs", retention=logs.RetentionDays.ONE_MONTH, removal_policy=removal_policy
            )
        log_group_arn = props["log_group"].log_group_arn
        write_logs = {
            "Action": ["logs:CreateLogStream", "logs:PutLogEvents"],
            "Resource": [log_group_arn],
        }
        if "role" in props:
            policy = attach_policy(self, "LogsPolicy", props["role"])
            policy.add_statements(iam.PolicyStatement.from_json(write_logs))
        else:
            props["role"] = self._create_role(write_logs, in_vpc="vpc" in props)
        self.role: iam.IRole = props["role"]

        runtime = runtime or _RUNTIME
        self.function = lambda_.Function(
            self,
            "Default",
            runtime=runtime,
            code=code.to_asset(stack_of(scope), runtime, props["architecture"]),
            handler=code.handler,
            **props,
        )
        self.target: lambda_.IFunction = self.function
        if options.get("snap_start") or _is_provisioned(options):
            self.target = self.function.current_version
            Annotations.of(self.function).acknowledge_warning(
                "@aws-cdk/aws-lambda:snapStartRequirePublish"
            )
        never_async = "Only called synchronously; whoever calls it keeps what fails."
        acknowledge(
            self.function,
            {
                "Serverless-LambdaAsyncFailureDestination": never_async,
                "Serverless-LambdaDLQ": never_async,
                "Serverless-LambdaTracing": "X-Ray is billed, so function_options opts in.",
            },
        )

    def _create_role(self, write_logs: Mapping[str, Any], *, in_vpc: bool) -> iam.Role:
        role = iam.Role(
            self,
            "Role",
            assumed_by=_LAMBDA,
            inline_policies={"Logs": iam.PolicyDocument.from_json({"Statement": [write_logs]})},
        )
        if in_vpc:
            role.add_managed_policy(iam.ManagedPolicy.from_aws_managed_policy_name(_VPC_POLICY))
            finding = (
                f"AwsSolutions-IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/{_VPC_POLICY}]"
            )
            acknowledge(role, {finding: "Lambda needs it to create the VPC's network interfaces."})
        return role

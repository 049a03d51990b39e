"""Naming Lambda's metrics as Lambda does, and knowing how late they can be."""

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_lambda as lambda_

from stream_constructs.cdk.known import asked_once, mapping_id, seconds_in, timeout_of

_DEFAULT_TIMEOUT_SECONDS = 3
_MAX_TIMEOUT_SECONDS = 900


class LambdaMetric(cloudwatch.Metric):
    """One of Lambda's own metrics, over five minutes."""

    def __init__(self, name: str, dimensions: dict[str, str], statistic: str) -> None:
        super().__init__(
            namespace="AWS/Lambda", metric_name=name, dimensions_map=dimensions, statistic=statistic
        )


def mapping_metric(mapping: lambda_.IEventSourceMapping, name: str) -> cloudwatch.Metric:
    return LambdaMetric(name, {"EventSourceMappingUUID": mapping_id(mapping)}, "Sum")


def function_metric(
    function: lambda_.IFunction, name: str, statistic: str = "Sum"
) -> cloudwatch.Metric:
    return LambdaMetric(name, _dimensions_of(function), statistic)


@asked_once
def _dimensions_of(function: lambda_.IFunction) -> dict[str, str]:
    # Not function.metric, which can put a qualifier in FunctionName, where Lambda never does.
    bare, *qualifiers = function.function_name.split(":")
    dimensions = {"FunctionName": bare}
    if qualifiers and qualifiers[-1] != "$LATEST":
        dimensions["Resource"] = f"{bare}:{qualifiers[-1]}"
    return dimensions


def longest_invocation(function: lambda_.IFunction) -> Duration:
    """Return the function's timeout, or Lambda's greatest if that is not known."""
    while isinstance(function, lambda_.QualifiedFunctionBase):
        function = function.lambda_
    if isinstance(function, lambda_.Function):
        timeout = timeout_of(function) or Duration.seconds(_DEFAULT_TIMEOUT_SECONDS)
        if seconds_in(timeout) is not None:
            return timeout
    return Duration.seconds(_MAX_TIMEOUT_SECONDS)

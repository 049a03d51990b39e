"""Warning of settings on a user's own function that do not suit a stream."""

from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from stream_constructs.cdk.errors import warn
from stream_constructs.cdk.known import is_token

_LAMBDA_DEFAULT_TIMEOUT = 3
_LEAST_MILLISECONDS_A_CHANGE = 100  # room for one call over the network, and a retry of it


def check_existing_function(
    consumer: Construct, function: lambda_.IFunction, batch_size: int
) -> None:
    """Nothing is known of an imported function, which therefore passes."""
    is_qualified = isinstance(function, lambda_.QualifiedFunctionBase)
    resource = getattr(function, "lambda_", function).node.default_child
    if not isinstance(resource, lambda_.CfnFunction):
        return
    timeout = resource.timeout or _LAMBDA_DEFAULT_TIMEOUT
    known = not (is_token(timeout) or is_token(batch_size))
    if known and batch_size > (fits := int(timeout * 1000 // _LEAST_MILLISECONDS_A_CHANGE)):
        warn(
            consumer,
            "shortTimeout",
            f"function {function.node.path} has {timeout:g} seconds for a batch of {batch_size}, "
            "and a batch that times out is run again from its start; raise its timeout, or set "
            f"batch_size to {fits} or less",
        )
    if not is_qualified and (resource.snap_start or _has_provisioned_concurrency(function)):
        warn(
            consumer,
            "callsLatest",
            f"function {function.node.path} has SnapStart or provisioned concurrency, which "
            "$LATEST does not use; pass its alias or version to Handler.from_function",
        )


def _has_provisioned_concurrency(function: lambda_.IFunction) -> bool:
    return any(
        isinstance(each, lambda_.CfnVersion | lambda_.CfnAlias)
        and each.provisioned_concurrency_config
        for each in function.node.find_all()
    )

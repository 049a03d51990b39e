"""The event source mapping, which holds a consumer's place in its stream."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict

from aws_cdk import Duration, Resource
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_

from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.checks.existing_function import check_existing_function
from stream_constructs.cdk.checks.option_values import check_options
from stream_constructs.cdk.dead_letters import DeadLetters
from stream_constructs.cdk.filtering import Filtering
from stream_constructs.cdk.known import node_of, resource_of
from stream_constructs.cdk.structs import given_fields
from stream_constructs.filters import Filter
from stream_constructs.protocol.delivery_rules import DEFAULTS


class MappingOptions(TypedDict, total=False):
    """The options of `DynamoEventSource`, under the same names."""

    batch_size: int
    """Default: 100."""
    bisect_batch_on_error: bool
    """Default: true."""
    enabled: bool
    filter_encryption: kms.IKey
    filters: Sequence[Filter | Mapping[str, Any]]
    max_batching_window: Duration
    max_record_age: Duration
    """Default: 22 hours."""
    metrics_config: lambda_.MetricsConfig
    """Default: event counts, which the alarms watch."""
    on_failure: lambda_.IEventSourceDlq
    """Default: the consumer's dead-letter bucket."""
    parallelization_factor: int
    report_batch_item_failures: bool
    """Default: true."""
    retry_attempts: int
    """Leaves it to Lambda to retry so often and then park. Default: the runtime parks."""
    starting_position: lambda_.StartingPosition
    """Default: TRIM_HORIZON."""
    start_at: datetime
    """Skip the changes that the table made before this time, as when moving onto a relay."""
    tumbling_window: Duration


_DEFAULT_OPTIONS: MappingOptions = {
    "batch_size": DEFAULTS.batch_size,
    "bisect_batch_on_error": DEFAULTS.bisect_batch_on_error,
    "max_record_age": Duration.seconds(DEFAULTS.max_record_age),
    "metrics_config": lambda_.MetricsConfig(metrics=[lambda_.MetricType.EVENT_COUNT]),
    "report_batch_item_failures": DEFAULTS.report_batch_item_failures,
    "retry_attempts": DEFAULTS.retry_attempts,
    "starting_position": lambda_.StartingPosition.TRIM_HORIZON,
}


def create_mapping(
    binding: Binding,
    given: Mapping[str, Any],
    filtering: Filtering,
    dead_letters: DeadLetters,
    *,
    keys_only_hint: str | None,
) -> lambda_.EventSourceMapping:
    """Connect the binding's function to its source.

    Args:
        keys_only_hint: If filters may test only keys, what to use instead.
    """
    options: dict[str, Any] = {**_DEFAULT_OPTIONS, **given}
    if {"start_at", "starting_position"} <= given.keys():
        raise binding.error("start_at and starting_position are both set; use one")
    check_options(binding.scope, options, binding.source)
    _check_reporting(binding, options)
    if not binding.owns_function:
        check_existing_function(binding.scope, binding.function, options["batch_size"])
    filtering.check(keys_only_hint)
    binding._run_filter_checks(filtering.patterns)
    start_at = options.pop("start_at", None)
    if filtering.needs_function and not (binding.owns_function and binding._packed_filter):
        raise binding.error(
            "behind a relay, the images of a very large change are packed, where only this "
            "library's runtime can filter them; test only keys and kind, or give the filters to "
            "a consumer whose handler is Handler.from_asset or a recipe"
        )
    options["filters"] = [{"pattern": each} for each in filtering.for_mapping()] or None
    if start_at and binding.source.relay:
        # Nothing reaches the relay before the table made it, so this skips none that are wanted.
        options["starting_position"] = lambda_.StartingPosition.AT_TIMESTAMP
        options["starting_position_timestamp"] = int(start_at.timestamp())
    binding.source.allow_reading(binding.permissions)
    ours = "on_failure" not in options
    dead_letters.allow_function(binding.permissions, letters=ours, notes=binding.owns_function)
    # Made directly: DynamoEventSource puts the stack's name in the logical ID.
    mapping = lambda_.EventSourceMapping(
        binding.scope,
        "Mapping",
        target=binding.target,
        event_source_arn=binding.source.reading_arn,
        support_s3_on_failure_destination=True,
        **options,
    )
    resource = resource_of(mapping)
    assert isinstance(resource, lambda_.CfnEventSourceMapping)
    if ours:
        dead_letters.receive_from(resource)
    if not (binding.owns_function or Resource.is_owned_resource(binding.function)):
        resource.function_name = binding.function.function_arn  # its name would drop an alias
    # Lambda checks the role's access at creation, and may dead-letter a backlog at once.
    node_of(mapping).add_dependency(binding.permissions.policy, *dead_letters.announcement)
    return mapping


def _check_reporting(binding: Binding, options: Mapping[str, Any]) -> None:
    if binding.owns_function and not options["report_batch_item_failures"]:
        raise binding.error(
            "report_batch_item_failures=False would make Lambda take the runtime's reported "
            "failures for successes, and lose them; remove it"
        )
    metrics = given_fields(options["metrics_config"]).get("metrics", [])
    if binding.alarms.options.need_mapping_metrics and (
        lambda_.MetricType.EVENT_COUNT not in metrics
    ):
        raise binding.error(
            "metrics_config must include EVENT_COUNT, which alarms watch; add it, or set "
            "reported_failures, dropped_records and not_polling to None in alarms"
        )

"""The alarms that every consumer has, which watch Lambda deliver its changes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs

from stream_constructs.cdk.handler import HandlerConfig
from stream_constructs.cdk.known import milliseconds_in
from stream_constructs.cdk.monitoring.alarms import Alarms
from stream_constructs.cdk.monitoring.metrics import (
    function_metric,
    longest_invocation,
    mapping_metric,
)
from stream_constructs.protocol.manifest import Replay


def watch_delivery(
    alarms: Alarms,
    function: lambda_.IFunction,
    mapping: lambda_.IEventSourceMapping,
    queue: sqs.IQueue,
    *,
    handler: HandlerConfig,
    options: Mapping[str, Any],
    lag: cloudwatch.IMetric | None = None,
) -> None:
    """Add the alarms.

    Args:
        options: Those that the user or the handler gave the mapping.
        lag: A change's age in milliseconds, if Lambda's `IteratorAge` is only a part of that.
    """
    limits, timeout = alarms.options, longest_invocation(function)

    def count(id: str, least: int | None, metric: cloudwatch.IMetric, **how: Any) -> None:
        if least is not None:
            alarms.add(id, metric, threshold=least, **how)

    failures = partial(count, retried=True, late_by=timeout)
    # These clear when the metric stops, which does not bring the changes back.
    departures = partial(count, late_by=timeout, recovers=False)

    if limits.lag:
        alarms.add(
            "Lag",
            lag or function_metric(function, "IteratorAge", "Maximum"),
            threshold=milliseconds_in(limits.lag),
            broke="changes arrive late. The function is slow or failing, or its sink is down.",
            late_by=timeout,
            catches_up=options.get("starting_position") != lambda_.StartingPosition.LATEST,
        )
    if limits.not_polling and options.get("enabled") is not False:
        alarms.add_for_silence(
            "NotPolling",
            mapping_metric(mapping, "PolledEventCount"),
            broke="the stream is not being read, as after a pause, and its records will expire.",
            patience=limits.not_polling,
        )
    failures(
        "ReportedFailures",
        limits.reported_failures,
        mapping_metric(mapping, "FailedInvokeEventCount"),
        broke="changes keep failing, and those behind them are waiting.",
    )
    failures(
        "FunctionErrors",
        limits.function_errors,
        function_metric(function, "Errors"),
        broke="the function keeps raising errors, crashing or timing out.",
    )
    failures(
        "Throttles",
        limits.throttles,
        function_metric(function, "Throttles"),
        broke="Lambda keeps throttling the function. Raise its concurrency limit.",
    )
    count(
        "DeadLetters",
        limits.dead_letters,
        queue.metric_approximate_number_of_messages_visible(),
        broke="changes are parked as dead letters. Fix the cause, then use dlq redrive.",
        command="dlq list",
    )
    if "on_failure" in options:
        departures(
            "SentToDestination",
            limits.dead_letters,
            mapping_metric(mapping, "OnFailureDestinationDeliveredEventCount"),
            broke="changes went to the on_failure destination. Save each message to a file within "
            "24 hours, and pass it with --from.",
            command="dlq redrive",
        )
    advice, command = _making_up(handler)
    departures(
        "DroppedRecords",
        limits.dropped_records,
        mapping_metric(mapping, "DroppedEventCount"),
        broke=f"Lambda dropped changes without keeping them. {advice}",
        command=command,
    )
    departures(
        "DeadLetterFailures",
        limits.dead_letter_failures,
        function_metric(function, "DestinationDeliveryFailures"),
        broke="Lambda could not store a dead letter. Restore its access to the destination and "
        f"its key. {advice}",
        command=command,
    )


def _making_up(handler: HandlerConfig) -> tuple[str, str]:
    """Return how to make up for changes that are gone, and the command to start with."""
    if handler.no_backfill:
        caution = "This handler cannot be backfilled."
    elif handler.mirror:
        return "Repair the copy.", "verify --repair"
    elif handler.replay is Replay.CURRENT_STATE:
        return "Resend the table's items.", "backfill"
    else:
        caution = "A backfill would repeat any side effect of the handler for every item."
    step = "Save the stream's changes before they expire, and resend only those that were missed."
    return f"{caution} {step}", "tail --from-start --json"

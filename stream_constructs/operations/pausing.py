"""Stopping and restarting a consumer's mapping."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.status import own_lag_seconds
from stream_constructs.protocol.delivery_rules import STREAM_RETENTION_SECONDS, UNLIMITED
from stream_constructs.sdk import services

_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Limits:
    """What becomes of the oldest unread change if the consumer stays paused.

    Attributes:
        too_old_at: From then on, resuming dead-letters it unhandled. `None` without an age limit.
        expires_at: Then the stream drops it, and only a backfill can make up for it.
    """

    too_old_at: datetime | None
    expires_at: datetime


def limits_of(consumer: Consumer) -> Limits:
    """Estimate the limits of the present pause, or of one that begins now."""
    mapping = consumer.mapping
    is_paused = mapping["State"] == "Disabled"
    stopped = mapping["LastModified"].astimezone(UTC) if is_paused else datetime.now(UTC)
    # Not a relay's lag too: a change's age counts from when it entered this stream.
    oldest = stopped - timedelta(seconds=own_lag_seconds(consumer, since=stopped) or 0)
    retention = timedelta(seconds=STREAM_RETENTION_SECONDS)
    if consumer.is_enveloped:
        summary = consumer.aws.client(services.KINESIS).describe_stream_summary(
            StreamARN=consumer.stream_arn
        )
        retention = timedelta(hours=summary["StreamDescriptionSummary"]["RetentionPeriodHours"])
    max_age = mapping.get("MaximumRecordAgeInSeconds", UNLIMITED)
    too_old_at = None if max_age == UNLIMITED else oldest + timedelta(seconds=max_age)
    return Limits(too_old_at, oldest + retention)


def set_enabled(consumer: Consumer, *, enabled: bool) -> None:
    """Turn the mapping on or off, and wait until Lambda has done so. It keeps its place."""
    wanted = "Enabled" if enabled else "Disabled"
    if consumer.mapping["State"] == wanted:
        return
    consumer.aws.client(services.LAMBDA).update_event_source_mapping(
        UUID=consumer.manifest.mapping, Enabled=enabled
    )
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while (state := consumer.fetch_mapping()["State"]) != wanted:
        if time.monotonic() > give_up:
            raise OperationError(f"the mapping of {consumer.name} is still {state}; check status")
        time.sleep(2)

"""Refusing values of a mapping's options that cannot work, and warning of risky ones."""

from collections.abc import Mapping
from typing import Any

from aws_cdk import Duration, Resource, Stack
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from stream_constructs.cdk.errors import ConfigurationError, warn
from stream_constructs.cdk.known import is_token, seconds_in
from stream_constructs.cdk.source.stream import Source
from stream_constructs.cdk.source.table_facts import differ
from stream_constructs.protocol.delivery_rules import (
    LONGEST_RECORD_AGE_SECONDS,
    MAX_RETRY_ATTEMPTS,
    UNLIMITED,
)

_NUMBER_RANGES = {
    "batch_size": (1, 10_000),
    "parallelization_factor": (1, 10),
    "retry_attempts": (UNLIMITED, MAX_RETRY_ATTEMPTS),
}
_SECONDS_RANGES = {
    "max_batching_window": (0, 300),
    "max_record_age": (60, LONGEST_RECORD_AGE_SECONDS),
    "tumbling_window": (0, 900),
}


def check_options(consumer: Construct, options: Mapping[str, Any], source: Source) -> None:
    """Refuse options that are out of range or at odds, and warn of risky ones."""
    known = _check_ranges(consumer, options)
    retention = source.retention_seconds
    if retention and known.get("max_record_age", 0) >= retention:
        raise ConfigurationError(
            consumer,
            f"max_record_age must be under the stream's {retention / 3600:g} hours, or records "
            "expire before they are dead-lettered; "
            f"got {options['max_record_age'].to_human_string()}",
        )
    if known.get("max_batching_window", 0) >= known.get("max_record_age", float("inf")):
        raise ConfigurationError(
            consumer,
            "max_batching_window must be shorter than max_record_age, or records are "
            f"dead-lettered while they wait; got {known['max_batching_window']:g} seconds",
        )
    if known.get("tumbling_window") and known.get("parallelization_factor", 1) > 1:
        raise ConfigurationError(
            consumer,
            "tumbling_window needs a parallelization_factor of 1, "
            f"got {options['parallelization_factor']}",
        )
    if key := options.get("filter_encryption"):
        _check_filter_key(consumer, key, has_filters=bool(options.get("filters")))
    if options["starting_position"] is lambda_.StartingPosition.AT_TIMESTAMP:
        raise ConfigurationError(
            consumer,
            "starting_position must be TRIM_HORIZON or LATEST, got AT_TIMESTAMP; use start_at",
        )
    _warn_of_risks(consumer, options)


def _check_ranges(consumer: Construct, options: Mapping[str, Any]) -> dict[str, float]:
    """Return the numbers and seconds that are known before deployment."""
    known: dict[str, float] = {}
    for name, (least, most) in (_NUMBER_RANGES | _SECONDS_RANGES).items():
        if (value := options.get(name)) is None:
            continue
        timed = name in _SECONDS_RANGES
        if timed and not isinstance(value, Duration):
            raise ConfigurationError(
                consumer, f"{name} must be a Duration, such as Duration.seconds(60), got {value!r}"
            )
        number = seconds_in(value) if timed else value
        if number is None or is_token(number):
            continue
        if not isinstance(number, int | float) or number % 1 or not least <= number <= most:
            unit = " whole seconds" if timed else ""
            raise ConfigurationError(
                consumer, f"{name} must be {least} to {most}{unit}, got {number!r}"
            )
        known[name] = number
    return known


def _check_filter_key(consumer: Construct, key: kms.IKey, *, has_filters: bool) -> None:
    if not has_filters:
        raise ConfigurationError(consumer, "filter_encryption has no filters to encrypt; remove it")
    if differ(key.env.region, region := Stack.of(consumer).region):
        raise ConfigurationError(
            consumer, f"filter_encryption is in {key.env.region}; Lambda needs a key in {region}"
        )
    if not Resource.is_owned_resource(key):
        warn(
            consumer,
            "importedFilterKey",
            f"filter_encryption {key.node.path} is imported; the mapping cannot read its filters "
            "unless the key's policy allows lambda.amazonaws.com to call kms:Decrypt",
        )


def _warn_of_risks(consumer: Construct, options: Mapping[str, Any]) -> None:
    if options["starting_position"] is lambda_.StartingPosition.LATEST:
        warn(
            consumer,
            "latest",
            "starting_position=LATEST can miss changes whenever the mapping is created or updated; "
            "TRIM_HORIZON misses none",
        )
    if not options["bisect_batch_on_error"]:
        warn(
            consumer,
            "noBisect",
            "bisect_batch_on_error=False dead-letters the rest of a batch along with a bad record",
        )
    if "on_failure" in options:
        warn(
            consumer,
            "ownDestination",
            "on_failure replaces the dead-letter bucket; a queue or topic gets only pointers into "
            "the stream, which are useless after 24 hours",
        )

"""Deciding whether the runtime or Lambda parks a consumer's failures, and telling the function."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aws_cdk import Duration
from aws_cdk import aws_lambda as lambda_

from stream_constructs.cdk.binding import Binding
from stream_constructs.cdk.known import seconds_in, timeout_of
from stream_constructs.protocol.delivery_rules import (
    DEFAULTS,
    MAX_RETRY_ATTEMPTS,
    default_allowance,
    retries_to_outlast,
)
from stream_constructs.runtime.surroundings import CONSUMER_VARIABLE

_LEFT_TO_LAMBDA = {
    "retry_attempts": "Lambda's retries decide how long a change may fail",
    "on_failure": "only Lambda can write to that destination",
    "tumbling_window": "a window's batch succeeds or fails whole",
}


@dataclass(frozen=True)
class FailurePolicy:
    """What was decided.

    Attributes:
        allowance: For how many seconds the runtime may hold a change. `None` if Lambda parks.
        mapping_options: What the mapping needs, for Lambda not to cut a hold short.
    """

    allowance: float | None
    mapping_options: Mapping[str, Any]


def set_failure_policy(
    binding: Binding,
    bucket_name: str,
    options: Mapping[str, Any],
    *,
    allowance: object,
    log_messages: bool,
) -> FailurePolicy:
    function = binding.function
    if not binding.owns_function:
        for name, value in ("outage_allowance", allowance), ("log_error_messages", log_messages):
            if value:
                raise binding.error(
                    f"{name} configures this library's runtime, which cannot be done for the "
                    f"existing function {function.node.path}; use Handler.from_asset, or remove it"
                )
        return FailurePolicy(None, {})
    assert isinstance(function, lambda_.Function)
    max_age = _seconds(options.get("max_record_age")) or DEFAULTS.max_record_age
    policy = _decide(binding, options, allowance, max_age, _seconds(timeout_of(function)))
    surroundings = {
        "stream": binding.source.arn,
        "bucket": bucket_name,
        "allowance": policy.allowance,
        "max_age": max_age,
        "log_messages": bool(log_messages) or None,
    }
    # Its tokens stand for an ARN and a bucket's name, in which JSON has nothing to escape.
    given = {name: value for name, value in surroundings.items() if value is not None}
    function.add_environment(CONSUMER_VARIABLE, json.dumps(given, separators=(",", ":")))
    return policy


def _decide(
    binding: Binding,
    options: Mapping[str, Any],
    given: object,
    max_age: float,
    timeout: float | None,
) -> FailurePolicy:
    for name, reason in _LEFT_TO_LAMBDA.items():
        if name in options and not (name == "tumbling_window" and _seconds(options[name]) == 0):
            if given is not None:
                raise binding.error(
                    f"outage_allowance does nothing with {name}, since {reason}; remove one"
                )
            return FailurePolicy(None, {})
    allowance = default_allowance(max_age) if given is None else _seconds(given)
    if allowance is None:
        raise binding.error(
            "outage_allowance must be a Duration that is known at synthesis, such as "
            f"Duration.hours(2), got {given!r}"
        )
    if allowance > max_age / 2:
        raise binding.error(
            f"outage_allowance must be at most half of max_record_age ({max_age / 3600:g} hours), "
            f"so that the changes behind a held one can catch up; got {allowance / 3600:g} hours"
        )
    retries = retries_to_outlast(allowance, timeout or DEFAULTS.timeout)
    if retries > MAX_RETRY_ATTEMPTS:
        raise binding.error(
            f"outage_allowance needs {retries:,} retries at the function's timeout, and Lambda "
            f"allows {MAX_RETRY_ATTEMPTS:,}; shorten it, or raise function_options.timeout"
        )
    return FailurePolicy(allowance, {"retry_attempts": retries})


def _seconds(duration: object) -> float | None:
    return seconds_in(duration) if isinstance(duration, Duration) else None

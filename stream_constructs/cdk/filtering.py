"""Turning a consumer's `filters` and `start_at` into what its mapping and its function apply."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from constructs import Construct

from stream_constructs import filters
from stream_constructs.cdk.errors import ConfigurationError, warn
from stream_constructs.cdk.known import stack_of
from stream_constructs.filters import packed, relayed
from stream_constructs.filters.tokens import split_at_tokens
from stream_constructs.protocol.schema import StreamSchema
from stream_constructs.runtime.entry import FILTER_VALUES_VARIABLE

_JUST_NOW = timedelta(seconds=30)


@dataclass(frozen=True)
class PackedFilter:
    """What a relayed consumer's function needs, to judge a change whose images are packed."""

    files: Mapping[str, str]
    environment: Mapping[str, str]


class Filtering:
    """What a consumer's options select.

    Attributes:
        patterns: As they would be on the table's own stream, or on its Kinesis stream.
        needs_function: Whether Lambda cannot decide about a change whose images are packed.
    """

    OPTIONS = ("filters", "start_at")

    def __init__(
        self, consumer: Construct, options: Mapping[str, Any], schema: StreamSchema
    ) -> None:
        self._consumer = consumer
        self._schema = schema
        given, start_at = map(options.get, self.OPTIONS)
        self.start_at = _check_start(consumer, start_at, schema)
        with self._explaining():
            self.patterns = filters.render(() if given is None else given, schema)
            self.needs_function = schema.via_relay and relayed.looks_at_images(self.patterns)

    def check(self, keys_only_hint: str | None) -> None:
        with self._explaining():
            filters.check(self.patterns, self._schema, keys_only_hint=keys_only_hint)
        if len(self.patterns) > filters.DEFAULT_QUOTA:
            warn(
                self._consumer,
                "filterQuota",
                f"filters has {len(self.patterns)} patterns; the deployment will fail unless the "
                f"account's quota was raised from {filters.DEFAULT_QUOTA}",
            )

    def for_mapping(self) -> list[str]:
        patterns = self.patterns
        with self._explaining():
            if self.start_at:
                patterns = relayed.since(patterns, int(self.start_at.timestamp()))
            if self._schema.via_relay:
                patterns = relayed.for_relay(patterns)
            filters.check_lengths(patterns)
        return patterns

    def for_function(self) -> PackedFilter | None:
        """Return what the function must apply, unless Lambda can decide about every change."""
        if not self.needs_function:
            return None
        values: list[str] = []
        patterns = [_without_tokens(each, values) for each in self.for_mapping()]
        return PackedFilter(
            {f"stream_constructs/filters/{packed.PATTERNS_FILE}": json.dumps(patterns)},
            {FILTER_VALUES_VARIABLE: stack_of(self._consumer).to_json_string(values)},
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except filters.FilterError as error:
            raise ConfigurationError(self._consumer, str(error)) from None


def _check_start(consumer: Construct, start_at: object, schema: StreamSchema) -> datetime | None:
    if start_at is None:
        return None
    if not isinstance(start_at, datetime) or start_at.tzinfo is None:
        problem = f"must be a datetime with a time zone, got {start_at!r}"
    elif schema.via_kinesis:
        problem = "does not apply to kinesis_stream; use a relay"
    elif start_at > datetime.now(UTC) - _JUST_NOW:
        problem = (
            "must be a fixed time in the past, since one that moves with each synthesis would "
            f"skip changes at each deployment; got {start_at.isoformat()}"
        )
    else:
        return start_at
    raise ConfigurationError(consumer, f"start_at {problem}")


def _without_tokens(pattern: str, values: list[str]) -> Sequence[str | int]:
    """Move a pattern's tokens to `values`, leaving their indexes among its text."""
    parts: list[str | int] = []
    for index, part in enumerate(split_at_tokens(pattern)):
        parts.append(len(values) if index % 2 else part)
        if index % 2:
            values.append(part)
    return parts

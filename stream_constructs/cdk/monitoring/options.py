"""What a user may choose about a consumer's alarms."""

from dataclasses import dataclass

from aws_cdk import Duration
from aws_cdk import aws_sns as sns
from constructs import Construct

from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.known import is_token, seconds_in

_COUNTS = (
    "reported_failures",
    "function_errors",
    "throttles",
    "dead_letters",
    "dropped_records",
    "dead_letter_failures",
)
_MAX_FAILING_PERIODS = 12


@dataclass(frozen=True, kw_only=True)
class AlarmOptions:
    """Each count is the least, within five minutes, that raises its alarm. `None` omits an alarm.

    Attributes:
        topic: Where alarms go. Without it, the consumer makes one: subscribe to `alarm_topic`.
        lag: How old a change may be when it reaches the function.
        not_polling: How long the mapping may go without reading the stream, as when paused.
        failing_periods: In how many five-minute periods `reported_failures`, `function_errors`
            or `throttles` must be reached. With 1, even a failure that a retry mends is paged.
        dashboard: Whether to add a CloudWatch dashboard, which is billed monthly.
    """

    topic: sns.ITopic | None = None
    lag: Duration | None = Duration.minutes(10)  # noqa: RUF009 (a Duration is immutable)
    not_polling: Duration | None = Duration.hours(1)  # noqa: RUF009
    reported_failures: int | None = 1
    function_errors: int | None = 1
    throttles: int | None = 1
    failing_periods: int = 3
    dead_letters: int | None = 1
    dropped_records: int | None = 1
    dead_letter_failures: int | None = 1
    dashboard: bool = False

    @property
    def need_mapping_metrics(self) -> bool:
        return any((self.not_polling, self.reported_failures, self.dropped_records))


def check_alarm_options(consumer: Construct, options: AlarmOptions) -> None:
    def refuse(name: str, rule: str) -> ConfigurationError:
        return ConfigurationError(consumer, f"alarms.{name} must be {rule}")

    for name in ("lag", "not_polling"):
        duration = getattr(options, name)
        if duration and (not isinstance(duration, Duration) or seconds_in(duration) is None):
            raise refuse(
                name,
                "a Duration that is known at synthesis, such as Duration.minutes(30), since the "
                "CDK cannot convert a token's unit",
            )
    patience = options.not_polling
    if patience and not 10 * 60 <= (seconds_in(patience) or 0) <= 20 * 3600:
        raise refuse("not_polling", f"10 minutes to 20 hours, got {patience.to_human_string()}")
    for name in _COUNTS:
        count = getattr(options, name)
        if count is not None and count < 1 and not is_token(count):
            raise refuse(name, f"1 or more, or None for no alarm, got {count}")
    if options.failing_periods not in range(1, _MAX_FAILING_PERIODS + 1):
        raise refuse(
            "failing_periods", f"1 to {_MAX_FAILING_PERIODS}, got {options.failing_periods!r}"
        )

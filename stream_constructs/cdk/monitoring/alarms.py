"""A consumer's alarms: when one fires, whom it tells, and what it says."""

import math
import shlex
from typing import Any

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_sns as sns
from constructs import Construct

from stream_constructs.cdk.errors import ConfigurationError
from stream_constructs.cdk.known import location_of, path_of, resource_of, seconds_in, stack_of
from stream_constructs.cdk.monitoring.metrics import LambdaMetric
from stream_constructs.cdk.monitoring.options import AlarmOptions, check_alarm_options
from stream_constructs.cdk.monitoring.topic import AlarmTopic, prepare_topic

_PERIOD_SECONDS = 300
# How long we allow for a metric to reach CloudWatch once it is emitted. AWS gives no figure.
_TRANSIT_SECONDS = 180
# Enough for a consumer that works five times as fast as the table is written to read a day's worth.
_CATCH_UP_MINUTES = 6 * 60
# A sliding window regroups the failures every minute, so an alarm that counts them would flap.
_BY_THE_CLOCK = cloudwatch.CfnAlarm.EvaluationWindowProperty(
    wall_clock_window=cloudwatch.CfnAlarm.WallClockWindowProperty(timezone="UTC")
)


class Alarms(Construct):
    """A consumer's alarms, and the topic that they notify.

    Attributes:
        by_id: Each alarm, by its construct ID.
    """

    def __init__(self, consumer: Construct, id: str, options: AlarmOptions) -> None:
        super().__init__(consumer, id)
        check_alarm_options(consumer, options)
        self.options = options
        self.by_id: dict[str, cloudwatch.Alarm] = {}
        self._consumer = consumer
        self._lasting: set[str] = set()
        self._path = path_of(consumer)
        if options.topic:
            prepare_topic(consumer, options.topic)
        location = location_of(stack_of(consumer))
        self.topic: sns.ITopic = options.topic or AlarmTopic(self, "Topic", location)
        self._notify = actions.SnsAction(self.topic)

    def add(
        self,
        id: str,
        metric: cloudwatch.IMetric,
        *,
        broke: str,
        command: str | None = "status",
        threshold: float = 1,
        retried: bool = False,
        late_by: Duration | None = None,
        catches_up: bool = False,
        recovers: bool = True,
    ) -> cloudwatch.Alarm:
        """Add an alarm that fires when the metric reaches the threshold.

        Args:
            broke: A sentence that says what went wrong.
            command: The `stream-constructs` command to run next, unless `broke` names the step.
            retried: A retry may mend what the metric counts, so it fires only if that goes on.
            late_by: How long after its timestamp a value may be emitted. For a function's metric,
                this is the timeout.
            catches_up: A new consumer's backlog may reach the threshold, so the alarm is silent
                for its first six hours.
            recovers: Whether to tell the topic when the alarm clears. Pass false if the harm
                outlasts the metric, or a pager would close the incident with the work undone.
        """
        if not hasattr(metric, "to_metric_config"):
            raise ConfigurationError(self._consumer, f"alarm {id!r} needs a metric, got {metric!r}")
        enough = self.options.failing_periods if retried else 1
        alarm = self._create(
            id,
            broke,
            command,
            metric=metric,
            threshold=threshold,
            datapoints_to_alarm=enough if retried or late_by else None,
            evaluation_periods=_periods_to_see(enough, late_by) if retried or late_by else 1,
            # A quiet table sends nothing, which is no failure.
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        if (retried or late_by) and not isinstance(metric, LambdaMetric):
            self._check_period(id, alarm)
        if enough > 1:
            _resource(alarm).evaluation_window = _BY_THE_CLOCK
        if recovers:
            alarm.add_ok_action(self._notify)
        else:
            self._lasting.add(id)
        if catches_up:
            _warm_up(alarm, _CATCH_UP_MINUTES, in_full=True)
        return alarm

    def add_for_silence(
        self, id: str, count: cloudwatch.IMetric, *, broke: str, patience: Duration
    ) -> cloudwatch.Alarm:
        """Add an alarm that fires when a count is no longer reported, not even as zero."""
        seconds = _seconds(patience)
        alarm = self._create(
            id,
            broke,
            "status",
            metric=count,
            # No count is below zero, so only silence raises this.
            comparison_operator=cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
            threshold=0,
            evaluation_periods=seconds // _PERIOD_SECONDS,
            treat_missing_data=cloudwatch.TreatMissingData.BREACHING,
        )
        alarm.add_ok_action(self._notify)
        # Or it would take the time before the consumer existed for silence.
        _warm_up(alarm, math.ceil(seconds / 60), in_full=False)
        return alarm

    def _add_for_schedule(
        self, scope: Construct, id: str, errors: cloudwatch.IMetric, *, broke: str, minutes: int
    ) -> None:
        """Add an alarm on a function that consumers share, for when no run of it succeeds.

        Args:
            errors: The minimum of its `Errors`, which any success brings down to zero.
        """
        alarm = self._create(
            id,
            broke,
            "status",
            scope,
            metric=errors,
            threshold=1,
            evaluation_periods=minutes * 60 // _PERIOD_SECONDS,
            treat_missing_data=cloudwatch.TreatMissingData.BREACHING,
        )
        alarm.add_ok_action(self._notify)
        _warm_up(alarm, minutes, in_full=False)

    def _also_notify(self, topic: sns.ITopic) -> None:
        action = actions.SnsAction(topic)
        for id, alarm in self.by_id.items():
            alarm.add_alarm_action(action)
            if id not in self._lasting:
                alarm.add_ok_action(action)

    def _check_period(self, id: str, alarm: cloudwatch.Alarm) -> None:
        if (period := _resource(alarm).period) not in (None, _PERIOD_SECONDS):
            raise ConfigurationError(
                self._consumer,
                f"alarm {id!r} has retried or late_by, which need a metric whose period is five "
                f"minutes; got {period} seconds",
            )

    def _create(
        self, id: str, broke: str, command: str | None, scope: Construct | None = None, **rule: Any
    ) -> cloudwatch.Alarm:
        if id in self.by_id:
            raise ConfigurationError(self._consumer, f"there are two alarms {id!r}; rename one")
        step = f" Run: stream-constructs {command} {shlex.quote(self._path)}" if command else ""
        description = f"{self._path}: {broke}{step}"
        alarm = cloudwatch.Alarm(scope or self, id, alarm_description=description, **rule)
        alarm.add_alarm_action(self._notify)
        self.by_id[id] = alarm
        return alarm


def _periods_to_see(failures: int, late_by: Duration | None) -> int:
    """Return how far back an alarm must look, always to see so many of a stuck shard's failures.

    Such a shard reports once an invocation, at its end, but stamped with its start. By then the
    healthy shards have filled that period and later ones with good values.
    """
    late = _seconds(late_by) if late_by else 0
    apart = max(late, _PERIOD_SECONDS)
    return math.ceil((failures * apart + late + _TRANSIT_SECONDS) / _PERIOD_SECONDS)


def _seconds(duration: Duration) -> float:
    known = seconds_in(duration)
    return duration.to_seconds(integral=False) if known is None else known


def _resource(alarm: cloudwatch.Alarm) -> cloudwatch.CfnAlarm:
    resource = resource_of(alarm)
    assert isinstance(resource, cloudwatch.CfnAlarm)
    return resource


def _warm_up(alarm: cloudwatch.Alarm, minutes: int, *, in_full: bool) -> None:
    _resource(alarm).warm_up_configuration = cloudwatch.CfnAlarm.WarmUpConfigurationProperty(
        warm_up_period_duration_in_minutes=minutes,
        only_start_evaluating_after_warm_up_period_ends=in_full,
    )

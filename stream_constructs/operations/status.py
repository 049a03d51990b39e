"""How a consumer is doing."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from stream_constructs.operations.alarm_states import (
    count_subscribers,
    describe_alarms,
    watches_dead_letters,
)
from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import explain_refusal
from stream_constructs.operations.jobs.journal import unfinished_operations
from stream_constructs.operations.jobs.reports import report_jobs
from stream_constructs.operations.letters.causes import commonest_causes, latest_error
from stream_constructs.operations.letters.grouping import first_line
from stream_constructs.operations.letters.store import Letters
from stream_constructs.operations.outages import Outage, find_outage
from stream_constructs.protocol.manifest import Manifest, UnreadableManifest
from stream_constructs.protocol.mirror import LagMetric
from stream_constructs.runtime import to_json
from stream_constructs.sdk import services

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import MetricTypeDef

_LAG_LOOKBACK = timedelta(minutes=5)
_CAUSES_SHOWN = 3
_PAUSED = ("Disabled", "Disabling")
_RESUME_WITH = {"redrive": "dlq redrive", "repair": "verify --repair"}


@dataclass(frozen=True, kw_only=True)
class Status:
    """A consumer's health.

    Attributes:
        lag_seconds: How far behind the slowest shard has lately been, if there were changes.
            Behind a relay, it includes the relay's.
        alarms: The description of each alarm that is firing.
        causes: Why the dead letters were parked, commonest first, judging by a sample.
        subscribers: How many would hear of an alarm, if that can be known.
        problems: What is wrong, each with the step to take. Empty when healthy.
        notes: What is worth knowing, but does not make the consumer unhealthy.
    """

    name: str
    state: str = "Unknown"
    last_result: str = ""
    lag_seconds: float | None = None
    outage: Outage | None = None
    alarms: list[str] = field(default_factory=list)
    dead_letters: int | None = None
    causes: list[str] = field(default_factory=list)
    subscribers: int | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def status_of(
    aws: Aws,
    manifest: Manifest | UnreadableManifest,
    deployed: Sequence[Manifest | UnreadableManifest] = (),
) -> Status:
    """Return a consumer's health. One that cannot be examined is unhealthy, and says why."""
    if isinstance(manifest, UnreadableManifest):
        return Status(name=manifest.name, problems=[manifest.problem])
    try:
        consumer = Consumer(aws, manifest, deployed)
        status = _examine(consumer)
        return _with_relay(consumer, status) if consumer.is_relayed else status
    except ClientError as error:
        return Status(
            name=manifest.name, problems=[f"it cannot be examined: {explain_refusal(error)}"]
        )


def _examine(consumer: Consumer) -> Status:
    mapping = consumer.mapping
    alarms, outage = describe_alarms(consumer), find_outage(consumer)
    firing = [alarm for alarm in alarms if alarm["StateValue"] == "ALARM"]
    dead_letters = len(Letters(consumer).listing())
    causes = commonest_causes(consumer)[:_CAUSES_SHOWN] if dead_letters else []
    status = Status(
        name=consumer.name,
        state=mapping["State"],
        last_result=mapping.get("LastProcessingResult", ""),
        lag_seconds=_lag(consumer, outage.since if outage else None),
        outage=outage,
        alarms=[alarm.get("AlarmDescription") or alarm["AlarmName"] for alarm in firing],
        dead_letters=dead_letters,
        causes=[group.cause for group in causes],
        subscribers=count_subscribers(consumer, alarms),
    )
    status.problems.extend(_problems(consumer, status))
    for alarm, text in zip(firing, status.alarms, strict=True):
        if not dead_letters and watches_dead_letters(consumer, alarm):
            status.notes.append("no dead letters are left, so their alarm should clear in minutes")
        else:
            status.problems.append(f"alarm: {text.removeprefix(f'{consumer.manifest.path}: ')}")
    status.notes.extend(_notes(consumer, status))
    return status


def _lag(consumer: Consumer, stopped_at: datetime | None) -> float | None:
    lag = own_lag_seconds(consumer)
    if stopped_at:  # Lambda reports an invocation only once it has ended
        return max(lag or 0, (datetime.now(UTC) - stopped_at).total_seconds())
    return lag


def _with_relay(consumer: Consumer, status: Status) -> Status:
    """Add the relay's lag, and whatever there keeps changes from the consumer."""
    name = shlex.quote(consumer.manifest.relay or "")
    unknown = f"its relay {name} cannot be examined, so the lag leaves out the relay's"
    try:
        if (relay := consumer.relay) is None:
            return replace(status, notes=[*status.notes, f"{unknown}: its stack is not visible"])
        paused = relay.mapping["State"] in _PAUSED
        outage, letters = find_outage(relay), len(Letters(relay).listing())
        stops = [
            outage.since if outage else None,
            relay.mapping["LastModified"] if paused else None,
        ]
        lag = _lag(relay, min(filter(None, stops), default=None))
    except ClientError as error:
        return replace(status, notes=[*status.notes, f"{unknown}: {explain_refusal(error)}"])
    problems = list(status.problems)
    if paused:
        problems.append(f"its relay is paused. Run: stream-constructs resume {name}")
    if outage:
        problems.append(f"at its relay, {_describe(outage, relay.manifest.allowance)}")
    if letters:
        problems.append(
            f"its relay has {letters:,} dead letter(s), whose changes it has not had. "
            f"Run: stream-constructs dlq redrive {name}"
        )
    return replace(status, lag_seconds=_total(status.lag_seconds, lag), problems=problems)


def _total(*lags: float | None) -> float | None:
    known = [lag for lag in lags if lag is not None]
    return sum(known) if known else None


def _problems(consumer: Consumer, status: Status) -> Iterator[str]:
    name = shlex.quote(consumer.name)
    if status.state in _PAUSED:
        yield f"it is not reading its stream. Run: stream-constructs resume {name}"
    # A failed call stays the last result until the next batch, long after it was dealt with.
    if status.last_result.startswith("PROBLEM") and not _call_failed(status):
        yield f"Lambda reports {status.last_result}"
    if status.outage:
        yield _describe(status.outage, consumer.manifest.allowance)
    if status.dead_letters:
        why = f" ({'; '.join(status.causes)})" if status.causes else ""
        yield f"it has dead letters{why}. Run: stream-constructs dlq list {name}"
    jobs = report_jobs(consumer)
    status.notes.extend(jobs.notes)
    yield from jobs.problems
    for operation in unfinished_operations(Bucket(consumer)):
        if operation not in jobs.operations and (command := _RESUME_WITH.get(operation)):
            yield f"a {operation} was interrupted. Run: stream-constructs {command} {name}"


def _notes(consumer: Consumer, status: Status) -> Iterator[str]:
    is_failing = _call_failed(status) or (status.alarms and status.problems)
    unexplained = is_failing and not (status.outage or status.causes)
    if unexplained and (error := latest_error(consumer)):
        yield f"its function last logged the error {first_line(error.cause)}"
    if status.subscribers == 0:
        yield "nobody is subscribed to its alarms. Subscribe to alarm_topic, and confirm any email"


def _call_failed(status: Status) -> bool:
    return "Function call failed" in status.last_result


def _describe(outage: Outage, allowance: float | None) -> str:
    limit = "Lambda's retries run out"
    if allowance is not None:
        limit = f"about {outage.since + timedelta(seconds=allowance):%H:%M} UTC"
    return (
        f"an outage is in progress since {outage.since:%Y-%m-%d %H:%M:%S} UTC, last seen at "
        f"{outage.last_seen.astimezone(UTC):%H:%M:%S}: {first_line(outage.cause)}. The stream is "
        f"held at {to_json(outage.keys)} until it is fixed, or until {limit}, when parking begins"
    )


def recent_lag_seconds(consumer: Consumer) -> float | None:
    """Return how long a change has lately taken from the table's write, through any relay."""
    at_relay = None
    with suppress(ClientError):  # `status` says so if the relay cannot be examined
        at_relay = own_lag_seconds(consumer.relay) if consumer.relay else None
    return _total(own_lag_seconds(consumer), at_relay)


def own_lag_seconds(consumer: Consumer, *, since: datetime | None = None) -> float | None:
    """Return the greatest lag that Lambda has reported lately, or from just before some time."""
    resource = consumer.function_arn.split(":", 6)[6]
    function, _, qualifier = resource.partition(":")
    dimensions = {"FunctionName": function}
    if qualifier not in ("", "$LATEST"):
        dimensions["Resource"] = resource
    metric = LagMetric(namespace="AWS/Lambda", name="IteratorAge", dimensions=dimensions)
    # Not the newest value, which is a healthy shard's. A stuck one's is up to two invocations old.
    lookback = _LAG_LOOKBACK + 2 * timedelta(seconds=consumer.function["Timeout"])
    if since:
        lookback += max(timedelta(), datetime.now(UTC) - since)
    milliseconds = greatest_lately(consumer.aws, metric, lookback)
    return None if milliseconds is None else milliseconds / 1000


def greatest_lately(aws: Aws, metric: LagMetric, lookback: timedelta) -> float | None:
    now = datetime.now(UTC)
    named: MetricTypeDef = {
        "Namespace": metric.namespace,
        "MetricName": metric.name,
        "Dimensions": [{"Name": name, "Value": value} for name, value in metric.dimensions.items()],
    }
    response = aws.client(services.CLOUDWATCH).get_metric_data(
        MetricDataQueries=[
            {"Id": "lag", "MetricStat": {"Metric": named, "Period": 60, "Stat": "Maximum"}}
        ],
        StartTime=now - lookback,
        EndTime=now,
    )
    return max(
        (v for result in response["MetricDataResults"] for v in result["Values"]), default=None
    )

"""Firing the deployed alarms, with our model of CloudWatch and on a faster clock."""

import json
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stream_constructs.local.observer import Observer
from stream_constructs.local.patches.metrics import METRICS_FILE
from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.protocol.jobs import NAMESPACE
from stream_constructs.sdk import error_code, services
from stream_constructs.testing.alarms import ALARM, next_state
from stream_constructs.testing.metrics import Metric, Metrics, lambda_metrics

SECONDS_IN_A_MINUTE = 2
NAMESPACES = ("AWS/Lambda", "AWS/SQS", "AWS/States", NAMESPACE)
"""MiniStack leaves the alarms on these to us."""

_QUEUE_DEPTH = "ApproximateNumberOfMessagesVisible"


class LocalAlarms:
    """The alarms of one account and Region. MiniStack keeps their states and runs their actions."""

    def __init__(self, aws: Aws, observer: Observer, folder: Path) -> None:
        self._declared: dict[str, tuple[float, Mapping[str, Any]]] = {}
        self._aws = aws
        self._observer = observer
        self._metrics = Metrics()
        self._lags: dict[Metric, float] = {}
        self._emitted, self._bytes_read = folder / METRICS_FILE, 0
        self._lock = threading.Lock()

    def declare(self, name: str, properties: Mapping[str, Any]) -> None:
        """Start evaluating an alarm, given its template's properties. MiniStack drops two."""
        watched = properties.get("MetricName"), properties.get("TreatMissingData")
        if watched == ("Errors", "breaching"):
            return  # it awaits a function's schedule, which keeps real time
        dropped = {"EvaluationWindow": properties.get("EvaluationWindow", {})}
        warm_up = properties.get("WarmUpConfiguration", {})
        # The other kind waits out a backlog, which takes hours, and there is none here.
        if not warm_up.get("OnlyStartEvaluatingAfterWarmUpPeriodEnds"):
            dropped["WarmUpConfiguration"] = warm_up
        self._declared[name] = _fast_time(), dropped

    def report(self, mapping: Mapping[str, Any], name: str, value: float, stamped: float) -> None:
        """Take one of Lambda's metrics. It is as late for the alarms as it would be on AWS."""
        now, late = _fast_time(), time.time() - stamped
        for metric in lambda_metrics(
            name, function_arn=mapping["FunctionArn"], mapping=mapping["UUID"]
        ):
            self._metrics.put(metric, value, stamped=now - late, arrives=now)
            if name == "IteratorAge":
                with self._lock:
                    self._lags[metric] = max(value, self._lags.get(metric, 0))

    def evaluate(self) -> None:
        """Do what CloudWatch does once a minute."""
        self._publish_lags()
        self._take_emitted()
        cloudwatch = self._aws.client(services.CLOUDWATCH)
        for alarm in cloudwatch.get_paginator("describe_alarms").paginate().search("MetricAlarms"):
            name, old = alarm["AlarmName"], alarm["StateValue"]
            is_ours = name in self._declared and alarm["Namespace"] in NAMESPACES
            if not is_ours or alarm.get("ExtendedStatistic"):
                continue
            if alarm["MetricName"] == _QUEUE_DEPTH:
                self._measure_queue(Metric.watched_by(alarm))
            created_at, dropped = self._declared[name]
            rule = {**alarm, **dropped}
            new = next_state(rule, old, self._metrics, now=_fast_time(), created_at=created_at)
            if new != old:
                reason = f"{alarm['MetricName']} was evaluated by the local stack"
                cloudwatch.set_alarm_state(AlarmName=name, StateValue=new, StateReason=reason)
                if ALARM in (old, new):
                    self._observer.alarmed(alarm.get("AlarmDescription") or name, new == ALARM)

    def _take_emitted(self) -> None:
        with self._emitted.open("rb") as file:
            file.seek(self._bytes_read)
            lines = [line for line in file if line.endswith(b"\n")]
        self._bytes_read += sum(map(len, lines))
        now = _fast_time()
        for namespace, name, dimensions, value in map(json.loads, lines):
            metric = Metric(namespace, name, frozenset(dimensions.items()))
            self._metrics.put(metric, value, stamped=now, arrives=now)

    def _measure_queue(self, metric: Metric) -> None:
        sqs, now = self._aws.client(services.SQS), _fast_time()
        try:
            url = sqs.get_queue_url(QueueName=dict(metric.dimensions)["QueueName"])["QueueUrl"]
            found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        except Exception as error:
            if "Queue" in (error_code(error) or ""):  # its stack is being destroyed
                return
            raise
        depth = int(found["ApproximateNumberOfMessages"])
        self._metrics.put(metric, depth, stamped=now, arrives=now)

    def _publish_lags(self) -> None:
        """Store lag where `status` reads it. MiniStack has Lambda's other metrics already."""
        with self._lock:
            lags, self._lags = self._lags, {}
        for metric, value in lags.items():
            self._aws.client(services.CLOUDWATCH).put_metric_data(
                Namespace=metric.namespace,
                MetricData=[
                    {
                        "MetricName": metric.name,
                        "Dimensions": [
                            {"Name": n, "Value": v} for n, v in sorted(metric.dimensions)
                        ],
                        "Value": value,
                        "Unit": "Milliseconds",
                    }
                ],
            )


def _fast_time() -> float:
    return time.monotonic() * 60 / SECONDS_IN_A_MINUTE

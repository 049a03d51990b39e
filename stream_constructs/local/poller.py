"""Driving one deployed mapping with the delivery model."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from stream_constructs.follow.stream_reader import Start, StreamReader
from stream_constructs.local.alarms import LocalAlarms
from stream_constructs.local.observer import Observer
from stream_constructs.local.stream_thread import POLL_SECONDS, StreamThread
from stream_constructs.operations.deployed.aws import Aws
from stream_constructs.operations.deployed.invoking import read_reply
from stream_constructs.operations.letters.store import new_letter_key
from stream_constructs.protocol.delivery_rules import UNLIMITED, DeliveryRules
from stream_constructs.protocol.responses import sequence_number_of
from stream_constructs.runtime import Change, NotAStreamEvent, read_changes
from stream_constructs.runtime.change import Record
from stream_constructs.sdk import error_code, services
from stream_constructs.testing.mapping import (
    SHARD_ID,
    FunctionError,
    MappingModel,
    Redeliver,
    Throttled,
)

_TAIL_BYTES = 4096


class Poller(StreamThread):
    """Reads a stream and invokes its function.

    Attributes:
        last_result: What Lambda calls the mapping's `LastProcessingResult`.
    """

    def __init__(
        self,
        aws: Aws,
        name: str,
        mapping: Mapping[str, Any],
        observer: Observer,
        alarms: LocalAlarms,
        is_held_back: Callable[[str], bool],
    ) -> None:
        stream_arn = mapping["EventSourceArn"].partition("/consumer/")[0]
        start = mapping.get("StartingPositionTimestamp")
        position: Start = start.timestamp() if start else mapping["StartingPosition"]
        super().__init__(name, StreamReader(aws.client, stream_arn, position), observer)
        self.last_result = "No records processed"
        self._aws = aws
        self._alarms = alarms
        self._is_held_back = is_held_back
        self.configure(mapping)

    def configure(self, mapping: Mapping[str, Any]) -> None:
        """Take on the settings of a mapping, given as `GetEventSourceMapping` describes it."""
        self._mapping = mapping
        filters = mapping.get("FilterCriteria", {}).get("Filters", [])
        responses = mapping.get("FunctionResponseTypes", [])
        self._model = MappingModel(
            DeliveryRules(
                batch_size=mapping["BatchSize"],
                retry_attempts=mapping.get("MaximumRetryAttempts", UNLIMITED),
                max_record_age=mapping.get("MaximumRecordAgeInSeconds", UNLIMITED),
                bisect_batch_on_error=mapping.get("BisectBatchOnFunctionError", False),
                report_batch_item_failures="ReportBatchItemFailures" in responses,
                parallelization_factor=mapping.get("ParallelizationFactor", 1),
                tumbling_window=mapping.get("TumblingWindowInSeconds", 0),
                patterns=[each["Pattern"] for each in filters],
            ),
            invoke=self._invoke,
            on_failure=self._send_to_destination,
            on_metric=self.report,
            clock=time,
            function_arn=mapping["FunctionArn"],
            stream_arn=mapping["EventSourceArn"],
            filters_unpack=False,
        )
        self.enabled = mapping["Enabled"]

    def report(self, name: str, value: float, stamped: float) -> None:
        """Emit one of Lambda's metrics for this mapping."""
        self._alarms.report(self._mapping, name, value, stamped)

    def handle(self, records: list[Record]) -> None:
        if records and "kinesis" in records[0]:
            self._model.feed(self._as_one_shard(records))
        elif records:
            self._model.feed(records)
        else:
            self._model.close_window(only_if_due=True)

    def _as_one_shard(self, records: list[Record]) -> list[Record]:
        """The model has one shard, and MiniStack numbers the records of all of them together."""
        return [
            record | {"eventSourceARN": self._mapping["EventSourceArn"]}
            for record in sorted(records, key=lambda each: int(sequence_number_of(each)))
        ]

    def _may_invoke(self) -> bool:
        return self.enabled and not self._is_held_back(self._mapping["FunctionArn"])

    def _invoke(self, event: dict[str, Any]) -> Any:
        while not self._may_invoke() and not self.stopping.wait(POLL_SECONDS):
            self.idle_at = time.monotonic()
        if self.stopping.is_set():
            raise InterruptedError("the mapping is gone")
        began = time.time()
        try:
            raw_reply = self._aws.invoker().invoke(
                FunctionName=self._mapping["FunctionArn"], Payload=json.dumps(event), LogType="Tail"
            )
        except Exception as error:
            if error_code(error) == "TooManyRequestsException":
                raise Throttled from error
            raise
        reply = read_reply(raw_reply, event["Records"])
        failed = (
            reply.report.get("parked") or reply.error or reply.succeeded < len(event["Records"])
        )
        if failed and len(reply.log.encode()) >= _TAIL_BYTES:
            reply = replace(reply, log=self._log_since(began) or reply.log)
        self.last_result = "PROBLEM: Function call failed" if reply.error else "OK"
        changes = _changes_in(event)
        self._observer.invoked(self.name, changes, reply)
        if parked := [changes[position] for position in reply.report.get("parked", ())]:
            self._observer.dead_lettered(self.name, parked)
        if reply.report.get("holding") and not reply.succeeded:
            raise Redeliver  # it ended the invocation early for our sake, which costs it no retry
        if reply.error:
            raise FunctionError
        return reply.response

    def _log_since(self, began: float) -> str:
        """Return all that the function has logged, of which a reply carries only the end."""
        function = self._aws.client(services.LAMBDA).get_function_configuration(
            FunctionName=self._mapping["FunctionArn"]
        )
        group = function.get("LoggingConfig", {}).get("LogGroup")
        pages = (
            self._aws.client(services.LOGS)
            .get_paginator("filter_log_events")
            .paginate(
                logGroupName=group or f"/aws/lambda/{function['FunctionName']}",
                startTime=int(began * 1000),
            )
        )
        return "\n".join(pages.search("events[].message"))

    def _send_to_destination(self, failure: dict[str, Any]) -> None:
        arn = self._mapping.get("DestinationConfig", {}).get("OnFailure", {}).get("Destination")
        pointer = json.dumps({name: v for name, v in failure.items() if name != "payload"})
        match (arn or "").split(":"):
            case [_, _, "s3", _, _, bucket]:
                key = new_letter_key(self._mapping["UUID"], SHARD_ID)
                self._aws.client(services.S3).put_object(
                    Bucket=bucket, Key=key, Body=json.dumps(failure)
                )
            case [_, _, "sqs", _, _, queue]:
                sqs = self._aws.client(services.SQS)
                url = sqs.get_queue_url(QueueName=queue)["QueueUrl"]
                sqs.send_message(QueueUrl=url, MessageBody=pointer)
            case [_, _, "sns", *_]:
                self._aws.client(services.SNS).publish(TopicArn=arn, Message=pointer)
        self._observer.dead_lettered(self.name, _changes_in(json.loads(failure["payload"])))


def _changes_in(event: dict[str, Any]) -> list[Change]:
    try:
        return read_changes(event)
    except NotAStreamEvent:
        return []  # a Kinesis stream can carry anything

"""Sending records to a consumer's function, and learning which of them it took."""

import itertools
import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.deployed.replies import (
    EARLIER_FAILED,
    REPORTED,
    Failure,
    Reply,
    read_reply,
)
from stream_constructs.protocol.records import MAX_EVENT_BYTES, text_of
from stream_constructs.runtime import read_changes
from stream_constructs.runtime.bulk import pack
from stream_constructs.runtime.change import Record
from stream_constructs.runtime.deadline import backoff
from stream_constructs.runtime.invocation import OUR_FIELD
from stream_constructs.sdk import error_code

__all__ = ["EARLIER_FAILED", "REPORTED", "Outcomes", "Reply", "Sender", "invoke", "read_reply"]

_THROTTLED_RETRIES = 20  # about 100 seconds

Outcomes = dict[int, Failure | None]
"""What became of some records, by their index. `None` means that the function took it."""


def invoke(
    consumer: Consumer, event: dict[str, Any], before_each: Callable[[], None] = lambda: None
) -> Reply:
    """Call the function once. If this raises, the function may have run, or be running still.

    Args:
        before_each: Called before each request, which it may prevent by raising.
    """
    return _invoke(consumer, json.dumps(event | {OUR_FIELD: {}}), event["Records"], before_each)


def _invoke(
    consumer: Consumer,
    payload: str,
    records: list[Record],
    before_each: Callable[[], None],
    on_throttle: Callable[[], None] = lambda: None,
) -> Reply:
    consumer.refuse_if_relay("the command")
    retries = 0
    while True:
        before_each()
        try:
            raw = consumer.aws.invoker().invoke(
                FunctionName=consumer.function_arn, Payload=payload, LogType="Tail"
            )
        except Exception as error:
            if error_code(error) == "RequestTooLargeException":
                return Reply.of_error("it is too large for Lambda", len(records))
            # Only a throttle proves that the function did not run.
            if error_code(error) != "TooManyRequestsException" or retries == _THROTTLED_RETRIES:
                raise
            on_throttle()
            retries += 1
            time.sleep(backoff(retries))
        else:
            return read_reply(raw, records)


class Sender:
    """Sends one operation's records. It is safe to share between threads.

    A failure does not stop the other records, except later changes to the same item. Whether to
    wait for a sink that may be down is for the caller to decide.

    Args:
        before_each: Called before each request, which it may prevent by raising.
    """

    def __init__(self, consumer: Consumer, before_each: Callable[[], None]) -> None:
        self._consumer = consumer
        self._before_each = before_each
        self.on_throttle: Callable[[], None] = lambda: None

    def send(self, records: list[Record]) -> dict[int, str]:
        """Send records in order, and return why each one that failed did, by its index."""
        return {
            index: failure.cause
            for outcomes in self.send_stepwise(records)
            for index, failure in outcomes.items()
            if failure
        }

    def send_stepwise(self, records: list[Record]) -> Iterator[Outcomes]:
        """Send records in order, and yield what each invocation has decided.

        When a function stops without naming the record at fault, it gets one record, then two,
        then four. So a record fails only alone, and a run of bad ones costs one invocation each.
        """
        item_ids = cache(lambda: [each.item_id for each in read_changes({"Records": records})])
        texts = list(map(text_of, records))  # once, both to measure and to send
        pending = deque(range(len(records)))
        size = most = self._consumer.mapping["BatchSize"]
        while pending:
            batch = next(pack(pending, size, MAX_EVENT_BYTES, lambda index: len(texts[index]) + 1))
            joined = ",".join(texts[index] for index in batch)
            payload = f'{{"{OUR_FIELD}":{{}},"Records":[{joined}]}}'
            sent = [records[index] for index in batch]
            reply = _invoke(self._consumer, payload, sent, self._before_each, self.on_throttle)
            outcomes = _outcomes(reply, batch)
            names_faults = bool(reply.report and outcomes)
            size = 1 if reply.unfinished and not names_faults else min(2 * size, most)

            for _ in batch:
                pending.popleft()
            pending.extendleft(index for index in reversed(batch) if index not in outcomes)
            if blocked := {item_ids()[index] for index in batch if outcomes.get(index)}:
                behind = [index for index in pending if item_ids()[index] in blocked]
                outcomes |= {index: Failure(index, EARLIER_FAILED) for index in behind}
                pending = deque(itertools.filterfalse(outcomes.__contains__, pending))
            yield outcomes


def _outcomes(reply: Reply, batch: list[int]) -> Outcomes:
    failures, unfinished = reply.failures, set(reply.unfinished)
    if len(batch) == 1 and reply.stopped_by:  # it had a whole invocation to itself
        failures, unfinished = [replace(reply.stopped_by, position=0)], set()
    taken: Outcomes = {index: None for at, index in enumerate(batch) if at not in unfinished}
    return taken | {
        batch[each.position]: replace(each, position=batch[each.position]) for each in failures
    }

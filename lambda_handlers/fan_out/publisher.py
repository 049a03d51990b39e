"""Sending a batch of changes to the target."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from lambda_handlers.fan_out.bus import Bus, BusNotFound
from lambda_handlers.fan_out.message import messages_for
from lambda_handlers.fan_out.topic import Topic
from stream_constructs.recipes.fan_out.settings import FanOutSettings
from stream_constructs.runtime import Batch, Change, Kind
from stream_constructs.runtime.bulk import Write, write_all
from stream_constructs.runtime.transient import is_transient
from stream_constructs.sdk import error_code

CONCURRENCY = 32
_MAX_ENTRIES = 10  # in PublishBatch and PutEvents alike
_INSPECTION_SECONDS = 60


class Publisher:
    def __init__(
        self, settings: FanOutSettings, target: Topic | Bus, now: Callable[[], float] = time.time
    ) -> None:
        self._settings = settings
        self._target = target
        self._now = now
        self._inspect_at = 0.0
        self._in_doubt = True

    def publish(self, batch: Batch) -> None:
        if self._now() >= self._inspect_at:
            self._inspect()
        write_all(
            batch,
            self._writes(batch),
            self._target.send,
            max_entries=_MAX_ENTRIES,
            max_bytes=self._target.max_bytes,
            concurrency=CONCURRENCY,
            ordered=self._target.ordered,
        )
        if batch.failure and not is_transient(batch.failure.error):
            self._inspect_at = 0  # the topic's limit may have been lowered

    def _inspect(self) -> None:
        try:
            self._target.inspect()
        except BusNotFound:
            self._in_doubt = True
            raise
        except Exception as error:
            # A refusal does not stop us, since another account's target may allow only publishing.
            if self._in_doubt and (is_transient(error) or not error_code(error)):
                raise
        self._in_doubt = False
        self._inspect_at = self._now() + _INSPECTION_SECONDS

    def _writes(self, batch: Batch) -> Iterator[Write[Any]]:
        for made in batch:
            if change := self._settings.selection.event_of(made):
                write = self._largest_that_fits(change, made.kind)
                yield Write(made, write.entry, write.size)  # a dead letter holds the change whole

    def _largest_that_fits(self, change: Change, table_kind: Kind) -> Write[Any]:
        """If none fits, return the smallest, for the target to refuse."""
        for message in messages_for(change, table_kind, self._settings, self._target.writer):
            if (write := self._target.prepare(change, message)).size <= self._target.max_bytes:
                break
        return write

"""What a function keeps in the dead-letter bucket: letters, and notes on failing changes."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Protocol, TypeVar

from stream_constructs.runtime import failures
from stream_constructs.runtime.change import Change, Record

T = TypeVar("T")

DEAD_LETTER_PREFIX = "aws/lambda/"
"""Where Lambda puts failure records in the bucket, and so where all letters go."""
CAUSE_FIELD = "streamConstructsCause"
TRACEBACK_FIELD = "streamConstructsTraceback"
PARKED_BY_FUNCTION = "ParkedByFunction"
"""Stands where Lambda's own failure records say `RetryAttemptsExhausted`."""

TROUBLE_PREFIX = "trouble/"
"""The only part of the bucket that the function may read or delete."""
NOTE_PREFIX = f"{TROUBLE_PREFIX}changes/"
_STATE_KEY = f"{TROUBLE_PREFIX}state"

_REST_SECONDS = 60


class Store(Protocol):
    """A bucket of JSON documents. Each call ends within seconds."""

    def get(self, key: str) -> Any:
        """Return a document, or `None` if there is none."""

    def put(self, key: str, document: object, *, overwrite: bool = True) -> None: ...

    def update(self, key: str, revise: Callable[[Any], object]) -> None:
        """Store what `revise` makes of a document, unless that is `None`.

        It is called again if another writer gets in between.
        """

    def delete(self, key: str) -> None: ...


def change_id(change: Change) -> str:
    """Return text that is the same each time a stream delivers this change, and for no other."""
    place = [change.raw.get("eventSourceARN"), change.item_id, change.sequence_number]
    return sha256(json.dumps(place).encode()).hexdigest()[:32]


def note_key(change: Change) -> str:
    return NOTE_PREFIX + change_id(change)


class Ledger:
    """No call raises. A bucket that fails is left alone for a minute: a VPC may not reach it.

    A note holds `cause`, `keys`, `since` (when the change first failed), `held` (whether it was
    given the allowance) and `until` (when the note goes stale unless it is written again).
    """

    def __init__(self, open_store: Callable[[], Store | None], now: Callable[[], float]) -> None:
        self._open_store = open_store
        self._now = now
        self._store: Store | None = None
        self._resting_until = 0.0
        self._last_note: tuple[str, dict[str, Any]] | None = None
        self._lock = threading.Lock()

    def park(self, change: Change, record: Record, error: BaseException, function_arn: str) -> bool:
        """Store a letter in the shape of Lambda's own, and tell whether it is safely there."""
        info = "KinesisBatchInfo" if "kinesis" in record else "DDBStreamBatchInfo"
        letter = {
            "version": "1.0",
            "timestamp": datetime.fromtimestamp(self._now(), UTC).isoformat(
                timespec="milliseconds"
            ),
            "requestContext": {"functionArn": function_arn, "condition": PARKED_BY_FUNCTION},
            info: {
                "streamArn": record.get("eventSourceARN"),
                "startSequenceNumber": change.checkpoint,
                "endSequenceNumber": change.checkpoint,
                "batchSize": 1,
            },
            "payload": json.dumps({"Records": [record]}),
            CAUSE_FIELD: failures.cause_of(error),
            TRACEBACK_FIELD: failures.traceback_of(error),
        }
        # Named for the change, so that one which is parked again makes no second letter.
        key = f"{DEAD_LETTER_PREFIX}function/{change_id(change)}"
        return self._use(lambda store: store.put(key, letter, overwrite=False))[0]

    def read_note(self, change: Change) -> dict[str, Any] | None:
        key = note_key(change)
        if self._last_note and self._last_note[0] == key:
            return self._last_note[1]
        note = self._use(lambda store: store.get(key))[1]
        readable = isinstance(note, dict) and isinstance(note.get("since"), int | float)
        return note if readable else None

    def write_note(
        self, change: Change, error: BaseException, *, since: float, held: bool, for_seconds: float
    ) -> None:
        """Say that a change is failing, and will be for some seconds more."""
        key, needed_until = note_key(change), self._now() + for_seconds
        last = self._last_note
        if last and last[0] == key and last[1]["held"] == held and last[1]["until"] > needed_until:
            return
        note = {
            "cause": failures.cause_of(error),
            "keys": change.keys.raw,
            "since": since,
            "held": held,
            "until": needed_until + _REST_SECONDS,
        }
        self._last_note = key, note
        self._use(lambda store: store.put(key, note))

    def clear_note(self, change: Change) -> None:
        self._last_note = None
        self._use(lambda store: store.delete(note_key(change)))

    def read_state(self) -> Any:
        return self._use(lambda store: store.get(_STATE_KEY))[1]

    def update_state(self, revise: Callable[[Any], object]) -> None:
        self._use(lambda store: store.update(_STATE_KEY, revise))

    def _use(self, call: Callable[[Store], T]) -> tuple[bool, T | None]:
        with self._lock:
            if self._now() < self._resting_until:
                return False, None
            try:
                self._store = self._store or self._open_store()
                return (True, call(self._store)) if self._store else (False, None)
            except Exception as error:
                self._resting_until = self._now() + _REST_SECONDS
                failures.log(failures.NO_BUCKET, error, None, whole=False)
                return False, None

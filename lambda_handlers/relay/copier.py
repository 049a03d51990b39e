"""Putting a batch of changes into the stream."""

from __future__ import annotations

from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from lambda_handlers.relay.doubts import Doubts
from stream_constructs.protocol.relay import LATE_PUT_SECONDS, RelaySettings
from stream_constructs.runtime import Batch, Change, Origin, TransientError, each_batch
from stream_constructs.runtime.bulk import Write, rejection, write_all
from stream_constructs.runtime.deadline import Deadline
from stream_constructs.runtime.errors import OutOfTime
from stream_constructs.runtime.invocation import OUR_FIELD
from stream_constructs.runtime.relayed import to_data
from stream_constructs.runtime.surroundings import Surroundings

if TYPE_CHECKING:
    from types_boto3_kinesis import KinesisClient
    from types_boto3_kinesis.type_defs import PutRecordsRequestEntryTypeDef

    Put = tuple[Change, PutRecordsRequestEntryTypeDef]

CONCURRENCY = 16

_MAX_RECORDS = 500
_MAX_REQUEST_BYTES = 1024 * 1024  # a tenth of the limit, so that a big batch's requests overlap
_RECHECK_SECONDS = 60
# Time for a put to time out, for the wait that follows, and for the runtime to checkpoint.
_NEEDED_FOR_A_PUT_MS = (10 + LATE_PUT_SECONDS + 10) * 1000


class NotLive(Exception):
    """An old change or a snapshot would bury newer data in every consumer."""


class Copier:
    def __init__(self, settings: RelaySettings, kinesis: KinesisClient) -> None:
        self._arn = settings.stream_arn
        self._kinesis = kinesis
        self._recheck_at = 0.0

    def handle(self, event: Any, context: Any) -> dict[str, Any]:
        if isinstance(event, dict) and OUR_FIELD in event:
            raise NotLive("a relay takes only live changes; send these to its consumers")
        clock = Surroundings.of(context).clock
        doubts, deadline = Doubts(clock), Deadline(context)

        def send(puts: list[Put]) -> dict[int, Exception]:
            changes = [change for change, _ in puts]
            doubts.wait_before(changes)
            if deadline.remaining_ms() < _NEEDED_FOR_A_PUT_MS:
                raise OutOfTime("no time is left to wait for a put that might land late")
            try:
                return self._put([entry for _, entry in puts])
            except BaseException as error:
                doubts.note(changes, error)
                raise

        def copy(batch: Batch) -> None:
            if any(change.origin is not Origin.LIVE for change in batch):
                raise NotLive("a relay takes only live changes; send this one to its consumers")
            self._check_stream(clock.time())
            write_all(
                batch,
                map(_write_for, batch),
                send,
                max_entries=_MAX_RECORDS,
                max_bytes=_MAX_REQUEST_BYTES,
                concurrency=CONCURRENCY,
                ordered=True,  # PutRecords keeps no order, even within one request
                send_early=True,
            )

        try:
            return each_batch(copy)(event, context)
        finally:
            # The next batch may run in another environment, which knows nothing of these.
            doubts.wait_for_all()

    def _put(self, entries: list[PutRecordsRequestEntryTypeDef]) -> dict[int, Exception]:
        results = self._kinesis.put_records(StreamARN=self._arn, Records=entries)["Records"]
        return {
            index: rejection(result["ErrorCode"], result.get("ErrorMessage", ""))
            for index, result in enumerate(results)
            if result.get("ErrorCode")
        }

    def _check_stream(self, now: float) -> None:
        # The setting can be changed at any time, outside the stack.
        if now < self._recheck_at:
            return
        summary = self._kinesis.describe_stream_summary(StreamARN=self._arn)
        if dict(summary["StreamDescriptionSummary"]).get("RecordDistributionStrategy") == "AUTO":
            raise TransientError(
                f"{self._arn} ignores partition keys, which would reorder each item's changes; "
                "set its RecordDistributionStrategy to USER_PARTITION_KEY"
            )
        self._recheck_at = now + _RECHECK_SECONDS


def _write_for(change: Change) -> Write[Put]:
    data = to_data(change.raw)
    # Hashed, since an item's keys may be too long for one, and Kinesis does not encrypt it.
    key = blake2b(change.item_id.encode(), digest_size=16).hexdigest()
    return Write(change, (change, {"Data": data, "PartitionKey": key}), len(data) + len(key))

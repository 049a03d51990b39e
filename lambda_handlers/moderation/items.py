"""Reading items as they are now, and writing a verdict only onto what was read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from lambda_handlers.moderation.case import Case, Verdict
from stream_constructs.recipes.moderation.settings import ModerationSettings
from stream_constructs.runtime import Batch, Image, verdicts
from stream_constructs.runtime.bulk import Write, write_all
from stream_constructs.runtime.values import encode
from stream_constructs.runtime.verdicts import Status
from stream_constructs.sdk import MAX_KEYS_IN_A_READ, batch_get, error_code

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

CONCURRENCY = 32


class NoRoomForVerdict(Exception):
    """The item is too near DynamoDB's size limit."""


class ModeratedItems:
    def __init__(self, settings: ModerationSettings, dynamodb: DynamoDBClient) -> None:
        self._settings = settings
        self._dynamodb = dynamodb

    def read(self, batch: Batch, cases: list[Case]) -> None:
        """Fill in each case's `item`."""
        reads = [Write(case.change, case) for case in cases]
        write_all(batch, reads, self._read, max_entries=MAX_KEYS_IN_A_READ)

    def write(self, batch: Batch, rulings: Iterable[tuple[Case, Verdict]]) -> None:
        tasks = [(ruling[0].change, ruling) for ruling in rulings]
        batch.run(self._write, tasks, concurrency=CONCURRENCY)

    def _read(self, cases: list[Case]) -> dict[int, Exception]:
        # Whole, since `where` and another consumer's verdict may rest on any attribute.
        keys = [case.change.keys.raw for case in cases]
        found, unread = batch_get(self._dynamodb, self._settings.table, keys)
        for index, item in found.items():
            cases[index].item = Image(item or {})
        return unread

    def _write(self, ruling: tuple[Case, Verdict]) -> None:
        case, verdict = ruling
        status = verdicts.stated_status(verdict)
        try:
            self._update(case, verdict, status)
        except Exception as error:
            if error_code(error) != "ValidationException" or "size" not in str(error).lower():
                raise
            # Or filling an item up would keep a stale approval on it.
            shown = case.item.get(self._settings.status_attribute)
            if shown == Status.APPROVED != status and case.item.get(
                self._settings.verdict_attribute
            ):
                self._update(case, None, Status.NEEDS_REVIEW.value)
            raise NoRoomForVerdict(
                f"the item is too near 400 KB to take a verdict; shrink it ({error})"
            ) from error

    def _update(self, case: Case, verdict: Verdict | None, status: object) -> None:
        settings = self._settings
        request = verdicts.verdict_update(
            case.item.raw,
            list(case.change.keys),
            settings.attributes,
            settings.verdict_attribute,
            encode(verdict),
            encode(status),
        )
        try:
            self._dynamodb.update_item(TableName=settings.table, **request)
        except Exception as error:
            # Whatever changed the item is on the stream, and gets a turn of its own.
            if error_code(error) != "ConditionalCheckFailedException":
                raise

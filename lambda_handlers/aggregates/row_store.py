"""Reading rows, and replacing them on condition that nobody else has since."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from lambda_handlers.aggregates.rows import (
    FORMAT,
    PENDING,
    PENDING_FORMAT,
    Contribution,
    Totals,
    pending_in,
)
from stream_constructs.protocol.mirror_reader import Unreadable
from stream_constructs.recipes.aggregates.settings import (
    CONTRIBUTIONS_KEY,
    TOTALS_KEY,
    AggregatesSettings,
)
from stream_constructs.runtime import Batch, Change, TransientError
from stream_constructs.runtime.bulk import Rejected, Write, write_all
from stream_constructs.runtime.values import Item
from stream_constructs.sdk import MAX_KEYS_IN_A_READ

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

CONCURRENCY = 32
MAX_ACTIONS = 100


@dataclass(frozen=True, eq=False)  # hashed by identity, since it is part of every `Place`
class Table:
    """One of the two tables, and the formats of row that this release knows there."""

    name: str
    key: str
    formats: tuple[str, ...]
    parse: Callable[[Item], object]

    def refusal(self, row: Item | None) -> Rejected | None:
        """Return the error for a row that must be left alone."""
        if row is None:
            return None
        return self._foreign(row) or (self.damage() if self._is_malformed(row) else None)

    def is_damaged(self, row: Item | None) -> bool:
        """Tell `verify` whether no release wrote a row so. One of a later release ends the job."""
        if row and (refusal := self._foreign(row)):
            raise Unreadable(str(refusal))
        return row is not None and self._is_malformed(row)

    def damage(self) -> Rejected:
        return Rejected(
            f"{self.name} does not hold what its items added to it, so something else has written "
            "there; run verify --repair, then redrive"
        )

    def _foreign(self, row: Item) -> Rejected | None:
        if row.get("format", {}).get("N") in (None, *self.formats):
            return None
        return Rejected(
            f"the row in {self.name} is not in format {' or '.join(self.formats)}; "
            "deploy the release of stream-constructs that wrote it"
        )

    def _is_malformed(self, row: Item) -> bool:
        try:
            self.parse(row)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return True
        return "N" not in row.get("format", {})


Place = tuple[Table, str]
Rows = dict[Place, Item | None]
"""`None` is a row that was looked for and does not exist."""


class Overtaken(TransientError):
    """Another shard or a backfill wrote a row after it was read, or is writing it now."""


class Crowded(Overtaken):
    """That row was a group's, and no item's."""


class RowStore:
    def __init__(self, settings: AggregatesSettings, dynamodb: DynamoDBClient) -> None:
        self.dynamodb = dynamodb
        self.totals = Table(settings.totals_table, TOTALS_KEY, (str(FORMAT),), Totals.from_row)
        self.contributions = Table(
            settings.contributions_table,
            CONTRIBUTIONS_KEY,
            (str(FORMAT), str(PENDING_FORMAT)),
            lambda row: (Contribution.from_row(row), pending_in(row)),
        )

    def read(self, batch: Batch, places: Mapping[Place, Change]) -> Rows:
        """Read rows. For one that cannot be read, the change that needs it is failed."""
        rows: Rows = {}
        write_all(
            batch,
            [Write(change, place) for place, change in places.items()],
            lambda some: self._get(some, rows),
            max_entries=MAX_KEYS_IN_A_READ,
            concurrency=CONCURRENCY,
            # That one table answers says nothing of the other.
            step=(self, any(table is self.totals for table, _ in places)),
        )
        return rows

    def fetch(self, places: Iterable[Place]) -> Rows:
        """Read rows for a command, which asks again after a transient error."""
        rows: Rows = {}
        left = list(dict.fromkeys(places))
        while left:
            some, left = left[:MAX_KEYS_IN_A_READ], left[MAX_KEYS_IN_A_READ:]
            errors = self._get(some, rows)
            if len(errors) == len(some):
                raise errors[0]
            left += (some[index] for index in errors)
        return rows

    def scan(
        self, table: Table, after: str | None, **options: int
    ) -> tuple[list[Item], str | None]:
        """Return a page of rows, and the key after which to go on, if any."""
        request: Any = {"TableName": table.name, "ConsistentRead": True, **options}
        if after is not None:
            request["ExclusiveStartKey"] = {table.key: {"S": after}}
        page: Any = self.dynamodb.scan(**request)
        last = page.get("LastEvaluatedKey")
        return page["Items"], last[table.key]["S"] if last else None

    def _get(self, places: list[Place], rows: Rows) -> dict[int, Exception]:
        """Add to `rows` with one request. Return an error, by index, for each that it left out."""
        wanted: dict[str, Any] = {}
        for table, key in places:
            if table.name not in wanted:
                wanted[table.name] = {"Keys": [], "ConsistentRead": True}
            wanted[table.name]["Keys"].append({table.key: {"S": key}})
        response: Any = self.dynamodb.batch_get_item(RequestItems=wanted)
        found: Rows = dict.fromkeys(places)
        for table in (self.totals, self.contributions):
            for row in response.get("Responses", {}).get(table.name, ()):
                found[table, row[table.key]["S"]] = row
            for key in response.get("UnprocessedKeys", {}).get(table.name, {}).get("Keys", ()):
                del found[table, key[table.key]["S"]]
        rows.update(found)
        return {
            index: TransientError("DynamoDB left the key unprocessed")
            for index, place in enumerate(places)
            if place not in found
        }

    def commit(self, changed: Rows, read: Rows) -> None:
        """Replace or delete rows, all or none, if each is still as it was read.

        Afterwards `read` holds the rows as they now are.
        """
        # Random, since a counter would start again when a row is deleted and comes back.
        revision = {"S": os.urandom(12).hex()}
        actions, written = [], Rows()
        for place, row in changed.items():
            table, key = place
            action = _if_unchanged(table, read[place])
            if row is None:
                written[place], action["Key"] = None, {table.key: {"S": key}}
                actions.append({"Delete": action})
            else:
                format = {"N": str(PENDING_FORMAT if PENDING in row else FORMAT)}
                stamp = {table.key: {"S": key}, "format": format, "revision": revision}
                written[place] = action["Item"] = row | stamp
                actions.append({"Put": action})
        try:
            self.dynamodb.transact_write_items(TransactItems=cast("Any", actions))
        except Exception as error:
            reasons = (getattr(error, "response", None) or {}).get("CancellationReasons", ())
            lost = {
                table
                for (table, _), reason in zip(changed, reasons, strict=False)
                if reason.get("Code") in ("ConditionalCheckFailed", "TransactionConflict")
            }
            if lost == {self.totals}:
                raise Crowded("another writer changed the same group") from error
            if lost:
                raise Overtaken("another writer changed the same item") from error
            raise
        read.update(written)


def _if_unchanged(table: Table, row: Item | None) -> dict[str, Any]:
    revision = row and row.get("revision")
    action: dict[str, Any] = {
        "TableName": table.name,
        "ExpressionAttributeNames": {"#r": "revision"},
        "ConditionExpression": "#r = :r" if revision else "attribute_not_exists(#r)",
    }
    if revision:
        action["ExpressionAttributeValues"] = {":r": revision}
    return action

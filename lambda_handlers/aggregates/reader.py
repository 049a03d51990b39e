"""Reading the two tables for `verify`. An item's entry is its contribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lambda_handlers.aggregates.definition import Definition
from lambda_handlers.aggregates.recount import Auditor
from lambda_handlers.aggregates.row_store import RowStore
from lambda_handlers.aggregates.rows import Contribution, item_key
from stream_constructs.protocol.mirror_reader import (
    AuditProgress,
    MirrorAudit,
    MirrorLayout,
    MirrorPage,
    MirrorReader,
    MirrorScan,
)
from stream_constructs.recipes.aggregates.settings import CONTRIBUTIONS_KEY, AggregatesSettings
from stream_constructs.runtime import Image
from stream_constructs.runtime.values import Item

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

_ROWS_IN_A_SEGMENT, _MOST_SEGMENTS = 100_000, 1_000


class TotalsReader(MirrorReader):
    def __init__(self, settings: AggregatesSettings, dynamodb: DynamoDBClient) -> None:
        self._settings = settings
        self._store = RowStore(settings, dynamodb)
        self._table = self._store.contributions

    def layout(self) -> MirrorLayout:
        described = self._store.dynamodb.describe_table(TableName=self._table.name)["Table"]
        segments = min(described.get("ItemCount", 0) // _ROWS_IN_A_SEGMENT + 1, _MOST_SEGMENTS)
        return MirrorLayout(segments=segments, derives=True)

    def expected(self, items: Sequence[Image]) -> Sequence[object]:
        definition = Definition(self._settings)
        return [definition.contribution_of(item.raw)[0] for item in items]

    def read(self, keys: Sequence[Image]) -> Sequence[object]:
        places = [(self._table, item_key(each.raw)) for each in keys]
        rows = self._store.fetch(places)
        sound = {place: row for place, row in rows.items() if not self._table.is_damaged(row)}
        return [Contribution.from_row(sound.get(place)) for place in places]

    def scan(self, scan: MirrorScan) -> MirrorPage:
        rows, after = self._store.scan(
            self._table,
            scan.start,
            Segment=scan.segment,
            TotalSegments=scan.segments,
            Limit=scan.limit,
        )
        return MirrorPage(list(map(_keys_of, rows)), after)

    def audit(self, audit: MirrorAudit) -> AuditProgress:
        return Auditor(self._store, audit.repair).advance(audit.start, audit.limit)


def _keys_of(row: Item) -> Item | None:
    keys: Item | None = row.get("keys", {}).get("M")
    return (
        keys if keys and "group" in row and item_key(keys) == row[CONTRIBUTIONS_KEY]["S"] else None
    )

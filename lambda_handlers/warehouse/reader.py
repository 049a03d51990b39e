"""Reading the warehouse's rows for `verify`.

PostgreSQL digests both what a row holds and what it should, so the two are spelled alike. The
Data API could not return a row of over 64 KB anyway.
"""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from lambda_handlers.warehouse.conversion import from_stored, to_line
from lambda_handlers.warehouse.database import Database, StatementFailed, pack_rows
from lambda_handlers.warehouse.records import row_id
from lambda_handlers.warehouse.sql import LIST_COLUMNS, Statements
from lambda_handlers.warehouse.transform import column_values
from stream_constructs.protocol.mirror_reader import (
    MirrorLayout,
    MirrorPage,
    MirrorReader,
    MirrorScan,
    Unreadable,
)
from stream_constructs.recipes.warehouse.settings import STORAGE_SUFFIX, LoadSettings
from stream_constructs.runtime import Image
from stream_constructs.runtime.values import Item

_SEGMENTS = 16
_ID_PREFIXES = 16**4


class RowReader(MirrorReader):
    def __init__(self, database: Database, settings: LoadSettings) -> None:
        self._database = database
        self._settings = settings
        types = {name: column_type for name, column_type, _ in settings.columns}
        self._sql = Statements(settings.schema, settings.table, types)

    def layout(self) -> MirrorLayout:
        return MirrorLayout(segments=_SEGMENTS)

    def expected(self, items: Sequence[Image]) -> Sequence[object]:
        rows = (to_line(column_values(item.raw, self._settings.columns)) for item in items)
        return [
            digest
            for some in pack_rows(rows)
            for (digest,) in self._database.execute_with_rows(self._sql.digest_given(), some)
        ]

    def read(self, keys: Sequence[Image]) -> Sequence[object]:
        ids, found = [row_id(each.raw) for each in keys], []
        if present := self._present_columns():
            found = self._query(self._sql.digest_stored(present), ids=json.dumps(ids))
        digests = {row[0]: row[1] for row in found}
        return list(map(digests.get, ids))

    def scan(self, scan: MirrorScan) -> MirrorPage:
        if not self._present_columns():
            return MirrorPage([])
        rows = self._query(
            self._sql.list_keys(),
            after=scan.start or _first_id(scan.segment, scan.segments),
            before=_first_id(scan.segment + 1, scan.segments),
            most=str(scan.limit),
        )
        keys = [_keys_of(id, stored, scan) for id, stored in rows]
        return MirrorPage(keys, rows[-1][0] if rows else None)

    def _present_columns(self) -> set[str]:
        """The loader makes the table, and adds a column, only when it next has a file."""
        settings = self._settings
        found = self._query(
            LIST_COLUMNS, schema=settings.schema, relation=settings.table + STORAGE_SUFFIX
        )
        return {name for name, *_ in found}

    def _query(self, sql: str, **parameters: str) -> list[list[Any]]:
        try:
            return self._database.execute(sql, **parameters)
        except StatementFailed as error:  # no item was in it for PostgreSQL to quote
            raise Unreadable(str(error)) from None


def _first_id(segment: int, segments: int) -> str:
    """Return text that sorts just before a segment's IDs, which are hexadecimal."""
    return f"{_ID_PREFIXES * segment // segments:04x}" if segment < segments else "g"


def _keys_of(id: str, stored: str, scan: MirrorScan) -> Item | None:
    """Return a row's keys, if they are the table's and give its ID."""
    values = json.loads(from_stored(stored), parse_float=Decimal)
    if not (isinstance(values, dict) and values.keys() == scan.key_types.keys()):
        return None
    keys = scan.keys_from(values)
    return keys if keys and row_id(keys) == id else None

"""The PostgreSQL table: made and extended when need be, and merged into."""

from collections.abc import Sequence
from typing import NamedTuple

from lambda_handlers.warehouse.database import Database, StatementFailed
from lambda_handlers.warehouse.sql import LIST_COLUMNS, Statements
from stream_constructs.recipes.warehouse.settings import OWN_COLUMNS, STORAGE_SUFFIX, LoadSettings
from stream_constructs.runtime import TransientError

# IF NOT EXISTS does not see what another loader is creating at the same moment.
_LOST_THE_RACE = ("23505", "42P07", "42710")
_TABLE_OR_COLUMN_GONE = ("42P01", "42703")
_BAD_DATA = ("22", "23", "54", "P0")  # a value, a constraint, a size limit, a trigger
_USUAL_NAMES = {"int8": "bigint", "bool": "boolean"}


class WrongTable(Exception):
    """What is in the database contradicts the recipe's options."""


class RowsRefused(Exception):
    """The database would not take some rows, though it may take others."""


class _Column(NamedTuple):
    type: str
    generated: bool


class PostgresTable:
    def __init__(self, database: Database, settings: LoadSettings) -> None:
        self._database = database
        self._schema = settings.schema
        self._view_name = settings.table
        self._name = settings.table + STORAGE_SUFFIX
        self._types = {name: column_type for name, column_type, _ in settings.columns}
        self._sql = Statements(settings.schema, settings.table, self._types)
        self._merge: str | None = None

    def merge(self, rows: Sequence[bytes]) -> None:
        """Apply those of the rows that are newer than the table's, all or none."""
        self._merge = self._merge or self._prepare()
        try:
            self._database.execute_with_rows(self._merge, rows)
        except StatementFailed as error:
            if error.state in _TABLE_OR_COLUMN_GONE:
                self._merge = None
                raise TransientError(str(error)) from None
            if error.state.startswith(_BAD_DATA):
                raise RowsRefused(str(error)) from None
            raise

    def _prepare(self) -> str:
        # Looking first matters: even DDL that changes nothing queues behind a long query, and
        # every later query queues behind it.
        shown, present = self._columns_of(self._view_name), self._columns_of(self._name)
        self._check(shown, present)
        if not present:
            self._define(self._sql.create_table())
        elif self._types.keys() - present.keys():
            self._define(self._sql.add_columns())
        if self._types.keys() - shown.keys():
            self._define(self._sql.create_view())
        loaded = self._types.keys() | OWN_COLUMNS.keys()
        return self._sql.merge(
            [name for name, column in present.items() if not (name in loaded or column.generated)]
        )

    def _check(self, shown: dict[str, _Column], present: dict[str, _Column]) -> None:
        for relation, columns in (self._view_name, shown), (self._name, present):
            if columns and OWN_COLUMNS.keys() - columns.keys():
                raise WrongTable(
                    f"{relation} already exists, and this recipe did not make it; "
                    "choose another name for table"
                )
        for name, wanted in self._types.items():
            if name in present and present[name].type != wanted:
                raise WrongTable(
                    f"column {name!r} of {self._name} is {present[name].type}, not {wanted}; "
                    "give the new type a new column name"
                )

    def _columns_of(self, relation: str) -> dict[str, _Column]:
        found = self._database.execute(LIST_COLUMNS, schema=self._schema, relation=relation)
        return {
            name: _Column(_USUAL_NAMES.get(column_type, column_type), generated)
            for name, column_type, generated in found
        }

    def _define(self, sql: str) -> None:
        try:
            self._database.execute(sql)
        except StatementFailed as error:
            if error.state in _LOST_THE_RACE:
                raise TransientError(str(error)) from None
            raise

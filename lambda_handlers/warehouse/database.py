"""Running a statement through the Data API, and telling its failures apart."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from stream_constructs.recipes.warehouse.settings import LoadSettings
from stream_constructs.runtime import TransientError
from stream_constructs.runtime.bulk import pack
from stream_constructs.runtime.transient import is_transient
from stream_constructs.sdk import error_code

if TYPE_CHECKING:
    from types_boto3_rds_data import RDSDataServiceClient

# Small enough for a waking cluster to finish well within the Data API's 45 seconds.
_STATEMENT_ROWS = 2000
_STATEMENT_BYTES = 1024 * 1024

_SQL_STATE = re.compile(r"SQLState: (\w{5})\s*$")

# Classes of SQLSTATE: https://www.postgresql.org/docs/current/errcodes-appendix.html
# A lost connection, a deadlock, a lack of resources, a lock, a restart, and a failover's reader.
_TRANSIENT_STATES = ("08", "40", "53", "55P03", "57", "25006")
_SQL_ERRORS = ("DatabaseErrorException", "BadRequestException")


class StatementFailed(Exception):
    """PostgreSQL refused a statement.

    Attributes:
        state: The SQLSTATE, or empty if the Data API gave none.
    """

    def __init__(self, state: str, message: str) -> None:
        super().__init__(message)
        self.state = state


class Database:
    """Each statement commits by itself, so a loader that dies leaves no lock behind."""

    def __init__(self, data_api: RDSDataServiceClient, settings: LoadSettings) -> None:
        self._data_api = data_api
        self._settings = settings

    def execute_with_rows(self, sql: str, rows: Sequence[bytes]) -> list[list[Any]]:
        """Run a statement that takes lines of JSON as the array `:rows`."""
        return self.execute(sql, rows=f"[{b','.join(rows).decode()}]")

    def execute(self, sql: str, **parameters: str) -> list[list[Any]]:
        """Run a statement. If it has items in `rows`, its errors leave out PostgreSQL's words."""
        try:
            response = self._data_api.execute_statement(
                resourceArn=self._settings.cluster_arn,
                secretArn=self._settings.secret_arn,
                database=self._settings.database,
                sql=sql,
                parameters=[
                    {"name": name, "value": {"stringValue": value}}
                    for name, value in parameters.items()
                ],
            )
        except Exception as error:
            code = error_code(error)
            if code == "StatementTimeoutException":
                raise TransientError("the Data API cancelled a slow statement") from None
            if code in _SQL_ERRORS and not is_transient(error):
                raise _classify(code, str(error), may_quote_items="rows" in parameters) from None
            raise
        return [
            [value for field in record for value in field.values()]
            for record in response.get("records", [])
        ]


def pack_rows(rows: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Cut rows into statements. One that is too big for any stands alone."""
    return pack(rows, _STATEMENT_ROWS, _STATEMENT_BYTES, request_size)


def request_size(row: bytes) -> int:
    """Return the row's size once it is a string inside a JSON request."""
    return len(row) + row.count(b'"') + row.count(b"\\") + 2


def _classify(code: str, message: str, *, may_quote_items: bool) -> Exception:
    state = match[1] if (match := _SQL_STATE.search(message)) else ""
    if may_quote_items:  # with any SQLSTATE, since a trigger can raise what it likes
        message = f"{code}, SQLSTATE {state or 'unknown'}; the cluster's log has the details"
    if state.startswith(_TRANSIENT_STATES):
        return TransientError(message)
    return StatementFailed(state, message)

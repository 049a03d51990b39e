"""The one row that says which contributions may hold pending totals, and whose turn it is.

With it, whoever publishes next does so for everyone, a writer that crashed included. It is never
part of a transaction, so it conflicts with none. No sum depends on it: a stale notice costs a read,
a lost one leaves the work to the retry of its batch, and two who publish at once only collide.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from lambda_handlers.aggregates.row_store import Place, RowStore
from lambda_handlers.aggregates.rows import PENDING_FORMAT
from stream_constructs.runtime.values import AttributeValue, Item
from stream_constructs.sdk import error_code

KEY = "noticeboard"

_TURN, _QUIET = "turn", "quiet"
_LONGEST_INVOCATION_SECONDS = 900
_MOST_NOTICES = 2_000  # 150 KB, which leaves room in the row's 400 KB for the batches under way
_NAMES_IN_AN_UPDATE = 200  # an expression may have 4 KB


class Noticeboard:
    def __init__(self, store: RowStore) -> None:
        self._dynamodb = store.dynamodb
        self._table = store.contributions
        self.place: Place = (self._table, KEY)

    def notices(self, row: Item | None) -> list[Place]:
        """Return the places that the row names, oldest first."""
        return [(self._table, key) for _, key in sorted(self._posted(row))]

    def abandoned(self, row: Item | None) -> list[Place]:
        """Return those whose writers can no longer be running."""
        limit = time.time() - _LONGEST_INVOCATION_SECONDS
        return [(self._table, key) for at, key in self._posted(row) if at < limit]

    def is_full(self, row: Item | None) -> bool:
        """Differences that a damaged group cannot take keep their notices until it is repaired."""
        return len(row or ()) > _MOST_NOTICES

    def post(self, places: Sequence[Place]) -> None:
        values = {":now": {"N": f"{time.time():.3f}"}, ":format": {"N": str(PENDING_FORMAT)}}
        for names in _placeholders([key for _, key in places]):
            assignments = ", ".join(f"{name} = :now" for name in names)
            self._update(
                UpdateExpression=f"SET #format = :format, {assignments}",
                ExpressionAttributeNames=names | {"#format": "format"},
                ExpressionAttributeValues=values,
            )

    def turn(self, row: Item | None) -> AttributeValue | None:
        """Return what marks the present turn to publish, if anyone has one."""
        return (row or {}).get(_TURN)

    def take_turn(self, after: AttributeValue | None) -> bool:
        """Take the turn if it is free, or still the given one."""
        values = {":mine": {"S": os.urandom(8).hex()}} | ({":after": after} if after else {})
        try:
            self._update(
                UpdateExpression="SET #turn = :mine",
                ConditionExpression="attribute_not_exists(#turn)"
                + (" OR #turn = :after" if after else ""),
                ExpressionAttributeNames={"#turn": _TURN},
                ExpressionAttributeValues=values,
            )
        except Exception as error:
            if error_code(error) != "ConditionalCheckFailedException":
                raise
            return False
        return True

    def take_down(self, places: Sequence[Place], *, turn: bool) -> None:
        """What stays up does no harm, so this does not fail."""
        with suppress(Exception):
            for names in _placeholders([*([_TURN] if turn else []), *(key for _, key in places)]):
                self._update(
                    UpdateExpression=f"REMOVE {', '.join(names)}", ExpressionAttributeNames=names
                )

    def asks_for_quiet(self, row: Item | None) -> bool:
        """Tell whether an audit wants writers to wait."""
        return time.time() < float((row or {}).get(_QUIET, {}).get("N", 0))

    @contextmanager
    def quiet(self, seconds: float) -> Iterator[None]:
        """Ask writers to begin no batch meanwhile, for at most so long."""
        names = {"#quiet": _QUIET}
        self._update(
            UpdateExpression="SET #quiet = :until",
            ExpressionAttributeNames=names,
            ExpressionAttributeValues={":until": {"N": f"{time.time() + seconds:.3f}"}},
        )
        try:
            yield
        finally:
            with suppress(Exception):
                self._update(UpdateExpression="REMOVE #quiet", ExpressionAttributeNames=names)

    def _update(self, **request: Any) -> None:
        key = {self._table.key: {"S": KEY}}
        self._dynamodb.update_item(TableName=self._table.name, Key=key, **request)

    def _posted(self, row: Item | None) -> list[tuple[float, str]]:
        row = row or {}
        keys = row.keys() - {self._table.key, "format", _TURN, _QUIET}
        return [(float(row[key]["N"]), key) for key in keys if "N" in row[key]]


def _placeholders(names: list[str]) -> Iterator[dict[str, str]]:
    for start in range(0, len(names), _NAMES_IN_AN_UPDATE):
        some = names[start : start + _NAMES_IN_AN_UPDATE]
        yield {f"#n{number}": name for number, name in enumerate(some)}

"""What the two tables hold. Later releases must read these rows: see docs/recipes/aggregates.md."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Context, Decimal, Inexact
from typing import Any, Literal, NamedTuple, Self

from stream_constructs.runtime.values import (
    AttributeValue,
    Item,
    canonical,
    encode,
    item_id,
    plain_number,
)

FORMAT = 1
PENDING_FORMAT = 2
"""That of a row with pending totals. Release 0.1.0 would overlook them, so it must refuse it."""
PENDING = "pending"

_MAX_KEY_BYTES = 2048
# Python's default rounds at 28 digits. DynamoDB's numbers span about 300 decimal places.
_EXACT = Context(prec=400, traps=[Inexact])
_DYNAMODB = Context(prec=38, traps=[])
_ZERO = Decimal(0)

_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Contribution(NamedTuple):
    """What one item adds to one group."""

    group: str
    sums: Mapping[str, Decimal]

    @classmethod
    def from_row(cls, row: Item | None) -> Self | None:
        """An item that is gone keeps a row, with no group, while that has pending totals."""
        return cls(row["group"]["S"], _numbers(row["sums"])) if row and "group" in row else None

    def to_row(self) -> Item:
        sums = {name: {"N": str(number)} for name, number in self.sums.items()}
        return {"group": {"S": self.group}, "sums": {"M": sums}}


@dataclass(slots=True)
class Totals:
    """One group's totals, or a difference to add to them.

    Attributes:
        values: The attributes that its items share. A difference that only takes away has none.
        summed: For each sum, how many items have a number in it.
    """

    values: Item = field(default_factory=dict)
    count: int = 0
    sums: dict[str, Decimal] = field(default_factory=dict)
    summed: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_row(cls, row: Item | None) -> Self:
        if row is None:
            return cls()
        summed = {name: int(n) for name, n in _numbers(row["summed"]).items()}
        return cls(row["values"]["M"], int(row["count"]["N"]), _numbers(row["sums"]), summed)

    @classmethod
    def from_json(cls, document: list[Any]) -> Self:
        values, count, sums, summed = document
        return cls(values, count, {name: Decimal(text) for name, text in sums.items()}, summed)

    def to_json(self) -> list[Any]:
        return [self.values, self.count, {n: str(s) for n, s in self.sums.items()}, self.summed]

    def to_row(self) -> Item | None:
        """A group with no items has no row."""
        if not self.count:
            return None
        summed = {name: count for name, count in self.summed.items() if count}
        return {
            "values": {"M": self.values},
            "count": {"N": str(self.count)},
            "sums": {"M": {name: _stored_number(self.sums.get(name, _ZERO)) for name in summed}},
            "summed": {"M": {name: {"N": str(count)} for name, count in summed.items()}},
        }

    def add(self, contribution: Contribution, sign: Literal[1, -1]) -> None:
        self.count += sign
        for name, number in contribution.sums.items():
            self.sums[name] = _EXACT.fma(sign, number, self.sums.get(name, 0))
            self.summed[name] = self.summed.get(name, 0) + sign

    def plus(self, *differences: Totals) -> Totals:
        total = Totals()
        for each in (self, *differences):
            total.values = each.values or total.values
            total.count += each.count
            for name, number in each.sums.items():
                total.sums[name] = _EXACT.add(number, total.sums.get(name, 0))
            for name, count in each.summed.items():
                total.summed[name] = total.summed.get(name, 0) + count
        return total

    @property
    def is_possible(self) -> bool:
        """Whether some set of items could add up to this, so that its row would lose nothing."""
        return (
            self.count >= 0
            and all(0 <= count <= self.count for count in self.summed.values())
            and all(self.summed.get(name) for name, number in self.sums.items() if number)
        )


Differences = dict[str, Totals]
"""What is to be added to each group."""


def pending_in(row: Item | None) -> Differences:
    """Return the differences that a contribution's row holds for the totals."""
    if row is None or PENDING not in row:
        return {}
    return {group: Totals.from_json(each) for group, each in json.loads(row[PENDING]["S"]).items()}


def with_pending(row: Item | None, differences: Differences) -> Item | None:
    """Return a contribution's row, or its lack of one, holding just these differences."""
    row = {name: row[name] for name in ("keys", "group", "sums") if name in row} if row else {}
    if not differences:
        return row if "group" in row else None
    # Text, which is half the size of a map, and leaves a group's values all their depth.
    document = {group: each.to_json() for group, each in differences.items()}
    return row | {PENDING: {"S": _json(document)}}


def item_key(keys: Item) -> str:
    """Return the key of an item's contribution. The item's own keys may be too long for one."""
    return hashlib.sha256(item_id(keys).encode()).hexdigest()


def group_key(values: Item) -> str:
    """Return a group's values as a JSON object, in which `1`, `"1"` and `true` all differ."""
    pairs = (f"{_json(name)}:{_value_json(values[name])}" for name in sorted(values))
    key = f"{{{','.join(pairs)}}}"
    if len(encoded := key.encode()) > _MAX_KEY_BYTES:
        return hashlib.sha256(encoded).hexdigest()
    return key


def is_hashed(group: str) -> bool:
    """Tell whether a group's values were too long for its key."""
    return not group.startswith("{")


def values_in(group: str) -> Item:
    """Return the values that a group's key was made from, or none if it is a hash."""
    if is_hashed(group):
        return {}
    values = json.loads(group, parse_float=Decimal, parse_int=Decimal)
    return {n: _from_canonical(v) if isinstance(v, list) else encode(v) for n, v in values.items()}


def _from_canonical(pair: list[Any]) -> AttributeValue:
    tag, content = pair
    if tag == "M":
        return {tag: {name: _from_canonical(value) for name, value in content}}
    return {tag: list(map(_from_canonical, content)) if tag == "L" else content}


def _value_json(value: AttributeValue) -> str:
    match value:
        case {"S": content} | {"BOOL": content}:
            return _json(content)
        case {"N": digits}:
            return plain_number(digits)
        case {"NULL": _}:
            return "null"
    return _json(canonical(value))


def _numbers(stored: AttributeValue) -> dict[str, Decimal]:
    return {name: Decimal(value.get("N") or value["S"]) for name, value in stored["M"].items()}


def _stored_number(number: Decimal) -> AttributeValue:
    """A sum can outgrow DynamoDB's numbers. As a string it stays exact until it fits again."""
    fits = not number or (_DYNAMODB.plus(number) == number and -130 <= number.adjusted() <= 125)
    return {"N" if fits else "S": plain_number(str(number))}

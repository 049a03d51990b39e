"""The simulated DynamoDB's tables. It checks no limits, so that it costs far less than its clients.

A table appears when it is first used, and takes its key's names from the first read.
"""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from decimal import Context, Decimal
from functools import cache
from math import ceil
from typing import Any

from stream_constructs.runtime.values import AttributeValue, Item

Document = dict[str, Any]
_Place = tuple[str, str]

_COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBERS = Context(prec=38)


class Refusal(Exception):
    def __init__(self, code: str, **fields: object) -> None:
        self.document = {"__type": f"com.amazonaws.dynamodb#{code}", "message": code, **fields}


class ItemStore:
    """While `usage` is not `None`, it counts the units that DynamoDB would bill."""

    def __init__(self) -> None:
        self.usage: Counter[str] | None = None
        self._items: dict[_Place, Item] = {}
        self._key_names: defaultdict[str, list[str]] = defaultdict(lambda: ["pk"])
        self._locked_until: dict[_Place, float] = {}

    def get(self, table: str, key: Item, *, consistent: bool = True) -> Item | None:
        self._key_names[table] = sorted(key)
        item = self._items.get(self._place(table, key))
        if self.usage is not None:
            self.usage["read units"] += ceil(size_of(item or key) / 4096) / (1 if consistent else 2)
        return item

    def write(self, kind: str, action: Document, now: float) -> Item | None:
        """Put, update or delete one item, and return what it then holds."""
        place, item, code = self._plan(kind, action, now, units=1)
        if code != "None":
            raise Refusal(f"{code}Exception")
        self._store(place, item)
        return item

    def transact(self, actions: list[Document], now: float, until: float) -> None:
        """Apply all or none. Until it ends, any other write to one of its items is refused."""
        plans = [self._plan(*each, now, units=2) for action in actions for each in action.items()]
        if any(code != "None" for _, _, code in plans):
            reasons = [{"Code": code} for _, _, code in plans]
            raise Refusal("TransactionCanceledException", CancellationReasons=reasons)
        for place, item, _ in plans:
            self._locked_until[place] = until
            self._store(place, item)

    def _plan(
        self, kind: str, action: Document, now: float, units: int
    ) -> tuple[_Place, Item | None, str]:
        """Return the item's place, what it would hold, and the reason to refuse, or "None"."""
        table = action["TableName"]
        if "Key" in action:
            self._key_names[table] = sorted(action["Key"])
        place = self._place(table, action.get("Key") or action["Item"])
        old = self._items.get(place)
        new = old if kind == "ConditionCheck" else action.get("Item")
        if kind == "Update":
            new = _updated(old or action["Key"], action)
        if self.usage is not None:
            size = max(size_of(old or {}), size_of(new or {}), 1)
            self.usage["write units"] += units * ceil(size / 1024)
        if self._locked_until.get(place, 0) > now:
            return place, new, "TransactionConflict"
        return place, new, "None" if _allows(action, old or {}) else "ConditionalCheckFailed"

    def _place(self, table: str, item: Item) -> _Place:
        return table, repr([item[name] for name in self._key_names[table]])

    def _store(self, place: _Place, item: Item | None) -> None:
        if item is None:
            self._items.pop(place, None)
        else:
            self._items[place] = item


def _allows(action: Document, item: Item) -> bool:
    def operand(token: str) -> AttributeValue | None:
        if token.startswith(":"):
            return action["ExpressionAttributeValues"][token]
        return item.get(_name(token, action))

    text = action.get("ConditionExpression")
    return not text or any(all(test(operand) for test in each) for each in _alternatives(text))


@cache
def _alternatives(condition: str) -> list[list[Callable[..., bool]]]:
    """Read a condition that has no brackets but those of its functions."""
    return [list(map(_test, each.split(" AND "))) for each in condition.split(" OR ")]


def _test(term: str) -> Callable[..., bool]:
    if found := re.fullmatch(r"attribute_(not_)?exists\((#?\w+)\)", term):
        return lambda operand: (operand(found[2]) is None) == bool(found[1])
    left, sign, right = term.split()
    compare = _COMPARISONS[sign]

    def holds(operand: Callable[[str], AttributeValue | None]) -> bool:
        first, second = operand(left), operand(right)
        return compare(_content(first), _content(second)) if first and second else sign == "<>"

    return holds


def _content(value: AttributeValue) -> Any:
    ((tag, content),) = value.items()
    return Decimal(content) if tag == "N" else content


def _updated(old: Item, action: Document) -> Item:
    item = dict(old)
    for verb, token, placeholder in _steps(action["UpdateExpression"]):
        name = _name(token, action)
        if verb == "REMOVE":
            item.pop(name, None)
            continue
        value = action["ExpressionAttributeValues"][placeholder]
        if verb == "ADD" and name in item:
            value = {"N": str(_NUMBERS.add(_content(item[name]), _content(value)))}
        item[name] = value
    return item


@cache
def _steps(update: str) -> list[tuple[str, str, str]]:
    _, *clauses = re.split(r"\b(SET|ADD|REMOVE) ", update)
    return [
        (verb, *re.fullmatch(r"(#?\w+)(?: =)? ?(:\w+)?", step.strip()).groups())
        for verb, steps in zip(clauses[::2], clauses[1::2], strict=True)
        for step in steps.split(",")
    ]


def _name(token: str, action: Document) -> str:
    return action["ExpressionAttributeNames"][token] if token.startswith("#") else token


def size_of(item: Item) -> int:
    """Return an item's size, by DynamoDB's rules for ASCII text."""
    return sum(len(name) + _value_size(value) for name, value in item.items())


def _value_size(value: AttributeValue) -> int:
    match value:
        case {"S": text}:
            return len(text)
        case {"B": encoded}:
            return len(encoded) * 3 // 4
        case {"N": digits}:
            return 1 + ceil(len(digits) / 2)
        case {"SS": texts}:
            return sum(map(len, texts))
        case {"M": members}:
            return 3 + len(members) + size_of(members)
        case {"L": members}:
            return 3 + len(members) + sum(map(_value_size, members))
    return 1

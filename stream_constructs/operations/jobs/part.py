"""The part of a table that a job covers, and the cheapest way to read it."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from stream_constructs.operations.deployed.table_reader import Page, SortRange, TableReader
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.partiql import parse_condition
from stream_constructs.protocol.condition import Condition, holds
from stream_constructs.runtime.values import AttributeValue, Item, canonical

USUAL_SEGMENTS = 32
MOST_SEGMENTS = 1024
_PAGE_BYTES = 1024 * 1024
_ITEMS_WORTH_A_SEGMENT = 250
_BYTES_IN_A_SEGMENT = 128 * 1024 * 1024
_FULL_PAGE_UNITS = 200
_MOST_PAGES = 4
_SORT_TESTS = "=", "<", "<=", ">", ">=", "BETWEEN", "begins_with"
_KEY_TYPES = {"S": "text, in single quotes", "N": "a number", "B": "binary, which has no literal"}


class Part:
    """The items that meet a PartiQL condition, or all of them.

    Attributes:
        partitions: The only partition keys that the items can have, if the condition says.
        tests_only_keys: Whether an item's keys are enough to tell if it belongs.
    """

    def __init__(self, table: TableReader, where: str | None) -> None:
        self.table = table
        self.where = where
        self.partitions: list[AttributeValue] | None = None
        self.tests_only_keys = True
        self._condition = condition = None if where is None else parse_condition(where)
        self._sort: SortRange | None = None
        if condition:
            for test in _tests(condition):
                self._check(test)
            partition_key, *sort_key = table.key_types
            if (values := _pinned(condition, partition_key)) is not None:
                self.partitions = list({canonical(each): each for each in values}.values())
                self._sort = _sort_range(condition, sort_key)

    def remembering(self) -> "Part":
        """Return it for one round, in which a page is read twice."""
        part = copy(self)
        part.table = self.table.remembering()
        return part

    def selects(self, item: Item) -> bool:
        return self._condition is None or holds(self._condition, item)

    def count_segments(self) -> int:
        """Return into how many segments to cut it."""
        if self.partitions is not None:
            return max(1, min(len(self.partitions), MOST_SEGMENTS))
        size = self.table.description.get("TableSizeBytes", 0)
        # DynamoDB refreshes that only every six hours, so a table that seems small is counted.
        if size < _PAGE_BYTES:
            items = self.table.count_if_small(USUAL_SEGMENTS * _ITEMS_WORTH_A_SEGMENT)
            if items is not None:
                return max(1, math.ceil(items / _ITEMS_WORTH_A_SEGMENT))
        return max(USUAL_SEGMENTS, min(size // _BYTES_IN_A_SEGMENT, MOST_SEGMENTS))

    def read(self, segment: int, segments: int, start_key: Item | None, limit: int) -> Page:
        """Read on in a segment. The page also holds the items passed over: see `selects`."""
        page = latest = self._read(segment, segments, start_key, limit)
        for _ in range(_MOST_PAGES - 1):
            if not latest.next_key or latest.units < _FULL_PAGE_UNITS or page.cost >= limit:
                break
            latest = self._read(segment, segments, latest.next_key, limit - len(page.items))
            page = Page(
                page.items + latest.items, latest.next_key, page.units + latest.units, page.read_at
            )
        return page

    def _read(self, segment: int, segments: int, start_key: Item | None, limit: int) -> Page:
        if self.partitions is None:
            return self.table.scan(segment, segments, start_key, limit)
        left, page = self.partitions[segment::segments], Page([], None, 0, 0)
        if start_key:
            at = canonical(start_key[next(iter(self.table.key_types))])
            left = left[list(map(canonical, left)).index(at) :]
        for count, partition in enumerate(left, 1):
            page, start_key = self.table.query(partition, self._sort, start_key, limit), None
            if page.next_key:
                break
            if page.items and count < len(left):
                return replace(page, next_key=self.table.keys_of(page.items[-1]))
        return page

    def _check(self, test: Condition) -> None:
        """Refuse a test of a key that no item could pass, which would read the table in vain."""
        name, *operands = test
        paths = [each.get("path") or each["size"] for each in operands if "value" not in each]
        self.tests_only_keys &= all(path[0] in self.table.key_types for path in paths)
        key, *inside = operands[0].get("path", [None])
        if key not in self.table.key_types or inside or name.startswith("attribute_"):
            return
        kind = self.table.key_types[key]
        for value in (each["value"] for each in operands[1:] if "value" in each):
            if kind not in value or (name == "contains" and kind == "N"):
                raise OperationError(
                    f"the condition compares the key {key} with something that it cannot be: "
                    f"that key is {_KEY_TYPES[kind]}"
                )
            if not self.table.is_key_value(key, value):
                raise OperationError(
                    f"the condition gives the key {key} a value that no key can have, "
                    "since it is empty or too long"
                )


def _tests(condition: Condition) -> Iterator[Condition]:
    if condition[0] in ("AND", "OR", "NOT"):
        for each in condition[1:]:
            yield from _tests(each)
    else:
        yield condition


def _pinned(condition: Condition, key: str) -> list[AttributeValue] | None:
    """Return the values of a key outside which the condition cannot hold, if there are such."""
    name, *operands = condition
    if name in ("AND", "OR"):
        known = [values for each in operands if (values := _pinned(each, key)) is not None]
        if name == "AND":
            return min(known, key=len, default=None)
        return [v for values in known for v in values] if len(known) == len(operands) else None
    return _values(operands[1:]) if name in ("=", "IN") and operands[0] == {"path": [key]} else None


def _sort_range(condition: Condition, sort_key: list[str]) -> SortRange | None:
    name, *operands = condition
    if name == "AND":
        return next(filter(None, (_sort_range(each, sort_key) for each in operands)), None)
    if name in _SORT_TESTS and operands[0] == {"path": sort_key}:
        return (name, values) if (values := _values(operands[1:])) else None
    return None


def _values(operands: Sequence[dict[str, Any]]) -> list[AttributeValue] | None:
    """Return `None` if one is an attribute, as in `"pk" = "sk"`."""
    values = [each["value"] for each in operands if "value" in each]
    return values if len(values) == len(operands) else None

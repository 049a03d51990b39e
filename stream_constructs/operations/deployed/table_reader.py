"""Strongly consistent reads of a table."""

from __future__ import annotations

import random
import time
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from decimal import Context, Inexact, InvalidOperation, Subnormal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stream_constructs.operations.errors import OperationError
from stream_constructs.protocol.schema import ViewType
from stream_constructs.runtime.values import AttributeValue, Item
from stream_constructs.sdk import MAX_KEYS_IN_A_READ, batch_get, error_code
from stream_constructs.sdk.direct_calls import remembering

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_dynamodb.type_defs import TableDescriptionTypeDef

PAGE_ITEMS = MAX_KEYS_IN_A_READ
_MAX_FRUITLESS_READS = 10
_THROTTLED = "ProvisionedThroughputExceededException", "RequestLimitExceeded", "ThrottlingException"
_FULL_REPLY_CHARACTERS = 8 * 1024 * 1024
_MAX_KEY_BYTES = 2048, 1024
_NUMBERS = Context(prec=38, Emin=-130, Emax=125, traps=[Inexact, InvalidOperation, Subnormal])

SortRange = tuple[str, list[AttributeValue]]
"""A test of the sort key that `Query` knows, as DynamoDB spells it, and its values."""


@dataclass(frozen=True)
class Page:
    """Part of a scan.

    Attributes:
        next_key: Where the segment goes on, or `None` at its end.
        units: The read units that it cost.
    """

    items: list[Item]
    next_key: Item | None
    units: float
    read_at: float

    @property
    def cost(self) -> float:
        """What it counts against a rate: its items, or its read units if more."""
        return max(len(self.items), self.units)


class TableReader:
    """Attributes:
    on_throttle: Called whenever DynamoDB pushes back. The read is then tried again.
    """

    def __init__(self, dynamodb: DynamoDBClient, name: str) -> None:
        self.name = name
        self.on_throttle: Callable[[], None] = lambda: None
        self._dynamodb = dynamodb
        self._remembered: dict[str, Callable[..., Any]] | None = None

    @cached_property
    def description(self) -> TableDescriptionTypeDef:
        return self._dynamodb.describe_table(TableName=self.name)["Table"]

    @cached_property
    def key_types(self) -> dict[str, str]:
        definitions = self.description["AttributeDefinitions"]
        types = {each["AttributeName"]: each["AttributeType"] for each in definitions}
        return {
            k["AttributeName"]: types[k["AttributeName"]] for k in self.description["KeySchema"]
        }

    @property
    def view_type(self) -> ViewType:
        stream = self.description.get("StreamSpecification")
        return ViewType((stream and stream.get("StreamViewType")) or ViewType.NEW_AND_OLD_IMAGES)

    def remembering(self) -> TableReader:
        """Return a reader for reading a few pages twice. It parses an unchanged one only once."""
        reader = copy(self)
        reader._remembered = {}
        return reader

    def keys_of(self, item: Item) -> Item:
        return {name: item[name] for name in self.key_types}

    def is_key(self, keys: Mapping[str, object]) -> bool:
        """Tell whether DynamoDB would take this for a key of the table."""
        return keys.keys() == self.key_types.keys() and all(
            self.is_key_value(name, value) for name, value in keys.items()
        )

    def is_key_value(self, name: str, value: object) -> bool:
        most = _MAX_KEY_BYTES[list(self.key_types).index(name)]
        return _is_key_value(value, self.key_types[name], most)

    def read(self, keys: Sequence[Item]) -> list[Item | None]:
        """Return the item for each of some distinct keys, or `None` where there is none."""
        pages = (keys[start : start + PAGE_ITEMS] for start in range(0, len(keys), PAGE_ITEMS))
        return [item for page in pages for item in self._read_page(page)]

    def scan(
        self, segment: int, segments: int, start_key: Item | None, limit: int = PAGE_ITEMS
    ) -> Page:
        """Return up to so many items, or 1 MB."""
        request = {"Segment": segment, "TotalSegments": segments}
        return self._page("scan", request, start_key, limit)

    def count_if_small(self, most: int) -> int | None:
        """Return how many items there are, if they are fewer than that and fit in one page."""
        response, _ = self._request("scan", {"Select": "COUNT", "Limit": most})
        return None if "LastEvaluatedKey" in response else int(response["Count"])

    def query(
        self, partition: AttributeValue, sort: SortRange | None, start_key: Item | None, limit: int
    ) -> Page:
        """Return up to so many items of one partition key, or 1 MB."""
        names = dict(zip(("#p", "#s") if sort else ("#p",), self.key_types, strict=False))
        expression, values = "#p = :p", {":p": partition}
        if sort:
            test, bounds = sort
            forms = {"BETWEEN": "#s BETWEEN :0 AND :1", "begins_with": "begins_with(#s, :0)"}
            expression += f" AND {forms.get(test, f'#s {test} :0')}"
            values |= {f":{index}": bound for index, bound in enumerate(bounds)}
        request = {
            "KeyConditionExpression": expression,
            "ExpressionAttributeNames": names,
            "ExpressionAttributeValues": values,
        }
        return self._page("query", request, start_key, limit)

    def _page(
        self, method: str, request: dict[str, Any], start_key: Item | None, limit: int
    ) -> Page:
        start = {"ExclusiveStartKey": start_key} if start_key else {}
        response, read_at = self._request(method, request | start | {"Limit": limit})
        units = response.get("ConsumedCapacity", {}).get("CapacityUnits", 0)
        return Page(response["Items"], response.get("LastEvaluatedKey"), units, read_at)

    def _request(self, method: str, request: dict[str, Any]) -> tuple[dict[str, Any], float]:
        """Return the response, and a time just before the read."""
        read = getattr(self._dynamodb, method)
        if self._remembered is not None:
            read = self._remembered.setdefault(method, remembering(read))
        request |= {"TableName": self.name, "ConsistentRead": True}
        fruitless = 0
        while True:
            read_at = time.time()
            try:
                response = read(**request, ReturnConsumedCapacity="TOTAL")
                break
            except Exception as error:
                if error_code(error) not in _THROTTLED:
                    raise
            self.on_throttle()
            self._back_off(fruitless := fruitless + 1)
        if response.get("ResponseMetadata", {}).get("RetryAttempts"):
            self.on_throttle()  # botocore has hidden why, and that is the usual reason
        return response, read_at

    def _back_off(self, fruitless: int) -> None:
        if fruitless == _MAX_FRUITLESS_READS:
            raise OperationError(f"table {self.name} keeps throttling reads; lower --rate")
        time.sleep(random.uniform(0, 0.05 * 2**fruitless))

    def _read_page(self, keys: Sequence[Item]) -> list[Item | None]:
        items: list[Item | None] = [None] * len(keys)
        wanted, fruitless = list(range(len(keys))), 0
        while True:
            try:
                found, unread = batch_get(self._dynamodb, self.name, [keys[i] for i in wanted])
            except Exception as error:
                if error_code(error) not in _THROTTLED:
                    raise
                found, unread = {}, dict.fromkeys(range(len(wanted)), error)
            for index, item in found.items():
                items[wanted[index]] = item
            if not unread:
                return items
            if len(str(found)) < _FULL_REPLY_CHARACTERS:
                self.on_throttle()
            self._back_off(fruitless := 0 if found else fruitless + 1)
            wanted = [wanted[index] for index in unread]


def is_storable_number(text: str) -> bool:
    try:
        return _NUMBERS.create_decimal(text).is_finite()
    except (ArithmeticError, ValueError):
        return False


def _is_key_value(value: object, kind: str, most_bytes: int) -> bool:
    if not (isinstance(value, dict) and list(value) == [kind] and isinstance(value[kind], str)):
        return False
    text: str = value[kind]
    if kind == "N":
        return is_storable_number(text)
    try:
        content = b64decode(text, validate=True) if kind == "B" else text.encode()
    except ValueError:
        return False
    return 0 < len(content) <= most_bytes

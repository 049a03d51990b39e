"""Plain JSON that loses no digit or byte."""

from __future__ import annotations

import json
from binascii import b2a_base64
from collections.abc import Callable, Mapping, Set
from decimal import Decimal
from json.encoder import encode_basestring, encode_basestring_ascii
from math import isfinite

from stream_constructs.runtime.change import Change, Image
from stream_constructs.runtime.values import AttributeValue, Item, decode


def to_json(
    value: object, *, number: Callable[[Decimal], str] = str, ensure_ascii: bool = True
) -> str:
    """Return compact JSON for a change, an image, or any value that holds them.

    Numbers keep every digit, bytes become base64 strings, and sets become sorted arrays.

    Args:
        number: Gives the JSON for a number, for readers that cannot take 38 digits.
        ensure_ascii: Whether to escape all other characters, as `json.dumps` does.
    """
    if number is str and ensure_ascii:
        return _USUAL.write(value)
    return JsonWriter(number=number, ensure_ascii=ensure_ascii).write(value)


class Written:
    """JSON that is to go into other JSON as it is."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class JsonWriter:
    """Does as `to_json`, and writes DynamoDB's typed values without decoding them first.

    Args:
        label: Gives the JSON for the name of a typed map's member, if that is to be altered.
    """

    def __init__(
        self,
        *,
        number: Callable[[Decimal], str] = str,
        ensure_ascii: bool = True,
        label: Callable[[str], str] | None = None,
    ) -> None:
        self._number = number
        self._quote = encode_basestring_ascii if ensure_ascii else encode_basestring
        self._label = label or self._quote

    def write(self, value: object) -> str:
        quote = self._quote
        if isinstance(value, str):
            return quote(value)
        if value is None:
            return "null"
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, Written):
            return value.text
        if isinstance(value, Decimal):
            return self._number(value)
        if isinstance(value, dict):
            pairs = [
                f"{quote(name)}:{quote(v) if isinstance(v, str) else self.write(v)}"
                for name, v in value.items()
            ]
            return f"{{{','.join(pairs)}}}"
        if isinstance(value, (list, tuple)):
            return f"[{','.join(map(self.write, value))}]"
        if type(value) is int or (type(value) is float and isfinite(value)):
            return str(value)
        # Testing for an abstract class is slow, so these come after the commonest types.
        if isinstance(value, Image):
            return self.write_item(value.raw)
        if isinstance(value, Set):
            return self.write(sorted(value))
        if isinstance(value, Mapping):
            return self.write(dict(value))
        if isinstance(value, bytes):
            return f'"{b2a_base64(value, newline=False).decode()}"'
        if isinstance(value, Change):
            return self.write(describe(value))
        if hasattr(value, "isoformat"):
            return self.write(value.isoformat())
        return json.dumps(value, allow_nan=False)

    def write_item(self, item: Item) -> str:
        return f"{{{','.join(self.members(item))}}}"

    def members(self, item: Item) -> list[str]:
        """Return `"name":value` for each of an item's attributes."""
        label, quote = self._label, self._quote
        members = []
        for name, value in item.items():
            # Most values are one of these, and a call would cost more than writing them.
            if "S" in value:
                members.append(f"{label(name)}:{quote(value['S'])}")
            elif "N" in value:
                members.append(f"{label(name)}:{self._number(Decimal(value['N']))}")
            else:
                members.append(f"{label(name)}:{self.write_typed(value)}")
        return members

    def write_typed(self, value: AttributeValue) -> str:
        if "M" in value:
            return self.write_item(value["M"])
        if "S" in value:
            return self._quote(value["S"])
        if "N" in value:
            return self._number(Decimal(value["N"]))
        if "L" in value:
            return f"[{','.join(map(self.write_typed, value['L']))}]"
        if "SS" in value:
            return f"[{','.join(map(self._quote, sorted(value['SS'])))}]"
        return self.write(decode(value))


_USUAL = JsonWriter()


def describe(change: Change) -> dict[str, object]:
    """Return the fields that stand for a change in JSON."""
    return {
        "kind": change.kind,
        "keys": change.keys,
        "old": change.old,
        "new": change.new,
        "sequence_number": change.sequence_number,
        "expired": change.expired,
    }

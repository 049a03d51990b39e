"""DynamoDB's typed JSON (`{"N": "1"}`), to and from Python values."""

from __future__ import annotations

import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Hashable, Mapping, Set
from decimal import Decimal
from json.encoder import encode_basestring_ascii

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

AttributeValue = dict[str, "Any"]
"""One typed value as Lambda delivers it: numbers are strings, and binary is base64."""

Item = dict[str, AttributeValue]

_is_plain = re.compile(r"-?[1-9][0-9]*(?:\.[0-9]*[1-9])?").fullmatch


def decode(value: AttributeValue) -> Any:
    """Return the exact Python value: `str`, `Decimal`, `bytes`, `bool`, `None` or a collection."""
    # Commonest types first. Decimal's constructor never rounds, whatever the context's precision.
    if "S" in value:
        return value["S"]
    if "N" in value:
        return Decimal(value["N"])
    if "M" in value:
        return decode_item(value["M"])
    if "BOOL" in value:
        return value["BOOL"]
    if "L" in value:
        return list(map(decode, value["L"]))
    if "NULL" in value:
        return None
    if "SS" in value:
        return set(value["SS"])
    if "B" in value:
        return a2b_base64(value["B"])
    if "NS" in value:
        return set(map(Decimal, value["NS"]))
    if "BS" in value:
        return set(map(a2b_base64, value["BS"]))
    raise ValueError(f"not a DynamoDB attribute value: its type is {list(value)}")


def decode_item(item: Item) -> dict[str, Any]:
    decoded = {}
    for name, value in item.items():
        # Most values are strings, and a call would cost more than reading one.
        decoded[name] = value["S"] if "S" in value else decode(value)
    return decoded


def encode(value: object) -> AttributeValue:
    """Return the typed form of a Python value. A float is taken as the digits it prints."""
    match value:
        case str():
            return {"S": value}
        case bool():
            return {"BOOL": value}
        case int() | float() | Decimal():
            if not Decimal(value).is_finite():
                raise ValueError(f"DynamoDB cannot store the number {value}")
            return {"N": str(value)}
        case None:
            return {"NULL": True}
        case bytes() | bytearray():
            return {"B": b2a_base64(value, newline=False).decode()}
        case Mapping():
            return {"M": encode_item(value)}
        case list() | tuple():
            return {"L": list(map(encode, value))}
        case Set():
            return _encode_set(value)
    raise TypeError(f"DynamoDB cannot store a {type(value).__name__}")


def encode_item(item: Mapping[str, object]) -> Item:
    return {name: encode(value) for name, value in item.items()}


def _encode_set(members: Set[object]) -> AttributeValue:
    typed = [pair for member in members for pair in encode(member).items()]
    types = {tag for tag, _ in typed}
    if types not in ({"S"}, {"N"}, {"B"}):
        raise ValueError("a DynamoDB set holds one or more strings, numbers or bytes, unmixed")
    return {f"{types.pop()}S": sorted(text for _, text in typed)}


def plain_number(text: str) -> str:
    """Return the one spelling of a number: no exponent, and no zero that adds nothing."""
    if _is_plain(text):
        return text
    number = Decimal(text)
    digits = f"{number:f}" if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def canonical(value: AttributeValue) -> Hashable:
    """Return nested tuples that are equal exactly when DynamoDB holds the values equal.

    The order of a set or map and the spelling of a number do not count. Types do: decoded, `True`
    would equal the number 1.
    """
    ((tag, content),) = value.items()
    if tag == "N":
        return tag, plain_number(content)
    if tag == "M":
        return tag, tuple((name, canonical(content[name])) for name in sorted(content))
    if tag == "L":
        return tag, tuple(map(canonical, content))
    if tag in ("SS", "BS", "NS"):
        return tag, tuple(sorted(map(plain_number, content) if tag == "NS" else content))
    return tag, content


def same_value(left: AttributeValue | None, right: AttributeValue | None) -> bool:
    """Tell whether two values are equal. `None` stands for an absent one."""
    if left is None or right is None:
        return left is right
    return left == right or canonical(left) == canonical(right)


def same_item(left: Item | None, right: Item | None) -> bool:
    """Tell whether two items are equal. `None` stands for an absent one."""
    if left is None or right is None:
        return left is right
    return same_value({"M": left}, {"M": right})


def item_id(keys: Item) -> str:
    """Return ASCII text that identifies an item within its table, whatever its keys contain.

    It is a JSON array of the key values, in the order of their names.
    """
    parts = ""
    for name in sorted(keys) if len(keys) > 1 else keys:
        if "S" in (value := keys[name]):
            part = encode_basestring_ascii(value["S"])
        else:
            ((tag, text),) = value.items()
            part = plain_number(text) if tag == "N" else encode_basestring_ascii(text)
        parts = f"{parts},{part}" if parts else part
    return f"[{parts}]"


def recode_binary(data: dict[str, Any], recode: Callable[[str], str]) -> None:
    """Rewrite, in place, every binary value in a record's keys and images, in a fixed order."""
    values = [{"M": data[image]} for image in ("Keys", "OldImage", "NewImage") if image in data]
    while values:
        value = values.pop()
        if "B" in value:
            value["B"] = recode(value["B"])
        elif "BS" in value:
            value["BS"] = list(map(recode, value["BS"]))
        elif "M" in value:
            values += value["M"].values()
        elif "L" in value:
            values += value["L"]

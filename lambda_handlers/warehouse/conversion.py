"""DynamoDB's values, as the JSON from which PostgreSQL reads each column type."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from stream_constructs.runtime import to_json

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# PostgreSQL's text and jsonb cannot hold NUL. It becomes "␀0", and "␀" itself "␀␀", so that no two
# texts become one. An escaped backslash is matched only so that the search steps over it.
_ESCAPES = {r"\u0000": r"\u24000", r"\u2400": r"\u2400\u2400", r"\\": r"\\"}
_STORED = re.compile("␀([␀0])")
_ESCAPED = re.compile("|".join(map(re.escape, _ESCAPES)))


class Unconvertible(Exception):
    """The value does not fit the column's type."""


def convert(value: object, column_type: str) -> object:
    """Return what to put in the row for a decoded value. Nothing is coerced to another kind."""
    match column_type, value:
        case (_, None) | ("jsonb", _):
            return value
        case ("text", str()) | ("numeric", Decimal()) | ("boolean", bool()):
            return value
        case "bigint", Decimal() as number if -(2**63) <= number < 2**63 and number == int(number):
            return int(number)
        case "bytea", bytes() as data:
            return rf"\x{data.hex()}"
        case "timestamptz", (str() | Decimal()) as moment:
            return _timestamp(moment)
    raise Unconvertible


def _timestamp(value: str | Decimal) -> str:
    try:
        if isinstance(value, Decimal):
            moment = _EPOCH + timedelta(microseconds=round(value.scaleb(6)))
        else:
            moment = datetime.fromisoformat(value)
        return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
    except (ValueError, OverflowError):
        raise Unconvertible from None


def to_line(row: Mapping[str, object]) -> bytes:
    """Return a row as one line of ASCII JSON that PostgreSQL can store."""
    return f"{_ESCAPED.sub(lambda match: _ESCAPES[match[0]], to_json(row))}\n".encode()


def from_stored(text: str) -> str:
    """Undo those escapes, in JSON as PostgreSQL prints it."""
    return _STORED.sub(lambda match: r"\u0000" if match[1] == "0" else "␀", text)

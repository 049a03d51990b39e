"""Reading the condition of a PartiQL `WHERE` clause.

It is parsed here, and never sent to DynamoDB as text. `ExecuteStatement` cannot scan in segments,
and a filter there would save no read units.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from stream_constructs.operations.deployed.table_reader import is_storable_number
from stream_constructs.operations.errors import OperationError
from stream_constructs.protocol.condition import Condition, holds
from stream_constructs.runtime.values import plain_number

MAX_CHARACTERS = 8192
_MAX_DEPTH = 50
_TOKEN = re.compile(
    r"""(?P<text>'(?:[^']|'')*')
    | (?P<quoted>"(?:[^"]|"")+")
    | (?P<number>[-+]?(?:[0-9]+(?:\.[0-9]*)?|(?<![\w"\]])\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?)
    | (?P<word>[^\W\d]\w*)
    | (?P<sign><=|>=|<>|!=|\S)""",
    re.VERBOSE,
)
_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_CONSTANTS = {"TRUE": {"BOOL": True}, "FALSE": {"BOOL": False}, "NULL": {"NULL": True}}
_KEYWORDS = {"AND", "BETWEEN", "IN", "IS", "MISSING", "NOT", "OR", "SELECT", "WHERE", *_CONSTANTS}
_FUNCTIONS = "begins_with", "contains", "attribute_type"
_TYPES = "S", "N", "B", "SS", "NS", "BS", "L", "M", "BOOL", "NULL"

_Operand = dict[str, Any]


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


def parse_condition(text: str) -> Condition:
    """Raise `OperationError`, saying where, unless the text is a condition."""
    if len(text) > MAX_CHARACTERS:
        raise OperationError(f"the condition is longer than {MAX_CHARACTERS:,} characters")
    if re.search(r"[\ud800-\udfff]", text):
        raise OperationError("the condition is not valid Unicode; check the terminal's encoding")
    return _Parser(text).parse()


class _Parser:
    def __init__(self, text: str) -> None:
        found = _TOKEN.finditer(text)
        self._tokens = [_Token(str(each.lastgroup), each[0], each.start()) for each in found]
        self._tokens += [_Token("end", "", len(text))] * 2
        self._index = self._depth = 0

    def parse(self) -> Condition:
        condition = self._any()
        if self._next.kind != "end":
            self._fail("AND, OR or the end")
        return condition

    def _any(self) -> Condition:
        return self._joined("OR", lambda: self._joined("AND", self._term))

    def _joined(self, word: str, read: Callable[[], Condition]) -> Condition:
        parts = [read()]
        while self._accept(word):
            parts.append(read())
        return [word, *parts] if len(parts) > 1 else parts[0]

    def _term(self) -> Condition:
        if not (opener := self._accept("NOT", "(")):
            return self._call() or self._comparison()
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise OperationError(f"the condition is nested more than {_MAX_DEPTH} deep")
        condition = ["NOT", self._term()] if opener == "NOT" else self._any()
        if opener == "(":
            self._expect(")")
        self._depth -= 1
        return condition

    def _call(self) -> Condition | None:
        name = self._next.text.lower()
        if not self._is_call or name == "size":
            return None
        if name not in _FUNCTIONS:
            self._fail(f"one of the functions {', '.join(_FUNCTIONS)} and size")
        self._index += 2
        subject = {"path": self._path()}
        self._expect(",")
        if name == "attribute_type" and self._next.text not in (f"'{each}'" for each in _TYPES):
            self._fail(f"one of the types {', '.join(map(repr, _TYPES))}")
        if name == "begins_with" and self._next.kind != "text":
            self._fail("text in single quotes")
        argument = self._value()
        self._expect(")")
        return [name, subject, argument]

    def _comparison(self) -> Condition:
        began = self._next
        subject = self._operand()
        if sign := self._accept("!=", *_MIRRORED):
            sign = sign.replace("!=", "<>")
            second = self._next
            other = self._operand()
            # Most likely it was meant as text, and `status <> open` would match every item.
            is_lone_name = len(other.get("path", ())) == 1 and "path" in subject
            if is_lone_name and (began.kind, second.kind) != ("quoted", "quoted"):
                self._fail("a value, or double quotes around both names", second, hint=True)
            if "value" not in subject:
                return [sign, subject, other]
            if "value" in other:
                self._fail("an attribute's name, bare or in double quotes", began)
            return [_MIRRORED[sign], other, subject]
        if "value" in subject:
            self._fail("an attribute's name, bare or in double quotes", began)
        has_is, negated = self._accept("IS"), self._accept("NOT")
        condition = self._absence(subject) if has_is else self._membership(subject)
        return ["NOT", condition] if negated else condition

    def _absence(self, subject: _Operand) -> Condition:
        missing = ["attribute_not_exists", subject]
        if self._expect("MISSING", "NULL") == "MISSING":
            return missing
        return ["OR", missing, ["=", subject, {"value": _CONSTANTS["NULL"]}]]

    def _membership(self, subject: _Operand) -> Condition:
        if self._accept("BETWEEN"):
            began, low = self._next, self._value()
            self._expect("AND")
            if not holds(["<=", low, high := self._value()], {}):
                self._fail("two texts or two numbers, the lower first", began)
            return ["BETWEEN", subject, low, high]
        if not self._accept("IN"):
            self._fail("a comparison, such as =, <, BETWEEN, IN or IS")
        closer = "]" if self._expect("[", "(") == "[" else ")"
        values = [self._value()]
        while self._expect(",", closer) == ",":
            values.append(self._value())
        return ["IN", subject, *values]

    def _operand(self) -> _Operand:
        if self._is_call and self._accept("SIZE"):
            self._expect("(")
            path = self._path()
            self._expect(")")
            return {"size": path}
        if self._next.kind in ("text", "number") or self._next.text.upper() in _CONSTANTS:
            return self._value()
        return {"path": self._path("an attribute's name or a value")}

    def _value(self) -> _Operand:
        if constant := self._accept(*_CONSTANTS):
            return {"value": _CONSTANTS[constant]}
        kind, text, _ = self._next
        if kind not in ("text", "number"):
            self._fail("a value")
        if kind == "number" and not is_storable_number(text):
            self._fail("a number that DynamoDB can hold")
        self._index += 1
        return {"value": {"S": _unquote(text)} if kind == "text" else {"N": plain_number(text)}}

    def _path(self, wanted: str = "an attribute's name") -> list[str | int]:
        path: list[str | int] = [self._name(wanted)]
        while step := self._accept(".", "["):
            if step == ".":
                path.append(self._name("an attribute's name"))
                continue
            kind, text, _ = self._next
            if kind != "text" and not (kind == "number" and text.isdigit() and len(text) < 10):
                self._fail("a list's index")
            path.append(_unquote(text) if kind == "text" else int(text))
            self._index += 1
            self._expect("]")
        return path

    def _name(self, wanted: str) -> str:
        kind, text, _ = self._next
        if kind not in ("word", "quoted") or text.upper() in _KEYWORDS:
            self._fail(wanted)
        self._index += 1
        return _unquote(text) if kind == "quoted" else text

    @property
    def _next(self) -> _Token:
        return self._tokens[self._index]

    @property
    def _is_call(self) -> bool:
        return self._next.kind == "word" and self._tokens[self._index + 1].text == "("

    def _accept(self, *wanted: str) -> str | None:
        if (text := self._next.text.upper()) not in wanted:
            return None
        self._index += 1
        return text

    def _expect(self, *wanted: str) -> str:
        return self._accept(*wanted) or self._fail(" or ".join(wanted))

    def _fail(self, wanted: str, token: _Token | None = None, *, hint: bool = False) -> NoReturn:
        kind, text, at = token or self._next
        found = "ends there" if kind == "end" else f"has {text:.40}"
        if text in ("'", '"'):
            found = "has a quote that is not closed"
        hint |= kind == "quoted" or text in ("#", "?")
        raise OperationError(
            f"the condition needs {wanted} at character {at + 1}, but {found}"
            + ". Text goes in single quotes" * hint
        )


def _unquote(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0])

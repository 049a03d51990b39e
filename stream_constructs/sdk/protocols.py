"""How a call and its answer are written on the wire."""

from __future__ import annotations

import json
import string
from binascii import b2a_base64
from datetime import datetime
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from typing import Any
from xml.etree import ElementTree

Fields = dict[str, Any]


def _as_json(value: object) -> str | float:
    if isinstance(value, bytes | bytearray):
        return b2a_base64(value, newline=False).decode()
    if isinstance(value, datetime):
        return value.timestamp()
    raise TypeError(f"a request cannot hold a {type(value).__name__}")


_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=_as_json).encode


class Json:
    """Parameters and results pass through as they are. A blob must be given as `bytes`."""

    name = "json"

    def __init__(self, target_prefix: str, version: str) -> None:
        self._target_prefix = target_prefix
        self._content_type = f"application/x-amz-json-{version}"

    def headers(self, operation: str) -> dict[str, str]:
        target = f"{self._target_prefix}.{operation}"
        return {"X-Amz-Target": target, "Content-Type": self._content_type}

    def write(self, params: Fields) -> bytes:
        return _to_json(params).encode()

    def read(self, body: bytes) -> Fields:
        """Raise `ValueError` if the body is not an answer."""
        # Nor is an empty one, which is what a connection that closes among the headers leaves.
        if not isinstance(fields := json.loads(body), dict):
            raise ValueError("it is not a JSON object")
        return {name: value for name, value in fields.items() if value is not None}


class JsonWithRecords(Json):
    """For a list of `Records`, whose `Data` is nearly all of a request and needs no escaping."""

    def write(self, params: Fields) -> bytes:
        others = {name: value for name, value in params.items() if name != "Records"}
        parts = [super().write(others | {"Records": []}).removesuffix(b"]}")]
        for record in params["Records"]:
            start = ",{" if len(parts) > 1 else "{"
            for name, text in record.items():
                if name != "Data":
                    start += f'"{name}":{encode_basestring_ascii(text)},'
            parts += f'{start}"Data":"'.encode(), b2a_base64(record["Data"], newline=False), b'"}'
        return b"".join([*parts, b"]}"])


class PublishBatchForm:
    """SNS has no JSON API: it takes a form, and answers in XML."""

    name = "query"

    def headers(self, operation: str) -> dict[str, str]:
        return {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}

    def write(self, params: Fields) -> bytes:
        form = [f"Action=PublishBatch&Version=2010-03-31&TopicArn={_label(params['TopicArn'])}"]
        for number, entry in enumerate(params["PublishBatchRequestEntries"], 1):
            member = f"&PublishBatchRequestEntries.member.{number}."
            for field, value in entry.items():
                if field != "MessageAttributes":
                    form.append(f"{member}{field}={_escape(value)}")
                    continue
                for place, (name, attribute) in enumerate(value.items(), 1):
                    pair = f"{member}MessageAttributes.entry.{place}."
                    form.append(f"{pair}Name={_label(name)}")
                    form += [f"{pair}Value.{k}={_label(v)}" for k, v in attribute.items()]
        return "".join(form).encode()

    def read(self, body: bytes) -> Fields:
        """Raise `ValueError` if the body is not an answer."""
        try:
            result = ElementTree.fromstring(body).find("{*}PublishBatchResult")
        except ElementTree.ParseError as error:
            raise ValueError(error) from None
        if result is None:
            raise ValueError("it has no PublishBatchResult")
        fields: Fields = {
            _tag(entries): [{_tag(each): each.text or "" for each in entry} for entry in entries]
            for entries in result
        }
        for failed in fields.get("Failed", ()):
            failed["SenderFault"] = failed.get("SenderFault") == "true"
        return fields


_UNRESERVED = f"{string.ascii_letters}{string.digits}-._~".encode()


def _escape(value: str | bytes) -> str:
    """Do as `quote_plus` does, with one pass for each kind of byte, and no call for each byte."""
    data = value.encode() if isinstance(value, str) else b2a_base64(value, newline=False)
    data, reserved = data.replace(b"%", b"%25"), data.translate(None, _UNRESERVED + b"% ")
    while reserved:
        byte = reserved[:1]
        data, reserved = data.replace(byte, b"%%%02X" % byte[0]), reserved.replace(byte, b"")
    return data.replace(b" ", b"+").decode()


_label = lru_cache(maxsize=128)(_escape)  # most are the same in every message


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]

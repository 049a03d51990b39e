"""Publishing to an SNS topic."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, Any, cast

from lambda_handlers.fan_out.message import Message, digest
from stream_constructs.recipes.fan_out.settings import ITEM_ATTRIBUTE_PREFIX, FanOutSettings
from stream_constructs.runtime import Change, to_json
from stream_constructs.runtime.bulk import Write, rejection
from stream_constructs.runtime.json_text import JsonWriter
from stream_constructs.runtime.values import plain_number

if TYPE_CHECKING:
    from types_boto3_sns import SNSClient
    from types_boto3_sns.type_defs import PublishBatchRequestEntryTypeDef

Entry = dict[str, Any]

_FLAGS = ("kind", "origin", "table", "expired", "truncated")
_flags_of = itemgetter(*_FLAGS)
_LONGEST_NUMBER = 37
_DEFAULT_MAX_BYTES = 256 * 1024
# SNS refuses control characters and whatever UTF-16 needs surrogates for, such as most emoji. Its
# filters read a value as the inside of a JSON string.
_PLAIN_TEXT = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff\ufffe-\U0010ffff]+')


class Topic:
    max_bytes = _DEFAULT_MAX_BYTES
    writer = JsonWriter()

    def __init__(self, settings: FanOutSettings, sns: SNSClient) -> None:
        self._arn = settings.target_arn
        self._sns = sns
        self.ordered = self._arn.endswith(".fifo")
        if self.ordered and settings.via_kinesis:
            # Synthesis refuses this, unless the ARN was a token.
            raise ValueError(
                f"{self._arn} is a FIFO topic, and kinesis_stream may reorder changes; remove it"
            )

    def inspect(self) -> None:
        """Learn the topic's limit, which its owner may raise or lower at any time."""
        attributes = self._sns.get_topic_attributes(TopicArn=self._arn)["Attributes"]
        self.max_bytes = int(attributes.get("MaximumMessageSize", _DEFAULT_MAX_BYTES))

    def prepare(self, change: Change, message: Message) -> Write[Entry]:
        changed = tuple(message["changed"] or ())
        attributes, size = _about_the_change(_flags_of(message), changed)
        if item := message["attributes"]:
            own, own_size = _attributes({ITEM_ATTRIBUTE_PREFIX + n: v for n, v in item.items()})
            attributes, size = attributes | own, size + own_size
        body = self.writer.write(message)
        entry = {"Message": body, "MessageAttributes": attributes}
        if self.ordered:
            entry["MessageGroupId"] = digest(message["table"], change.item_id)
            entry["MessageDeduplicationId"] = message["id"]
        return Write(change, entry, size + len(body))

    def send(self, entries: list[Entry]) -> Mapping[int, Exception]:
        response = self._sns.publish_batch(
            TopicArn=self._arn,
            PublishBatchRequestEntries=[
                cast("PublishBatchRequestEntryTypeDef", {"Id": str(index), **entry})
                for index, entry in enumerate(entries)
            ],
        )
        return {
            int(failed["Id"]): rejection(
                failed["Code"],
                failed.get("Message", ""),
                transient=not failed["SenderFault"],
            )
            for failed in response.get("Failed", ())
        }


@lru_cache(maxsize=32)  # a table's changes are of a few sorts
def _about_the_change(flags: tuple[object, ...], changed: tuple[str, ...]) -> tuple[Entry, int]:
    return _attributes(dict(zip(_FLAGS, flags, strict=True), changed=list(changed)))


def _attributes(values: Mapping[str, object]) -> tuple[Entry, int]:
    """Return the message attributes for some values, and the bytes that they count for."""
    attributes, size = {}, 0
    for name, value in values.items():
        if typed := _message_attribute(value):
            data_type, text = typed
            attributes[name] = {"DataType": data_type, "StringValue": text}
            size += len(name) + len(data_type) + len(text.encode())
    return attributes, size


def _message_attribute(value: object) -> tuple[str, str] | None:
    """Return the type and text under which a filter policy can match a value, if any can."""
    match value:
        case bool():
            return "String", to_json(value)
        case Decimal():
            digits = plain_number(str(value))
            return "Number" if len(digits) <= _LONGEST_NUMBER else "String", digits
        case str() if _PLAIN_TEXT.fullmatch(value):
            return "String", value
        case str():
            return "String.Array", to_json([value])  # a policy matches an array by any member
        case list() | set() if value and all(isinstance(v, str | Decimal) for v in value):
            return "String.Array", to_json(value)
    return None

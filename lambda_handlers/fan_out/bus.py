"""Publishing to an EventBridge bus."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING

from lambda_handlers.fan_out.message import Message
from lambda_handlers.fan_out.naming import detail_type_of
from stream_constructs.recipes.fan_out.settings import FanOutSettings
from stream_constructs.runtime import Change, TransientError
from stream_constructs.runtime.bulk import Write, rejection
from stream_constructs.runtime.json_text import JsonWriter
from stream_constructs.runtime.values import plain_number
from stream_constructs.sdk import error_code

if TYPE_CHECKING:
    from types_boto3_events import EventBridgeClient
    from types_boto3_events.type_defs import PutEventsRequestEntryTypeDef as Entry

_DIGITS_IN_A_DOUBLE = 15


class BusNotFound(TransientError):
    """No change is to blame, so the stream is held as in an outage."""


class Bus:
    max_bytes = 999_999  # "less than 1 MB", on the smaller reading
    ordered = False

    def __init__(self, settings: FanOutSettings, events: EventBridgeClient) -> None:
        self.writer = JsonWriter(number=_number_or_string)
        self._events = events
        self._arn = settings.target_arn
        self._settings = settings
        self._envelope: Entry = {"EventBusName": settings.target_arn, "Source": settings.source}
        self._envelope_bytes = len("".join(map(str, self._envelope.values())).encode())

    def inspect(self) -> None:
        """Make sure that the bus exists. If not, PutEvents reports success and drops the events."""
        try:
            self._events.describe_event_bus(Name=self._arn)
        except Exception as error:
            if error_code(error) == "ResourceNotFoundException":
                raise BusNotFound(f"{self._arn} does not exist; create it, or correct it") from None
            raise

    def prepare(self, change: Change, message: Message) -> Write[Entry]:
        detail = self.writer.write(message)
        templates = self._settings.detail_types
        name = (
            detail_type_of(change, templates) if templates else None
        ) or self._settings.detail_type
        entry: Entry = {**self._envelope, "DetailType": name, "Detail": detail}
        return Write(change, entry, self._envelope_bytes + len(name.encode()) + len(detail))

    def send(self, entries: list[Entry]) -> Mapping[int, Exception]:
        results = self._events.put_events(Entries=entries)["Entries"]
        return {
            index: rejection(result["ErrorCode"], result.get("ErrorMessage", ""))
            for index, result in enumerate(results)
            if result.get("ErrorCode")
        }


def _number_or_string(number: Decimal) -> str:
    """EventBridge takes 64-bit integers, and promises nothing for what a double cannot hold."""
    digits = plain_number(str(number))
    if len(digits) <= _DIGITS_IN_A_DOUBLE:
        return digits
    is_whole = "." not in digits
    fits = -(2**63) <= number < 2**63 if is_whole else Decimal(repr(float(number))) == number
    return digits if fits else f'"{digits}"'

"""Reading a copy through the function that can reach it. See `protocol.mirror_reader`."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.sinks import Held, Position, SinkPage
from stream_constructs.operations.status import greatest_lately
from stream_constructs.protocol.mirror import FunctionMirror
from stream_constructs.protocol.mirror_reader import (
    MIRROR_FIELD,
    MOST_IN_A_QUESTION,
    AuditProgress,
    MirrorAudit,
    MirrorLayout,
)
from stream_constructs.protocol.records import MAX_EVENT_BYTES
from stream_constructs.protocol.typed import load
from stream_constructs.runtime.bulk import pack
from stream_constructs.runtime.deadline import backoff
from stream_constructs.runtime.invocation import OUR_FIELD
from stream_constructs.runtime.transient import is_transient
from stream_constructs.runtime.values import Item, item_id

_RETRIES = 20  # about 100 seconds, in which a paused database wakes
_ENVELOPE_BYTES = 100
_LAG_LOOKBACK = timedelta(minutes=15)
_OVERWHELMED = "Runtime.OutOfMemory", "Sandbox.Timedout"


class _TooMuch(Exception):
    """The function lacked the time or the memory for a question, and may manage a smaller one."""


class FunctionSink:
    """A `Sink` in any store, of which only keys and digests are seen."""

    def __init__(
        self, consumer: Consumer, mirror: FunctionMirror, on_throttle: Callable[[], None]
    ) -> None:
        self._consumer = consumer
        self._mirror = mirror
        self._on_throttle = on_throttle
        self._most = MOST_IN_A_QUESTION

    def lag_seconds(self) -> float:
        aws, mirror = self._consumer.aws, self._mirror
        backlogs = (greatest_lately(aws, each, _LAG_LOOKBACK) or 0 for each in mirror.lag_metrics)
        return mirror.lag_seconds + sum(backlogs)

    @cached_property
    def _layout(self) -> MirrorLayout:
        return load(MirrorLayout, self._ask("layout", "{}"))

    @property
    def caveat(self) -> str | None:
        return self._layout.caveat

    @property
    def derives(self) -> bool:
        return self._layout.derives

    def count_segments(self) -> int:
        return self._layout.segments

    def expected(self, items: Sequence[Item]) -> list[str | None]:
        keys = self._consumer.table.key_types
        copies = [self._mirror.selection.copy_of(item, keys) for item in items]
        digests = iter(self._digests("expected", list(filter(None, copies))))
        return [next(digests) if copy else None for copy in copies]

    def read(self, keys: Sequence[Item]) -> list[Held | None]:
        digests = self._digests("read", keys)
        return [Held(k, d) if d else None for k, d in zip(keys, digests, strict=True)]

    def scan(self, segment: int, segments: int, start: Position | None, limit: int) -> SinkPage:
        table = self._consumer.table
        scan = {
            "segment": segment,
            "segments": segments,
            "start": start and start["at"],
            "limit": (size := min(limit, self._most)),
            "key_types": table.key_types,
        }
        try:
            page = self._ask("scan", json.dumps(scan), size)
        except _TooMuch:
            return self.scan(segment, segments, start, limit)
        ours = {item_id(keys): Held(keys) for keys in page["keys"] if keys and table.is_key(keys)}
        following = None if page["next"] is None else {"at": page["next"]}
        return SinkPage(list(ours.values()), following, max(1, len(page["keys"])))

    def audit(self, audit: MirrorAudit) -> AuditProgress:
        return AuditProgress(**self._ask("audit", json.dumps(vars(audit))))

    def _digests(self, question: str, items: Sequence[Item]) -> list[str | None]:
        room = MAX_EVENT_BYTES - _ENVELOPE_BYTES
        digests: list[str | None] = []
        while left := items[len(digests) :]:
            with suppress(_TooMuch):
                for part in pack(map(json.dumps, left), self._most, room, lambda t: len(t) + 1):
                    digests += self._ask(question, f"[{','.join(part)}]", len(part))
        return digests

    def _ask(self, question: str, argument_json: str, size: int = 1) -> Any:
        # With no records, it is harmless to a handler that knows nothing of mirrors.
        ours = f'{{"{MIRROR_FIELD}":{{"{question}":{argument_json}}}}}'
        payload = f'{{"Records":[],"{OUR_FIELD}":{ours}}}'
        retries = 0
        while "answer" not in (reply := self._invoke(payload)):
            if reply.get("too_much") and size > 1:
                self._most = min(self._most, size // 2)
                raise _TooMuch
            if not reply.get("transient") or retries == _RETRIES:
                raise OperationError(
                    f"the copy that {self._consumer.name} keeps cannot be read: {reply['cause']}"
                )
            self._on_throttle()
            retries += 1
            time.sleep(backoff(retries))
        return reply["answer"]

    def _invoke(self, payload: str) -> dict[str, Any]:
        function = self._mirror.function or self._consumer.function_arn
        try:
            raw = self._consumer.aws.invoker().invoke(FunctionName=function, Payload=payload)
            reply = json.load(raw["Payload"])
        except Exception as error:
            if not is_transient(error):
                raise
            return {"cause": str(error), "transient": True}  # a read is safe to repeat
        match reply:
            case {"errorMessage": cause} if "FunctionError" in raw:
                too_much = reply.get("errorType") in _OVERWHELMED
                return {"cause": f"its function failed: {cause}", "too_much": too_much}
            case dict() if MIRROR_FIELD in reply:
                return dict(reply[MIRROR_FIELD])
        return {"cause": "its function gave no answer; wrap the handler in MirrorReader.serving"}

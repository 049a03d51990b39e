"""Handlers that keep state across a tumbling window."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import wraps

from stream_constructs.runtime.batch import Batch, refuse_unfinished
from stream_constructs.runtime.change import Change
from stream_constructs.runtime.errors import NotAStreamEvent
from stream_constructs.runtime.handlers import LambdaHandler, check_function
from stream_constructs.runtime.invocation import Invocation
from stream_constructs.runtime.values import decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, overload

_STATE_FIELD = "typed"
_TAKES_MORE = 0x04  # inspect's CO_VARARGS


class Window:
    """One shard's share of a tumbling window.

    Attributes:
        state: Yours to change. It starts empty, and may hold whatever a DynamoDB item can.
        start: When the window opened, in ISO 8601.
        ended_early: Whether Lambda closed it because its state passed 1 MB.
    """

    def __init__(self, event: dict[str, Any]) -> None:
        self.start: str = event["window"]["start"]
        self.end: str = event["window"]["end"]
        self.shard_id: str = event["shardId"]
        self.ended_early: bool = event.get("isWindowTerminatedEarly", False)
        carried = (event.get("state") or {}).get(_STATE_FIELD)
        self.state: dict[str, Any] = decode(json.loads(carried)) if carried else {}


WindowFunction = Callable[[Change, Window], object]

if TYPE_CHECKING:

    @overload
    def each_window(function: WindowFunction, /) -> LambdaHandler: ...
    @overload
    def each_window(
        *, on_close: Callable[[Window], object] | None = None
    ) -> Callable[[WindowFunction], LambdaHandler]: ...


def each_window(
    function: WindowFunction | None = None, /, *, on_close: Callable[[Window], object] | None = None
) -> LambdaHandler | Callable[[WindowFunction], LambdaHandler]:
    """Call the function with each change and its window, and any `on_close` when the window ends.

    A batch succeeds or fails whole, so a failure never leaves half a change in the state.
    """
    if on_close is not None:
        check_function(on_close)
    if function is not None:
        _refuse_a_misplaced_on_close(function)

    def decorate(function: WindowFunction) -> LambdaHandler:
        check_function(function)

        @wraps(function)
        def handler(event: Any, context: Any) -> dict[str, Any]:
            if not isinstance(event, dict) or "window" not in event:
                raise NotAStreamEvent("each_window needs a consumer with a tumbling_window")
            state: dict[str, str] = {}

            def process(batch: Batch) -> None:
                window = Window(event)
                for change in batch:
                    refuse_unfinished(function(change, window))
                # Typed, and as text, so that no digit is lost on the way through Lambda.
                state[_STATE_FIELD] = json.dumps(encode(window.state), separators=(",", ":"))
                if on_close is not None and event.get("isFinalInvokeForWindow"):
                    refuse_unfinished(on_close(window))

            return Invocation(process, event, context).respond(even_if_empty=True) | {
                "state": state
            }

        return handler

    return decorate if function is None else decorate(function)


def _refuse_a_misplaced_on_close(function: Callable[..., object]) -> None:
    code = getattr(function, "__code__", None)
    if code and code.co_argcount == 1 and not code.co_flags & _TAKES_MORE:
        raise TypeError(
            f"{function.__name__} must take a change and its window; to have it called when the "
            f"window ends, write @each_window(on_close={function.__name__})"
        )

"""A Lambda function in this process: its context, its warm memory and its bucket."""

import json
import random
import uuid
from collections.abc import Callable
from typing import Any

from stream_constructs.runtime.ledger import DEAD_LETTER_PREFIX, Store
from stream_constructs.runtime.surroundings import Surroundings
from stream_constructs.testing.clock import Clock

FUNCTION_ARN = "arn:aws:lambda:us-east-1:000000000000:function:Test"


class MemoryStore:
    """The dead-letter bucket.

    Args:
        on_letter: Gets each letter that the runtime stores, and whether it is new.
        failure_chance: How often a request fails, before or after it takes effect.
    """

    def __init__(
        self,
        on_letter: Callable[[dict[str, Any], bool], None],
        failure_chance: float,
        dice: random.Random,
    ) -> None:
        self.documents: dict[str, Any] = {}
        self._on_letter = on_letter
        self._failure_chance = failure_chance
        self._dice = dice

    def get(self, key: str) -> Any:
        self._maybe_fail()
        return self.documents.get(key)

    def put(self, key: str, document: object, *, overwrite: bool = True) -> None:
        self._maybe_fail()
        is_new = key not in self.documents
        if overwrite or is_new:
            self.documents[key] = json.loads(json.dumps(document))
        if key.startswith(DEAD_LETTER_PREFIX):
            self._on_letter(self.documents[key], is_new)
        self._maybe_fail()

    def update(self, key: str, revise: Callable[[Any], object]) -> None:
        if (revised := revise(self.get(key))) is not None:
            self.put(key, revised)

    def delete(self, key: str) -> None:
        self._maybe_fail()
        self.documents.pop(key, None)

    def _maybe_fail(self) -> None:
        if self._failure_chance and self._dice.random() < self._failure_chance:
            raise ConnectionError("the dead-letter bucket cannot be reached")


class WarmFunction(Surroundings):
    """What the runtime remembers until a cold start. It logs errors whole."""

    def __init__(
        self,
        store: Store,
        on_error: Callable[[BaseException], None],
        *,
        stream: str,
        allowance: float | None,
        max_age: float | None,
        clock: Clock,
    ) -> None:
        super().__init__(
            stream=stream, allowance=allowance, max_age=max_age, log_messages=True, clock=clock
        )
        self._store = store
        self._on_error = on_error

    def open_store(self) -> Store:
        return self._store

    def saw(self, error: BaseException) -> None:
        self._on_error(error)


class Context:
    """Lambda's context object, through which the runtime finds its simulated surroundings."""

    function_name = "Test"
    function_version = "$LATEST"
    invoked_function_arn = FUNCTION_ARN
    memory_limit_in_mb = 512
    log_group_name = "/aws/lambda/Test"
    log_stream_name = "Test"

    def __init__(self, surroundings: Surroundings, timeout: float) -> None:
        self.aws_request_id = str(uuid.uuid4())
        self.surroundings = surroundings
        self._deadline = surroundings.clock.time() + timeout

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._deadline - self.surroundings.clock.time()) * 1000))

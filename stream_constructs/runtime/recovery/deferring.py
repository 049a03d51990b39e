"""Leaving it to Lambda to park: under a window, `retry_attempts`, or another destination."""

from typing import Any

from stream_constructs.runtime import failures
from stream_constructs.runtime.batch import Failure
from stream_constructs.runtime.change import Change
from stream_constructs.runtime.deadline import backoff
from stream_constructs.runtime.errors import OutOfTime
from stream_constructs.runtime.invocation import OUR_FIELD, Invocation
from stream_constructs.runtime.recovery import Recovery
from stream_constructs.runtime.transient import is_transient

_RETRIES_BEFORE_TELLING = 5


class Deferring(Recovery):
    """Waits out a transient error until time is nearly up, and stops at once at any other."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._ledger = invocation.surroundings.ledger
        self._since = self.now()
        self._noted: Change | None = None

    def wait_out(self, change: Change, error: BaseException, attempt: int) -> bool:
        if not is_transient(error):
            return False
        seconds = backoff(attempt)
        if attempt >= _RETRIES_BEFORE_TELLING:
            if self._noted is None:
                self._noted = change
                self.log(failures.RETRYING, error, change)
                if earlier := self._ledger.read_note(change):  # the outage outlasts an invocation
                    self._since = earlier["since"]
            self._note(self._noted, error, seconds, held=True)
        return self.invocation.deadline.pause(seconds)

    def recover(self, failure: Failure) -> dict[str, Any]:
        attempt = 0
        while self.wait_out(failure.change, failure.error, attempt):
            attempt += 1
            rest = self.invocation.changes[failure.change.position :]
            if (again := self.invocation.attempt(rest, self.wait_out).failure) is None:
                self.succeeded()
                return {}
            failure = again
        if OUR_FIELD in self.invocation.event:
            return {
                "batchItemFailures": [{"itemIdentifier": failure.change.checkpoint}],
                OUR_FIELD: {"error": failures.cause_of(failure.error)},
            }
        if failure.blamed and not isinstance(failure.error, OutOfTime):
            # Lambda's letter will have no cause, so the command looks for this.
            self._note(failure.change, failure.error, 0, held=is_transient(failure.error))
        return self.stop_at(failure)

    def succeeded(self) -> None:
        if self._noted:
            self._ledger.clear_note(self._noted)

    def _note(self, change: Change, error: BaseException, seconds: float, *, held: bool) -> None:
        self._ledger.write_note(change, error, since=self._since, held=held, for_seconds=seconds)

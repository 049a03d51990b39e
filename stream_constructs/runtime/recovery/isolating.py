"""Working through a batch with bad changes, setting each aside once it has failed alone."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import cycle, islice
from typing import Any

from stream_constructs.runtime.batch import Failure
from stream_constructs.runtime.change import Change
from stream_constructs.runtime.deadline import backoff
from stream_constructs.runtime.errors import OutOfTime, TimedOut
from stream_constructs.runtime.invocation import Invocation
from stream_constructs.runtime.recovery import Recovery
from stream_constructs.runtime.transient import is_transient
from stream_constructs.runtime.trouble import Trouble

# Retrying one call in place is cheaper than running the handler again: about 10 s, then about 1 s.
_RETRIES_IN_THE_FIRST_RUN = 8
_RETRIES_IN_LATER_RUNS = 5
# A short timeout must leave time to deal with the change afterwards.
_SHARE_FOR_A_RETRY = 1 / 8
_LEAST_TRIES = 2
# A sink that throttles most requests takes the odd one by luck, but seldom so many more.
_LEAD_BEYOND_LUCK = 4
# A handler that fails for some other reason may repeat a side effect at each try.
_LONGEST_PAUSE_SECONDS = {True: 10, False: 60}


class Suspect:
    """A change that fails alone.

    Attributes:
        since: When it first did.
        held_until: When its allowance runs out, if it was given one.
        lead: How many more of other items the sink took than refused, once patience ran out.
        sink_is_up: Whether that shows that the fault is this change's. `None` if there is no
            other item to ask.
    """

    def __init__(self, failure: Failure, since: float) -> None:
        self.failure = failure
        self.change = failure.change
        self.since = since
        self.tries = 1
        self.held_until: float | None = None
        self.lead = 0
        self.sink_is_up: bool | None = None

    @property
    def transient(self) -> bool:
        return isinstance(self.failure.error, TimedOut) or is_transient(self.failure.error)


class Stop(Exception):
    """This invocation can do no more."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Isolating(Recovery):
    """After a failure, the handler gets one change, then two, then four, until the next failure.

    So each bad change is found whether or not the handler can name it, and the work that is
    repeated stays in proportion to the batch.
    """

    def __init__(self, invocation: Invocation, trouble: Trouble) -> None:
        super().__init__(invocation)
        self.trouble = trouble
        self.pending = deque(invocation.changes)
        self._failing_items: set[str] = set()
        self._retries = _RETRIES_IN_THE_FIRST_RUN

    @abstractmethod
    def set_aside(self, suspect: Suspect) -> None:
        """Give up on the first pending change. Raise `Stop` if that cannot be done safely."""

    @abstractmethod
    def finish(self, stopped_at: Failure | None) -> dict[str, Any]:
        """Return the fields for the response."""

    def examine(self, suspect: Suspect) -> None:
        """Called after each failed try. It may give the suspect an allowance."""

    def may_give_up(self, suspect: Suspect) -> bool:
        """Called last before `set_aside`. It may refuse, by giving the suspect an allowance."""
        return True

    def before_pause(self, suspect: Suspect, seconds: float) -> None:
        """Called before each wait, and with 0 when the invocation ends at the suspect."""

    def recovered(self, suspect: Suspect) -> None:
        self.trouble.record_recovery(suspect.change.item_id)

    @cached_property
    def items(self) -> dict[Change, str]:
        """Each change's item ID, which takes too long to work out again for every suspect."""
        return {change: change.item_id for change in self.invocation.changes}

    def wait_out(self, change: Change, error: BaseException, attempt: int) -> bool:
        deadline, seconds = self.invocation.deadline, backoff(attempt)
        return (
            attempt < self._retries
            and is_transient(error)
            and not self.trouble.is_hopeless(change.item_id)
            and seconds < _SHARE_FOR_A_RETRY * deadline.remaining_ms() / 1000
            and deadline.pause(seconds)
        )

    def recover(self, failure: Failure) -> dict[str, Any]:
        self._retries = _RETRIES_IN_LATER_RUNS
        stopped_at = None
        try:
            self._work_through(failure)
        except Stop as stop:
            stopped_at = stop.failure
        except TimedOut as error:  # in our own code, between the handler's runs
            stopped_at = Failure(self.pending[0], error) if self.pending else None
        return self.finish(stopped_at)

    def _work_through(self, failure: Failure | None) -> None:
        pending, size = self.pending, len(self.pending)
        while True:
            if failure:
                while pending[0].position < failure.change.position:
                    pending.popleft()
                self._deal_with(failure, alone=size == 1 or self.invocation.blames_exactly)
            else:
                for _ in range(size):
                    pending.popleft()
            if not pending:
                return
            if self.invocation.deadline.is_short:
                raise Stop(Failure(pending[0], OutOfTime("stopped before the function's timeout")))
            size = 1 if failure else min(2 * size, len(pending))
            wait_out = self.wait_out if size > 1 else _never_wait
            failure = self.invocation.attempt(list(islice(pending, size)), wait_out).failure

    def _deal_with(self, failure: Failure, *, alone: bool) -> None:
        hung = isinstance(failure.error, TimedOut)
        # A change that had only part of the invocation may just be slow.
        if isinstance(failure.error, OutOfTime) or (
            hung and (failure.change.position or not alone)
        ):
            raise Stop(failure)
        if not alone:
            return
        suspect = Suspect(failure, self.now())
        try:
            succeeded = self._retry(suspect)
        except Stop:
            self.before_pause(suspect, 0)
            raise
        if succeeded:
            self.recovered(suspect)
        else:
            self.set_aside(suspect)
            self._failing_items.add(self.items[suspect.change])
        self.pending.popleft()

    def _retry(self, suspect: Suspect) -> bool:
        """Try a change until it succeeds, or until there is no more reason to."""
        witnesses = self._witnesses(suspect.change)
        while True:
            self.examine(suspect)
            transient = suspect.transient
            patience = self.trouble.patience(suspect.change.item_id, transient=transient)
            left = suspect.since + patience - self.now()
            if hung := isinstance(suspect.failure.error, TimedOut):
                left = -1  # each try takes a whole invocation
            if left <= 0 and (hung or suspect.tries >= _LEAST_TRIES):
                is_due = suspect.sink_is_up or self.now() >= (suspect.held_until or 0)
                if is_due and self.may_give_up(suspect):
                    return False
                if hung:
                    raise Stop(suspect.failure)
                left = (suspect.held_until or 0) - self.now()
                suspect.sink_is_up = self._sink_is_up(suspect, witnesses)
                if suspect.sink_is_up:
                    left = 0
                elif suspect.sink_is_up is False and suspect.lead > -2 * _LEAD_BEYOND_LUCK:
                    left = min(left, 1)  # the question is still open, so ask again soon
            seconds = min(backoff(suspect.tries + 1, _LONGEST_PAUSE_SECONDS[transient]), left)
            self._pause(suspect, seconds)
            failure = self.invocation.attempt([suspect.change], _never_wait).failure
            if failure is None:
                return True
            if isinstance(failure.error, OutOfTime | TimedOut):
                raise Stop(suspect.failure)
            suspect.failure = failure
            suspect.tries += 1

    def _pause(self, suspect: Suspect, seconds: float) -> None:
        deadline = self.invocation.deadline
        if seconds > 0:
            seconds = max(seconds, backoff(0))  # long enough for the context's clock to show
            self.before_pause(suspect, seconds)
        if not deadline.pause(max(seconds, 0)) or deadline.is_short:
            if suspect.held_until and not suspect.change.position:
                # Lambda's retries last out the allowance only if each takes the whole timeout.
                deadline.pause(max(suspect.held_until - self.now(), 0))
            raise Stop(suspect.failure)

    def _witnesses(self, suspect: Change) -> Iterator[Change]:
        """Yield changes of other items that can be sent now and keep their item's order."""
        items, firsts = self.items, dict[str, Change]()
        for change in self.pending:
            firsts.setdefault(items[change], change)
        useless = self._failing_items | {items[suspect]}
        ahead = deque(change for item, change in firsts.items() if item not in useless)
        while ahead:
            yield (witness := ahead.popleft())
            if items[witness] in self._failing_items:  # bad items often lie side by side
                ahead.reverse()
        # With nothing ahead, repeat the last change of an item that is done.
        undone = useless | {items[change] for change in self.pending}
        lasts = {item: change for change, item in items.items() if item not in undone}
        yield from islice(cycle(reversed(lasts.values())), max(len(lasts), 2 * _LEAD_BEYOND_LUCK))

    def _sink_is_up(self, suspect: Suspect, witnesses: Iterator[Change]) -> bool | None:
        """Tell whether the request that fails for the suspect works for other items just now."""
        if (step := suspect.failure.step) is None:
            return None
        by_luck = suspect.transient and not self.trouble.is_hopeless(suspect.change.item_id)
        for witness in witnesses:
            batch = self.invocation.attempt([witness], _never_wait)
            if batch.failure:
                if isinstance(batch.failure.error, TimedOut):
                    raise Stop(suspect.failure)
                self._failing_items.add(self.items[witness])
                suspect.lead -= 1
                return False
            if witness in self.pending:
                self.pending.remove(witness)
            if step in batch.accepted_by:
                suspect.lead += 1
                if not by_luck or suspect.lead >= _LEAD_BEYOND_LUCK:
                    return True
        return suspect.lead > 0 or None


def _never_wait(*_: object) -> bool:
    return False

"""When a backfill or repair waits for failing items, when it parks them, and when it stops.

It follows the runtime's rule, which is to hold once and then park. Since a scan has no order to
keep, an item that gets a transient error while others are taken need not be waited for.
"""

import itertools
import math
import threading
import time
import uuid
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.deployed.invoking import Outcomes
from stream_constructs.operations.deployed.replies import Failure
from stream_constructs.operations.errors import OperationError
from stream_constructs.protocol.delivery_rules import DEFAULT_ALLOWANCE_SECONDS
from stream_constructs.runtime.deadline import backoff
from stream_constructs.runtime.trouble import MANY, Trouble

MAX_PARKED = 1_000
"""A run stops at so many parked items, less one for each `_TAKEN_PER_PARK` that were taken."""
_TAKEN_PER_PARK = 100
_LEAST_PARKED_AT_A_STOP = 100
_FIRST_BACKOFF = 5
_LONGEST_PAUSE_SECONDS = 60

_Turn = tuple[int, float]
"""When a record was sent: the number of its try, and its index in that."""


class TooManyParked(OperationError):
    """The run stopped, so as not to turn the whole table into dead letters."""


class Patience:
    """What all the workers of one run know of its failures.

    Args:
        keep_going: Neither hold nor stop.
    """

    def __init__(
        self, consumer: Consumer, notify: Callable[[str], None], *, keep_going: bool = False
    ) -> None:
        allowance = consumer.manifest.allowance
        allowance = DEFAULT_ALLOWANCE_SECONDS if allowance is None else allowance
        self._trouble = Trouble(0 if keep_going else allowance, time.time)
        self._name = consumer.name
        self._notify = notify
        self._keep_going = keep_going
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._last_taken: _Turn = 0, 0
        self._holders = 0
        self._excess = self._shared_excess = 0.0
        self._last_cause = ""

    @property
    def has_run_out(self) -> bool:
        return self._excess >= MAX_PARKED and not self._keep_going

    def news(self) -> float:
        """Return how much nearer to a stop this process has come since it last learnt."""
        return self._excess - self._shared_excess

    def pool(self, shared: dict[str, Any], news: float) -> dict[str, Any]:
        """Return what the run's other processes know, together with what this one does."""
        with self._lock:
            self._trouble.merge(shared)
            return deepcopy(self._trouble.to_document()) | {
                "excess": max(0, shared.get("excess", 0) + news),
                "cause": self._last_cause or shared.get("cause", ""),
            }

    def learn(self, shared: dict[str, Any], news: float = 0) -> None:
        """Take in what was pooled, with so much news of ours."""
        with self._lock:
            self._trouble.merge(shared)
            since = self.news() - news
            self._shared_excess = shared.get("excess", 0)
            self._excess = max(0, self._shared_excess + since)
            self._last_cause = self._last_cause or shared.get("cause", "")

    def check(self) -> None:
        """Raise if no more work should begin. What is parked by then counts as done."""
        if self.has_run_out:
            raise TooManyParked(
                f"stopped after parking {MAX_PARKED:,} items or more, since the handler or the "
                f"sink of {self._name} seems to be at fault ({self._last_cause}); run this again "
                "to go on with the rest, or pass --keep-going to park all that fail"
            )


@dataclass(frozen=True)
class HoldSoFar:
    """What a worker needs in order to go on with a hold in its next step."""

    until: float
    crowded: bool
    pauses: int


class Hold:
    """The tries of one page of items. Use it in a `with` block.

    Args:
        begun: The hold that an earlier step had no time to finish.

    Attributes:
        interrupted: Set this if the page is left unfinished.
    """

    def __init__(self, patience: Patience, begun: HoldSoFar | None = None) -> None:
        self.interrupted = False
        self._run = patience
        self._trouble = patience._trouble
        self._number = self._pauses = 0
        self._tried_at = self._until = 0.0
        self._first_held: _Turn | None = None
        self._overtaken = self._crowded = False
        self._cause = ""
        self._parked = 0
        if begun:
            self._until, self._crowded, self._pauses = begun.until, begun.crowded, begun.pauses
            self._first_held = patience._last_taken

    @property
    def so_far(self) -> HoldSoFar | None:
        return HoldSoFar(self._until, self._crowded, self._pauses) if self._first_held else None

    @property
    def has_parked_enough(self) -> bool:
        """Whether the run is stopping, and this page has got far enough for the next to get on."""
        return self._run.has_run_out and self._parked >= _LEAST_PARKED_AT_A_STOP

    def __enter__(self) -> Self:
        with self._run._lock:
            self._run._holders += bool(self._pauses)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        run = self._run
        with run._lock:
            run._holders -= bool(self._pauses)
            unresolved = error_type or self.interrupted or self._trouble.is_spent
            if self._pauses and not (run._holders or unresolved):
                run._notify("Going on")

    def begin_try(self) -> None:
        run = self._run
        with run._lock:
            self._number, self._tried_at = next(run._numbers), time.time()
            # Judged before the try, or the failures at the very end of an outage would be parked.
            self._overtaken = self._first_held is not None and run._last_taken > self._first_held

    def select(self, outcomes: Outcomes) -> set[int]:
        """Return which of an invocation's failures to try again. The others are to be parked."""
        run, held = self._run, set()
        last_taken = max((index for index in outcomes if outcomes[index] is None), default=-1)
        with run._lock:
            for index, failure in outcomes.items():
                if failure is None:
                    run._last_taken = max(run._last_taken, (self._number, index))
                    run._excess = max(0, run._excess - 1 / _TAKEN_PER_PARK)
                # What another invocation of this try took may have come before the failure.
                elif self._holds(failure, index if index < last_taken else math.inf):
                    held.add(index)
                else:
                    name = uuid.uuid4().hex
                    outage = failure.transient and not self._overtaken
                    self._trouble.record_park(name, name, looked_like_outage=outage)
                    run._excess += 1
                    self._parked += 1
                    run._last_cause = failure.cause
        return held

    def pause(self) -> float:
        """Return until when to wait before the next try."""
        run = self._run
        with run._lock:
            if not (self._pauses or run._holders):
                run._notify(
                    f"Items are failing ({self._cause}). In case that is an outage, they are tried "
                    f"again for up to {self._trouble.allowance / 60:.3g} minutes, and then parked. "
                    "To park them at once, press Ctrl-C and run the command with --keep-going"
                )
            run._holders += not self._pauses
            self._pauses += 1
        seconds = backoff(_FIRST_BACKOFF + self._pauses, _LONGEST_PAUSE_SECONDS)
        return min(time.time() + seconds, self._until)

    def _holds(self, failure: Failure, position: float) -> bool:
        trouble = self._trouble
        if self._first_held and self._tried_at >= self._until and not trouble.is_spent:
            trouble.record_spending()
            self._run._notify("They still fail, so they are parked, and no others are waited for")
        # The parks that began a hold are no longer recent by its end.
        stays = self._crowded and not trouble.is_spent
        if not (stays or trouble.may_hold(transient=failure.transient and not self._overtaken)):
            return False
        self._crowded = stays or trouble.parked_lately >= MANY
        if self._first_held is None:
            self._first_held, self._cause = (self._number, position), failure.cause
            self._until = time.time() + trouble.allowance
        return True

"""How long to wait for a failing change, judging by what has been parked lately.

No error tells a bad item from a bad sink, so these rules bound the harm of either mistake.
docs/failures.md gives them in prose.
"""

from collections.abc import Callable
from typing import Any

FORMAT_VERSION = 1

MANY = 10
"""So many parked lately suggests that the handler or the sink is at fault, and not the items."""
_VERY_MANY = 20
_LEAST_LATELY_SECONDS = 600
# A trickle that is light enough to count as calm almost never bunches up into MANY.
_CALM_PARKS, _CALM_LATELIES = 2, 3
_WARY_SECONDS = 24 * 60 * 60
_MAX_KNOWN_ITEMS = 1_000

_QUICK_SECONDS = 1.0
_GRACE_SECONDS = 30.0
_SHORT_GRACE_SECONDS = 3.0


class Trouble:
    """A consumer's recent failures.

    Every shard shares them through the bucket. Each stored field only grows, so copies merge in
    any order.
    """

    def __init__(self, allowance: float, now: Callable[[], float]) -> None:
        self.allowance = allowance
        self._now = now
        # As long as the allowance, so that any shorter trouble parks at most MANY changes.
        self._lately = max(allowance, _LEAST_LATELY_SECONDS)
        self._parks: dict[str, float] = {}
        self._times = dict.fromkeys(("spent", "armed", "wary", "crowded"), 0.0)
        # These two only shorten waits, so a cold start may forget them.
        self._known_items: dict[str, float] = {}
        self._parks_since_a_retry_worked = 0

    @property
    def is_spent(self) -> bool:
        return self._times["spent"] > self._times["armed"]

    @property
    def parked_lately(self) -> int:
        return self._parked_within(self._lately)

    @property
    def counts_towards_a_hold(self) -> bool:
        """Whether another park would be one of the MANY after which changes are held."""
        return self.allowance > 0 and not self.is_spent and self.parked_lately < MANY

    def was_parked(self, change_id: str) -> bool:
        """Tell whether this very change is parked already, and has only come again."""
        return change_id in self._parks

    def may_hold(self, *, transient: bool) -> bool:
        """Tell whether a change that has just begun to fail gets the allowance."""
        now, times = self._now(), self._times
        calm_seconds = _CALM_LATELIES * self._lately
        if self.is_spent:
            if (
                now - times["spent"] < calm_seconds
                or self._parked_within(calm_seconds) > _CALM_PARKS
            ):
                return False
            times["armed"] = now
        # An item that gets HTTP 500 for ever makes the next such error less like an outage.
        wary = times["wary"] > times["crowded"] and now - times["wary"] < _WARY_SECONDS
        return self.allowance > 0 and (self.parked_lately >= MANY or (transient and not wary))

    def is_hopeless(self, item_id: str) -> bool:
        """Tell whether waiting has lately done nothing for this item, or for any."""
        if self._now() - self._known_items.get(item_id, -self._lately) < self._lately:
            return True
        return min(self._parks_since_a_retry_worked, self.parked_lately) >= _VERY_MANY

    def patience(self, item_id: str, *, transient: bool) -> float:
        """Return for how many seconds to retry a change that is not held."""
        if self.is_hopeless(item_id):
            return 0
        if transient:
            return _GRACE_SECONDS if self.parked_lately < _VERY_MANY else _SHORT_GRACE_SECONDS
        return _QUICK_SECONDS if self.parked_lately < MANY else 0

    def record_recovery(self, item_id: str) -> None:
        self._parks_since_a_retry_worked = 0
        self._known_items.pop(item_id, None)

    def record_spending(self) -> None:
        self._times["spent"] = self._now()

    def record_park(self, change_id: str, item_id: str, *, looked_like_outage: bool) -> None:
        now = self._now()
        self._keep_latest({change_id: now})
        self._parks_since_a_retry_worked += 1
        self._known_items.pop(item_id, None)
        self._known_items[item_id] = now
        if len(self._known_items) > _MAX_KNOWN_ITEMS:
            del self._known_items[next(iter(self._known_items))]
        if self.parked_lately >= MANY:
            self._times["crowded"] = now
        elif looked_like_outage:
            self._times["wary"] = now

    def to_document(self, *parking: str) -> dict[str, Any]:
        """Return what to store, with the IDs of any changes that are about to be parked."""
        parks = self._parks | dict.fromkeys(parking, self._now())
        return {"version": FORMAT_VERSION, "parks": parks, "times": self._times}

    def merge(self, document: Any) -> None:
        """Take in what another copy stored. Anything unreadable is as if nothing was."""
        try:
            parks = {str(id): float(at) for id, at in document["parks"].items()}
            times = {
                name: max(at, float(document["times"][name])) for name, at in self._times.items()
            }
        except (AttributeError, LookupError, TypeError, ValueError):
            return
        self._times = times
        self._keep_latest(parks)

    def _keep_latest(self, parks: dict[str, float]) -> None:
        by_time = sorted((self._parks | parks).items(), key=lambda park: park[1])
        self._parks = dict(by_time[-_VERY_MANY:])

    def _parked_within(self, seconds: float) -> int:
        since = self._now() - seconds
        return sum(at > since for at in self._parks.values())

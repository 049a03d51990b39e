"""A handler in steady state: every batch is new to it, and its sink holds the earlier ones."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks import network
from benchmarks.timing import Handler, Time, invocation, race
from benchmarks.workloads import Event

POOL_SIZES = 64, 32, 16, 8, 4, 2, 1

_TIE = 1.02
_TOO_FEW = 1.3
_LONG = 0.5
_sequence_numbers = itertools.count(10**21)


class Shard:
    """A rival for `race`. It gives a handler one batch after another, all of one event's shape.

    An order is updated again each time. A post is a new one, since a verdict is given only once.
    """

    def __init__(self, handler: Handler, event: Event) -> None:
        self.event: Event = json.loads(json.dumps(event))
        self.handler = handler
        self._totals: dict[str, str] = {}
        self.prepare()
        self()

    def prepare(self) -> None:
        renamed: dict[str, str] = {}
        posts = []
        for record in self.event["Records"]:
            data, number = record["dynamodb"], next(_sequence_numbers)
            data["SequenceNumber"], record["eventID"] = str(number), f"{number:032x}"
            key = data["Keys"]["pk"]["S"]
            if "body" in data["NewImage"]:
                _rename(data, renamed.setdefault(key, f"post-{number}"))
                posts.append(data["NewImage"])
            else:
                data["OldImage"]["total"]["N"] = self._totals.get(key, "0")
                data["NewImage"]["total"]["N"] = self._totals[key] = f"{number % 99_991}.5"
        if posts:
            network.load("posts", posts)

    def __call__(self) -> None:
        invocation(self.handler, self.event)()

    def usage(self) -> Counter[str]:
        """Return the requests and billed units of one more batch."""
        self.prepare()
        return network.usage_of(self)


def _rename(data: dict[str, Any], key: str) -> None:
    for part in data.keys() & {"Keys", "OldImage", "NewImage"}:
        data[part]["pk"]["S"] = key


def fastest(
    handler_with: Callable[[int], Handler], event: Event, sizes: Sequence[int] = POOL_SIZES
) -> tuple[Shard, int]:
    """Try ever fewer threads, and return the best. Of those that tie, it takes the least CPU."""
    useful = [size for size in sizes if size < 2 * len(event["Records"])]
    shard = Shard(handler_with(useful[0]), event)
    tried: list[tuple[Time, int, Handler]] = []
    for size in useful:
        shard.handler = handler_with(size)
        # A second round is spared only when the first dwarfs the opening of connections.
        (time,) = race(shard, seconds=0, rounds=1)
        if time.wall < _LONG:
            (time,) = race(shard, seconds=0.05, rounds=1)
        tried.append((time, size, shard.handler))
        least = min(each[0].wall for each in tried)
        # One slow time may be bad luck, so it takes two, unless they are long.
        if all(
            each[0].wall > least * _TOO_FEW for each in tried[-1 if time.wall > _LONG else -2 :]
        ):
            break
    ties = (each for each in tried if each[0].wall <= least * _TIE)
    _, size, shard.handler = min(ties, key=lambda each: each[0].cpu)
    return shard, size

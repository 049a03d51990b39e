"""Replacing an item's contribution, and arranging many such swaps into transactions."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil, sqrt

from lambda_handlers.aggregates.row_store import CONCURRENCY, MAX_ACTIONS, Place
from lambda_handlers.aggregates.rows import Contribution, Differences, Totals
from stream_constructs.runtime import Change
from stream_constructs.runtime.values import Item


@dataclass(slots=True)
class Swap:
    """The work for one item.

    Attributes:
        change: The earliest change that it stands for.
        place: Where its contribution is stored.
        new: What the item should contribute; `None` if it is gone.
        values: The attributes that the items of its new group share.
        old: The stored contribution, as last read.
    """

    change: Change
    place: Place
    new: Contribution | None
    values: Item
    old: Contribution | None = None

    @property
    def groups(self) -> tuple[str, ...]:
        """The one or two groups that it alters, with the new one first."""
        old, new = self.old, self.new
        if new and old and new.group != old.group:
            return new.group, old.group
        return (only.group,) if (only := new or old) else ()


def differences_of(swaps: Iterable[Swap]) -> Differences:
    differences: defaultdict[str, Totals] = defaultdict(Totals)
    for swap in swaps:
        if swap.old:
            differences[swap.old.group].add(swap.old, -1)
        if swap.new:
            difference = differences[swap.new.group]
            difference.values = swap.values
            difference.add(swap.new, 1)
    return differences


def in_order(swaps: Iterable[Swap]) -> list[Swap]:
    return sorted(swaps, key=lambda swap: swap.change.position)


def by_group(swaps: Iterable[Swap]) -> list[list[Swap]]:
    """Gather swaps by the group that they end in."""
    gathered = defaultdict(list)
    for swap in swaps:
        gathered[swap.groups[0]].append(swap)
    return list(gathered.values())


def into_lanes(swaps: list[Swap]) -> list[list[Swap]]:
    """Divide swaps into lists that share no group, whose transactions therefore cannot conflict.

    Each request costs CPU, and each action in it costs time. The square root balances the two.
    """
    count = min(ceil(sqrt(len(swaps))), CONCURRENCY)
    lanes: list[tuple[int, int, list[Swap]]] = [(0, n, []) for n in range(count)]
    for cluster in sorted(_clusters(swaps), key=len, reverse=True):
        size, number, lane = lanes[0]
        lane += cluster
        heapq.heapreplace(lanes, (size + len(cluster), number, lane))
    return [in_order(lane) for _, _, lane in lanes if lane]


def into_transactions(swaps: list[Swap]) -> Iterator[list[Swap]]:
    """Fill each transaction, in which a group takes one action however many items it has."""
    transaction: list[Swap] = []
    groups: set[str] = set()
    for swap in swaps:
        groups.update(swap.groups)
        if len(transaction) + 1 + len(groups) > MAX_ACTIONS:
            yield transaction
            transaction, groups = [], set(swap.groups)
        transaction.append(swap)
    yield transaction


def _clusters(swaps: list[Swap]) -> list[list[Swap]]:
    """Gather the swaps whose groups are linked by items that move between them (union-find)."""
    parents: dict[str, str] = {}

    def root(group: str) -> str:
        while (parent := parents.setdefault(group, group)) != group:
            parents[group] = parents[parent]
            group = parents[group]
        return group

    for swap in swaps:
        if swap.old and swap.new and swap.old.group != swap.new.group:
            parents[root(swap.old.group)] = root(swap.new.group)
    clusters: defaultdict[str, list[Swap]] = defaultdict(list)
    for gathered in by_group(swaps):
        clusters[root(gathered[0].groups[0])] += gathered
    return list(clusters.values())

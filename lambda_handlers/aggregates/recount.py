"""Checking the totals against the contributions, and putting them right.

A scan is no snapshot. But every write to a contribution also alters its group's row, or a row that
holds differences for it. So if none of those changed while the contributions were scanned, the scan
counted that group exactly. A repair is conditional on the same rows.
"""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

from lambda_handlers.aggregates.noticeboard import Noticeboard
from lambda_handlers.aggregates.row_store import (
    CONCURRENCY,
    MAX_ACTIONS,
    Overtaken,
    Place,
    Rows,
    RowStore,
)
from lambda_handlers.aggregates.rows import (
    Contribution,
    Differences,
    Totals,
    group_key,
    pending_in,
    values_in,
    with_pending,
)
from stream_constructs.protocol.mirror_reader import AuditProgress
from stream_constructs.recipes.aggregates.settings import TOTALS_KEY
from stream_constructs.runtime.bulk import pack
from stream_constructs.runtime.values import Item, same_item

_HASHES = 2**64
_MOST_BYTES = 1_500_000
_MOST_ROWS_IN_QUIET, _QUIET_SECONDS, _TRIES_IN_QUIET = 100_000, 15, 3
_SECONDS_FOR_A_BATCH = 1


@dataclass(kw_only=True)
class _Pass:
    """One scan of each table, for the groups whose hashes lie in a range. Its fields are JSON.

    Attributes:
        high: The range's end, which comes down whenever the groups outgrow a checkpoint.
        marks: What each group's row, and the rows with differences for it, were like at first.
        counts: Each group's recount so far.
        witnesses: The key and revision of one of each group's contributions.
    """

    low: int = 0
    high: int = _HASHES
    has_totals: bool = False
    after: str | None = None
    read: int = 0
    marks: dict[str, dict[str, str]] = field(default_factory=dict)
    counts: dict[str, list[Any]] = field(default_factory=dict)
    witnesses: dict[str, list[str]] = field(default_factory=dict)


class Auditor:
    """Args:
    repair: The groups to put right, or `None` to check them all.
    """

    def __init__(self, store: RowStore, repair: Sequence[str] | None) -> None:
        self._store = store
        self._board = Noticeboard(store)
        self._repairs = repair is not None
        self._only = None if repair is None else set(repair)
        self._strays: dict[str, str] = {}

    def advance(self, start: dict[str, Any] | None, limit: int) -> AuditProgress:
        scan = _Pass(**start) if start else self._begin()
        before = scan.read
        if self._read_page(scan, Limit=limit):
            return AuditProgress(read=scan.read - before, drift=self._strays, next=vars(scan))
        (drift, busy), read = self._judge(scan), scan.read - before
        if busy and scan.read <= _MOST_ROWS_IN_QUIET:
            with self._board.quiet(_QUIET_SECONDS):
                for _ in range(_TRIES_IN_QUIET):
                    time.sleep(_SECONDS_FOR_A_BATCH)  # those under way still end
                    found, busy = self._recount_at_once(busy)
                    drift, read = drift | found, read + scan.read
                    if not busy:
                        break
        following = vars(self._begin(scan.high)) if scan.high < _HASHES else None
        drift |= self._strays
        return AuditProgress(read=read, drift=drift, unjudged=len(busy), next=following)

    def _recount_at_once(self, groups: set[str]) -> tuple[dict[str, str], set[str]]:
        only, self._only = self._only, groups
        scan = self._begin()
        while self._read_page(scan):
            pass
        drift, busy = self._judge(scan)
        busy |= {group for group in groups if not self._covers(scan, group)}
        self._only = only
        return drift, busy

    def _begin(self, low: int = 0) -> _Pass:
        scan = _Pass(low=low)
        for group, holders in self._holders()[0].items():
            if self._covers(scan, group):
                scan.marks[group] = _marks(holders)
        return scan

    def _read_page(self, scan: _Pass, **options: int) -> bool:
        """Take in some more rows, and tell whether any are left."""
        table = self._store.contributions if scan.has_totals else self._store.totals
        rows, scan.after = self._store.scan(table, scan.after, **options)
        scan.read += len(rows)
        if scan.has_totals:
            self._count(scan, rows)
        else:
            for row in rows:
                if self._covers(scan, group := row[table.key]["S"]):
                    scan.marks[group] = scan.marks.get(group, {}) | _marks({(table, group): row})
        _narrow(scan)
        if scan.after is None and not scan.has_totals:
            scan.has_totals = True
            return True
        return scan.after is not None

    def _count(self, scan: _Pass, rows: list[Item]) -> None:
        table = self._store.contributions
        found: defaultdict[str, list[Item]] = defaultdict(list)
        newcomers = []
        for row in rows:
            if (key := row[table.key]["S"]) == self._board.place[1]:
                continue
            if table.is_damaged(row):
                self._note_stray(scan, key, row)
                continue
            if "group" in row:
                found[row["group"]["S"]].append(row)
            groups = [group for group in pending_in(row) if self._covers(scan, group)]
            if any(key not in scan.marks.get(group, ()) for group in groups):
                newcomers.append((table, key))
        if newcomers:
            self._post_any_lost(newcomers)
        for group, members in found.items():
            if self._covers(scan, group):
                totals = _counted(scan, group)
                for contribution in filter(None, map(Contribution.from_row, members)):
                    totals.add(contribution, 1)
                scan.counts[group] = totals.to_json()
                scan.witnesses[group] = [members[0][name]["S"] for name in (table.key, "revision")]

    def _note_stray(self, scan: _Pass, key: str, row: Item) -> None:
        """A damaged contribution counts for nothing. Its item is missing, so is sent again."""
        name, place = f"contribution {key}", (self._store.contributions, key)
        if scan.low or (self._only is not None and name not in self._only):
            return
        with suppress(Overtaken):
            if self._repairs:
                self._store.commit({place: None}, {place: row})
            self._strays[name] = "extra"

    def _judge(self, scan: _Pass) -> tuple[dict[str, str], set[str]]:
        """Return the wrong groups' problems, after any repair, and the groups that changed."""
        table, groups = self._store.totals, sorted(scan.marks.keys() | scan.counts.keys())
        # In this order, so that differences which move meanwhile are seen in one or the other.
        holders, abandoned = self._holders()
        rows = self._store.fetch((table, group) for group in groups)
        busy = self._came_and_went(scan, [g for g in scan.counts if not rows[table, g]])
        drift, rights = {}, {}
        for group in groups:
            row, held = rows[table, group], holders.get(group, {})
            rows |= held
            if group in busy or _marks(held | {(table, group): row}) != scan.marks.get(group, {}):
                busy.add(group)
                continue
            damaged = table.is_damaged(row)
            right = replace(_counted(scan, group), values=_values_of(group, row)).to_row()
            on_its_way = held and not damaged and abandoned.isdisjoint(held)
            if on_its_way and _will_add_up(group, row, held, right):
                busy.add(group)
            elif problem := _problem(row, right) or ("different" if held or damaged else None):
                drift[group], rights[group] = problem, right

        def repair(group: str) -> bool:
            return self._repair(group, rights[group], list(holders.get(group, ())), rows)

        if self._repairs:
            # Groups may share the rows that hold their differences.
            with ThreadPoolExecutor(CONCURRENCY if holders.keys().isdisjoint(drift) else 1) as pool:
                busy.update(
                    g for g, ok in zip(drift, pool.map(repair, drift), strict=True) if not ok
                )
        return {group: problem for group, problem in drift.items() if group not in busy}, busy

    def _came_and_went(self, scan: _Pass, groups: list[str]) -> set[str]:
        """Of groups with no row, return those that may have had one only during the scan."""
        table = self._store.contributions
        witnesses = {group: scan.witnesses[group] for group in groups}
        rows = self._store.fetch((table, key) for key, _ in witnesses.values())
        return {
            group
            for group, (key, revision) in witnesses.items()
            if (rows[table, key] or {}).get("revision") != {"S": revision}
        }

    def _repair(self, group: str, right: Item | None, holders: list[Place], rows: Rows) -> bool:
        """Drop the pending differences that the recount includes, and replace the group's row."""
        changed: Rows = {}
        for holder in holders:
            left = {g: each for g, each in pending_in(rows[holder]).items() if g != group}
            changed[holder] = with_pending(rows[holder], left)
        # Last, so that if one transaction is not enough, the group is found wrong until the end.
        changed[self._store.totals, group] = right
        try:
            for some in pack(changed.items(), MAX_ACTIONS, _MOST_BYTES, lambda e: len(repr(e))):
                self._store.commit(dict(some), rows)
        except Overtaken:
            return False
        return True

    def _holders(self) -> tuple[dict[str, Rows], set[Place]]:
        """Return the rows that hold differences for each group, and those that nobody will move."""
        board = self._store.fetch([self._board.place])[self._board.place]
        holders: defaultdict[str, Rows] = defaultdict(dict)
        for place, row in self._store.fetch(self._board.notices(board)).items():
            for group in self._pending_in(row):
                holders[group][place] = row
        return holders, set(self._board.abandoned(board))

    def _post_any_lost(self, places: list[Place]) -> None:
        """With no notice, a repair would overlook a row's differences, and so count them twice."""
        board = self._store.fetch([self._board.place])[self._board.place]
        unposted = self._store.fetch(set(places) - set(self._board.notices(board)))
        self._board.post([place for place, row in unposted.items() if self._pending_in(row)])

    def _pending_in(self, row: Item | None) -> Differences:
        return {} if self._store.contributions.is_damaged(row) else pending_in(row)

    def _covers(self, scan: _Pass, group: str) -> bool:
        return (self._only is None or group in self._only) and scan.low <= _hash(group) < scan.high


def _narrow(scan: _Pass) -> None:
    """Leave half of the groups to a later pass, for as long as they take too much room."""
    while len(json.dumps(vars(scan))) > _MOST_BYTES:
        hashes = sorted(map(_hash, scan.marks.keys() | scan.counts.keys()))
        if len(hashes) < 2:
            return
        scan.high = hashes[len(hashes) // 2]
        for by_group in (scan.marks, scan.counts, scan.witnesses):
            for group in [group for group in by_group if _hash(group) >= scan.high]:
                del by_group[group]


def _counted(scan: _Pass, group: str) -> Totals:
    return Totals.from_json(scan.counts[group]) if group in scan.counts else Totals()


def _marks(rows: Rows) -> dict[str, str]:
    """Return the revision of each row that exists. A group's own goes by no name, to save room."""
    return {
        "" if table.key == TOTALS_KEY else key: row.get("revision", {}).get("S", "")
        for (table, key), row in rows.items()
        if row
    }


def _values_of(group: str, row: Item | None) -> Item:
    stored: Item = (row or {}).get("values", {}).get("M", {})
    if group_key(stored) == group:
        return stored
    with suppress(ValueError):  # the key of a row that someone else wrote can be anything
        return values_in(group)
    return {}


def _problem(row: Item | None, right: Item | None) -> str | None:
    if row is None:
        return "missing" if right else None
    if right is None:
        return "extra"
    stored = {name: row[name] for name in right if name in row}
    return None if same_item(stored, right) else "different"


def _will_add_up(group: str, row: Item | None, held: Rows, right: Item | None) -> bool:
    """Tell whether a group will be right once its pending differences are published."""
    total = Totals.from_row(row).plus(*(pending_in(each)[group] for each in held.values()))
    return total.is_possible and same_item(total.to_row(), right)


def _hash(group: str) -> int:
    return int.from_bytes(sha256(group.encode()).digest()[:8])

"""Making the totals mirror the items.

Each item's contribution is stored, and the transaction that replaces it also records the
difference that this makes: in the group's row or, if other writers crowd that, as pending in the
row of one of its own items. So the totals and what is pending always add up to the contributions,
and a change that comes again alters nothing, whether seconds or days have passed. No batch ends
before what it finds pending has been published.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from math import ceil, inf
from typing import TYPE_CHECKING

from lambda_handlers.aggregates.definition import Definition
from lambda_handlers.aggregates.noticeboard import Noticeboard
from lambda_handlers.aggregates.publishing import Publication
from lambda_handlers.aggregates.row_store import (
    CONCURRENCY,
    MAX_ACTIONS,
    Crowded,
    Place,
    Rows,
    RowStore,
)
from lambda_handlers.aggregates.rows import (
    PENDING,
    Contribution,
    Totals,
    is_hashed,
    item_key,
    pending_in,
    with_pending,
)
from lambda_handlers.aggregates.swaps import (
    Swap,
    by_group,
    differences_of,
    in_order,
    into_lanes,
    into_transactions,
)
from stream_constructs.recipes.aggregates.settings import AggregatesSettings
from stream_constructs.runtime import Batch, Change
from stream_constructs.runtime.bulk import Rejected, Write, pack, write_all
from stream_constructs.runtime.values import Item

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

_WARY_FOR_BATCHES = _DOUBTED_FOR_BATCHES = 30
# Publishing takes about as long as this many full transactions.
_TURNS_TO_PUBLISH = 2
_TRIES_AT_A_GROUP = 3
# Writers that spread and writers that do not get in each other's way. Judging by a sample of one
# size, whatever their batches' sizes, they come to the same choice and keep to it.
_SAMPLE = 1_000
_LEAST_SWAPS_TO_A_GROUP, _SWAPS_OF_A_HOT_GROUP = 1.4, 8


class Aggregator:
    def __init__(self, settings: AggregatesSettings, dynamodb: DynamoDBClient) -> None:
        self._settings = settings
        self._store = RowStore(settings, dynamodb)
        self._wary_for = self._doubted_for = 0
        self._recent_groups: deque[str] = deque(maxlen=_SAMPLE)

    def apply(self, batch: Batch) -> None:
        definition = Definition(self._settings)
        mistyped = _first_mistyped(definition, batch)
        # The changes after a mistyped one wait, since it is about to fail.
        applied = batch.through(mistyped[0]) if mistyped else batch
        run = _Run(
            self._store,
            batch,
            # A lost transaction is billed, so a function that has met other writers expects them.
            crowded=self._wary_for > 0,
            doubted=self._doubted_for > 0,
        )
        swaps = run.plan(definition, applied)
        self._recent_groups += (group for swap in swaps for group in swap.groups)
        run.apply(swaps, self._recent_groups)
        self._wary_for = _WARY_FOR_BATCHES if run.met_others else max(self._wary_for - 1, 0)
        self._doubted_for = _DOUBTED_FOR_BATCHES if batch.failure else max(self._doubted_for - 1, 0)
        if mistyped:
            # Only now, so that the item is counted and just the bad value is left out.
            batch.fail(*mistyped)


class _Run:
    """One batch's requests. Its threads share `_rows`, in which no two write the same item's."""

    def __init__(self, store: RowStore, batch: Batch, *, crowded: bool, doubted: bool) -> None:
        self._store = store
        self._board = Noticeboard(store)
        self._batch = batch
        self._crowded = crowded
        # After a failure the runtime sends single items, to learn whether the tables take
        # writes. Another lane may have applied them already, and a read would prove nothing.
        self._always_write = doubted and len(batch) == 1
        # It also lets some changes wait no longer, and an audit must not get those parked.
        self._heeds_audits = not doubted
        self._rows: Rows = {}
        self._owed: dict[Place, Change] = {}
        self._posted: set[Place] = set()
        self.met_others = False

    def plan(self, definition: Definition, changes: Batch) -> list[Swap]:
        """Return the swaps that alter something, after one round of reads.

        The images foretell which groups those alter, so their rows are read in the same round.
        """
        swaps = []
        wanted = {self._board.place: self._batch[0]}
        for first, _, state in changes.last_states():
            # Even an item that looks never selected is looked up, since `where` may have changed.
            keys = first.keys.raw
            item = definition.counted(state, keys)
            new, values = (None, {}) if item is None else definition.contribution_of(item)
            place = self._store.contributions, item_key(keys)
            swaps.append(Swap(first, place, new, values))
            wanted[place] = first
            for group in definition.groups_altered(definition.counted(first.old, keys), item):
                wanted.setdefault((self._store.totals, group), first)
        self._rows = self._store.read(self._batch, wanted)
        if self._heeds_audits and self._wait_for_an_audit():
            self._rows = self._store.read(self._batch, wanted)
        return self._still_to_do(swaps)

    def _wait_for_an_audit(self) -> bool:
        """Let `verify` recount groups that are otherwise never still. Tell if that took time."""
        batch, board, waited = self._batch, self._board, False
        while board.asks_for_quiet(self._rows.get(board.place)) and batch.should_retry(
            batch[0], Crowded("verify is recounting the totals"), 1, None
        ):
            self._rows |= self._store.read(batch, {board.place: batch[0]})
            waited = True
        return waited

    def apply(self, swaps: list[Swap], recent_groups: Iterable[str]) -> None:
        can_spread = not self._board_is_full() and not any(
            is_hashed(group) for swap in swaps for group in swap.groups
        )

        def should_spread() -> bool:
            return can_spread and len(swaps) > 1 and _are_often_shared(recent_groups)

        if swaps and not self._crowded:
            lanes = into_lanes(swaps)
            if not (_is_quicker_to_spread(lanes) and should_spread()):
                swaps = self._write_to_groups(lanes, tries=1)
                self.met_others = bool(swaps)
        if swaps and not should_spread():
            # A small transaction seldom meets another, and loses little if it does. But it may
            # never get at a row that others keep publishing to, and a lone change may not wait.
            tries = _TRIES_AT_A_GROUP if len(self._batch) > 1 else 1
            swaps = self._write_to_groups(by_group(swaps), tries=tries if can_spread else inf)
        if swaps:
            self._spread(swaps)
        if self._owed or self._board.notices(self._rows.get(self._board.place)):
            publication = Publication(self._store, self._batch, self._owed)
            publication.run()
            self.met_others |= publication.met_others

    def _board_is_full(self) -> bool:
        return self._board.is_full(self._rows.get(self._board.place))

    def _write_to_groups(self, lanes: list[list[Swap]], *, tries: float) -> list[Swap]:
        """Return the swaps that are left, in the lanes that lost so many tries to other writers."""
        crowded_out: list[Swap] = []

        def write(lane: list[Swap]) -> None:
            lost = 0

            def commit(swaps: list[Swap]) -> None:
                nonlocal lost
                if lost < tries:
                    try:
                        self._commit_with_totals(swaps)
                        return
                    except Crowded:
                        lost += 1
                        if lost < tries:
                            raise
                crowded_out.extend(swaps)

            for swaps in into_transactions(lane):
                self._write(commit, swaps)

        self._side_by_side(write, lanes)
        return in_order(crowded_out)

    def _spread(self, swaps: list[Swap]) -> None:
        """Write only the items' rows, which no other shard wants, and leave the totals pending."""
        size = ceil(len(swaps) / ceil(len(swaps) / MAX_ACTIONS))
        grouped = chain.from_iterable(by_group(swaps))
        transactions = [in_order(some) for some in pack(grouped, size, 0, lambda _: 0)]
        holders = [each[0].place for each in transactions]
        self._batch.run(self._post, [(swaps[0].change, holders)], reaches_sink=False)
        self._side_by_side(partial(self._write, self._commit_with_pending), transactions)

    def _side_by_side(self, work: Callable[[list[Swap]], None], lanes: list[list[Swap]]) -> None:
        tasks = [(lane[0].change, lane) for lane in lanes]
        self._batch.run(work, tasks, concurrency=CONCURRENCY, ordered=False, reaches_sink=False)

    def _write(self, commit: Callable[[list[Swap]], None], swaps: list[Swap]) -> None:
        """Commit with retries. A transaction that is refused whole, as for its 4 MB, is halved."""
        tried = False

        def send(swaps: list[Swap]) -> Mapping[int, Exception]:
            nonlocal tried
            if tried:  # the last try may have landed unheard, or lost to another writer
                self._rows |= self._store.read(self._batch, {s.place: s.change for s in swaps})
                swaps = self._still_to_do(swaps)
            tried = True
            if swaps:
                commit(swaps)
            return {}

        write_all(self._batch, [Write(s.change, s) for s in swaps], send, max_entries=MAX_ACTIONS)

    def _still_to_do(self, swaps: list[Swap]) -> list[Swap]:
        """Take in the rows as last read, and return the swaps that would alter one."""
        to_do = []
        for swap in swaps:
            if not self._batch.wants(swap.change):
                continue
            row = self._rows[swap.place]
            if refusal := self._store.contributions.refusal(row):
                self._batch.fail(swap.change, refusal)
                continue
            if row and PENDING in row:
                self._owed[swap.place] = swap.change
            swap.old = Contribution.from_row(row)
            if swap.old != swap.new or (self._always_write and swap.new):
                to_do.append(swap)
        return to_do

    def _commit_with_totals(self, swaps: list[Swap]) -> None:
        table, differences = self._store.totals, differences_of(swaps)
        # Taken, so that a retry or another thread reads them afresh unless this commits.
        read = {(table, g): self._rows.pop((table, g), _UNREAD) for g in differences}
        unread = {place: swaps[0].change for place, row in read.items() if row is _UNREAD}
        if unread:
            read |= self._store.read(self._batch, unread)
        if not self._batch.wants(swaps[0].change):
            return
        changed = self._contribution_rows(swaps)
        for (_, group), row in read.items():
            if refusal := table.refusal(row):
                raise refusal
            totals = Totals.from_row(row).plus(differences[group])
            if not totals.is_possible:
                # What it takes away is still pending, or the row is damaged. Publishing tells.
                if len(swaps) > 1:
                    raise Rejected("halve this, to find the change")
                if self._board_is_full():
                    raise table.damage()
                self._commit_with_pending(swaps)
                return
            changed[table, group] = totals.to_row()
        read |= {swap.place: self._rows[swap.place] for swap in swaps}
        self._store.commit(changed, read)
        self._rows |= read

    def _commit_with_pending(self, swaps: list[Swap]) -> None:
        # The earliest holds the differences, since it comes again whenever a later one does.
        holder, differences = swaps[0], differences_of(swaps)
        self._post([holder.place])
        for group, earlier in pending_in(self._rows[holder.place]).items():
            differences[group] = earlier.plus(differences.get(group, Totals()))
        changed = self._contribution_rows(swaps)
        row = changed[holder.place] or {"keys": {"M": holder.change.keys.raw}}
        changed[holder.place] = with_pending(row, differences)
        self._owed[holder.place] = holder.change
        self._store.commit(changed, self._rows)

    def _contribution_rows(self, swaps: list[Swap]) -> Rows:
        changed: Rows = {}
        for swap in swaps:
            row = swap.new.to_row() if swap.new else {}
            if (stored := self._rows[swap.place]) and PENDING in stored:
                row[PENDING] = stored[PENDING]
            changed[swap.place] = row | {"keys": {"M": swap.change.keys.raw}} if row else None
        return changed

    def _post(self, holders: Iterable[Place]) -> None:
        new = [place for place in holders if place not in self._posted]
        self._board.post(new)
        self._posted.update(new)


_UNREAD: Item = {}


def _is_quicker_to_spread(lanes: list[list[Swap]]) -> bool:
    """Tell whether the longest lane would outlast writing side by side, and then publishing."""
    turns = max(map(len, lanes)) / MAX_ACTIONS
    return turns > ceil(sum(map(len, lanes)) / MAX_ACTIONS / CONCURRENCY) + _TURNS_TO_PUBLISH


def _are_often_shared(groups: Iterable[str]) -> bool:
    """If no group is hot and few are shared, one writer need not publish for all."""
    counts = Counter(groups)
    return (
        counts.total() >= _LEAST_SWAPS_TO_A_GROUP * len(counts)
        or max(counts.values()) >= _SWAPS_OF_A_HOT_GROUP
    )


def _first_mistyped(definition: Definition, batch: Batch) -> tuple[Change, Exception] | None:
    for change in batch:
        if (new := change.new) is not None and (complaint := definition.mistyped(new.raw)):
            return change, Rejected(complaint)
    return None

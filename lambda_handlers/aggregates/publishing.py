"""Moving pending differences out of the contributions that hold them, and into the totals."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import ceil

from lambda_handlers.aggregates.noticeboard import Noticeboard
from lambda_handlers.aggregates.row_store import (
    CONCURRENCY,
    MAX_ACTIONS,
    Crowded,
    Place,
    Rows,
    RowStore,
)
from lambda_handlers.aggregates.rows import Differences, Totals, pending_in, with_pending
from stream_constructs.runtime import Batch, Change
from stream_constructs.runtime.values import Item

_LOOKS_AT_ONE_TURN = 25  # about two seconds, after which its holder has probably crashed
_MOST_HOLDERS = 60  # which leaves a transaction room for 40 groups
_HOLDERS_IN_A_LANE = 20
_LEAST_IN_A_LANE = 10  # so many differences are worth a transaction, and a write to their holder
_MOST_CHARACTERS = 400_000  # of up to 4 bytes, in holders and again in groups: under its 4 MB

_Pending = Mapping[Place, Differences]


class Publication:
    """Publishes all that is pending, whoever wrote it, so that crowded writers share a transaction.

    Args:
        owed: The batch's own rows that may hold differences, each with the change that answers
            for it.

    Attributes:
        met_others: Whether another writer had differences pending too.
    """

    def __init__(self, store: RowStore, batch: Batch, owed: Mapping[Place, Change]) -> None:
        self._store = store
        self._board = Noticeboard(store)
        self._batch = batch
        self._owed = owed
        self._awaited: set[Place] | None = None
        self._has_turn = False
        self._done_with: list[Place] = []
        self.met_others = False

    def run(self) -> None:
        """Return once all that was pending at the first look is in the totals, or cannot be."""
        # Any change's effect may lie in a row that cannot be read or published just now.
        self._batch.run(lambda _: self._publish(), [(self._batch[0], None)], reaches_sink=False)
        self._board.take_down(self._done_with, turn=self._has_turn)

    def _publish(self) -> None:
        previous = None
        while (rows := self._look()) is not None:
            pending = _pending(rows, [p for p in rows if p[0] is self._store.contributions])
            self.met_others |= any(place not in self._owed for place in pending)
            self._awaited = set(pending if self._awaited is None else self._awaited & set(pending))
            if self._awaited:
                if not self._take_turn(rows[self._board.place]):
                    continue
                if not self._read_totals(pending, rows):
                    return
                for rounds in (_unshared, _in_rotation):
                    for lanes in rounds(pending):
                        self._side_by_side(lanes, rows)
                    pending = _pending(rows, pending)
                self._awaited &= set(pending)
            while self._awaited and (changed := self._next_transaction(pending, rows)):
                self._store.commit(changed, rows)
                pending = _pending(rows, pending)
                self._awaited &= set(pending)
            # Rows that were read one by one can seem not to add up. Twice alike, they do not.
            held = {place: rows[place] for place in self._awaited}
            if not held or held == previous:
                self._finish(pending, rows)
                return
            previous = held

    def _side_by_side(self, lanes: list[_Pending], rows: Rows) -> None:
        """Publish the bulk of some differences. No two lanes may share a row or a group."""
        totals, errors = self._store.totals, list[Exception]()

        def publish(left: _Pending) -> None:
            try:
                while sum(map(len, left.values())) >= _LEAST_IN_A_LANE and (
                    changed := self._next_transaction(left, rows)
                ):
                    self._store.commit(changed, rows)
                    left = {
                        place: {g: d for g, d in each.items() if (totals, g) not in changed}
                        if place in changed
                        else each
                        for place, each in left.items()
                    }
            except Exception as error:  # a retry must begin with a new look
                errors.append(error)

        tasks = [(self._batch[0], lane) for lane in lanes]
        self._batch.run(publish, tasks, concurrency=CONCURRENCY, ordered=False, reaches_sink=False)
        if errors:
            raise errors[0]

    def _take_turn(self, board: Item | None) -> bool:
        """Return true to go on and publish, or else wait for the writer who is doing so."""
        # The runtime does not let a change wait once it is retried alone.
        if self._has_turn or len(self._batch) == 1:
            return True
        theirs, first, place = self._board.turn(board), self._batch[0], self._board.place
        for _ in range(_LOOKS_AT_ONE_TURN if theirs else 0):
            if not self._batch.should_retry(
                first, Crowded("another writer is publishing"), 1, None
            ):
                return False
            if (rows := self._read([place])) is None or self._board.turn(rows[place]) != theirs:
                return False
        self._has_turn = self._board.take_turn(after=theirs)
        return self._has_turn

    def _look(self) -> Rows | None:
        """Read the noticeboard, and then the rows that may hold differences, oldest first."""
        board = self._board.place
        if (rows := self._read([board])) is None:
            return None
        places = [*self._board.notices(rows[board]), *self._owed, *(self._awaited or ())]
        if (holders := self._read(places)) is None:
            return None
        return rows | {p: holders[p] for p in places if not p[0].refusal(holders[p])}

    def _read_totals(self, pending: _Pending, rows: Rows) -> bool:
        found = self._read([(self._store.totals, g) for each in pending.values() for g in each])
        rows.update(found or {})
        return found is not None

    def _read(self, places: list[Place]) -> Rows | None:
        rows = self._store.read(self._batch, dict.fromkeys(places, self._batch[0]))
        return rows if self._batch.wants(self._batch[0]) else None

    def _next_transaction(self, pending: _Pending, rows: Rows) -> Rows:
        """Return the rows to write to publish as much as fits, oldest first. None may be."""
        ready = self._totals_after(pending, rows).keys()
        candidates = [place for place, each in pending.items() if not ready.isdisjoint(each)]
        holders = {place: pending[place] for place in _fitting(candidates, rows, _MOST_HOLDERS)}
        if not (totals := self._totals_after(holders, rows)):
            # The oldest take away what a later one adds, and must not keep that one waiting.
            alone = ({place: pending[place]} for place in candidates)
            holders = next((each for each in alone if self._totals_after(each, rows)), {})
            totals = self._totals_after(holders, rows)
        changed: Rows = {(self._store.totals, g): each.to_row() for g, each in totals.items()}
        room = MAX_ACTIONS - len(holders)
        changed = {place: changed[place] for place in _fitting(list(changed), changed, room)}
        published = {group for _, group in changed}
        for place, differences in holders.items():
            if not published.isdisjoint(differences):
                left = {g: d for g, d in pending_in(rows[place]).items() if g not in published}
                changed[place] = with_pending(rows[place], left)
        return changed

    def _totals_after(self, pending: _Pending, rows: Rows) -> dict[str, Totals]:
        """Return the new totals of each group that can take its differences."""
        by_group = defaultdict(list)
        for differences in pending.values():
            for group, difference in differences.items():
                by_group[group].append(difference)
        table = self._store.totals
        after = {
            group: Totals.from_row(row).plus(*differences)
            for group, differences in by_group.items()
            if not table.refusal(row := rows[table, group])
        }
        return {group: totals for group, totals in after.items() if totals.is_possible}

    def _finish(self, stuck: _Pending, rows: Rows) -> None:
        table, board = self._store.totals, rows[self._board.place]
        for place in (self._awaited or set()) & self._owed.keys():
            refusals = filter(None, (table.refusal(rows[table, group]) for group in stuck[place]))
            self._batch.fail(self._owed[place], next(refusals, table.damage()))
        done = {*self._owed, *self._board.abandoned(board)} - stuck.keys()
        self._done_with = [place for place in self._board.notices(board) if place in done]


def _pending(rows: Rows, places: Iterable[Place]) -> dict[Place, Differences]:
    return {place: found for place in places if (found := pending_in(rows[place]))}


def _unshared(pending: _Pending) -> Iterator[list[_Pending]]:
    """Yield a lane for each row, with the groups that no other holds. A long tail has many."""
    holders = Counter(group for each in pending.values() for group in each)
    if len(holders) + len(pending) > MAX_ACTIONS:
        yield [
            {place: {g: difference for g, difference in each.items() if holders[g] == 1}}
            for place, each in pending.items()
        ]


def _in_rotation(pending: _Pending) -> Iterator[list[_Pending]]:
    """Yield rounds of lanes, in which each share of the rows meets each share of the groups once.

    Otherwise a backlog on many groups would take longer to publish than it took to build up.
    """
    groups = dict.fromkeys(group for each in pending.values() for group in each)
    count = min(ceil(len(pending) / _HOLDERS_IN_A_LANE), len(groups) // MAX_ACTIONS)
    if count < 2:
        return
    places, share = list(pending), {group: n % count for n, group in enumerate(groups)}
    for turn in range(count):
        yield [
            {
                place: {g: d for g, d in pending[place].items() if share[g] == (n + turn) % count}
                for place in places[n::count]
            }
            for n in range(count)
        ]


def _fitting(places: list[Place], rows: Rows, most: int) -> list[Place]:
    """Return as many of the first places as fit in a transaction, and at least one."""
    characters = 0
    for count, place in enumerate(places[:most]):
        characters += len(repr(rows[place]))
        if count and characters > _MOST_CHARACTERS:
            return places[:count]
    return places[:most]

"""Sending items to a consumer without ever leaving older data on top of newer.

Deliver an item, read it again, and repeat until it has not moved. If a live change came in between,
either the live consumer delivers it after us, or our next round does. Redrive, backfill and repair
all go through here.
"""

import dataclasses
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.deployed.invoking import Outcomes, Sender
from stream_constructs.operations.jobs.journal import Entry, Journal
from stream_constructs.operations.jobs.snapshots import Sighting, fingerprint, sight, snapshot
from stream_constructs.operations.letters.store import Letters
from stream_constructs.runtime import Origin
from stream_constructs.runtime.change import Record
from stream_constructs.runtime.values import item_id, same_item

MAX_ROUNDS = 10
FILTERED_OUT = "the item's present state does not pass the consumer's filters"
_LEFTOVER = "leftover-"


@dataclass(frozen=True)
class Unsettled:
    record: Record
    cause: str


Send = Callable[[list[Record]], tuple[Outcomes, list[int]]]
"""Sends records. It returns what is decided, and the indexes of those to try again later."""
Look = Callable[[Sequence[Sighting]], Sequence[Sighting]]
"""Reads some items again, with strong consistency. It may return an unchanged one as it was."""


class Rounds:
    """The rounds of delivering and reading again. It is safe to share between threads."""

    def __init__(self, consumer: Consumer, origin: Origin) -> None:
        self._consumer = consumer
        self._origin = origin

    def settle(
        self, sightings: Sequence[Sighting], send: Send, first_look: Look | None = None
    ) -> tuple[dict[str, Unsettled], list[Sighting]]:
        """Return the items that cannot be settled, and those to try again later.

        Args:
            first_look: A cheaper way to read the items after their first delivery.
        """
        unsettled: dict[str, Unsettled] = {}
        held: list[Sighting] = []
        for _ in range(MAX_ROUNDS):
            sendable = []
            for sighting in sightings:
                if record := self._record(sighting):
                    sendable.append((sighting, record))
                else:
                    self._give_up(unsettled, sighting, FILTERED_OUT)
            if not sendable:
                return unsettled, held
            outcomes, again = send([record for _, record in sendable])
            held += [sendable[index][0] for index in again]
            # A failure is a possible write, so those items are read again too.
            current = self.look_again([sendable[index][0] for index in outcomes], first_look)
            first_look, moved = None, []
            for (index, failure), now in zip(outcomes.items(), current, strict=True):
                sent, record = sendable[index]
                rests = now is sent or self._rests(sent, now)
                if not rests:
                    moved.append(now)
                if failure and rests:  # otherwise a newer snapshot makes up for it
                    unsettled.setdefault(item_id(sent.keys), Unsettled(record, failure.cause))
            sightings = moved
        for sighting in sightings:
            self._give_up(unsettled, sighting, f"the item changed during {MAX_ROUNDS} deliveries")
        return unsettled, held

    def look_again(self, before: Sequence[Sighting], look: Look | None = None) -> list[Sighting]:
        current = look(before) if look else sight(self._consumer, [each.keys for each in before])
        return [
            now
            if now is then
            else dataclasses.replace(
                now, earlier=then.earlier if same_item(now.item, then.item) else then.item
            )
            for then, now in zip(before, current, strict=True)
        ]

    def _rests(self, sent: Sighting, now: Sighting) -> bool:
        """Tell whether what was sent is still right. A copy need not show every write."""
        if mirror := self._consumer.manifest.mirrored:
            return same_item(*(mirror.copy_of(each.item, each.keys) for each in (sent, now)))
        return same_item(sent.item, now.item)

    def _record(self, sighting: Sighting) -> Record | None:
        """Return what to send for a state, or `None` if the filters let no form of it through."""
        for as_update in (False, True) if sighting.earlier else (False,):
            record = snapshot(self._consumer, sighting, self._origin, as_update=as_update)
            if self._consumer.matches(record):
                return record
        return None

    def _give_up(self, unsettled: dict[str, Unsettled], sighting: Sighting, cause: str) -> None:
        record = snapshot(self._consumer, sighting, self._origin)
        unsettled.setdefault(item_id(sighting.keys), Unsettled(record, cause))


class Settler:
    """Settles items for an operation that one process runs, such as a redrive."""

    def __init__(
        self, consumer: Consumer, journal: Journal, origin: Origin, notify: Callable[[str], None]
    ) -> None:
        self.sender = Sender(consumer, journal.check_held)
        self._consumer = consumer
        self._journal = journal
        self._rounds = Rounds(consumer, origin)
        self._notify = notify
        self._letters = Letters(consumer)
        self._leftovers: dict[str, Entry] = {}
        self._leftovers_settled_at = 0.0

    def resume(self) -> dict[str, Entry]:
        """Settle what an earlier run left in hand, and return its workers' entries."""
        entries = {}
        stored = self._journal.entries(self._consumer.table.is_key)
        for problem in self._journal.problems:
            self._notify(problem)
        for name, entry in stored.items():
            if name.startswith(_LEFTOVER):
                self._leftovers[name] = entry
                continue
            if entry.pending:
                # Set aside, as this run will overwrite the entry before `finish` is done with it.
                aside = f"{_LEFTOVER}{uuid.uuid4()}"
                self._journal.write(aside, entry)
                self._leftovers[aside] = entry
                self._journal.write(name, dataclasses.replace(entry, pending=[]))
            entries[name] = entry
        if count := sum(len(entry.pending) for entry in self._leftovers.values()):
            self._notify(
                f"First resending {count:,} item(s) that an interrupted run was working on"
            )
        self._leftovers_settled_at = time.time()
        for name in list(self._leftovers):
            self._settle_leftover(name)
        return entries

    def finish(self) -> None:
        """Outwait any invocation that a killed run left running, and settle its keys for good."""
        if not self._leftovers:
            return
        quiet_at = self._journal.previous_run_ended + self._consumer.function["Timeout"]
        if (wait := quiet_at - time.time()) > 0:
            self._notify(
                f"All is sent. Waiting {wait:.0f} s more, since the function may still be writing "
                "for the interrupted run; its items are then sent once more"
            )
            time.sleep(wait)
        for name in self._leftovers:
            if self._leftovers_settled_at < quiet_at:
                self._settle_leftover(name)
            self._journal.clear(name)

    def settle(self, sightings: Sequence[Sighting]) -> dict[str, Unsettled]:
        """Settle distinct items whose keys are already in the journal.

        Return those that failed, could not be sent or never rested, by item ID.
        """
        return self._rounds.settle(sightings, self._send)[0]

    def _send(self, records: list[Record]) -> tuple[Outcomes, list[int]]:
        steps = self.sender.send_stepwise(records)
        outcomes = {index: failure for step in steps for index, failure in step.items()}
        return {index: outcomes[index] for index in sorted(outcomes)}, []

    def _settle_leftover(self, name: str) -> None:
        entry = self._leftovers[name]
        parked = self.settle(
            [
                sighting
                for sighting in sight(self._consumer, entry.pending)
                # A replay needs no correction unless its item has moved, and its letter is kept.
                if entry.replayed.get(item_id(sighting.keys)) != fingerprint(sighting.item)
            ]
        )
        for each in parked.values():
            self._letters.park(self._journal.operation, each.record, each.cause)
        # A parked item is settled by its redrive; a second try here would park it twice.
        pending = [keys for keys in entry.pending if item_id(keys) not in parked]
        self._leftovers[name] = dataclasses.replace(entry, pending=pending)
        if parked:
            self._journal.write(name, self._leftovers[name])

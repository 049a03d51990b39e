"""Sending a table's existing items through its consumer."""

from collections.abc import Sequence
from functools import partial

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.deployed.table_reader import Page
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.checkpoint import Checkpoint, Claim
from stream_constructs.operations.jobs.part import Part
from stream_constructs.operations.jobs.plan import Plan, Tally
from stream_constructs.operations.jobs.snapshots import (
    Sighting,
    passes_filters,
    sight,
    why_no_snapshots,
)
from stream_constructs.operations.jobs.step import Worker
from stream_constructs.runtime import Origin
from stream_constructs.runtime.values import Item, item_id


def check_backfill(consumer: Consumer) -> None:
    if reason := why_no_snapshots(consumer):
        raise OperationError(f"{consumer.name} cannot be backfilled: {reason}")


class Backfill:
    """Each task is a segment."""

    origin = Origin.BACKFILL

    def __init__(self, consumer: Consumer, plan: Plan) -> None:
        self._consumer = consumer
        self._plan = plan
        self._part = Part(consumer.table, plan.where)

    def tasks(self) -> dict[str, Checkpoint]:
        return {str(segment): Checkpoint() for segment in range(self._plan.segments)}

    def advance(self, worker: Worker, task: str, claim: Claim) -> None:
        place, limit, table = claim.checkpoint, self._plan.limit, self._consumer.table
        part = self._part.remembering()
        read = partial(part.read, int(task), self._plan.segments, place.next_key, worker.round_size)
        page = read()
        worker.charge(page.cost)
        seen = [
            Sighting(table.keys_of(item), item, page.read_at)
            for item in page.items
            if self._part.selects(item)
        ]
        wanted = None if limit is None else limit - place.tally.sent - place.tally.parked
        passing = [each for each in seen if passes_filters(self._consumer, each)]
        if sightings := passing[:wanted]:
            worker.job.patience.check()
        filtered_out = len(seen) - len(passing)
        claim.change(
            Tally(scanned=len(page.items), sent=len(sightings), filtered_out=filtered_out),
            next_key=page.next_key,
            finished=page.next_key is None or len(sightings) == wanted,
        )

        def look(sent: Sequence[Sighting]) -> Sequence[Sighting]:
            keys = [each.keys for each in sent]
            # A read by key costs a whole unit, while a scan packs 4 KB of items into each.
            if len(keys) <= page.units:
                return sight(self._consumer, keys)
            again = read()
            return sent if again.items == page.items else self._find(keys, again)

        # One write clears the last round's keys, records this round's, and moves the position.
        worker.deliver(claim, sightings, look)

    def _find(self, keys: list[Item], page: Page) -> list[Sighting]:
        """Take the items from a page that was read again, and read any that it lacks by key."""
        keys_of = self._consumer.table.keys_of
        found = {
            item_id(key := keys_of(item)): Sighting(key, item, page.read_at) for item in page.items
        }
        ids = list(map(item_id, keys))
        lacking = {id: key for id, key in zip(ids, keys, strict=True) if id not in found}
        found.update(zip(lacking, sight(self._consumer, list(lacking.values())), strict=True))
        return [found[id] for id in ids]

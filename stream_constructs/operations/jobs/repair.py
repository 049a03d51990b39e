"""Sending the items that a verify found to have drifted through the consumer."""

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.audit import UNLESS_EDITED, repair_derived
from stream_constructs.operations.jobs.checkpoint import Checkpoint, Claim
from stream_constructs.operations.jobs.journal import distinct
from stream_constructs.operations.jobs.key_lists import KeyLists
from stream_constructs.operations.jobs.plan import Plan, Request, Tally
from stream_constructs.operations.jobs.snapshots import sight
from stream_constructs.operations.jobs.step import Worker
from stream_constructs.operations.jobs.verify import open_sink
from stream_constructs.runtime import Origin
from stream_constructs.runtime.values import Item

_MOST_PAGES_IN_A_ROUND = 100


def check_repair(consumer: Consumer, request: Request) -> None:
    needs_recount = not (request.cancel or request.without_recount)
    if request.scope and needs_recount and open_sink(consumer).derives:
        raise OperationError(
            f"{consumer.name} derives entries, such as totals, that only a whole verify recounts, "
            "so repairing some items could count one twice; run verify --repair without --where "
            f"or --limit. Or, {UNLESS_EDITED}"
        )


class Repair:
    """Each task takes some of the verify's lists of drift."""

    origin = Origin.REPAIR

    def __init__(self, consumer: Consumer, plan: Plan) -> None:
        self._consumer = consumer
        self._plan = plan
        self._lists = KeyLists(Bucket(consumer))

    def tasks(self) -> dict[str, Checkpoint]:
        count = self._plan.segments
        drift, derived = self._plan.drift, self._plan.derived
        position = {"page": derived} if derived else None
        return {str(n): Checkpoint(drift=drift[n::count], position=position) for n in range(count)}

    def advance(self, worker: Worker, task: str, claim: Claim) -> None:
        worker.job.patience.check()
        if claim.checkpoint.position:
            repair_derived(self._consumer, worker, claim)
            claim.write()
            return
        firsts, keys = list(claim.checkpoint.drift), list[Item]()
        for _ in range(_MOST_PAGES_IN_A_ROUND):
            if not firsts or len(keys) >= worker.round_size:
                break
            rows, rest = self._lists.page(firsts.pop())
            keys += (each for each, _ in rows)
            firsts += [rest] if rest else []
        worker.charge(len(keys))
        sightings = sight(self._consumer, distinct(keys))
        claim.change(Tally(scanned=len(keys), sent=len(keys)), drift=firsts, finished=not firsts)
        worker.deliver(claim, sightings)

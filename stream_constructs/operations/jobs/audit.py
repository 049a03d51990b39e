"""Checking and repairing what a sink derives from many items, such as a total.

No item's keys lead to such an entry, so the sink's function does the work, a round at a time.
"""

from collections import Counter

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.checkpoint import Claim
from stream_constructs.operations.jobs.function_sink import FunctionSink
from stream_constructs.operations.jobs.key_lists import KeyLists, Row
from stream_constructs.operations.jobs.plan import Tally
from stream_constructs.operations.jobs.step import Worker
from stream_constructs.protocol.mirror_reader import AuditProgress, MirrorAudit

AUDIT_TASK = "audit"

_NAME = "derived"


def check_derived(consumer: Consumer, worker: Worker, claim: Claim) -> None:
    progress = _round(consumer, worker, claim, None)
    rows: list[Row] = [({_NAME: {"S": name}}, problem) for name, problem in progress.drift.items()]
    first = next(iter(claim.checkpoint.drift), None)
    first = KeyLists(Bucket(consumer)).prepend(worker.job.plan.id, rows, first)
    claim.change(
        Tally(unjudged=progress.unjudged, **Counter(progress.drift.values())),
        drift=[first] if first else [],
        position={"at": progress.next},
        finished=progress.next is None,
    )


def repair_derived(consumer: Consumer, worker: Worker, claim: Claim) -> None:
    """The checkpoint's position names a page of wrong entries, until none is left."""
    assert claim.checkpoint.position
    page = claim.checkpoint.position["page"]
    rows, rest = KeyLists(Bucket(consumer)).page(page)
    progress = _round(consumer, worker, claim, [keys[_NAME]["S"] for keys, _ in rows])
    page = rest if progress.next is None else page
    repaired = len(progress.drift)
    claim.change(
        Tally(scanned=repaired, sent=repaired, unjudged=progress.unjudged),
        position={"page": page, "at": progress.next} if page else None,
    )


def _round(
    consumer: Consumer, worker: Worker, claim: Claim, repair: list[str] | None
) -> AuditProgress:
    if (mirror := consumer.manifest.function_mirror) is None:
        raise OperationError(f"{consumer.name} no longer keeps that copy; verify with --restart")
    start = (claim.checkpoint.position or {}).get("at")
    sink = FunctionSink(consumer, mirror, consumer.table.on_throttle)
    progress = sink.audit(MirrorAudit(start=start, limit=worker.round_size, repair=repair))
    worker.charge(progress.read)
    if progress.unjudged:
        worker.job.notify(
            f"{progress.unjudged:,} derived entries, such as totals, kept changing; to check them, "
            "pause the consumer and verify with --wait 0"
        )
    return progress

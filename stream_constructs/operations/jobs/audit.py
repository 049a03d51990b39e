"""Checking and repairing what a sink derives from many items, such as a total.

No item's keys lead to such an entry, so the sink's function does the work, a round at a time.

Sending an item adds to such an entry whatever the item's own entry lacks. If that was lost or
edited, the total has it already, and would count it twice. Only an audit can tell, so a repair
sends no item until every derived entry has been judged, and put right if need be. A large, busy
sink may never allow that, so the operator can vouch for it instead.
"""

import shlex
from collections import Counter

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.checkpoint import Claim
from stream_constructs.operations.jobs.function_sink import FunctionSink
from stream_constructs.operations.jobs.key_lists import KeyLists, Row
from stream_constructs.operations.jobs.plan import Outcome, Request, Tally
from stream_constructs.operations.jobs.step import Worker
from stream_constructs.protocol.mirror_reader import AuditProgress, MirrorAudit

AUDIT_TASK = "audit"

_NAME = "derived"


UNLESS_EDITED = "if nobody has edited the sink by hand, pass --without-recount"


class TooBusy(OperationError):
    """A repair sends no item, since some derived entries would not keep still."""


def check_all_judged(consumer: Consumer, request: Request, found: Outcome) -> None:
    """Raise if what a verify found cannot safely be repaired."""
    if found.drift and found.unjudged_derived and not request.without_recount:
        raise TooBusy(f"{_why_too_busy(consumer, found.unjudged_derived)}. Or, {UNLESS_EDITED}")


def _why_too_busy(consumer: Consumer, count: int) -> str:
    return (
        f"{count:,} derived entries, such as totals, kept changing, and until they are recounted "
        "a repair could count an item twice; pause the consumer, run `stream-constructs verify "
        f"{shlex.quote(consumer.name)} --repair --wait 0`, and resume it before its stream "
        "drops changes"
    )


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
    repaired = Tally(scanned=len(progress.drift), sent=len(progress.drift))
    if progress.unjudged and claim.checkpoint.drift:
        claim.change(repaired, position={"page": page})  # the next run recounts from the start
        raise TooBusy(_why_too_busy(consumer, progress.unjudged))
    page = rest if progress.next is None else page
    claim.change(
        repaired + Tally(unjudged=progress.unjudged),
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

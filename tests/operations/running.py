"""Running the jobs on this machine, without the command."""

from stream_constructs.operations.jobs.here import run_here
from stream_constructs.operations.jobs.plan import Operation, Request
from stream_constructs.operations.jobs.verify import drift_of
from stream_constructs.runtime.values import decode_item
from tests.operations.world import FAST


def run(operation, consumer, *, progress=lambda count: None, notify=print, rate=FAST, **options):
    request = Request(operation=operation, rate=rate, **options)
    return run_here(consumer, request, progress=progress, notify=notify)


def backfill(consumer, **options):
    """Return the counts of this run."""
    return run(Operation.BACKFILL, consumer, **options).last_run


def verify(consumer, *, wait=0, **options):
    return run(Operation.VERIFY, consumer, wait=wait, **options)


def drift(consumer, **options):
    """Verify, and return each drifted item's problem and key values, sorted."""
    found = drift_of(consumer, verify(consumer, **options))
    return sorted((each.problem.value, *decode_item(each.keys).values()) for each in found)


def repair(consumer, **options):
    """Send what the last verify found, and return the counts of this run."""
    return run(Operation.REPAIR, consumer, **options).last_run


def versions(changes):
    return [(change.keys["pk"], change.new and int(change.new["v"])) for change in changes]

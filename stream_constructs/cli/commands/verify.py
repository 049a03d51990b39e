"""`stream-constructs verify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from stream_constructs.cli.job_options import job_options
from stream_constructs.cli.options import change_options, consumer_argument

if TYPE_CHECKING:
    from stream_constructs.cli.output import Dialogue
    from stream_constructs.operations.deployed.consumer import Consumer
    from stream_constructs.operations.jobs.plan import Outcome, Request

_MAX_SHOWN = 20
_MAX_IN_JSON = 1_000


@click.command()
@consumer_argument
@click.option("--repair", is_flag=True, help="Then send each drifted item through the function.")
@click.option(
    "--without-recount",
    is_flag=True,
    help="Repair items even if some totals were not recounted. "
    "That is exact unless the sink was edited by hand.",
)
@click.option(
    "--wait",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="How long a change may be in flight. Default: from the consumer's lag.",
)
@job_options
@change_options
def verify(
    consumer: Consumer, dialogue: Dialogue, repair: bool, here: bool, detach: bool, **options: Any
) -> None:
    """Compare the copy that a consumer keeps with its table. Exits with 1 if drift remains."""
    from stream_constructs.cli.running_jobs import Runner
    from stream_constructs.operations.durations import describe_duration
    from stream_constructs.operations.jobs.audit import check_all_judged
    from stream_constructs.operations.jobs.coordinating import count_to_scan, unfinished_plan
    from stream_constructs.operations.jobs.plan import Operation, Request
    from stream_constructs.operations.jobs.verify import open_sink, time_to_catch_up

    if repair and detach and not (dialogue.yes or dialogue.dry_run):
        raise click.UsageError("--repair --detach needs --yes, since nobody could be asked later")
    if options["without_recount"] and not repair:
        raise click.UsageError("--without-recount needs --repair")
    request = Request(operation=Operation.VERIFY, repair=repair and dialogue.yes, **options)
    repairing = request.turned_to(Operation.REPAIR)
    runner = Runner(consumer=consumer, dialogue=dialogue, stay_here=here, detach=detach)
    runner.check(request)
    if repair:
        runner.check(repairing)
    if request.cancel:
        runner.cancel(request, [Operation.VERIFY, Operation.REPAIR])
        return
    result: dict[str, object] = {}
    outcomes, summary = {}, ""
    if repair and (begun := unfinished_plan(consumer, repairing)):
        wrong = begun.expected
        if dialogue.dry_run or not runner.is_running(repairing):
            dialogue.confirm(f"Go on repairing the {wrong:,} items that an earlier verify found?")
    else:
        sink = open_sink(consumer)
        if caveat := sink.caveat:
            dialogue.tell(caveat, "yellow")
        _tell_of_a_whole_scan(consumer, dialogue, request)
        if dialogue.dry_run:
            wait = time_to_catch_up(consumer, sink) if request.wait is None else request.wait
            if wait:
                more = describe_duration(wait)
                dialogue.tell(f"If anything differs, it waits {more} more, and looks again.")
            runner.confirm(request, "Compare {items} with the copy?")
        outcomes = runner.run(request, count_to_scan(consumer, request))
        result, summary = _report(consumer, dialogue, found := outcomes[Operation.VERIFY])
        if caveat:
            result["caveat"] = caveat
        wrong, checked = found.tally.drift, found.tally.checked
        if not repair:
            dialogue.finish(result, f"{summary}.", trouble=bool(wrong))
            return
        if wrong and Operation.REPAIR not in outcomes:
            check_all_judged(consumer, request, found)
            dialogue.confirm(f"Repair the {wrong:,} that drifted, of {checked:,} checked?", result)
    if Operation.REPAIR not in outcomes:
        outcomes = runner.run(repairing, wrong)
    tally = outcomes[Operation.REPAIR].last_run
    summary += f"; {tally.sent:,} repaired, {tally.parked:,} parked"
    if tally.unjudged:
        summary += f", {tally.unjudged:,} too busy to repair"
        result["too_busy"] = tally.unjudged
    dialogue.finish(
        result | {"repaired": tally.sent, "parked": tally.parked},
        f"{summary}.".removeprefix("; "),
        trouble=bool(tally.parked or tally.unjudged),
    )


def _tell_of_a_whole_scan(consumer: Consumer, dialogue: Dialogue, request: Request) -> None:
    """Reading the table by key is quick, but a function's copy can only be scanned whole."""
    from stream_constructs.operations.jobs.part import Part

    by_key = Part(consumer.table, request.where).partitions is not None
    if by_key and consumer.manifest.function_mirror and not request.limit:
        dialogue.tell(
            "To find extra entries, it also scans the whole copy. With --limit, it does not.",
            "yellow",
        )


def _report(
    consumer: Consumer, dialogue: Dialogue, found: Outcome
) -> tuple[dict[str, object], str]:
    """Show the first of the drift, and return the result and its summary."""
    from itertools import islice

    from stream_constructs.cli.diff import readable
    from stream_constructs.operations.jobs.verify import Problem, drift_of
    from stream_constructs.runtime import Image

    tally, drift = found.tally, list(islice(drift_of(consumer, found), _MAX_IN_JSON))
    for each in drift[:_MAX_SHOWN]:
        dialogue.tell(f"{each.problem:>9}  {readable(Image(each.keys))}", "yellow")
    counts = {problem.value: vars(tally)[problem] for problem in Problem}
    result = {
        "checked": tally.checked,
        **counts,
        "in_flight": tally.in_flight,
        "unjudged": tally.unjudged,
        "drift": [{"problem": each.problem, "keys": Image(each.keys)} for each in drift],
    }
    summary = f"{tally.checked:,} checked: " + ", ".join(f"{n:,} {p}" for p, n in counts.items())
    if tally.unjudged:
        summary += f", and {tally.unjudged:,} not judged, since they kept changing"
    return result, summary

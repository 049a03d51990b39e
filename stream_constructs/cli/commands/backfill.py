"""`stream-constructs backfill`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from stream_constructs.cli.job_options import job_options
from stream_constructs.cli.options import change_options, consumer_argument

if TYPE_CHECKING:
    from stream_constructs.cli.output import Dialogue
    from stream_constructs.operations.deployed.consumer import Consumer


@click.command()
@consumer_argument
@job_options
@change_options
def backfill(
    consumer: Consumer, dialogue: Dialogue, here: bool, detach: bool, **options: Any
) -> None:
    """Send the table's existing items through the handler. Run it again to resume."""
    from stream_constructs.cli.running_jobs import Runner
    from stream_constructs.operations.jobs.coordinating import count_to_scan, unfinished_plan
    from stream_constructs.operations.jobs.plan import Operation, Request
    from stream_constructs.operations.jobs.reports import describe_counts, recent_backfill
    from stream_constructs.protocol.manifest import Replay

    request = Request(operation=Operation.BACKFILL, **options)
    runner = Runner(consumer=consumer, dialogue=dialogue, stay_here=here, detach=detach)
    runner.check(request)
    if request.cancel:
        runner.cancel(request, [Operation.BACKFILL])
        return
    if dialogue.dry_run or not runner.is_running(request):
        if consumer.manifest.replay is Replay.ASK:
            dialogue.tell(
                "The handler gets each item as a new insert, so it may repeat side effects, such "
                "as sending mail or charging a card. It has declared neither replay nor "
                "no_backfill.",
                "yellow",
            )
        send = "Go on sending" if unfinished_plan(consumer, request) else "Send"
        if send == "Send" and (done := recent_backfill(consumer)):
            dialogue.tell(f"This is a new job; {done}.", "yellow")
        runner.confirm(request, f"{send} {{items}} to {consumer.name}?")
    outcome = runner.run(request, count_to_scan(consumer, request))[Operation.BACKFILL]
    tally = outcome.last_run
    counts = {"sent": tally.sent, "filtered_out": tally.filtered_out, "parked": tally.parked}
    summary = f"{describe_counts(counts)}."
    if outcome.counts != counts and not outcome.plan.adopts:  # 0.1 kept no counts
        summary += f" With its earlier runs: {describe_counts(outcome.counts)}."
    dialogue.finish(counts | {"resumed": outcome.resumed}, summary, trouble=bool(tally.parked))

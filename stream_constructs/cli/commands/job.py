"""`stream-constructs job`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stream_constructs.cli.options import change_options, consumer_argument, json_option

if TYPE_CHECKING:
    from stream_constructs.cli.output import Dialogue
    from stream_constructs.operations.deployed.consumer import Consumer
    from stream_constructs.operations.jobs.executions import Execution

only_option = click.option(
    "--only",
    type=click.Choice(["backfill", "verify", "repair"]),
    help="Which job, if several are running. Default: all.",
)


@click.group()
def job() -> None:
    """Watch or steer a backfill or verify that runs in AWS."""


@job.command()
@consumer_argument
@only_option
@json_option
def watch(consumer: Consumer, only: str | None, as_json: bool) -> None:
    """Watch a job to its end, or say how the last one ended. It never starts one."""
    from stream_constructs.cli import running_jobs
    from stream_constructs.cli.output import Dialogue
    from stream_constructs.operations.errors import OperationError
    from stream_constructs.operations.jobs.executions import last_ending, name_of
    from stream_constructs.operations.jobs.reports import describe_counts

    endings = list(map(running_jobs.watch, _find(consumer, only)))
    if not endings:
        if not (last := last_ending(consumer)):
            raise OperationError(f"{consumer.name} has had no job in AWS")
        endings = [last]
    counts: dict[str, dict[str, int]] = {}
    for each in endings:
        each.check()
        counts |= each.counts
    if only and only not in counts:
        raise OperationError(f"the last execution, {name_of(endings[-1].arn)}, did no {only}")
    faults = ["parked"] if "repair" in counts else ["parked", "missing", "extra", "different"]
    Dialogue(yes=True, dry_run=False, as_json=as_json).finish(
        counts,
        " ".join(f"The {name} finished: {describe_counts(n)}." for name, n in counts.items())
        or "The scheduled verify gave way to other work.",
        trouble=any(each.get(fault) for each in counts.values() for fault in faults),
    )


@job.command()
@consumer_argument
@only_option
@change_options
def stop(consumer: Consumer, dialogue: Dialogue, only: str | None) -> None:
    """Stop a job once it has confirmed what it has sent. Its own command resumes it."""
    from stream_constructs.cli.output import notice

    executions, names = _running(consumer, only)
    dialogue.confirm(f"Stop the {names} of {consumer.name}?")
    for each in executions:
        each.steer(stop=True)
    notice("Waiting for the workers to confirm what they have sent")
    ended = {each.arn: each.wait_for_stop().status for each in executions}
    summary = "Stopped. To go on, run the job's command again."
    if "ABORTED" not in ended.values():
        summary = "It ended before it could be stopped. `job watch` says how."
    dialogue.finish({"executions": ended}, summary)


@job.command()
@consumer_argument
@click.argument("items_a_second", type=click.IntRange(1, 10**12))
@only_option
@change_options
def rate(consumer: Consumer, dialogue: Dialogue, items_a_second: int, only: str | None) -> None:
    """Change the rate of a running job."""
    executions, names = _running(consumer, only)
    dialogue.confirm(f"Set the {names} of {consumer.name} to {items_a_second:,} items a second?")
    for each in executions:
        each.steer(rate=items_a_second)
    dialogue.finish(
        {"executions": [each.arn for each in executions], "rate": items_a_second},
        "The workers will take up the new rate after their present round.",
    )


def _find(consumer: Consumer, only: str | None) -> list[Execution]:
    from stream_constructs.operations.jobs.executions import running_executions

    return [each for each in running_executions(consumer) if only in (None, *each.operations)]


def _running(consumer: Consumer, only: str | None) -> tuple[list[Execution], str]:
    from stream_constructs.operations.errors import OperationError

    if not (found := _find(consumer, only)):
        raise OperationError(
            f"{consumer.name} has no {only or 'job'} running in AWS. Ctrl-C stops one that runs "
            "on a machine, and --rate sets the rate at which it resumes"
        )
    return found, " and ".join(each.request.operation for each in found)

"""`stream-constructs tail`."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

import click

from stream_constructs.cli.moments import check_period, moment
from stream_constructs.cli.options import consumer_argument, json_option

if TYPE_CHECKING:
    from stream_constructs.operations.deployed.consumer import Consumer


@click.command()
@consumer_argument
@click.option("--from-start", is_flag=True, help="Begin with all that the stream still holds.")
@click.option(
    "--since", type=moment, metavar="TIME", help="Begin then, such as 2h or 2027-01-15T08:00 (UTC)."
)
@click.option("--until", type=moment, metavar="TIME", help="Stop then. 0s stops at the present.")
@click.option("--limit", type=click.IntRange(1), help="Stop after this many changes.")
@json_option
def tail(
    consumer: Consumer,
    from_start: bool,
    since: datetime | None,
    until: datetime | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Show the table's changes, past or as they happen, whatever the consumer's filters."""
    import contextlib
    from itertools import islice

    from stream_constructs.cli.diff import show_change
    from stream_constructs.cli.output import print_json, say
    from stream_constructs.operations.deployed import past
    from stream_constructs.operations.letters.tail_lines import line_of

    if from_start and since:
        raise click.UsageError("--from-start and --since exclude each other")
    if until and not (since or from_start):
        raise click.UsageError("--until needs --since or --from-start")
    check_period(since, until)
    start, end = (each.timestamp() if each else None for each in (since, until))
    period = past.period_of(consumer, start, end) if since or until else None
    if since and period and (gap := past.gap_in(period, consumer)):
        say(gap, "yellow", stderr=True)
    changes = period if period and until else past.follow(consumer, start, from_start=from_start)
    crowding = "This counts as a reader of the stream; past two, readers may be throttled. "
    if advice := ("" if consumer.is_relayed else crowding) + ("" if until else "Ctrl-C stops."):
        say(advice.strip(), "dim", stderr=True)
    with contextlib.suppress(KeyboardInterrupt):
        for change in islice(changes, limit):
            if as_json:
                print_json(line_of(change))
            else:
                show_change(change)

"""The options and the error handling that all commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_constructs.operations import DEFAULT_RATE

if TYPE_CHECKING:
    from stream_constructs.operations.deployed.aws import Aws

Command = Callable[..., None]

FOLDER = click.Path(path_type=Path, file_okay=False)

assembly_option = click.option(
    "--assembly",
    type=FOLDER,
    default="cdk.out",
    show_default=True,
    help="The folder that `cdk synth` wrote.",
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

rate_option = click.option(
    "--rate",
    type=click.IntRange(1),
    default=DEFAULT_RATE,
    show_default=True,
    help="Items a second. An item counts once for each 4 KB.",
)


def choice_options(command: Command) -> Command:
    """Add `--current` and `--as-recorded`, and pass the command the `choice` that they make."""

    @click.option("--current", is_flag=True, help="Send each item as it is now.")
    @click.option("--as-recorded", is_flag=True, help="Send each change, even a superseded one.")
    @functools.wraps(command)
    def choosing(*, current: bool, as_recorded: bool, **arguments: Any) -> None:
        from stream_constructs.protocol.manifest import Replay

        if current and as_recorded:
            raise click.UsageError("--current and --as-recorded exclude each other")
        choice = Replay.CURRENT_STATE if current else Replay.AS_RECORDED if as_recorded else None
        command(choice=choice, **arguments)

    return choosing


def aws_options(command: Command) -> Command:
    """Add `--profile` and `--region`, and pass the command an `aws` connection made from them."""

    @click.option("--profile", help="The AWS profile to use.")
    @click.option("--region", help="The Region of the stack.")
    @functools.wraps(command)
    def connected(*, profile: str | None, region: str | None, **arguments: Any) -> None:
        from stream_constructs.operations.deployed.aws import Aws

        command(aws=Aws(profile=profile, region=region), **arguments)

    return connected


def consumer_argument(command: Command) -> Command:
    """Add NAME and the AWS options, and pass the command the `consumer` that they find."""

    @click.argument("name")
    @aws_options
    @functools.wraps(command)
    def found(*, aws: Aws, name: str, **arguments: Any) -> None:
        from stream_constructs.operations.deployed.consumer import find_consumer

        command(consumer=find_consumer(aws, name), **arguments)

    return found


def change_options(command: Command) -> Command:
    """Add `--yes`, `--dry-run` and `--json`, and pass the command a `dialogue` that obeys them."""

    @click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
    @click.option("--dry-run", is_flag=True, help="Show what would be done, and stop.")
    @json_option
    @functools.wraps(command)
    def asking(*, yes: bool, dry_run: bool, as_json: bool, **arguments: Any) -> None:
        from stream_constructs.cli.output import Dialogue

        command(dialogue=Dialogue(yes=yes, dry_run=dry_run, as_json=as_json), **arguments)

    return asking


class _CouldNotRun(click.ClickException):
    exit_code = 2  # 1 is for a command that ran and found trouble


class ExplainingGroup(click.Group):
    """Turns each error that is not a bug into one line on stderr, and exit status 2."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            from stream_constructs.cli.explaining import explain

            if (message := explain(error)) is None:
                raise
            raise _CouldNotRun(message) from error

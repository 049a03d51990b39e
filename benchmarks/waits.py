"""The other things that a user waits for, in a small project and in a large one."""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import boto3

from benchmarks.results import Result, duration, table
from benchmarks.timing import python, race, run
from benchmarks.workloads import order
from stream_constructs.follow import Replica, follow
from stream_constructs.local.edit_loop import EditLoop
from stream_constructs.local.environment import isolated
from stream_constructs.local.local_aws import LocalAws
from stream_constructs.local.observer import EditObserver
from stream_constructs.runtime import each_change
from stream_constructs.runtime.bulk import pack
from stream_constructs.runtime.values import encode_item
from stream_constructs.testing import TableStream, deliver

Timings = Iterator[tuple[str, float]]

_COPY, _MAIL = "Shop/Orders", "Shop/Orders/Relay/Mail"
_UNHURRIED = "--rate", "2000", "--yes"
_RELOAD_TIMEOUT = 60
_HANDLER = """
from stream_constructs.runtime import each_change

@each_change
def send(change):
    if change.new["status"] == "BAD":
        raise ValueError("no such status")

def handler(event, context):
    return send(event, context) if event else {edition}
"""


@dataclass(frozen=True)
class _Size:
    items: int
    files: int
    tables: int

    def __str__(self) -> str:
        return f"Items: {self.items:,}, files: {self.files:,}, tables: {self.tables}"


_SIZES = _Size(items=100, files=1, tables=1), _Size(items=2_000, files=2_000, tables=40)


def waits() -> Iterator[Result]:
    """The demo, each command on the local stack, following, reloading and the testing kit."""
    small, large = (dict(_project(size)) for size in _SIZES)
    rows = [["`make demo`, once installed", duration(_seconds(run, "make", "demo")), ""]]
    rows += ([name, duration(small[name]), duration(large[name])] for name in small)
    yield table("waits", ["Wait", *map(str, _SIZES)], rows)


def _project(size: _Size) -> Timings:
    with tempfile.TemporaryDirectory() as scratch:
        folder = _write_project(Path(scratch, "app"), size)
        yield from _synthesis(folder, Path(scratch, "assembly"), size)
        started = time.perf_counter()
        with LocalAws() as aws, EditLoop(aws, folder, EditObserver()).following():
            yield "`local`, until the app is deployed", time.perf_counter() - started
            with mock.patch.dict(os.environ, isolated(aws.variables), clear=True):
                yield from _streams(aws, size)
                yield from _commands(aws)
                yield from _reload(aws, folder)
    yield "Building and delivering the changes with the testing kit", _seconds(_with_kit, size)


def _write_project(folder: Path, size: _Size) -> Path:
    for number in range(1, size.files):
        module = folder / "mail" / f"package{number % 40}" / f"module{number}.py"
        module.parent.mkdir(parents=True, exist_ok=True)
        module.write_text(f"NUMBER = {number}\n" * 300)
    (folder / "mail").mkdir(parents=True, exist_ok=True)
    (folder / "mail" / "mail.py").write_text(_HANDLER.format(edition=1))
    shutil.copy(Path(__file__).with_name("waits_app.py"), folder / "app.py")
    (folder / "cdk.json").write_text(json.dumps({"app": f'"{sys.executable}" app.py'}))
    return folder


def _synthesis(folder: Path, assembly: Path, size: _Size) -> Timings:
    variables = {
        "CDK_OUTDIR": str(assembly),
        "CDK_CONTEXT_JSON": json.dumps({"tables": size.tables}),
        "CDK_VALIDATION": "false",
    }
    synthesize = partial(python, "app.py", env=os.environ | variables, cwd=folder)
    yield "Bundling and synthesis", _seconds(synthesize)
    yield "`cost`", _seconds(_command, "cost", "--assembly", assembly, "--changes-per-second", "1k")


def _streams(aws: LocalAws, size: _Size) -> Timings:
    orders = aws.tables()[_COPY]
    yield "Writing the items, until a relay has delivered them", _seconds(_put, aws, size.items)

    def read_stream() -> None:
        with follow(orders, start="oldest", wait=False, session=boto3.Session()) as changes:
            assert sum(1 for _ in changes) == size.items

    def fill_replica() -> None:
        with Replica(orders, session=boto3.Session()) as replica:
            assert len(replica) == size.items

    yield "`follow`, from the oldest change", _seconds(read_stream)
    yield "Opening a `Replica`", _seconds(fill_replica)
    period = "--since", "1h"
    yield "`replay`", _seconds(_command, "replay", _COPY, *period, *_UNHURRIED)
    yield "`replay`, behind a relay", _seconds(_command, "replay", _MAIL, *period, *_UNHURRIED)
    for name in ("backfill", "verify"):
        yield f"`{name} --here`", _seconds(_command, name, _COPY, "--here", *_UNHURRIED)
        yield f"`{name}`, as a job", _seconds(_command, name, _COPY, *_UNHURRIED)


def _commands(aws: LocalAws) -> Timings:
    _put(aws, 1, status="BAD")
    _put(aws, 1)
    letter = json.loads(_command("dlq", "list", _MAIL, "--json"))["letters"][0]["id"]
    quick = [
        ("check", "--assembly", aws.assembly),
        ("tail", _COPY, "--from-start", "--limit", "1"),
        *((name, _COPY, "--yes") for name in ("invoke", "pause", "resume")),
        ("dlq", "list", _MAIL),
        ("dlq", "show", _MAIL, letter),
    ]
    seconds = [_seconds(_command, *words) for words in quick]
    redrive = _seconds(_command, "dlq", "redrive", _MAIL, "--current", "--yes")
    yield "`dlq redrive`, of one letter", redrive
    seconds.append(_seconds(_command, "status"))
    yield "The slowest of `status`, `check`, `tail` and the like", max(seconds)


def _reload(aws: LocalAws, folder: Path) -> Timings:
    (function,) = (arn for path, arn in aws.functions().items() if path.startswith(f"{_MAIL}/"))
    functions = aws.connect().client("lambda")
    started = time.perf_counter()
    (folder / "mail" / "mail.py").write_text(_HANDLER.format(edition=2))
    while json.load(functions.invoke(FunctionName=function, Payload="{}")["Payload"]) != 2:
        assert time.perf_counter() < started + _RELOAD_TIMEOUT, "the saved handler never ran"
        time.sleep(0.02)
    yield "Saving a handler, until its new code runs", time.perf_counter() - started


def _put(aws: LocalAws, count: int, **changes: object) -> None:
    dynamodb, orders = aws.connect().client("dynamodb"), aws.tables()[_COPY]
    puts = ({"PutRequest": {"Item": encode_item(order(n) | changes)}} for n in range(count))
    for some in pack(puts, 25, 25, lambda _: 1):
        dynamodb.batch_write_item(RequestItems={orders: some})
    aws.wait_until_idle()


def _with_kit(size: _Size) -> None:
    stream = TableStream()
    changes = [stream.put(order(number)) for number in range(size.items)]
    assert len(deliver(each_change(lambda _: None), changes).delivered) == size.items


def _command(*words: str | Path) -> str:
    return python("-m", "stream_constructs.cli", *words)


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    return race(partial(work, *arguments), seconds=0, rounds=1)[0].wall

"""Synthesis, beside the same resources written in plain CDK."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.results import Comparison, Result, duration, table, times
from benchmarks.timing import python

_SHAPES = {"handler": "A handler", "recipe": "Replication", "relay": "A relay and a handler"}
_ROUNDS_BY_TABLES = {1: 5, 40: 7}
_FREE_TO_DIFFER = {"AlarmDescription", "Code", "PolicyName"}
_HANDLER = """
from stream_constructs.runtime import each_change

@each_change
def handler(change):
    print(change.kind)
"""


class _Round(NamedTuple):
    """The seconds that each side took, one straight after the other."""

    ours: float
    plain: float

    @property
    def ratio(self) -> float:
        return self.ours / self.plain


def synth() -> Iterator[Result]:
    """Synthesis of 1 and 40 stream tables, and of a handler with dependencies."""
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch, "code")
        code.mkdir()
        (code / "orders.py").write_text(_HANDLER)
        _race("relay", 1, code, ours_first=True)  # untimed, since it compiles the modules
        rows = []
        for shape, (tables, count) in product(_SHAPES, _ROUNDS_BY_TABLES.items()):
            # A machine's speed drifts by more than the sides differ. So each is compared with its
            # neighbour in time, and not with the other's luckiest run.
            rounds = [_race(shape, tables, code, ours_first=n % 2 == 0) for n in range(count)]
            rounds.sort(key=lambda each: each.ratio)
            ours, plain = median = rounds[count // 2]
            if shape == "handler":
                work = f"Synth of {tables} table{'s' * (tables > 1)}"
                yield Comparison(work, ours, plain, chart_only=True)
            spread = f"{times(rounds[0].ratio)} to {times(rounds[-1].ratio)}"
            figures = duration(ours), duration(plain), times(median.ratio), spread
            rows.append([_SHAPES[shape], tables, *figures])
        header = ["Each table has", "Tables", "Ours", "Plain CDK", "Ours / plain", "All rounds"]
        yield table("synth", header, rows)

        (code / "requirements.txt").write_text("aws-lambda-powertools\n")
        output = Path(scratch, "dependencies")
        first, second = (_synth("ours", "handler", 1, code, output) for _ in range(2))
        validated = _synth("ours", "handler", 1, code, output, validate=True)
    yield table(
        "synth-dependencies",
        ["One table whose handler requires Powertools", "Time"],
        [
            ["First synth", duration(first)],
            ["Second synth", duration(second)],
            ["Second synth, with the CDK's template validation on", duration(validated)],
        ],
    )


def _race(shape: str, tables: int, code: Path, *, ours_first: bool) -> _Round:
    """Time each side once, and check that both make the same resources."""
    sides = _Round._fields if ours_first else reversed(_Round._fields)
    with tempfile.TemporaryDirectory() as scratch:
        seconds = {side: _synth(side, shape, tables, code, Path(scratch, side)) for side in sides}
        ours, plain = (_resources(Path(scratch, side)) for side in _Round._fields)
    if unlike := [id for id in ours | plain if ours.get(id) != plain.get(id)]:
        raise RuntimeError(
            f"synth_plain.{shape} must make what the library does, but {unlike[0]} is\n"
            f"{plain.get(unlike[0])}\nand not\n{ours.get(unlike[0])}"
        )
    return _Round(**seconds)


def _synth(
    side: str, shape: str, tables: int, code: Path, output: Path, *, validate: bool = False
) -> float:
    """Return the seconds that the whole process takes."""
    variables = {
        "CDK_OUTDIR": str(output),
        "CDK_VALIDATION": str(validate).lower(),
        # Or compiling the CDK's modules afresh could take longer than all the rest.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(code.with_name("bytecode")),
    }
    started = time.perf_counter()
    python("-m", "benchmarks.synth_app", side, shape, str(tables), code, env=os.environ | variables)
    return time.perf_counter() - started


def _resources(assembly: Path) -> dict[str, Any]:
    resources = {}
    for path in assembly.glob("*.template.json"):
        for id, resource in json.loads(path.read_bytes())["Resources"].items():
            resources[f"{id} in {path.name}"] = resource
    for resource, name in product(resources.values(), _FREE_TO_DIFFER):
        resource.get("Properties", {}).pop(name, None)
    return resources

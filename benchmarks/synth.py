"""Synthesis, beside the same resources written in plain CDK."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.results import Comparison, Result, duration, table, times
from benchmarks.timing import python

_SHAPES = {"handler": "A handler", "recipe": "Replication", "relay": "A relay and a handler"}
_TABLES = (1, 10, 40)
_ROUNDS = 3
_FREE_TO_DIFFER = {"AlarmDescription", "Code", "PolicyName"}
_HANDLER = """
from stream_constructs.runtime import each_change

@each_change
def handler(change):
    print(change.kind)
"""


def synth() -> Iterator[Result]:
    """Synthesis of 1, 10 and 40 stream tables, and of a handler with dependencies."""
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch, "code")
        code.mkdir()
        (code / "orders.py").write_text(_HANDLER)
        rows = []
        for shape, tables in product(_SHAPES, _TABLES):
            ours, plain = _race(shape, tables, code)
            if shape == "handler" and tables != 10:
                work = f"Synth of {tables} table{'s' * (tables > 1)}"
                yield Comparison(work, ours, plain, chart_only=True)
            figures = duration(ours), duration(plain), times(ours / plain)
            rows.append([_SHAPES[shape], tables, *figures])
        yield table(
            "synth", ["Each table has", "Tables", "Ours", "Plain CDK", "Ours / plain"], rows
        )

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


def _race(shape: str, tables: int, code: Path) -> tuple[float, float]:
    """Return our best time and plain CDK's, having checked that both make the same resources."""
    samples = []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            outputs = [Path(scratch, side) for side in ("ours", "plain")]
            samples.append([_synth(each.name, shape, tables, code, each) for each in outputs])
            ours, plain = map(_resources, outputs)
        if unlike := [id for id in ours | plain if ours.get(id) != plain.get(id)]:
            raise RuntimeError(
                f"synth_plain.{shape} must make what the library does, but {unlike[0]} is\n"
                f"{plain.get(unlike[0])}\nand not\n{ours.get(unlike[0])}"
            )
    return min(each[0] for each in samples), min(each[1] for each in samples)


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

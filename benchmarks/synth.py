"""Synthesis, beside the same resources written in plain CDK."""

import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import Comparison, Result, duration, table
from benchmarks.timing import python

_ROUNDS = {1: 4, 10: 1, 40: 2}
"""By the number of tables."""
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
        for tables, rounds in _ROUNDS.items():
            samples: dict[str, list[tuple[float, float]]] = {"ours": [], "plain": []}
            for attempt in range(rounds):
                outputs = {side: Path(scratch, f"{side}-{tables}-{attempt}") for side in samples}
                for side, own in samples.items():
                    own.append(_synth(side, tables, code, outputs[side]))
                assert _resource_types(outputs["ours"]) == _resource_types(outputs["plain"])
            ours, plain = ([*map(min, zip(*own, strict=True))] for own in samples.values())
            if tables != 10:
                work = f"Synth of {tables} table{'s' * (tables > 1)}"
                yield Comparison(work, ours[0], plain[0])
            rows.append([tables, *map(duration, (ours[0], plain[0], ours[1], plain[1]))])
        header = ["Tables", "Whole process", "Plain CDK", "After importing the CDK", "Plain CDK"]
        yield table("synth", header, rows)

        (code / "requirements.txt").write_text("aws-lambda-powertools\n")
        output = Path(scratch, "dependencies")
        first, second = (_synth("ours", 1, code, output)[0] for _ in range(2))
        validated, _ = _synth("ours", 1, code, output, validate=True)
    yield table(
        "synth-dependencies",
        ["One table whose handler requires Powertools", "Time"],
        [
            ["First synth", duration(first)],
            ["Second synth", duration(second)],
            ["Second synth, with the CDK's template validation on", duration(validated)],
        ],
    )


def _synth(
    side: str, tables: int, code: Path, output: Path, *, validate: bool = False
) -> tuple[float, float]:
    """Return the seconds of the whole process, and those after it imported the CDK."""
    variables = {"CDK_OUTDIR": str(output), "CDK_VALIDATION": str(validate).lower()}
    started = time.perf_counter()
    printed = python(
        "-m", "benchmarks.synth_app", side, str(tables), code, env=os.environ | variables
    )
    return time.perf_counter() - started, float(printed)


def _resource_types(assembly: Path) -> Counter[str]:
    templates = (json.loads(path.read_bytes()) for path in assembly.glob("*.template.json"))
    return Counter(r["Type"] for template in templates for r in template["Resources"].values())

"""What a new execution environment spends before its first record.

Lambda's code folder is read-only, so Python cannot cache bytecode there: what a zip holds as source
is compiled at every cold start. The standard library and boto3 are taken to have their bytecode.
"""

import compileall
import os
import shutil
import sysconfig
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.deployed import Recipe, recipes
from benchmarks.results import Comparison, Result
from benchmarks.timing import python
from stream_constructs.runtime import entry

_ROUNDS = 5
# Lambda's own bootstrap has imported json and logging before it loads a handler.
_PROBE = """
import json, logging, sys, time
sys.path[:0] = [{folder!r}]
sys.path.append({site_packages!r})
started = time.perf_counter()
{statement}
print(time.perf_counter() - started)
"""
_OURS = "from stream_constructs.runtime import each_change"
_PEER = "from aws_lambda_powertools.utilities.batch import BatchProcessor, process_partial_response"


def cold_start() -> Iterator[Result]:
    """Import time, beside Powertools'."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "task")
        shutil.copytree(recipes()["ChangeLog"].function.folder, folder)
        powertools = Path(find_spec("aws_lambda_powertools").origin).parent
        bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(powertools, folder / powertools.name, ignore=bytecode)
        yield _imports("Import, from source", folder)
        compileall.compile_dir(folder, quiet=2)
        yield _imports("Import, with bytecode in the zip", folder)


def seconds_to_load(recipe: Recipe) -> float:
    """Return the time for the zip's entry point to import the handler, which makes its clients."""
    variables = recipe.variables | {entry.HANDLER_VARIABLE: f"{recipe.module}.handler"}
    statement = f"import {entry.__name__}; assert {recipe.module!r} in sys.modules"
    return min(_time(statement, recipe.function.folder, variables) for _ in range(_ROUNDS))


def _imports(work: str, folder: Path) -> Comparison:
    rounds = [(_time(_OURS, folder, {}), _time(_PEER, folder, {})) for _ in range(_ROUNDS)]
    ours, peer = map(min, zip(*rounds, strict=True))
    return Comparison(work, ours, peer)


def _time(statement: str, folder: Path, variables: dict[str, str]) -> float:
    site_packages = sysconfig.get_path("purelib")
    probe = _PROBE.format(folder=str(folder), site_packages=site_packages, statement=statement)
    # Without `site`, whose hooks would load modules ahead of the clock.
    return float(python("-I", "-S", "-B", "-c", probe, env=os.environ | variables))

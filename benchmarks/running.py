"""Running each part in a process of its own, so that none inherits another's heap or threads."""

import compileall
import multiprocessing
import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from benchmarks.network import simulated_aws
from benchmarks.results import Result
from benchmarks.timing import ROOT

Part = Callable[[], Iterator[Result]]

_KEPT = ROOT / "build" / "benchmarks"
_IMPORTED_ON_THE_CLOCK = "stream_constructs", "boto3", "botocore", "dateutil", "jmespath", "urllib3"


def cache_bytecode() -> None:
    """Give the commands and clients the bytecode that an installation has."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for package in _IMPORTED_ON_THE_CLOCK:
        compileall.compile_dir(Path(find_spec(package).origin).parent, quiet=2)


def measure(name: str, part: Part) -> list[Result]:
    """Run a part, and keep its results in place of its last."""
    _KEPT.mkdir(parents=True, exist_ok=True)
    (_KEPT / name).unlink(missing_ok=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        results = process.submit(_collect, part).result()
    (_KEPT / name).write_bytes(pickle.dumps(results))
    return results


def last_results(name: str) -> list[Result] | None:
    path = _KEPT / name
    return pickle.loads(path.read_bytes()) if path.exists() else None


def _collect(part: Part) -> list[Result]:
    with simulated_aws():
        return list(part())

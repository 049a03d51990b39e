"""Each recipe's defaults, and the measurements behind them."""

import contextlib
import io
from collections.abc import Iterator

from benchmarks.bill import duration_on_lambda
from benchmarks.cold_start import seconds_to_load
from benchmarks.deployed import Recipe, recipes
from benchmarks.results import Result, duration, megabytes, table
from benchmarks.steady import Shard
from benchmarks.timing import peak_memory, race

_SMALL_BATCH, _SMALL_MEMORY = 10, 256


def defaults() -> Iterator[Result]:
    """Each recipe at its own settings, with less memory and with smaller batches."""
    header = [
        *("Recipe", "Batch size", "Window", "Memory", "Records/s", f"At {_SMALL_MEMORY} MB"),
        *(f"In batches of {_SMALL_BATCH}", "Held for a batch", "Cold start"),
    ]
    with contextlib.redirect_stdout(io.StringIO()):  # ChangeLog's sink
        rows = list(map(_row, recipes().values()))
    yield table("defaults", header, rows)


def _row(recipe: Recipe) -> list[str]:
    function, handler = recipe.function, recipe.load()
    shard = Shard(handler, recipe.full_batch())
    count = len(shard.event["Records"])
    full, small = race(shard, Shard(handler, recipe.workload(_SMALL_BATCH)))
    rates = (
        count / duration_on_lambda(full, function.memory),
        count / duration_on_lambda(full, _SMALL_MEMORY),
        _SMALL_BATCH / duration_on_lambda(small, function.memory),
    )
    shard.prepare()
    return [
        *(recipe.name, f"{function.batch_size:,}", f"{function.window} s"),
        *(f"{function.memory:,} MB", *(f"{rate:,.0f}" for rate in rates)),
        *(megabytes(peak_memory(shard)), duration(seconds_to_load(recipe))),
    ]

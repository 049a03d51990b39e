"""The AWS bill, from counted requests and list prices (US dollars, us-east-1, first tier)."""

import contextlib
import io
import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from math import ceil

from benchmarks.deployed import Recipe, recipes
from benchmarks.results import Result, table
from benchmarks.steady import Shard
from benchmarks.timing import Time, race
from stream_constructs.protocol.prices import Prices

PRICES = Prices()
_UNIT_PRICES = {
    "write units": PRICES.write_unit,
    "read units": PRICES.read_unit,
    "SNS requests": PRICES.sns_request,
    "events": PRICES.event,
    "Comprehend units": PRICES.comprehend_unit,
    "Firehose KB": PRICES.firehose_gb / 2**20,
    "log KB": PRICES.log_gb / 2**20,
}
_MB_FOR_ONE_CPU = 1769
_LEAST_SAMPLE = 10
_BY_THE_TEXT = "Comprehend units"


def duration_on_lambda(time: Time, memory: int) -> float:
    """Estimate it: Lambda gives a function CPU in proportion to its memory."""
    return time.wall + time.cpu * max(0, _MB_FOR_ONE_CPU / memory - 1)


def bill() -> Iterator[Result]:
    """Each recipe's bill for a million changes."""
    rows = []
    for recipe in recipes().values():
        if recipe.package == "relay":
            continue  # its bill is mostly for the hours of its stream
        units, on_lambda = _per_change(recipe, recipe.function.batch_size)
        units_alone, on_lambda_alone = _per_change(recipe, 1)
        if _BY_THE_TEXT in units:  # batching does not alter it, and the larger sample is fairer
            units_alone[_BY_THE_TEXT] = units[_BY_THE_TEXT]
        on_services, alone = _price(units), on_lambda_alone + _price(units_alone)
        counted = ", ".join(f"{count:.3g} {unit}" for unit, count in units.items())
        costs = on_lambda, on_services, on_lambda + on_services, alone
        rows.append([recipe.name, counted or "none", *(f"${1e6 * cost:,.3f}" for cost in costs)])
    header = ["Recipe", "Units per change", "Lambda", "Services", "Total", "In batches of one"]
    yield table("bill", header, rows)


def _per_change(recipe: Recipe, batch_size: int) -> tuple[dict[str, float], float]:
    """Return the billed units of other services, and the cost of Lambda."""
    sample = recipe.workload(max(batch_size, _LEAST_SAMPLE))["Records"]
    handler, count = recipe.load(), len(sample)
    usage: Counter[str] = Counter()
    seconds = 0.0
    for start in range(0, count, batch_size):
        with contextlib.redirect_stdout(io.StringIO()) as log:
            shard = Shard(handler, {"Records": sample[start : start + batch_size]})
            usage.update(shard.usage())
            usage["log KB"] += len(log.getvalue()) / 1024 / 2  # of the first batch, and this one
            text = json.dumps(shard.event)
            time, parsing = race(shard, partial(json.loads, text), seconds=0)
        whole = Time(time.wall + parsing.wall, time.cpu + parsing.cpu)
        seconds += ceil(duration_on_lambda(whole, recipe.function.memory) * 1000) / 1000
    units = {unit: usage[unit] / count for unit in _UNIT_PRICES if usage.get(unit)}
    running = seconds / count * recipe.function.memory / 1024 * PRICES.lambda_gb_second
    return units, PRICES.lambda_invocation / batch_size + running


def _price(units: dict[str, float]) -> float:
    return sum(amount * _UNIT_PRICES[unit] for unit, amount in units.items())

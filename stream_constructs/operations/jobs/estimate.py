"""How many items a job covers, how long it will take and what it will cost."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.deployed.table_reader import PAGE_ITEMS, Page
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.job import Crew
from stream_constructs.operations.jobs.part import USUAL_SEGMENTS, Part
from stream_constructs.operations.jobs.plan import Operation, Request
from stream_constructs.operations.jobs.snapshots import Sighting, passes_filters
from stream_constructs.operations.jobs.step import round_size_for
from stream_constructs.protocol.jobs import WORKER_MEGABYTES
from stream_constructs.protocol.prices import Prices

_UNIT_BYTES = 4096
_MOST_READ_BY_KEY = 10_000
_SAMPLERS = 8
_TRANSITIONS_A_WORKER_HOUR = 20
_SYNCS_A_WORKER_HOUR = 240
_BYTES_IN_A_STORED_KEY = 50


@dataclass(frozen=True)
class Estimate:
    """Attributes:
    items: How many the job would send or compare.
    scanned: How many of the table's it would read to find those.
    basis: `exact`, `about`, or `at least`.
    dollars: For reading and for running the job, but not for the function's time or the sink.
    """

    items: int
    scanned: int
    basis: str
    seconds: float
    dollars: float


@dataclass
class _Sample:
    scanned: float = 0
    chosen: float = 0
    units: float = 0
    basis: str = "exact"


def estimate(
    consumer: Consumer, request: Request, rate: float, crew: Crew, *, in_aws: bool
) -> Estimate:
    """Estimate a whole job from the table's size and a sample of it."""
    try:
        prices = Prices.from_environment()
    except ValueError as error:
        raise OperationError(str(error)) from None
    sample = _sample(consumer, request)
    share = min(1, request.limit / sample.chosen) if request.limit and sample.chosen else 1
    items, scanned, units = (share * n for n in (sample.chosen, sample.scanned, sample.units))
    units_by_key = math.ceil(units / scanned) if scanned else 1
    paced, invocations = max(scanned, units), 0.0
    if request.operation is Operation.BACKFILL:
        units += min(units, items * units_by_key)
        invocations = items / consumer.mapping["BatchSize"]
    else:
        units += items * units_by_key
        if not request.limit:
            # The copy is scanned too, and each entry's item read. A function's is scanned whole.
            count = consumer.table.description.get("ItemCount", 0)
            entries = max(paced, count) if consumer.manifest.function_mirror else paced
            units, paced = 2 * units, paced + entries
    seconds, workers = paced / rate, crew.size_for(rate)
    round_size = round_size_for(rate / workers)
    dollars = (
        units * prices.read_unit
        + max(invocations, min(items, scanned / round_size) * bool(invocations))
        * prices.lambda_invocation
        + paced / round_size * prices.s3_put
        + bool(invocations) * items * _BYTES_IN_A_STORED_KEY / 2**30 * prices.s3_gb_month
    )
    if in_aws:
        dollars += (workers * seconds / 3600) * (
            3600 * WORKER_MEGABYTES / 1024 * prices.lambda_gb_second
            + _TRANSITIONS_A_WORKER_HOUR * prices.state_transition
            + _SYNCS_A_WORKER_HOUR * (prices.s3_put + prices.s3_get)
        )
    basis = "exact" if share < 1 and sample.basis == "at least" else sample.basis
    return Estimate(round(items), round(scanned), basis, seconds, dollars)


def _sample(consumer: Consumer, request: Request) -> _Sample:
    table, sample = consumer.table, _Sample()
    part = Part(table, request.where)
    by_key, is_whole = part.partitions is not None, True
    for page in _first_pages(part) if by_key else _page_of_each_segment(part):
        sample.scanned += len(page.items)
        sample.units += page.units
        sample.chosen += sum(
            request.operation is not Operation.BACKFILL
            or passes_filters(consumer, Sighting(table.keys_of(item), item, page.read_at))
            for item in filter(part.selects, page.items)
        )
        is_whole = page.next_key is None and (by_key or is_whole)
    if is_whole:
        return sample
    count = table.description.get("ItemCount", 0)  # DynamoDB refreshes it every six hours
    if by_key or count <= sample.scanned:
        return _Sample(sample.scanned, sample.chosen, sample.units, "at least")
    scale = count / max(1, sample.scanned)
    size = table.description.get("TableSizeBytes", 0)
    return _Sample(
        count, sample.chosen * scale, size / _UNIT_BYTES or sample.units * scale, "about"
    )


def _page_of_each_segment(part: Part) -> Iterator[Page]:
    with ThreadPoolExecutor(_SAMPLERS) as pool:
        yield from pool.map(
            lambda segment: part.read(segment, USUAL_SEGMENTS, None, PAGE_ITEMS),
            range(USUAL_SEGMENTS),
        )


def _first_pages(part: Part) -> Iterator[Page]:
    """Yield the first several thousand items of a part that is read by key."""
    start, cost = None, 0.0
    while cost < _MOST_READ_BY_KEY:
        yield (page := part.read(0, 1, start, 10 * PAGE_ITEMS))
        if not (start := page.next_key):
            return
        cost += page.cost

"""`python -m benchmarks`."""

import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import click

from benchmarks import (
    bill,
    billion,
    cold_start,
    contention,
    defaults,
    runtime,
    scans,
    synth,
    throughput,
    waits,
)
from benchmarks.deployed import scratch
from benchmarks.results import sections_of
from benchmarks.running import cache_bytecode, last_results, measure

PARTS = {
    "invocations": runtime.invocations,
    "overlap": runtime.overlap,
    "throughput": throughput.throughput,
    "shapes": throughput.recipe_shapes,
    "contention": contention.contention,
    "defaults": defaults.defaults,
    "bill": bill.bill,
    "cold-start": cold_start.cold_start,
    "scans": scans.scans,
    "billion": billion.billion,
    "synth": synth.synth,
    "waits": waits.waits,
}
_SIMULATED = "contention", "billion"
"""These keep their own clocks, so they can share the machine."""


@click.command(epilog="\b\n" + "\n".join(f"{n:<13}{part.__doc__}" for n, part in PARTS.items()))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)), metavar="[PART]...")
@click.option(
    "--write",
    is_flag=True,
    help="Rewrite the docs' figures and chart. A part that is not named keeps its last results.",
)
def main(parts: tuple[str, ...], write: bool) -> None:
    """Measure this library beside its peers. With no PART, run them all."""
    cache_bytecode()
    scratch()
    chosen = parts or tuple(PARTS)
    failed = [name for name in chosen if name not in _SIMULATED and not _report(name)]
    with ThreadPoolExecutor() as pool:
        together = {name: pool.submit(_report, name) for name in chosen if name in _SIMULATED}
    failed += (name for name, report in together.items() if not report.result())
    if failed:
        raise click.ClickException(f"run these parts again: {' '.join(failed)}")
    if write:
        from benchmarks.page import write_page

        results = {name: last_results(name) for name in PARTS}
        if missing := [name for name in PARTS if results[name] is None]:
            raise click.ClickException(f"these parts have no results yet: {' '.join(missing)}")
        write_page([result for name in PARTS for result in results[name]])


def _report(name: str) -> bool:
    """Run a part and print its results. If it fails, the others are still worth having."""
    started = time.monotonic()
    try:
        results = measure(name, PARTS[name])
    except Exception:
        traceback.print_exc()
        return False
    for section in sections_of(results):
        print(section.markdown, end="\n\n", flush=True)
    print(f"{name} took {time.monotonic() - started:.0f} s\n", file=sys.stderr)
    return True


main()

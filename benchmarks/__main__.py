"""`python -m benchmarks`."""

import sys
import time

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
from benchmarks.network import simulated_aws
from benchmarks.results import Comparison, Section, comparisons_table

PARTS = {
    "records": runtime.records,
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


@click.command(epilog="\b\n" + "\n".join(f"{n:<12}{part.__doc__}" for n, part in PARTS.items()))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)), metavar="[PART]...")
@click.option("--write", is_flag=True, help="Rewrite the figures and chart of docs/performance.md.")
def main(parts: tuple[str, ...], write: bool) -> None:
    """Measure this library beside its peers. With no PART, run them all."""
    if write and parts:
        raise click.UsageError("--write takes every figure from one run, so name no part")
    comparisons: list[Comparison] = []
    sections: list[Section] = []
    with simulated_aws():
        for name in parts or PARTS:
            started = time.monotonic()
            for result in PARTS[name]():
                if isinstance(result, Comparison):
                    comparisons.append(result)
                else:
                    sections.append(result)
                    print(result.markdown, end="\n\n", flush=True)
            print(f"{name} took {time.monotonic() - started:.0f} s\n", file=sys.stderr)
    if comparisons:
        print(comparisons_table(comparisons).markdown)
    if write:
        from benchmarks.page import write_page

        write_page(comparisons, sections)


main()

"""Rewriting the figures and the chart of docs/performance.md and docs/cost.md."""

import os
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.results import Comparison, Result, Section, sections_of, times
from benchmarks.timing import ROOT

_PAGES = ROOT / "docs" / "performance.md", ROOT / "docs" / "cost.md"
_CHART = ROOT / "docs" / "performance.svg"
_FASTER, _SLOWER = "#2a7ab0", "#e0913a"


def write_page(results: list[Result]) -> None:
    texts = {page: page.read_text("utf-8") for page in _PAGES}
    for section in (_machine(), *sections_of(results)):
        start, end = f"<!-- {section.name} -->\n", f"<!-- /{section.name} -->"
        page = next((page for page, text in texts.items() if start in text and end in text), None)
        if page is None:
            raise SystemExit(f"{_PAGES[0]} needs the markers {start.strip()} and {end}")
        before, after = texts[page].partition(start)[0], texts[page].partition(end)[2]
        texts[page] = f"{before}{start}{section.markdown}\n{end}{after}"
    for page, text in texts.items():
        page.write_text(text, "utf-8")
    comparisons = [each for each in results if isinstance(each, Comparison)]
    with matplotlib.rc_context({"svg.hashsalt": "chart", "svg.fonttype": "none"}):
        chart(comparisons).savefig(_CHART, metadata={"Date": None})


def chart(comparisons: list[Comparison]) -> Figure:
    figure = Figure(figsize=(9, 1.2 + 0.29 * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(comparisons))
    colors = [_FASTER if t.factor >= 1 else _SLOWER for t in comparisons]
    axes.barh(rows, [t.factor - 1 for t in comparisons], left=1, height=0.65, color=colors)
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10], [f"{tick}x" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(rows, [t.work.replace("`", "") for t in comparisons])
    axes.set_ylim(len(comparisons) - 0.4, -0.6)
    axes.set_xlabel("The peer's cost divided by ours (log scale; network delay is simulated)")
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(rows, [times(t.factor) for t in comparisons])
    for each in (axes, figures):
        each.tick_params(axis="y", length=0)
        each.spines[["top", "right", "left"]].set_visible(False)
    return figure


def _machine() -> Section:
    details = Path("/proc/cpuinfo")
    model = details.exists() and re.search(r"model name\s*: (.+)", details.read_text())
    libraries = ("aws-lambda-powertools", "botocore", "aws-cdk-lib")
    return Section(
        "machine",
        f"Measured on {datetime.now(UTC):%Y-%m-%d}, on {os.cpu_count()} cores "
        f"({model[1] if model else platform.processor()}, {platform.machine()}, "
        f"{platform.system()}), with Python {platform.python_version()},\n"
        f"{', '.join(f'{name} {version(name)}' for name in libraries)}.",
    )

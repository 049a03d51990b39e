"""Each recipe's deployed handler beside its peer, on the same simulated network."""

from collections.abc import Iterator

from benchmarks.deployed import recipes
from benchmarks.network import usage_of
from benchmarks.results import Comparison, Result, duration, table, times
from benchmarks.timing import invocation, race
from benchmarks.workloads import shapes


def throughput() -> Iterator[Result]:
    """A full batch through each recipe."""
    rows = []
    for recipe in recipes().values():
        if recipe.peer is None:
            continue
        event = recipe.full_batch()
        count = len(event["Records"])
        invoke, invoke_peer = invocation(recipe.load(), event), invocation(recipe.peer(), event)
        requests = usage_of(invoke)["requests"]
        ours, peer = race(invoke, invoke_peer, seconds=2)
        yield Comparison(f"{recipe.name}, {count:,} records", ours.wall, peer.wall)
        if recipe.name == "Replication":
            yield Comparison("Replication, CPU per record", ours.cpu / count, peer.cpu / count)
        rows.append(
            [
                *(recipe.name, f"{count / ours.wall:,.0f}", f"{count / peer.wall:,.0f}"),
                *(duration(ours.cpu / count), duration(peer.cpu / count)),
                *(f"{ours.cpu / ours.wall:.0%}", requests),
            ]
        )
    header = ["Recipe", "Records/s", "Peer's", "CPU per record", "Peer's", "CPU busy", "Requests"]
    yield table("throughput", header, rows)


def recipe_shapes() -> Iterator[Result]:
    """Each recipe on every shape of batch."""
    rivals = {
        recipe.name: (recipe.load(), recipe.peer())
        for recipe in recipes().values()
        if recipe.peer and recipe.name != "Moderation"  # it reads texts, which these lack
    }
    rows = []
    for name, event in shapes().items():
        row = [name]
        for handlers in rivals.values():
            # Some peers take many seconds over the longest batch.
            seconds, rounds = (1, 1) if len(event["Records"]) > 1_000 else (0.15, 3)
            ours, peer = race(
                *(invocation(h, event) for h in handlers), seconds=seconds, rounds=rounds
            )
            row.append(f"{duration(ours.wall)} ({times(peer.wall / ours.wall)})")
        rows.append(row)
    yield table("recipe-shapes", ["Batch", *rivals], rows)

"""Each recipe's deployed handler beside its peer, on the same simulated network.

To look at a few cases in detail: `python -m benchmarks.throughput --help`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import click

from benchmarks.deployed import Recipe, recipes
from benchmarks.network import simulated_aws
from benchmarks.results import Comparison, Result, duration, table, times
from benchmarks.steady import Shard, fastest
from benchmarks.timing import Handler, Time, race
from benchmarks.workloads import Event

_POOL_SIZES = 64, 32, 16, 8, 4, 2, 1
_FULL = "A full batch"


@dataclass(frozen=True)
class _Outcome:
    ours: Time
    peer: Time
    threads: int
    shards: tuple[Shard, Shard]

    @property
    def speed(self) -> str:
        return times(self.peer.wall / self.ours.wall)

    @property
    def thrift(self) -> str:
        return times(self.peer.cpu / self.ours.cpu)


class _Rivals:
    def __init__(self, recipe: Recipe) -> None:
        self._ours = recipe.load()
        self._peer_with: Callable[[int], Handler] = cache(recipe.peer)

    def race(self, event: Event, seconds: float) -> _Outcome:
        peer, threads = fastest(self._peer_with, event, _POOL_SIZES)
        shards = Shard(self._ours, event), peer
        return _Outcome(*race(*shards, seconds=seconds), threads, shards)


def _with_peers() -> list[Recipe]:
    return [recipe for recipe in recipes().values() if recipe.peer]


def throughput() -> Iterator[Result]:
    """A full batch through each recipe."""
    rows = []
    for recipe in _with_peers():
        event = recipe.full_batch()
        count, outcome = len(event["Records"]), _Rivals(recipe).race(event, seconds=3)
        ours, peer = outcome.ours, outcome.peer
        yield Comparison(f"{recipe.name}, {count:,} records", ours.wall, peer.wall)
        rows.append(
            [
                *(recipe.name, f"{count / ours.wall:,.0f}", f"{count / peer.wall:,.0f}"),
                *(outcome.speed, duration(ours.cpu / count), duration(peer.cpu / count)),
                *(outcome.thrift, outcome.threads),
            ]
        )
    header = ["Recipe", "Records/s", "Peer's", "Gain", "CPU per record", "Peer's", "Gain"]
    yield table("throughput", [*header, "Peer's threads"], rows)


def recipe_shapes() -> Iterator[Result]:
    """Each recipe on every shape of batch."""
    rows = []
    for recipe in _with_peers():
        rivals = _Rivals(recipe)
        outcomes = (rivals.race(event, seconds=0.4) for event in recipe.shapes().values())
        rows.append([recipe.name, *(f"{duration(o.ours.wall)} ({o.speed})" for o in outcomes)])
    yield table("recipe-shapes", ["Recipe", *recipes()["Replication"].shapes()], rows)


@click.command()
@click.option("-r", "--recipe", "names", multiple=True, help="Part of a name. Default: all.")
@click.option("-s", "--shape", "shapes", multiple=True, help="Part of a name. Default: full.")
@click.option("--seconds", default=1.0, help="For how long each case is raced.")
@click.option("--alone", is_flag=True, help="Run only our side, as for a profiler.")
def main(names: list[str], shapes: list[str], seconds: float, alone: bool) -> None:
    """Race some recipes on some shapes. `--shape ''` is every shape."""
    with simulated_aws():
        for recipe in filter(lambda each: _is_chosen(each.name, names or [""]), _with_peers()):
            rivals = _Rivals(recipe)
            for shape, event in ({_FULL: recipe.full_batch()} | recipe.shapes()).items():
                if not _is_chosen(shape, shapes or [_FULL]):
                    continue
                if alone:
                    shard = Shard(recipe.load(), event)
                    text = _describe(*race(shard, seconds=seconds), shard)
                else:
                    found = rivals.race(event, seconds)
                    ours, peer = map(_describe, (found.ours, found.peer), found.shards)
                    text = f"{found.speed} speed, {found.thrift} CPU | ours {ours} | "
                    text += f"peer {peer}, {found.threads} threads"
                print(f"{recipe.name}, {shape}: {text}", flush=True)


def _is_chosen(name: str, parts: list[str]) -> bool:
    return any(part.lower() in name.lower() for part in parts)


def _describe(time: Time, shard: Shard) -> str:
    return f"{duration(time.wall)}, CPU {duration(time.cpu)}, {shard.usage()['requests']} requests"


if __name__ == "__main__":
    main()

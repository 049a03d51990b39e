"""Each recipe's deployed handler beside its peer, on the same simulated network.

To look at a few cases in detail: `python -m benchmarks.throughput --help`.
"""

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import click

from benchmarks import peers
from benchmarks.deployed import Recipe, recipes
from benchmarks.network import simulated_aws
from benchmarks.results import Comparison, Result, duration, table, times
from benchmarks.steady import Shard, fastest
from benchmarks.timing import Handler, Time, race
from benchmarks.workloads import Event, shapes
from stream_constructs.testing import TableStream

_FULL = "A full batch"
_COLUMN_FOR_POSTS = {
    "1 post": "1 order",
    "100 posts": "100 orders",
    "100 edits to one post": "100 changes to one order",
    "10 posts of 10 KB": "7 items of 400 KB",
}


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
        gc.unfreeze()  # lets the last peer's hundred connections be collected
        self._ours = recipe.load()
        self._peer_with: Callable[[int], Handler] = cache(recipe.peer)

    def race(self, event: Event, seconds: float) -> _Outcome:
        peer, threads = fastest(self._peer_with, event)
        shards = Shard(self._ours, event), peer
        return _Outcome(*race(*shards, seconds=seconds), threads, shards)


def _with_peers() -> list[Recipe]:
    return [recipe for recipe in recipes().values() if recipe.peer]


def throughput() -> Iterator[Result]:
    """A full batch through each recipe."""
    _check_that_peer_is_exact()
    rows = []
    for recipe in _with_peers():
        event = recipe.full_batch()
        count, outcome = len(event["Records"]), _Rivals(recipe).race(event, seconds=2)
        ours, peer = outcome.ours, outcome.peer
        yield Comparison(f"{recipe.name}, {count:,} records", ours.wall, peer.wall, chart_only=True)
        rows.append(
            [
                *(recipe.name, f"{count / ours.wall:,.0f}", f"{count / peer.wall:,.0f}"),
                *(outcome.speed, duration(ours.cpu / count), duration(peer.cpu / count)),
                *(outcome.thrift, outcome.threads),
            ]
        )
    header = ["Recipe", "Records/s", "Peer's", "Gain", "CPU per record", "Peer's", "Gain"]
    yield table("throughput", [*header, "Peer's threads"], rows)


def _check_that_peer_is_exact() -> None:
    """Repeat batches whose items move between groups and go, so that transactions conflict."""
    stream, handler = TableStream(), peers.aggregates(4)
    for shift in range(2):
        stream.changes.clear()
        for number in range(60):
            stream.put({"pk": f"n{number}", "region": f"r{number * shift % 2}", "total": number})
        stream.delete({"pk": "n1"})
        for _ in range(2):
            handler({"Records": [change.raw for change in stream.changes]}, None)
    get = partial(peers.client("dynamodb", 1).get_item, TableName=peers.TOTALS)
    rows = (get(Key={"pk": {"S": region}})["Item"] for region in ("r0", "r1"))
    totals = [(int(row["orders"]["N"]), int(row["takings"]["N"])) for row in rows]
    assert totals == [(30, sum(range(0, 60, 2))), (29, sum(range(3, 60, 2)))], totals


def recipe_shapes() -> Iterator[Result]:
    """Each recipe on every shape of batch."""
    columns, rows = shapes(), []
    for recipe in _with_peers():
        rivals, cells = _Rivals(recipe), dict.fromkeys(columns, "")
        for name, event in recipe.shapes().items():
            found = rivals.race(event, seconds=0.3)
            cells[_COLUMN_FOR_POSTS.get(name, name)] = (
                f"{duration(found.ours.wall)} ({found.speed})"
            )
        rows.append([recipe.name, *cells.values()])
    yield table("recipe-shapes", ["Recipe", *columns], rows)


@click.command()
@click.option("-r", "--recipe", "names", multiple=True, help="Part of a name. Default: all.")
@click.option("-s", "--shape", "chosen", multiple=True, help="Part of a name. Default: full.")
@click.option("--seconds", default=1.0, help="For how long each case is raced.")
@click.option("--alone", is_flag=True, help="Run only our side, as for a profiler.")
def main(names: list[str], chosen: list[str], seconds: float, alone: bool) -> None:
    """Race some recipes on some shapes. `--shape ''` is every shape."""
    with simulated_aws():
        for recipe in filter(lambda each: _is_chosen(each.name, names or [""]), _with_peers()):
            rivals = _Rivals(recipe)
            for shape, event in ({_FULL: recipe.full_batch()} | recipe.shapes()).items():
                if not _is_chosen(shape, chosen or [_FULL]):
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

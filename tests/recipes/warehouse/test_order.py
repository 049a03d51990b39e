"""Which change wins, in PostgreSQL, whatever order the files arrive in."""

import itertools

import pytest

from stream_constructs.testing import TableStream
from tests.recipes.warehouse.pipeline import recorded

pytestmark = pytest.mark.servers

T = 1_800_000_000  # when a pipeline's clock starts
DELETED = None


def change(n):
    table = TableStream()
    put = table.put({"pk": "a", "n": n})
    return table.delete({"pk": "a"}) if n is DELETED else put


def live(n, at, sequence):
    return recorded(change(n), at=at, sequence=sequence)


def snapshot(n, at, origin="backfill", sequence=10**39):
    """The function gets it at that time, and if it is a run's first, answers 3 s later."""
    return recorded(change(n), at=at, sequence=sequence, origin=origin)


HISTORIES = {
    "two updates in one second": ([live(1, T, 10**20), live(2, T, 10**20 + 1)], 2),
    "a longer sequence number": ([live(1, T, 9 * 10**20), live(2, T, 10**39)], 2),
    "a delete holds": ([live(1, T, 10**20), live(DELETED, T, 10**21)], DELETED),
    "an item comes back": ([live(1, T, 10**20), live(DELETED, T, 10**21), live(2, T, 10**22)], 2),
    "a new stream or shard counts from lower down": (
        [live(1, T, 10**30), live(2, T + 1, 10**20)],
        2,
    ),
    "the scan reads v1, then v2 is written": ([snapshot(1, T), live(2, T + 3, 10**20)], 2),
    "the scan reads v1, then it is deleted": (
        [snapshot(1, T), live(DELETED, T + 3, 10**20)],
        DELETED,
    ),
    "the stream's clock is behind the function's": ([snapshot(1, T), live(2, T + 1, 10**20)], 2),
    "v2 is written during the wait, and settled": (
        [snapshot(1, T), live(2, T, 10**20), snapshot(2, T + 3)],
        2,
    ),
    "v2 is parked, and redriven in the same second": (
        [live(1, T, 10**20), snapshot(2, T, "repair")],
        2,
    ),
    "so is a delete": ([live(1, T, 10**20), snapshot(DELETED, T + 1, "repair")], DELETED),
    "a backfill makes up for a lost change": ([live(1, T, 10**20), snapshot(2, T + 3)], 2),
    "a read that was dated after v2 is settled": (
        [live(2, T, 10**20), snapshot(1, T + 9), snapshot(2, T + 9)],
        2,
    ),
    "a later backfill": ([snapshot(1, T), snapshot(2, T + 60, sequence=10**20)], 2),
    "two reads in one second": ([snapshot(1, T), snapshot(2, T, sequence=10**20)], 2),
    "a redrive finds the item gone": (
        [live(1, T, 10**20), snapshot(DELETED, T + 9, "repair")],
        DELETED,
    ),
    "v1 fails, v3 lands, v1 is sent as recorded": (
        [live(3, T + 5, 10**21), recorded(change(1), at=T, origin="redrive")],
        3,
    ),
}


@pytest.mark.parametrize("history", HISTORIES)
def test_the_newest_change_wins(pipeline, database, history):
    records, expected = HISTORIES[history]
    warehouse = pipeline(("n", "bigint"))
    files = []
    for record in records:
        made_at = record["dynamodb"]["ApproximateCreationDateTime"]
        warehouse.clock.sleep(max(0, made_at - warehouse.clock.time()))
        files.append(warehouse.bucket[warehouse.file(record)])

    for order in itertools.permutations(files):
        for arrivals in ([*order, order[0]], [b"".join(order * 2)]):
            for content in arrivals:
                warehouse.load(warehouse.add_file(content))

            found = database.execute("SELECT n FROM items").fetchall()
            assert found == ([] if expected is DELETED else [(expected,)])
            database.execute("DELETE FROM items_rows")


@pytest.mark.parametrize("skew", [-240, 240])
def test_the_clock_of_the_machine_that_backfills_does_not_matter(pipeline, query, skew):
    warehouse = pipeline(("n", "bigint"))

    warehouse.run(live(1, T, 10**20))
    warehouse.run(snapshot(2, T + skew))
    assert query("SELECT n FROM items") == [(2,)]

    warehouse.run(live(3, int(warehouse.clock.time()), 10**21))
    assert query("SELECT n FROM items") == [(3,)]


def test_a_backfill_fills_a_new_column_and_converts_what_did_not_fit(pipeline, database):
    pipeline(("n", "bigint")).run(live(1.5, T, 10**20))

    pipeline(("exact", "numeric", "n")).run(snapshot(1.5, T))

    assert database.execute("SELECT exact, _unconverted FROM items").fetchall() == [(1.5, None)]


def test_the_sweep_that_0_1_documented_still_hides_what_a_backfill_did_not_find(pipeline, database):
    sweep = (
        "UPDATE orders_rows SET _deleted = true "
        "WHERE _as_of < timestamptz '2026-01-01 00:00Z' - interval '15 minutes'"
    )
    started = 1_767_225_600  # 2026-01-01
    warehouse, table = pipeline(("pk", "text"), table="orders"), TableStream()
    gone, kept = table.put({"pk": "gone"}), table.put({"pk": "kept"})
    warehouse.run(recorded(gone, at=started - 3600), recorded(kept, at=started - 3600))

    warehouse.run(recorded(kept, at=started, origin="backfill"))
    database.execute(sweep)

    assert database.execute("SELECT pk FROM orders").fetchall() == [("kept",)]

import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import combinations

import pytest

from lambda_handlers.aggregates.rows import Contribution
from lambda_handlers.aggregates.swaps import Swap, into_lanes
from stream_constructs.runtime.change import ORIGIN_FIELD
from stream_constructs.runtime.values import decode_item
from stream_constructs.testing import SimulatedClock, TableStream, deliver
from tests.recipes.aggregates.database import TOO_BIG, Database, recount
from tests.recipes.aggregates.test_totals import apply, put
from tests.support.faults import Misfortune, aws_error, busy_table


def test_a_hot_group_is_written_once_for_99_items():
    table, db = TableStream(), Database()
    apply(db, *(put(table, str(n % 198), "a", n) for n in range(1000)))
    assert [len(transaction) for transaction in db.dynamodb.transactions] == [100, 100]
    assert db.totals == recount(table)


def test_a_repeat_and_an_irrelevant_update_write_nothing():
    table, db = TableStream(), Database()
    apply(db, put(table, "1", "a", 1), put(table, "2", "b", 2))
    apply(db, *table.changes, table.update({"pk": "1", "note": "x"}))
    assert len(db.dynamodb.transactions) == 2


@pytest.mark.parametrize("last", [("b", 2), ("a", 2), None], ids=["move", "update", "delete"])
def test_a_batch_of_one_is_a_read_and_a_transaction(last):
    table, db = TableStream(), Database()
    apply(db, put(table, "1", "a", 1))
    apply(db, put(table, "1", *last) if last else table.delete({"pk": "1"}))
    operations = [operation for operation, _ in db.dynamodb.requests]
    assert operations == ["batch_get_item", "transact_write_items"] * 2
    assert db.totals == recount(table)


@pytest.mark.parametrize("groups", [1, 7, 150, 10**6])
def test_a_batchs_own_transactions_neither_conflict_nor_overflow(groups):
    table, db, dice = TableStream(), Database(), random.Random(groups)
    for _ in range(2):
        apply(db, *(put(table, str(n), str(dice.randrange(groups)), n) for n in range(400)))
    assert db.totals == recount(table)
    assert not db.dynamodb.refused


def test_lanes_share_no_group():
    table, dice = TableStream(), random.Random(1)
    swaps = []
    for n in range(600):
        old, new = (Contribution(f"{n % 20}-{dice.randrange(20)}", {}) for _ in range(2))
        change = table.put({"pk": str(n)})
        swaps.append(Swap(change, (None, str(n)), new, {}, old))
    lanes = [{group for swap in lane for group in swap.groups} for lane in into_lanes(swaps)]
    assert len(lanes) >= 10
    assert not any(left & right for left, right in combinations(lanes, 2))


def test_a_transaction_over_4_mb_is_halved():
    table, db = TableStream(), Database()
    apply(db, *(put(table, str(n), "a", 1) for n in range(15)))  # so that all share a lane
    apply(db, *(put(table, str(n), f"{n}{'x' * 300_000}", 1) for n in range(15)))
    assert (len(db.totals), db.dynamodb.refused) == (15, {TOO_BIG: 1})


@pytest.mark.parametrize("view_type", ["NEW_IMAGE", "NEW_AND_OLD_IMAGES"])
@pytest.mark.parametrize("moment", ["read Totals", "commit"])
@pytest.mark.parametrize("mine", ["a", "b", None])
@pytest.mark.parametrize("theirs", ["a", "b", "c", None])
@pytest.mark.parametrize("their_item", ["1", "2", "new"])
def test_another_writer_between_the_read_and_the_commit(
    view_type, moment, mine, theirs, their_item
):
    table, db = TableStream(view_type=view_type), Database()

    def write(pk, group, amount):
        return put(table, pk, group, amount) if group else table.delete({"pk": pk})

    apply(db, write("1", "a", 1), write("2", "b", 10))
    other = write(their_item, theirs, 100)
    own = write("1", mine, 1000) or other
    db.meanwhile[moment] = lambda: apply(db, other)
    delivery = deliver(db.handler(), [own])
    assert not db.meanwhile
    assert [call.succeeded for call in delivery.invocations] == [1]
    assert db.totals == recount(table)


def test_a_combined_write_that_fails_is_reported_on_its_earliest_change():
    table, db = TableStream(), Database()
    apply(db, put(table, "0", "unreadable", 7))
    db.row("Totals", '{"group":"unreadable"}')["format"] = {"N": "3"}
    changes = [put(table, "1", "a", 1), put(table, "2", "a", 2), put(table, "2", "unreadable", 3)]
    response = db.handler()({"Records": [change.raw for change in changes]}, None)
    assert response["batchItemFailures"] == [{"itemIdentifier": changes[1].sequence_number}]
    assert db.totals['{"group":"a"}'] == (1, {"amount": 1})


def long_amounts(dice, version):
    group = dice.choice("abc") if dice.random() < 0.5 else str(dice.randrange(300))
    return {"group": group, "amount": Decimal(f"{dice.randrange(-(10**34), 10**34)}E-9")}


@pytest.mark.parametrize("batch_size", [100, 1000])
def test_totals_are_exact_after_faults(batch_size):
    table, misfortune = busy_table(seed=1, attributes=long_amounts), Misfortune(seed=1)
    db = Database(misfortune)
    delivery = misfortune.deliver(db.handler(), table.changes, batch_size=batch_size)
    assert (delivery.dead_letters, delivery.lost) == ([], [])
    assert misfortune.struck.total() > 10
    assert db.totals == recount(table)


def snapshot(pk, stored):
    scratch = TableStream(view_type="NEW_IMAGE")
    change = scratch.put(decode_item(stored) if stored else {"pk": pk})
    return (change if stored else scratch.delete({"pk": pk})).raw | {ORIGIN_FIELD: "backfill"}


def test_totals_are_exact_with_faults_on_four_shards_beside_a_backfill():
    table = busy_table(seed=2, attributes=long_amounts)
    db = Database(Misfortune(seed=2))
    handler = db.handler()
    # A fifth of the items are on no shard, and so known only to the backfill.
    shards = [[c for c in table.changes if int(c.keys["pk"][5:]) % 5 == n] for n in range(4)]
    stale = {change.item_id: change for change in table.changes[: len(table.changes) // 2]}
    every = {change.item_id: change.keys["pk"] for change in table.changes}

    def backfill():
        first = [snapshot(c.keys["pk"], c.new and c.new.raw) for c in stale.values()]
        settled = [snapshot(pk, table.items.get(item)) for item, pk in every.items()]
        return [deliver(handler, [record]) for record in first + settled]

    with ThreadPoolExecutor(5) as pool:
        scan = pool.submit(backfill)
        deliveries = [*pool.map(lambda s: deliver(handler, s, batch_size=20), shards)]
    assert not any(each.dead_letters for each in deliveries + scan.result())
    assert db.totals == recount(table)


def test_an_outage_of_the_totals_table_alone_parks_nothing():
    table, db, clock = TableStream(), Database(), SimulatedClock()
    for n in range(6):
        table.put({"pk": str(n), "group": "a", "amount": n})
    deliver(db.handler(), table.changes[1:])  # so these need no more than a read
    back_at = clock.time() + 20 * 60

    def totals_are_down(operation, request):
        if "Totals" in request.get("RequestItems", ()) and clock.time() < back_at:
            raise aws_error("InternalServerError", 500)

    db.dynamodb.on_request = totals_are_down
    assert deliver(db.handler(), table.changes, clock=clock).dead_letters == []
    assert db.totals == recount(table)

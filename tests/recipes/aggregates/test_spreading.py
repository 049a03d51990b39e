"""Differences that are left pending when writers crowd a group, and then published."""

import itertools
from decimal import Decimal

import pytest

from lambda_handlers.aggregates import noticeboard, publishing
from stream_constructs.runtime.values import decode_item, item_id
from stream_constructs.testing import Crash, SimulatedClock, TableStream, deliver
from tests.recipes.aggregates.database import DAMAGE, Database, recount
from tests.recipes.aggregates.test_totals import A, B, apply, put
from tests.support.faults import aws_error

BOARD = item_id({"item": {"S": noticeboard.KEY}})


@pytest.fixture(params=["NEW_IMAGE", "NEW_AND_OLD_IMAGES"])
def table(request):
    return TableStream(view_type=request.param)


@pytest.fixture
def db():
    return Database()


def test_a_writer_that_loses_a_group_leaves_it_alone_for_a_while(table, db):
    handler = db.handler()
    db.crowd_out_once()
    for number in range(40):
        db.dynamodb.transactions.clear()
        deliver(handler, [put(table, str(n), "a", number) for n in range(5)])
        assert db.totals == recount(table)
        spread = [len(each) for each in db.dynamodb.transactions] == [5, 2]
        assert spread == (number <= 30)
    assert db.dynamodb.refused == {"TransactionConflict": 1}
    assert decode_item(db.tables["Contributions"][BOARD]) == {"item": "noticeboard", "format": 2}


def test_a_long_batch_on_one_group_is_written_side_by_side(table, db):
    apply(db, *(put(table, str(n), "a", n) for n in range(1000)))
    assert [len(each) for each in db.dynamodb.transactions] == [100] * 10 + [11]
    assert db.totals == recount(table)


def busy_batch(table):
    """Return changes that empty one group, fill another and begin with a delete."""
    return [
        table.delete({"pk": "0"}),
        *(put(table, str(n), "b", Decimal("1E+40")) for n in (1, 2, 3)),
        put(table, "new", "b", 1),
    ]


@pytest.mark.parametrize("lands", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("fault", [Crash(), TimeoutError()], ids=["crash", "timeout"])
def test_a_fault_at_any_request_leaves_the_totals_exact(table, fault, lands):
    before = [put(table, str(n), "a", n) for n in range(4)]
    changes = busy_batch(table)
    for number in itertools.count():
        db = Database()
        apply(db, *before)
        db.crowd_out_once()
        struck = db.fail_request(number, fault, after_it_lands=lands)
        apply(db, *changes)
        assert (db.totals, db.pending) == ({B: (4, {"amount": f"3{'0' * 39}1"})}, [])
        if not struck:
            break
    assert number >= 9


def test_a_pending_change_that_its_retry_undoes_is_still_published(table, db):
    apply(db, put(table, "1", "a", 1), put(table, "2", "a", 2))
    moves = [put(table, "1", "b", 1), put(table, "2", "b", 2)]
    db.leave_pending(moves)
    del db.tables["Contributions"][BOARD]  # the retry finds its own without a notice
    apply(db, *moves, put(table, "1", "a", 1), table.delete({"pk": "2"}))
    assert (db.totals, db.pending) == ({A: (1, {"amount": 1})}, [])


def test_any_batch_publishes_what_a_crashed_writer_left(table, db):
    db.leave_pending([put(table, "1", "a", 1), put(table, "2", "a", 2)])
    assert db.totals == {}
    apply(db, put(table, "3", "b", 3))
    assert (db.totals, db.pending) == (recount(table), [])


@pytest.mark.parametrize("pk", ["1", "2"])
def test_deleting_an_item_that_is_still_pending_loses_no_sum(table, db, pk):
    apply(db, put(table, "0", "a", 100))
    db.leave_pending([put(table, "1", "a", 1), put(table, "2", "a", 2)])
    apply(db, table.delete({"pk": pk}))
    assert (db.totals, db.pending) == (recount(table), [])


def test_more_holders_and_groups_than_a_transaction_takes_are_all_published(db):
    table = TableStream()
    for n in range(70):
        db.leave_pending([put(table, f"{n}-{m}", f"{n}-{m % 3}", m) for m in range(6)])
    assert len(db.pending) == 70
    apply(db, put(table, "last", "a", 1))
    assert (db.totals, db.pending) == (recount(table), [])


def test_a_writer_waits_for_the_turn_of_another_but_not_for_ever(table, db):
    db.tables["Contributions"][BOARD] = {"item": {"S": noticeboard.KEY}, "turn": {"S": "theirs"}}
    db.crowd_out_once()
    began = (clock := SimulatedClock()).time()
    changes = [put(table, "1", "a", 1), put(table, "2", "a", 2)]
    assert len(deliver(db.handler(), changes, clock=clock).invocations) == 1
    assert 1 < clock.time() - began < 4
    assert db.totals == recount(table)
    assert "turn" not in db.tables["Contributions"][BOARD]


def test_a_notice_with_nothing_behind_it_comes_down_when_its_writer_must_have_ended(table, db):
    notices = {"old": {"N": "1"}, "recent": {"N": "1E+12"}}
    db.tables["Contributions"][BOARD] = {"item": {"S": noticeboard.KEY}, **notices}
    apply(db, put(table, "1", "a", 1))
    assert db.tables["Contributions"][BOARD].keys() == {"item", "recent"}


def test_a_damaged_group_holds_back_no_other_and_fails_only_its_own_batch(table, db):
    apply(db, put(table, "1", "a", 1), put(table, "2", "a", 2))
    db.tables["Totals"].clear()
    db.crowd_out_once()
    changes = [table.delete({"pk": "1"}), put(table, "2", "b", 2), put(table, "3", "b", 3)]
    assert deliver(db.handler(), changes).dead_letters
    apply(db, put(table, "4", "b", 4))
    assert db.totals == {B: (3, {"amount": 9})}


def test_a_batch_is_held_until_it_can_publish(table, db):
    back_at = (clock := SimulatedClock()).time() + 20 * 60

    def totals_take_no_writes(operation, request):
        tables = {
            a["TableName"] for each in request.get("TransactItems", ()) for a in each.values()
        }
        if "Totals" in tables and clock.time() < back_at:
            raise aws_error("InternalServerError", 500)

    changes = [put(table, str(n), "a", n) for n in range(8)]
    db.leave_pending(changes)
    db.dynamodb.on_request = totals_take_no_writes
    assert deliver(db.handler(), changes, clock=clock).dead_letters == []
    assert db.totals == recount(table)


@pytest.mark.parametrize("fault", [Crash(), TimeoutError()], ids=["crash", "timeout"])
def test_groups_that_no_two_rows_share_are_published_exactly_despite_a_fault(fault):
    for number in itertools.count():
        db, table = Database(), TableStream()
        for n in range(3):
            db.leave_pending([put(table, f"{n}-{m}", f"{n}-{m}" * (m > 9), m) for m in range(50)])
        struck = db.fail_request(number, fault, after_it_lands=True)
        apply(db, put(table, "last", "a", 1))
        assert (db.totals, db.pending) == (recount(table), [])
        if not struck:
            break
    assert [len(each) for each in db.dynamodb.transactions[-4:]] == [41, 41, 41, 4]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_group_edited_out_of_shape_fails_no_change_to_another(table, db, damage):
    apply(db, put(table, "1", "a", 1))
    db.leave_pending([put(table, "2", "a", 2), put(table, "3", "a", 3)])
    damage(db.row("Totals", A))
    apply(db, put(table, "4", "b", 4))
    assert decode_item(db.row("Totals", B))["count"] == 1


def test_junk_in_a_row_with_a_notice_or_on_the_noticeboard_fails_no_other_item(table, db):
    db.leave_pending([put(table, "1", "a", 1), put(table, "2", "a", 2)])
    db.pending[0]["pending"] = {"S": "[]"}
    db.tables["Contributions"][BOARD] |= {"note": {"S": "mine"}, "quiet": {"BOOL": True}}
    apply(db, put(table, "3", "b", 3))
    assert db.totals == {B: (1, {"amount": 3})}


def test_rows_that_must_wait_for_a_later_one_do_not_block_it(table, db, monkeypatch):
    monkeypatch.setattr(publishing, "_MOST_HOLDERS", 2)
    apply(db, *(put(table, str(n), "a", 0) for n in range(4)))
    db.tables["Totals"].clear()
    for n in (0, 2):
        db.leave_pending([table.delete({"pk": str(n)}), table.delete({"pk": str(n + 1)})])
    for row in db.pending:
        db.tables["Contributions"][BOARD][row["item"]["S"]] = {"N": "1"}
    changes = [put(table, f"new-{n}", "ab"[n % 2], 0) for n in range(12)]
    db.leave_pending(changes)
    apply(db, *changes)
    assert (db.totals[B], db.pending) == ((6, {"amount": 0}), [])


def test_changes_to_a_damaged_group_cannot_fill_the_noticeboard(table, db, monkeypatch):
    monkeypatch.setattr(noticeboard, "_MOST_NOTICES", 4)
    apply(db, *(put(table, str(n), "a", n) for n in range(9)))
    db.tables["Totals"].clear()
    deletes = [table.delete({"pk": str(n)}) for n in range(9)]
    assert len(deliver(db.handler(), deletes, batch_size=1).dead_letters) == 9
    db.crowd_out_once()
    apply(db, *(put(table, f"new-{n}", "b", n) for n in range(5)))
    assert db.totals == recount(table)
    assert len(db.tables["Contributions"][BOARD]) == 5


@pytest.mark.parametrize("groups", ["a", "abc"])
def test_a_writer_that_keeps_losing_its_groups_leaves_them_to_the_publisher(table, db, groups):
    def others_hold_the_totals(operation, request):
        db.dynamodb.rejects = lambda: operation == "transact_write_items" and not db.pending
        if all("Totals" not in str(each) for each in request.get("TransactItems", ())):
            db.dynamodb.rejects = lambda: False

    db.dynamodb.on_request = others_hold_the_totals
    apply(db, *(put(table, group, group, 1) for group in groups))
    assert (db.totals, db.pending) == (recount(table), [])


def test_a_backlog_on_many_shared_groups_is_published_in_lanes_that_never_meet(db, monkeypatch):
    monkeypatch.setattr(publishing, "_HOLDERS_IN_A_LANE", 3)
    table = TableStream()
    for n in range(6):
        groups = [str((n * 35 + m % 70) % 210) for m in range(100)]
        db.leave_pending([put(table, f"{n}-{m}", group, m) for m, group in enumerate(groups)])
    db.dynamodb.transactions.clear()
    apply(db, put(table, "last", "a", 1))
    assert (db.totals, db.pending, db.dynamodb.refused) == (recount(table), [], {})
    holders = [sum(name == "Contributions" for name, _ in t) for t in db.dynamodb.transactions]
    assert max(holders) == 3

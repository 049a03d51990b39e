"""Totals carry on from the rows that the released recipe stored."""

from decimal import Decimal

import pytest

from stream_constructs.runtime.values import item_id
from stream_constructs.testing import TableStream, deliver
from tests.recipes.aggregates.database import KEYS, Database
from tests.upgrade.released import fill, fixture

STORED = fixture("stored/aggregates")


@pytest.fixture
def table():
    table = TableStream()
    fill(table, STORED["table"])
    return table


@pytest.fixture
def db():
    db = Database()
    for name, key in KEYS.items():
        db.tables[name].update({item_id({key: row[key]}): row for row in STORED[name]})
    return db


def apply(db, changes):
    assert deliver(db.handler(), changes).dead_letters == []


def test_items_that_were_counted_are_not_counted_again(db, table):
    before = db.totals
    apply(db, table.changes)
    assert (len(before), db.totals) == (4, before)


def test_totals_follow_new_changes(db, table):
    changes = [
        table.put({"pk": "new", "group": "a", "amount": 100}),
        table.put({"pk": "2", "group": 1, "amount": 6}),
        table.delete({"pk": "4"}),  # the item that made its group's sum too long for a number
    ]
    apply(db, changes)
    assert db.totals['{"group":"a"}'] == (3, {"amount": Decimal("110.5")})
    assert db.totals['{"group":1}'] == (2, {"amount": 7})


def test_deleting_every_item_finds_every_row(db, table):
    apply(db, [table.delete({"pk": item["pk"]["S"]}) for item in STORED["table"]])
    assert db.tables == {"Totals": {}, "Contributions": {}}


def test_spread_writes_add_to_the_stored_totals_and_leave_rows_that_the_release_can_read(db, table):
    db.leave_pending([table.delete({"pk": "1"}), table.put({"pk": "2", "group": "a", "amount": 6})])
    # The release would take the retry for a repeat, unless it must refuse the first item's row.
    assert [(row["keys"], row["format"]) for row in db.pending] == [
        ({"M": {"pk": {"S": "1"}}}, {"N": "2"})
    ]
    apply(db, table.changes[-2:])
    assert db.totals['{"group":"a"}'] == (2, {"amount": 6})
    del db.tables["Contributions"]['["noticeboard"]']  # no item has that key
    for name, rows in db.tables.items():
        shapes = {(row["format"]["N"], *sorted(row)) for row in rows.values()}
        assert shapes == {("1", *sorted(STORED[name][0]))}

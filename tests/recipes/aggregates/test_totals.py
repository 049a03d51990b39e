from decimal import Decimal
from unittest.mock import ANY

import pytest
from boto3.dynamodb.conditions import Attr

from stream_constructs.cdk.where import to_condition
from stream_constructs.protocol.selection import Selection
from stream_constructs.recipes.aggregates.settings import PartSetting
from stream_constructs.runtime.values import decode_item
from stream_constructs.testing import TableStream, deliver
from tests.recipes.aggregates.database import Database, recount

A, B = '{"group":"a"}', '{"group":"b"}'


@pytest.fixture
def table():
    return TableStream()


@pytest.fixture
def db():
    return Database()


def put(table, pk, group, amount):
    return table.put({"pk": pk, "group": group, "amount": amount})


def apply(db, *changes, **definition):
    assert deliver(db.handler(**definition), changes, batch_size=1000).dead_letters == []


@pytest.mark.parametrize("view_type", ["NEW_IMAGE", "NEW_AND_OLD_IMAGES"])
def test_totals_follow_inserts_moves_and_deletes(db, view_type):
    table = TableStream(view_type=view_type)
    apply(db, put(table, "1", "a", 10), put(table, "2", "a", 5), put(table, "3", "a", 1))
    assert db.totals == {A: (3, {"amount": 16})}
    apply(db, put(table, "1", "b", 20), put(table, "2", "a", 7), table.delete({"pk": "3"}))
    assert db.totals == {A: (1, {"amount": 7}), B: (1, {"amount": 20})}


@pytest.mark.parametrize(
    ("text", "options", "value"),
    [
        ("TENANT#7#ORDER#1", {"after": "TENANT"}, '"7"'),
        ("TENANT#7#ORDER#1", {"after": "ORDER"}, '"1"'),
        ("TENANT#7#ORDER#1", {}, '"TENANT"'),
        ("SUBTENANT#7#TENANT#8", {"after": "TENANT"}, '"8"'),
        ("PRODUCT#7", {"after": "TENANT"}, "null"),
        ("a.*b.*c", {"after": "a", "separator": ".*"}, '"b"'),
        (7, {}, "null"),
    ],
)
def test_a_group_can_be_part_of_a_key(table, db, text, options, value):
    part = PartSetting(name="part", of="group", **options)
    apply(db, put(table, "1", text, 10), group_by=(), parts=[part])
    assert db.totals == {f'{{"part":{value}}}': (1, {"amount": 10})}


def test_an_item_that_where_no_longer_selects_leaves_the_totals_unjudged(table, db):
    apply(db, put(table, "1", "a", 10), put(table, "2", "b", 5), put(table, "3", "a", 1))
    only_a = Selection(where=to_condition(Attr("group").eq("a")))
    apply(db, put(table, "1", "b", "text"), table.delete({"pk": "2"}), selection=only_a)
    assert db.totals == {A: (1, {"amount": 1})}


def test_a_group_that_empties_leaves_no_row_and_can_return(table, db):
    apply(db, put(table, "1", "a", 10))
    apply(db, table.delete({"pk": "1"}))
    assert db.tables == {"Totals": {}, "Contributions": {}}
    apply(db, put(table, "1", "a", 3))
    assert db.totals == {A: (1, {"amount": 3})}


def test_deleting_an_item_that_was_never_counted_takes_nothing_away(table, db):
    put(table, "before the consumer", "a", 10)
    apply(db, put(table, "2", "a", 5), table.delete({"pk": "before the consumer"}))
    assert db.totals == {A: (1, {"amount": 5})}


def test_with_no_group_by_everything_is_one_group(table, db):
    apply(db, put(table, "1", "a", 1), put(table, "2", "b", 2), group_by=(), sums=())
    assert db.totals == {"{}": (2, {})}


def test_sums_keep_38_digits(table, db):
    long = Decimal("123456789012345678901234567890123456.78")
    apply(db, put(table, "1", "a", long), put(table, "2", "a", Decimal("0.01")))
    assert db.totals[A][1]["amount"] == Decimal("123456789012345678901234567890123456.79")
    apply(db, table.delete({"pk": "1"}))
    assert db.totals[A][1]["amount"] == Decimal("0.01")


@pytest.mark.parametrize(
    ("first", "second", "exact"),
    [
        ("1E+38", "1", f"1{'0' * 37}1"),
        ("9E+125", "9E+125", f"18{'0' * 125}"),
        ("1E+125", "1E-130", f"1{'0' * 125}.{'0' * 129}1"),
        (f"1.{'0' * 36}1E-130", "-1E-130", f"0.{'0' * 166}1"),
    ],
    ids=["digits", "large", "both ends", "small"],
)
def test_a_sum_that_outgrows_dynamodb_is_a_string_until_it_fits(table, db, first, second, exact):
    apply(db, put(table, "1", "a", Decimal(first)), put(table, "2", "a", Decimal(second)))
    assert db.totals == {A: (2, {"amount": exact})}
    apply(db, table.delete({"pk": "2"}))
    assert db.totals == {A: (1, {"amount": Decimal(first)})}


def test_values_that_read_alike_are_different_groups(table, db):
    alike = [1, "1", True, "true", None, "null", "", b"1", "MQ==", ["B", "MQ=="], [1], {1}, "[1]"]
    pairs = [(value, "") for value in alike] + [("a#b", "c"), ("a", "b#c"), ('a","y":"b', "")]
    pairs += [("é" * 3000, "1"), ("é" * 3000, "2")]
    changes = [table.put({"pk": str(n), "x": x, "y": y}) for n, (x, y) in enumerate(pairs)]
    apply(db, *changes, group_by=["x", "y"])
    rows = [decode_item(row) for row in db.tables["Totals"].values()]
    assert [row["count"] for row in rows] == [1] * len(pairs)
    assert all({"x": x, "y": y} in [row["values"] for row in rows] for x, y in pairs)


def test_one_value_spelt_two_ways_is_one_group(table, db):
    values = [100, Decimal("1.00E+2"), {"x": 1, "y": 2}, {"y": 2, "x": 1}]
    apply(db, *(put(table, str(n), value, 1) for n, value in enumerate(values)))
    assert [count for count, _ in db.totals.values()] == [2, 2]


def test_items_whose_keys_read_alike_or_are_long_each_count(db):
    table = TableStream("pk", "sk")
    keys = [("a#b", "c"), ("a", "b#c"), ("é" * 1024, "x" * 1024), ("é" * 1024, "y" * 1024)]
    apply(db, *(table.put({"pk": pk, "sk": sk, "group": "a"}) for pk, sk in keys))
    assert db.totals == {A: (4, {})}


def test_a_missing_attribute_is_null_as_in_sql(table, db):
    apply(db, table.put({"pk": "1"}), put(table, "2", None, None), put(table, "3", None, 4))
    (row,) = map(decode_item, db.tables["Totals"].values())
    assert (row["group"], row["count"]) == ('{"group":null}', 3)
    assert (row["sums"], row["summed"]) == ({"amount": 4}, {"amount": 1})


def test_a_value_that_is_no_number_is_dead_lettered_and_its_item_still_counts(table, db, capsys):
    changes = [put(table, "1", "b", 1), put(table, "1", "a", "secret"), put(table, "2", "a", 5)]
    delivery = deliver(db.handler(), changes)
    assert [change.raw for change in delivery.dead_letters] == [changes[1].raw]
    assert db.totals == {A: (2, {"amount": 5})}
    logged = capsys.readouterr().out
    assert "cannot sum amount: its type is S, not N; correct the item" in logged
    assert "secret" not in logged
    apply(db, put(table, "1", "a", 2))
    assert db.totals == recount(table)


def test_a_stream_without_new_images_fails_rather_than_counting_nothing(db, capsys):
    delivery = deliver(db.handler(), [put(TableStream(view_type="KEYS_ONLY"), "1", "a", 1)])
    assert len(delivery.dead_letters) == 1
    assert "has no new image; give the table's stream" in capsys.readouterr().out


@pytest.mark.parametrize(
    "definition",
    [
        {"group_by": ["region"]},
        {"group_by": ["region", "group"]},
        {"sums": ["amount", "tax"]},
        {"sums": ["tax"]},
        {"group_by": [], "sums": []},
    ],
    ids=str,
)
def test_after_a_new_definition_a_backfill_leaves_only_its_totals(table, db, definition):
    def item(n, tax):
        return {"pk": str(n), "group": "ab"[n % 2], "region": "abc"[n % 3], "amount": n, "tax": tax}

    apply(db, *(table.put(item(n, 1)) for n in range(12)))
    apply(db, table.put(item(0, 2)), table.delete({"pk": "1"}), **definition)
    scan = TableStream()
    for stored in table.items.values():
        scan.put(decode_item(stored))
    fresh = Database()
    for each in (db, fresh):
        apply(each, *scan.changes, **definition)
    assert db.totals == fresh.totals != {}


def test_the_order_of_group_by_makes_no_difference(table, db):
    change = put(table, "1", "a", 1)
    apply(db, change, group_by=["group", "pk"])
    apply(db, change, group_by=["pk", "group"])
    assert len(db.dynamodb.transactions) == 1


def test_format_1_is_what_is_stored(table, db):
    """Deployed tables hold these rows. To alter them takes a new format, and code to read both."""
    item = {"pk": "é", "s": "é", "n": Decimal("1.50"), "t": True, "b": b"1", "m": {"k": {2, 1}}}
    apply(db, table.put(item), group_by=[*"sntbm", "absent"], sums=["n"])
    group = (
        '{"absent":null,"b":["B","MQ=="],"m":["M",[["k",["NS",["1","2"]]]]],'
        '"n":1.5,"s":"é","t":true}'
    )
    common = {"group": group, "sums": {"n": 1.5}, "format": 1, "revision": ANY}
    values = {name: item[name] for name in "sntbm"} | {"absent": None}
    key = "d8f81e7a2fa1455720e881bd1d164699bdc9bd7dd91641754a2ead7107c1ea0a"
    assert decode_item(db.row("Totals", group)) == common | {
        "values": values,
        "count": 1,
        "summed": {"n": 1},
    }
    assert decode_item(db.row("Contributions", key)) == common | {
        "item": key,
        "keys": {"pk": "é"},
    }


@pytest.mark.parametrize("name", ["Totals", "Contributions"])
def test_a_row_in_another_format_is_left_alone(table, db, name, capsys):
    apply(db, put(table, "1", "a", 7))
    (row,) = db.tables[name].values()
    row["format"] = {"N": "3"}
    delivery = deliver(db.handler(), [put(table, "1", "a", 2), put(table, "2", "b", 3)])
    assert [change.keys["pk"] for change in delivery.dead_letters] == ["1"]
    assert db.totals == {A: (1, {"amount": 7}), B: (1, {"amount": 3})}
    assert f"the row in {name} is not in format 1" in capsys.readouterr().out


def test_a_total_deleted_by_hand_is_reported_rather_than_made_negative(table, db, capsys):
    apply(db, put(table, "1", "a", 1))
    db.tables["Totals"].clear()
    assert len(deliver(db.handler(), [table.delete({"pk": "1"})]).dead_letters) == 1
    assert db.totals == {}
    assert "Totals does not hold what its items added to it" in capsys.readouterr().out

"""`verify` against a real PostgreSQL."""

import random
from decimal import Decimal

import pytest
from boto3.dynamodb.conditions import Attr

from lambda_handlers.warehouse.database import Database
from lambda_handlers.warehouse.reader import RowReader
from stream_constructs.cdk.where import to_condition
from stream_constructs.operations.errors import OperationError
from stream_constructs.protocol.selection import Selection
from tests.operations.running import backfill, drift, repair
from tests.recipes.warehouse.pipeline import SWOLLEN_VALUES

pytestmark = pytest.mark.servers


@pytest.fixture
def load_into(pipeline):
    """Makes the warehouse a world's consumer. It loads each batch at once."""

    def deploy(world, *columns, selection=None):
        selection = selection or Selection()
        made = pipeline(*columns, clock=world.clock, selection=selection)

        def extract_and_load(event, context):
            reply = made.handler(event, context)
            records, made.firehose.records = made.firehose.records, []
            for key in made.transform(records):
                made.load(key)
            return reply

        reader = RowReader(Database(made.data_client, made.settings), made.settings)
        world.mirror_through(reader.serving(extract_and_load), selection=selection)

    return deploy


@pytest.fixture
def world(new_world, load_into):
    world = new_world()
    load_into(world, ("pk", "text"), ("v", "numeric"))
    return world


def test_it_finds_and_repairs_each_kind_of_drift(world, database, query):
    world.fill(40)
    backfill(world.operator())
    world.source.delete({"pk": "item-9"})
    world.catch_up()
    assert drift(world.operator()) == []
    database.execute("DELETE FROM items_rows WHERE pk = 'item-1'")
    database.execute("UPDATE items_rows SET v = 2 WHERE pk = 'item-2'")
    database.execute("UPDATE items_rows SET _deleted = true WHERE pk = 'item-3'")
    world.source.delete({"pk": "item-4"})
    world.skip_stream()
    world.sleep(10)

    assert drift(world.operator()) == [
        ("different", "item-2"),
        ("extra", "item-4"),
        ("missing", "item-1"),
        ("missing", "item-3"),
    ]
    repair(world.operator())
    assert drift(world.operator()) == []
    assert query("SELECT count(*), sum(v) FROM items") == [(38, 38)]


def test_before_the_first_load_everything_is_missing_and_nothing_is_created(world, query):
    world.fill(2)
    assert drift(world.operator()) == [("missing", "item-0"), ("missing", "item-1")]
    assert query("SELECT to_regclass('items_rows')") == [(None,)]


def test_a_new_column_and_a_narrower_where_are_caught_up_with(world, load_into, query):
    for item in {"pk": "a", "v": 1, "note": "x"}, {"pk": "b", "v": 1}, {"pk": "c", "v": 2}:
        world.source.put(item)
    world.catch_up()
    only_ones = Selection(where=to_condition(Attr("v").eq(1)))
    load_into(world, ("pk", "text"), ("v", "numeric"), ("note", "text"), selection=only_ones)

    assert drift(world.operator()) == [("different", "a"), ("extra", "c")]
    repair(world.operator())
    assert query("SELECT pk, note FROM items ORDER BY pk") == [("a", "x"), ("b", None)]
    assert drift(world.operator()) == []


def test_every_type_and_name_compares_equal_until_its_value_changes(world, load_into):
    values = {
        "text": ("␀\0", "␀␀0"),
        "numeric": (Decimal("0." + "1" * 38), Decimal("0." + "1" * 37 + "2")),
        "bigint": ("unconverted", "also unconverted"),
        "boolean": (False, None),
        "timestamptz": ("2026-01-01T01:00+01:00", 1),
        "bytea": (b"", None),
        "jsonb": ({"b": [None], "a": {1, 2}}, {"b": [], "a": {1, 2}}),
    }
    names = ["place", "content", "a:b;c", "keys", 'é"', "listed", "given"]
    load_into(world, *zip(names, values, values, strict=True))
    first = {kind: value for kind, (value, _) in values.items()}
    for kind in values:
        world.source.put({"pk": kind, **first})
    world.catch_up()
    assert drift(world.operator()) == []

    for kind, (_, other) in values.items():
        world.source.update({"pk": kind, kind: other})
    assert drift(world.operator()) == [("different", kind) for kind in sorted(values)]


@pytest.mark.parametrize(
    ("kind", "value"),
    [("S", "␀0\0\\␀"), ("S", "é" * 500), ("B", b"\xff\0")]
    + [("N", Decimal(text)) for text in ("0." + "1" * 38, "-1E+100", "0")],
)
def test_a_missed_delete_is_found_whatever_the_key(new_world, load_into, query, kind, value):
    world = new_world(keys={"z␀": kind, "a": "S"})
    load_into(world, ("a", "text"))
    world.source.put(keys := {"z␀": value, "a": "x"})
    world.catch_up()
    world.source.delete(keys)
    world.skip_stream()

    assert drift(world.operator()) == [("extra", value, "x")]
    repair(world.operator())
    assert query("SELECT * FROM items") == []


def test_only_what_is_provably_ours_is_extra(world, new_world, load_into, database):
    for keys in {"sku": "S"}, {"pk": "S", "sk": "S"}, {"pk": "N"}:
        other = new_world(keys=keys)
        load_into(other, ("pk", "text"), ("v", "numeric"))
        other.source.put({name: "x" if kind == "S" else 1 for name, kind in keys.items()})
        other.catch_up()
    database.execute("""INSERT INTO items_rows VALUES ('abc', '{"pk":"y"}', now(), '', false)""")
    assert drift(world.operator()) == []


def test_the_largest_items_and_keys_stay_within_the_data_apis_limits(new_world, load_into):
    world, dice = new_world(), random.Random(0)
    load_into(world, ("v", "jsonb"))
    for name, make in SWOLLEN_VALUES.items():
        world.source.put({"pk": name, "v": make(dice)})
    long_keys = [{"pk": f"{n:04}" + "\1" * 2000} for n in range(1600)]
    for keys in long_keys:
        world.source.put(keys)
    world.catch_up()
    for keys in long_keys:
        world.source.delete(keys)

    assert drift(world.operator()) == [("extra", keys["pk"]) for keys in long_keys]


def test_a_table_that_cannot_be_read_is_explained(world, database):
    database.execute("CREATE TABLE items_rows (mine text)")
    world.fill(1)
    with pytest.raises(OperationError, match='column "_id" does not exist'):
        drift(world.operator())


def test_a_paused_cluster_is_waited_for(world, data_api):
    world.fill(1)
    data_api.resuming_calls = 5
    assert drift(world.operator()) == [("missing", "item-0")]

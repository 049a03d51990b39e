"""A job on part of a table: its condition, its limit and its estimate."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_constructs.operations.deployed.table_reader import TableReader
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.estimate import estimate
from stream_constructs.operations.jobs.here import CREW
from stream_constructs.operations.jobs.part import Part
from stream_constructs.operations.jobs.partiql import parse_condition
from stream_constructs.operations.jobs.plan import Operation, Request
from stream_constructs.protocol.condition import holds
from stream_constructs.runtime import Inserted, Removed, Router, Written
from stream_constructs.runtime.values import encode_item
from tests.cli.test_sending import run  # noqa: F401
from tests.operations.running import backfill, repair, verify
from tests.operations.world import Killed
from tests.support.fake_dynamodb import FakeDynamoDB
from tests.support.fake_expressions import Expressions

ITEM = encode_item(
    {"pk": "T#7", "n": 5, "it's": "a'b", "tags": ["x"], "m": {"a b": None}, "ok": True, "size": 1}
)


def add_query(dynamodb):
    def query(**request):
        dynamodb.requests.append(("query", request))
        table = dynamodb.tables[request["TableName"]]
        text = request["KeyConditionExpression"].replace("BETWEEN :0 AND", ">= :0 AND #s <=")
        asked = Expressions(request | {"ConditionExpression": text})
        start = request.get("ExclusiveStartKey")
        after = table.identify(start) if start else ""
        found = [
            v for k, v in sorted(table.items.items()) if k > after and holds(asked.condition, v)
        ]
        more = {"LastEvaluatedKey": table.key_of(found[1])} if len(found) >= 2 else {}
        return {"Items": found[:2], **more}

    dynamodb.query = query


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pk = 'T#7'", True),
        ("'T#8' > pk and n != 5.0", False),
        ("\"it's\" = 'a''b'", True),
        ("n = 1 AND n = 2 OR n = 5", True),
        ("n = 1 AND (n = 2 OR n = 5)", False),
        ("NOT n BETWEEN -1 AND 5e0", False),
        ("n NOT IN [1, 2] AND n IN (5)", True),
        ("gone IS MISSING AND m.\"a b\" IS NULL AND m['a b'] IS NOT MISSING", True),
        ("begins_with(pk, 'T#') AND Contains(tags, 'x') AND attribute_type(ok, 'BOOL')", True),
        ("size(tags) = size AND tags[0] = 'x' AND ok = TRUE", True),
        ("n = '5'", False),
        ('n > .5 AND "n" > "size"', True),
    ],
)
def test_a_condition_means_what_it_says(text, expected):
    assert holds(parse_condition(text), ITEM) is expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs an attribute's name or a value at character 1, but ends there"),
        ('pk = "T#7"', "Text goes in single quotes"),
        ("pk = T#7", "at character 6, but has T. Text goes in single quotes"),
        ("status <> open", "double quotes around both names"),
        ("v = '\udcff'", "not valid Unicode"),
        (f"v = 1.{'0' * 40}1", "a number that DynamoDB can hold"),
        ("pk = 7", "that key is text"),
        ("pk = ''", "no key can have"),
        ("pk = 'a", "a quote that is not closed"),
        ("'pk' = 'a'", "an attribute's name, bare or in double quotes"),
        ("WHERE pk = 'a'", "but has WHERE"),
        ("pk = 'a'; DELETE FROM t", "needs AND, OR or the end"),
        ("pk LIKE 'a%'", "needs a comparison"),
        ("lower(pk) = 'a'", "one of the functions"),
        ("n BETWEEN 2 AND 1", "the lower first"),
        ("n = 1e999", "a number that DynamoDB can hold"),
        pytest.param("(" * 4000, "nested more than 50", id="deep"),
        pytest.param("n" * 9000, "longer than 8,192", id="long"),
    ],
)
def test_a_bad_condition_is_explained_before_anything_is_written(world, text, message):
    world.fill(1)
    with pytest.raises(OperationError, match=message):
        backfill(world.operator(), where=text)
    assert (world.events, list(world.bucket)) == ([], [])


WORDS = ["pk", "n", "'a'", '"', "'", "1", "=", "<", "(", ")", "[", "]", ",", ".", "size", "NULL"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*WORDS, "AND", "NOT", "IN", "IS", "BETWEEN", "contains"])))
def test_any_text_is_a_condition_or_is_refused(words):
    try:
        condition = parse_condition(" ".join(words))
    except OperationError:
        return
    assert holds(condition, ITEM) in (True, False)


@pytest.mark.parametrize(
    ("text", "chosen", "read"),
    [
        ("pk = 'a'", 5, 5),
        ("pk IN ['c', 'none', 'a', 'a'] AND v = 1", 2, 10),
        ("(pk = 'a' OR pk = 'b') AND sk >= 3", 4, 4),
        ("sk BETWEEN 1 AND 3 AND pk = 'b'", 3, 3),
        ("pk = 'a' OR v = 1", 7, 15),
        ("NOT pk = 'a'", 10, 15),
        ('pk = \'a\' AND "sk" = "v"', 5, 5),
        ('"pk" = "v"', 0, 15),
    ],
)
@pytest.mark.parametrize("segments", [1, 2])
def test_it_reads_by_key_when_the_condition_allows(text, chosen, read, segments):
    dynamodb = FakeDynamoDB()
    add_query(dynamodb)
    table = dynamodb.add_table("Test", {"pk": "S", "sk": "N"})
    for item in (encode_item({"pk": pk, "sk": n, "v": n}) for pk in "abc" for n in range(5)):
        table.items[table.identify(table.key_of(item))] = item
    part, items = Part(TableReader(dynamodb, "Test"), text), []
    for segment in range(segments):
        items += (page := part.read(segment, segments, None, 100)).items
        while page.next_key:
            items += (page := part.read(segment, segments, page.next_key, 100)).items
    assert (sum(map(part.selects, items)), len(items)) == (chosen, read)
    assert bool(dynamodb.sent("scan")) is (read == 15)


def test_a_limit_holds_across_a_kill(world):
    world.fill(50)
    world.dies_at = lambda call, method: len(world.target.items) > 4
    with pytest.raises(Killed):
        backfill(world.operator(), limit=10)
    world.dies_at = None
    world.sleep(3600)
    backfill(world.operator(), limit=10)
    assert len(world.target.items) == 10


def test_a_trial_neither_resumes_nor_clears_another_run(world, run):  # noqa: F811
    world.fill(100)
    world.dies_at = lambda call, method: len(world.target.items) > 50
    with pytest.raises(Killed):
        backfill(world.operator())
    world.dies_at = None
    world.sleep(3600)
    kept = {key: body for key, body in world.bucket.items() if not key.endswith("lease")}
    trial = run("backfill Shop --limit 5 --restart --yes --json")
    assert (trial["sent"], trial["resumed"]) == (5, False)
    assert kept.items() <= dict(world.bucket).items()
    assert "has no unfinished backfill" in run("backfill Shop --limit 5 --cancel", status=2)
    run("backfill Shop --cancel --yes")
    assert sorted(world.bucket) == ["operations/backfill/lease", "operations/backfill/result"]
    assert len(world.target.items) < 60


def test_a_verify_judges_and_repairs_only_its_part(world):
    add_query(world.near), add_query(world.far)
    world.fill(4)
    for key in ("stray", "other"):
        world.target.items[json.dumps([key])] = encode_item({"pk": key})
    assert verify(world.operator(), limit=3).tally.missing == 3
    where = "pk IN ['item-1', 'stray']"
    tally = verify(world.operator(), where=where).tally
    assert (tally.checked, tally.missing, tally.extra) == (1, 1, 1)
    repair(world.operator(), where=where)
    assert sorted(world.target.items) == ['["item-1"]', '["other"]']
    assert verify(world.operator(), where="v = 1").tally.extra == 0
    assert not world.far.sent("describe_table")  # which grant_operate does not allow
    assert len({key.split("/")[2] for key in world.bucket if "/work/" in key}) == 1


def test_a_dry_run_gives_the_items_the_duration_and_the_cost(world, run, monkeypatch):  # noqa: F811
    world.fill(400)
    plan = run("backfill Shop --rate 2 --dry-run --json")
    assert (plan["approximate_items"], plan["seconds"]) == (400, 200)
    assert run("verify Shop --rate 2 --dry-run --json")["seconds"] == 400
    assert run("backfill Shop --limit 10 --rate 2 --dry-run --json")["seconds"] == 5
    monkeypatch.setenv("STREAM_CONSTRUCTS_PRICES", '{"read_unit": 1e-6}')
    assert run("backfill Shop --rate 2 --dry-run --json")["dollars"] > plan["dollars"] > 0
    monkeypatch.setenv("STREAM_CONSTRUCTS_PRICES", '{"read": 1}')
    assert "must be a JSON object" in run("backfill Shop --dry-run", status=2)
    assert (world.events, list(world.bucket)) == ([], [])


def test_a_verify_by_key_is_estimated_to_scan_the_whole_of_a_functions_copy(world):
    def seconds(**options):
        request = Request(operation=Operation.VERIFY, where="pk = 'item-1'", **options)
        return estimate(world.operator(), request, 1, CREW, in_aws=False).seconds

    add_query(world.near)
    world.fill(200)
    assert seconds() == 2
    world.mirror_through(None)
    assert (seconds(), seconds(limit=5)) == (201, 1)


def test_a_router_learns_that_an_item_left_a_route_between_two_rounds(world):
    world.handler, calls = Router(), []

    @world.handler.route(v=1)
    def first(change: Inserted | Removed):
        calls.append(("first", type(change), change.old and change.old["v"]))
        world.source.put({"pk": "item-0", "v": 2})

    @world.handler.route(v=2)
    def second(change: Written):
        calls.append(("second", type(change), change.old))

    world.fill(1)
    backfill(world.operator())
    assert calls == [("first", Inserted, None), ("first", Removed, 1), ("second", Inserted, None)]


def test_a_filter_on_time_does_not_hide_drift(new_world):
    recent = {"dynamodb": {"ApproximateCreationDateTime": [{"numeric": [">=", 1000]}]}}
    world = new_world(FilterCriteria={"Filters": [{"Pattern": json.dumps(recent)}]})
    world.fill(2)
    assert verify(world.operator()).tally.missing == 2

"""`verify` on the contributions, and on the totals that they add up to."""

import itertools
import random
from decimal import Decimal
from types import SimpleNamespace

import pytest

from lambda_handlers.aggregates import noticeboard, recount
from lambda_handlers.aggregates.rows import item_key
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.reports import report_jobs
from stream_constructs.runtime.values import item_id, same_item
from stream_constructs.testing import SimulatedClock, TableStream, deliver
from tests.cli.test_sending import run  # noqa: F401
from tests.operations.jobs.machine import Machine
from tests.operations.jobs.test_part import add_query
from tests.operations.running import drift, repair, verify
from tests.operations.world import Killed
from tests.recipes.aggregates import database
from tests.recipes.aggregates.test_spreading import BOARD
from tests.recipes.aggregates.test_totals import A, B, apply, put

C = '{"group":"c"}'


@pytest.fixture
def db(monkeypatch):
    monkeypatch.setattr(recount, "time", SimpleNamespace(sleep=lambda seconds: None))
    db = database.Database()
    db.dynamodb._items_per_scan = 7
    return db


@pytest.fixture
def shop(world, db):
    """A world whose 30 items are counted in three groups."""
    world.mirror_through(db.handler())
    for n in range(30):
        put(world.source, str(n), "abc"[n % 3], n)
    world.catch_up()
    return world


def forget(db, name, key):
    del db.tables[name][item_id({database.KEYS[name]: {"S": key}})]


def assert_repaired(shop, db):
    assert repair(shop.operator()).parked == 0
    shop.catch_up()
    assert (db.totals, db.pending) == (database.recount(shop.source), [])
    assert drift(shop.operator()) == []


def test_it_finds_and_repairs_changes_that_were_missed(shop, db):
    shop.source.delete({"pk": "0"})
    put(shop.source, "1", "b", 100)
    put(shop.source, "2", "a", 2)
    put(shop.source, "new", "d", 1)
    shop.skip_stream()
    assert drift(shop.operator()) == [
        *(("different", "1"), ("different", "2"), ("extra", "0"), ("missing", "new"))
    ]
    assert_repaired(shop, db)


def test_it_finds_and_repairs_totals_although_every_item_is_right(shop, db):
    db.row("Totals", A)["sums"] = {"M": {"amount": {"N": "1"}}}
    db.row("Totals", C)["values"] = {"M": {}}
    forget(db, "Totals", B)
    db.tables["Totals"]['["{stray"]'] = {"group": {"S": "{stray"}}
    assert drift(shop.operator()) == [
        *(("different", A), ("different", C), ("extra", "{stray"), ("missing", B))
    ]
    assert drift(shop.operator(), where="amount > 1") == []
    verify(shop.operator())
    assert_repaired(shop, db)


def test_status_does_not_take_one_totals_repair_for_anothers(shop, db):
    for group in (A, B):
        forget(db, "Totals", group)
        verify(shop.operator())
        assert "found 1 drifted" in report_jobs(shop.operator()).notes[0]
        repair(shop.operator())
        assert report_jobs(shop.operator()).notes == []


def test_an_item_whose_contribution_was_lost_is_not_counted_twice(shop, db):
    forget(db, "Contributions", item_key({"pk": {"S": "3"}}))
    assert drift(shop.operator()) == [("different", A), ("missing", "3")]
    assert_repaired(shop, db)


@pytest.mark.parametrize("part", [{"where": "amount = 3"}, {"limit": 30}])
def test_a_repair_of_part_of_the_table_is_refused_since_nothing_was_recounted(shop, db, part):
    forget(db, "Contributions", item_key({"pk": {"S": "3"}}))
    assert drift(shop.operator(), **part) == [("missing", "3")]
    with pytest.raises(OperationError, match="without --where or --limit"):
        repair(shop.operator(), **part)
    assert db.totals == database.recount(shop.source)


def test_the_command_refuses_that_before_it_compares(shop, db, run):  # noqa: F811
    assert "without --where" in run("verify Shop --repair --limit 5 --wait 0", status=2)
    assert not shop.bucket


def test_a_missing_row_gets_back_values_of_every_type(world, db):
    world.mirror_through(db.handler())
    values = ["é", Decimal("1.5"), True, None, b"1", {1, 2}, [{"k": {b"1"}}, None, Decimal(1)]]
    for n, value in enumerate(values):
        put(world.source, str(n), value, 1)
    world.catch_up()
    before = dict(db.tables["Totals"])
    db.tables["Totals"].clear()
    verify(world.operator())
    assert repair(world.operator()).sent == len(values)
    for key, row in before.items():
        assert same_item(db.tables["Totals"][key] | {"revision": row["revision"]}, row)


def test_a_difference_that_a_damaged_row_could_not_take_is_dropped(shop, db):
    forget(db, "Totals", A)
    for n in range(0, 30, 3):
        shop.source.delete({"pk": str(n)})
    shop.catch_up()
    assert db.pending
    assert ("different", A) in drift(shop.operator())
    assert_repaired(shop, db)


@pytest.mark.parametrize("notice", ["recent", "old", "lost"])
def test_a_pending_difference_is_drift_only_once_it_is_abandoned(shop, db, notice):
    db.leave_pending([put(shop.source, "0", "a", 50), put(shop.source, "3", "a", 50)])
    key = item_key({"pk": {"S": "0"}})
    if notice == "old":
        db.tables["Contributions"][BOARD][key] = {"N": "1"}
    elif notice == "lost":
        del db.tables["Contributions"][BOARD]
    tally = verify(shop.operator()).tally
    assert (tally.different, tally.unjudged) == ((1, 0) if notice == "old" else (0, 1))
    assert_repaired(shop, db)


def test_more_groups_than_a_checkpoint_holds_take_several_passes(world, db, monkeypatch):
    monkeypatch.setattr(recount, "_MOST_BYTES", 2_500)
    world.mirror_through(db.handler())
    for n in range(40):
        put(world.source, str(n), str(n), n)
    world.catch_up()
    lost = [f'{{"group":"{n}"}}' for n in range(10, 40)]
    for group in lost:
        forget(db, "Totals", group)
    assert drift(world.operator()) == [("missing", group) for group in lost]
    assert sum("ExclusiveStartKey" not in each for each in db.dynamodb.sent("scan")) > 6
    assert_repaired(world, db)


@pytest.mark.parametrize("name", database.KEYS)
def test_a_row_of_a_later_release_ends_the_job(shop, db, name):
    next(iter(db.tables[name].values()))["format"] = {"N": "3"}
    with pytest.raises(OperationError, match=f"the row in {name} is not in format 1"):
        verify(shop.operator())


def keep_writing(shop, db, dice, groups="abc"):
    """Before each of the function's own reads for a verify, apply a change unless asked to wait."""
    handler, writing = db.handler(), []

    def write(operation, request):
        board = db.tables["Contributions"].get(BOARD, {})
        if writing or operation not in ("scan", "batch_get_item") or "quiet" in board:
            return
        writing.append(True)
        for group in groups:
            pk = f"live-{group}-{dice.randrange(3)}"
            if dice.random() < 0.3:
                shop.source.delete({"pk": pk})
            else:
                put(shop.source, pk, group, dice.randrange(1000))
        shop.handler, ours = handler, shop.handler
        shop.catch_up()
        shop.handler = ours
        writing.clear()

    db.dynamodb.on_request = write


@pytest.mark.parametrize("seed", range(4))
def test_beside_live_writes_it_finds_just_the_wrong_total(shop, db, seed):
    db.row("Totals", A)["count"] = {"N": "17"}
    keep_writing(shop, db, random.Random(seed), "abcdef")  # the last three come and go
    outcome = verify(shop.operator(), wait=1)
    assert drift(shop.operator(), wait=1) == [("different", A)]
    assert outcome.tally.different == 1
    assert repair(shop.operator()).sent == 1
    assert db.totals == database.recount(shop.source)


def test_a_busy_group_of_a_large_table_is_neither_judged_nor_repaired(shop, db, monkeypatch):
    monkeypatch.setattr(recount, "_MOST_ROWS_IN_QUIET", 10)
    for group in (A, B):
        db.row("Totals", group)["count"] = {"N": "17"}
    verify(shop.operator())
    keep_writing(shop, db, random.Random(1), "a")
    tally = repair(shop.operator())
    assert (tally.sent, tally.unjudged) == (1, 1)
    told = []
    assert drift(shop.operator(), wait=1, notify=told.append) == []
    assert any("pause the consumer" in each for each in told)


def test_a_total_that_was_too_busy_to_repair_is_still_reported(shop, db, monkeypatch):
    monkeypatch.setattr(recount, "_MOST_ROWS_IN_QUIET", 10)
    db.row("Totals", A)["count"] = {"N": "17"}
    verify(shop.operator())
    keep_writing(shop, db, random.Random(1), "a")
    assert Machine(shop).execute("repair")["done"]["repair"]["unjudged"] == 1
    (note,) = report_jobs(shop.operator()).notes
    assert "1 derived entries, such as totals, were too busy to repair" in note


@pytest.fixture
def large_shop(shop, db, monkeypatch):
    """It is too large to be held still, and an item of group A has lost its contribution."""
    monkeypatch.setattr(recount, "_MOST_ROWS_IN_QUIET", 10)
    forget(db, "Contributions", item_key({"pk": {"S": "3"}}))
    return shop


def test_no_item_is_sent_if_the_verify_left_a_group_unjudged(large_shop, db, run):  # noqa: F811
    keep_writing(large_shop, db, random.Random(1), "a")
    output = run("verify Shop --repair --wait 1 --rate 1000000", status=2)
    assert "stream-constructs verify Shop/Orders --repair --wait 0" in output
    with pytest.raises(OperationError, match="pause"):
        repair(large_shop.operator())
    assert db.totals == database.recount(large_shop.source)

    db.dynamodb.on_request = lambda *_: None
    verify(large_shop.operator())
    assert_repaired(large_shop, db)


@pytest.mark.parametrize("part", ["", "--where \"pk IN ['3', 'missed']\""])
def test_a_large_busy_table_is_repaired_with_no_pause_if_nobody_edited_it(
    shop,
    db,
    run,  # noqa: F811
    monkeypatch,
    part,
):
    monkeypatch.setattr(recount, "_MOST_ROWS_IN_QUIET", 10)
    add_query(shop.near)
    shop.source.delete({"pk": "3"})
    put(shop.source, "missed", "a", 7)
    shop.skip_stream()
    keep_writing(shop, db, random.Random(1), "a")
    command = f"verify Shop --repair --wait 1 --rate 1000000 --yes {part}"
    assert "--without-recount" in run(command, status=2)
    assert db.totals != database.recount(shop.source)

    assert run(f"{command} --without-recount --json")["repaired"] == 2
    assert db.totals == database.recount(shop.source)


def test_an_interrupted_repair_of_some_items_goes_on_as_status_says(shop, db, run):  # noqa: F811
    put(shop.source, "missed", "a", 7)
    shop.skip_stream()
    verify(shop.operator(), limit=40)
    shop.dies_at = lambda _, method: method == "invoke"
    with pytest.raises(Killed):
        repair(shop.operator(), limit=40, without_recount=True)
    shop.dies_at = None
    shop.sleep(3600)
    (problem,) = report_jobs(shop.operator()).problems
    run(f"{problem.partition('Run: stream-constructs ')[2]} --yes")
    assert db.totals == database.recount(shop.source)
    assert report_jobs(shop.operator()).problems == []


@pytest.mark.parametrize("in_aws", [False, True])
def test_no_item_is_sent_until_a_wrong_group_is_still_enough_to_repair(large_shop, db, in_aws):
    verify(large_shop.operator())
    keep_writing(large_shop, db, random.Random(1), "a")
    if in_aws:
        assert "pause" in Machine(large_shop).execute("repair")["cause"]
    else:
        with pytest.raises(OperationError, match="pause"):
            repair(large_shop.operator())
    assert db.totals == database.recount(large_shop.source)

    db.dynamodb.on_request = lambda *_: None
    assert_repaired(large_shop, db)


def test_a_group_that_came_and_went_during_the_scan_is_not_missing(world, db, monkeypatch):
    monkeypatch.setattr(recount, "_MOST_ROWS_IN_QUIET", 0)
    world.mirror_through(db.handler())
    scan, table = db.dynamodb.scan, TableStream()

    def scan_a_passing_item(**request):
        if request["TableName"] == "Totals" or "Segment" in request:
            return scan(**request)
        apply(db, put(table, "1", "a", 1))
        page = scan(**request)
        apply(db, table.delete({"pk": "1"}))
        return page

    db.dynamodb.scan = scan_a_passing_item
    tally = verify(world.operator()).tally
    assert (tally.drift, tally.unjudged) == (0, 1)


def test_a_repair_that_is_killed_at_any_invocation_resumes(shop, db):
    for number in itertools.count(1):
        db.row("Totals", A)["count"] = {"N": "17"}
        verify(shop.operator())
        calls = itertools.count(1)
        shop.dies_at = lambda _, method: method == "invoke" and next(calls) == number  # noqa: B023
        try:
            repair(shop.operator())
            break
        except Killed:
            shop.dies_at = None
            shop.sleep(3600)
        assert_repaired(shop, db)
    assert number > 3


def test_a_writer_waits_while_an_audit_asks_for_quiet_but_no_longer(db, monkeypatch):
    monkeypatch.setattr(noticeboard, "time", clock := SimulatedClock())
    until = clock.time() + 5
    db.tables["Contributions"][BOARD] = {"item": {"S": "noticeboard"}, "quiet": {"N": str(until)}}
    delivery = deliver(db.handler(), [put(TableStream(clock=clock), "1", "a", 1)], clock=clock)
    assert (len(delivery.invocations), db.totals) == (1, {A: (1, {"amount": 1})})
    assert until <= clock.time() < until + 1


@pytest.mark.parametrize("damage", database.DAMAGE)
@pytest.mark.parametrize(
    ("name", "key"), [("Totals", A), ("Contributions", item_key({"pk": {"S": "3"}}))]
)
def test_a_row_edited_out_of_shape_is_found_and_repaired(shop, db, name, key, damage):
    damage(db.row(name, key))
    assert ("different", A) in drift(shop.operator())
    assert_repaired(shop, db)


def test_a_stray_row_among_the_contributions_is_removed(shop, db):
    db.tables["Contributions"]['["stray"]'] = {"item": {"S": "stray"}}
    assert drift(shop.operator()) == [("extra", "contribution stray")]
    assert_repaired(shop, db)


def test_an_audit_gets_no_change_parked_though_its_item_failed_lately(db, monkeypatch):
    monkeypatch.setattr(noticeboard, "time", clock := SimulatedClock())
    table, write = TableStream(clock=clock), db.handler()
    bad, good = put(table, "1", "a", "text"), put(table, "1", "a", 1)

    def handler(event, context):
        if event["Records"] == [good.raw]:
            quiet = {"N": str(clock.time() + 15)}
            db.tables["Contributions"][BOARD] = {"item": {"S": "noticeboard"}, "quiet": quiet}
        return write(event, context)

    delivery = deliver(handler, [bad, good], clock=clock, batch_size=1, outage_allowance=0)
    assert [change.raw for change in delivery.dead_letters] == [bad.raw]
    assert db.totals == {A: (1, {"amount": 1})}

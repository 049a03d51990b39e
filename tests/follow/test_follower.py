import json
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from stream_constructs.follow import ChangesMissed, StreamError, follow
from stream_constructs.runtime import Origin
from tests.follow.stores import Killed, Store
from tests.follow.streams import HOUR, ROUGH, Streams, by_item
from tests.support.faults import aws_error


def apply(state, change):
    if change.new is None:
        state.pop(change.keys["pk"], None)
    else:
        state[change.keys["pk"]] = change.new.to_dict()


@pytest.mark.parametrize("seed", range(8))
def test_through_splits_faults_and_kills_it_ends_equal_to_the_table(via, seed, monkeypatch):
    aws = Streams(via, seed, **ROUGH | {"expired_iterator": 0.01}).serve(monkeypatch)
    aws.source.page_size, aws.source.listing_delay, aws.dynamodb._items_per_scan = 5, 3, 7
    aws.streams.seeks_by_time = seed % 2
    aws.churn(200, items=100)
    aws.clock.sleep(100)
    earlier, store, state, seen, kills = len(aws.table.changes), Store(), {}, [], 0

    def meanwhile():
        if len(aws.table.changes) < 900:
            aws.churn(aws.dice.randrange(3), items=100)
            if aws.dice.random() < 0.02:
                aws.source.reshard()

    aws.dynamodb.on_request = lambda operation, _: operation == "scan" and meanwhile()
    final_runs = 0
    while True:
        store.dead = False
        before = len(aws.table.changes)
        changes = aws.follow(store=store, start="items", wait=False)
        try:
            for change in changes:
                if aws.dice.random() < 0.02:
                    raise Killed
                apply(state, change)
                seen.append(change)
                aws.clock.sleep(0.1)
                meanwhile()
        except Killed:
            store.dead, kills = True, kills + 1
            changes.close()
            aws.clock.sleep(aws.dice.choice([0, 20, 1000]))
        else:
            # Empty pages by chance can end a run early, and a later run then gives the rest.
            if before >= 900 and (final_runs := final_runs + 1) == 5:
                break
        meanwhile()

    assert state == aws.contents()
    firsts = {c.sequence_number: c for c in seen if c.origin is Origin.LIVE}
    assert by_item(firsts.values()) == by_item(aws.table.changes[earlier:])
    assert kills > 5
    assert len(aws.source.shards) > 8


def test_no_item_steps_back_while_the_existing_ones_are_read(aws):
    aws.dynamodb._items_per_scan, aws.source.page_size = 3, 2
    for number in range(60):
        aws.put(f"item-{number}")
    aws.clock.sleep(100)

    def write(operation, _):
        for _ in range(10 * (operation == "scan")):
            aws.put(f"item-{aws.dice.randrange(20)}")

    aws.dynamodb.on_request = write
    state, origins = {}, set()
    for change in aws.follow(start="items", wait=False):
        assert change.new["version"] >= state.get(change.keys["pk"], {}).get("version", 0)
        apply(state, change)
        origins.add(change.origin)
    assert state == aws.contents()
    assert origins == {Origin.LIVE, Origin.BACKFILL}


def test_a_scan_may_take_longer_than_the_stream_keeps_changes(monkeypatch):
    aws = Streams("table").serve(monkeypatch)
    aws.dynamodb._items_per_scan = 1
    for number in range(60):
        aws.put(f"item-{number}")
    state = {}
    for change in aws.follow(start="items", wait=False):
        apply(state, change)
        if change.origin is Origin.BACKFILL and len(state) < 40:
            aws.clock.sleep(HOUR)
            aws.put("item-0")
    assert state == aws.contents()


def test_a_restart_goes_on_with_the_change_that_was_in_hand(aws, path):
    aws.follow(path=path).close()
    made = [aws.put("a") for _ in range(4)]
    for change in aws.follow(path=path):
        if change.raw == made[2].raw:
            break
    assert by_item(aws.follow(path=path, wait=False)) == by_item(made[2:])
    assert list(aws.follow(path=path, start="oldest", wait=False)) == []


@pytest.mark.parametrize("seeks_by_time", [True, False])
def test_failing_on_the_first_change_does_not_bring_back_the_past(aws, path, seeks_by_time):
    aws.streams.seeks_by_time = seeks_by_time
    aws.put("a")
    aws.clock.sleep(HOUR)
    with aws.follow(path=path) as changes:
        made = aws.put("a")
        next(changes)
    assert by_item(aws.follow(path=path, wait=False)) == by_item([made])


def test_short_runs_get_through_a_long_page_of_existing_items(aws, path):
    aws.dynamodb._items_per_scan = 100
    for number in range(25):
        aws.put(f"item-{number}")
    aws.clock.sleep(100)
    seen = []
    for _ in range(3):
        with aws.follow(path=path, start="items", wait=False, autosave=False) as changes:
            seen += [change.keys["pk"] for change in islice(changes, 10)]
            changes.save()
    assert sorted(seen) == sorted(aws.contents())


def test_one_page_of_items_may_take_longer_than_the_stream_keeps_changes(monkeypatch):
    aws = Streams("table").serve(monkeypatch)
    aws.dynamodb._items_per_scan = 1000
    for number in range(300):
        aws.put(f"item-{number}")
    aws.clock.sleep(100)
    state, store = {}, Store()
    for _ in range(2):
        for change in aws.follow(store=store, start="items", wait=False):
            assert change.new["version"] >= state.get(change.keys["pk"], {}).get("version", 0)
            apply(state, change)
            if change.origin is Origin.BACKFILL:
                aws.clock.sleep(600)
                if aws.dice.random() < 0.1:
                    aws.put(f"item-{aws.dice.randrange(300)}")
    assert state == aws.contents()


def test_without_autosave_only_what_was_saved_is_passed(aws, path):
    with aws.follow(path=path, autosave=False) as changes:
        made = [aws.put("a") for _ in range(5)]
        assert len(list(islice(changes, 2))) == 2
        changes.save()
        aws.clock.sleep(100)
        assert by_item(islice(changes, 2)) == by_item(made[2:4])
    with aws.follow(path=path, autosave=False, wait=False) as changes:
        assert by_item(changes) == by_item(made[2:])
        changes.save()
    assert list(aws.follow(path=path, wait=False)) == []


def test_where_it_begins(aws):
    made = []
    for _ in range(3):
        made.append(aws.put("a"))
        aws.clock.sleep(HOUR)
    second = datetime.fromtimestamp(made[1].created_at, UTC)
    assert list(aws.follow(wait=False)) == []
    assert by_item(aws.follow(start="oldest", wait=False)) == by_item(made)
    assert by_item(aws.follow(start=second, wait=False)) == by_item(made[1:])
    aws.clock.sleep(aws.source.retention)
    with pytest.raises(ChangesMissed, match="goes back only to"):
        aws.follow(start=second)


def write_to_an_old_stream(aws, *, age):
    """Return changes of a given age, in shards whose parents have none."""
    aws.clock.sleep(2 * aws.source.retention - age - 60)
    aws.source.reshard()
    aws.clock.sleep(60)
    aws.churn(60)
    aws.clock.sleep(age)
    return aws.table.changes


def test_a_slow_loop_over_the_oldest_changes_misses_none_that_are_far_from_expiring(aws):
    made, seen = write_to_an_old_stream(aws, age=HOUR), []
    for change in aws.follow(start="oldest", wait=False):
        seen.append(change)
        aws.clock.sleep(60)
    assert by_item(seen) == by_item(made)


def test_nor_does_one_that_stops_at_the_first_and_is_run_again_later(aws, path):
    made = write_to_an_old_stream(aws, age=HOUR)
    with aws.follow(path=path, start="oldest") as changes:
        next(changes)
    aws.clock.sleep(HOUR)
    assert by_item(aws.follow(path=path, wait=False)) == by_item(made)


def test_the_next_run_crosses_the_same_empty_pages_to_the_oldest_change(monkeypatch, path):
    aws = Streams("table").serve(monkeypatch)
    aws.streams.quiet_pages = 300
    made = write_to_an_old_stream(aws, age=60)
    with aws.follow(path=path, start="oldest") as changes:
        next(changes)
    assert by_item(aws.follow(path=path, wait=False)) == by_item(made)


def test_but_the_oldest_changes_are_missed_if_they_do_expire_first(aws):
    write_to_an_old_stream(aws, age=aws.source.retention - HOUR)
    changes = aws.follow(start="oldest", wait=False)
    next(changes)
    aws.clock.sleep(HOUR + 60)
    with pytest.raises(ChangesMissed, match="the position has expired"):
        list(changes)


def test_a_time_before_the_stream_was_turned_on_is_an_error(monkeypatch):
    aws = Streams("table").serve(monkeypatch)
    made, turned_on = aws.put("a"), aws.streams.created_at
    start = turned_on - timedelta(hours=1)
    aws.description["CreationDateTime"] = turned_on - timedelta(seconds=5)
    assert by_item(aws.follow(start=start, wait=False)) == by_item([made])
    aws.description["CreationDateTime"] = turned_on - timedelta(days=30)
    with pytest.raises(ChangesMissed, match="goes back only to 2027-01-15 08:00:00"):
        aws.follow(start=start)
    assert by_item(aws.follow(start=turned_on, wait=False)) == by_item([made])


def test_an_expired_position_stays_an_error_until_it_is_removed(aws, path):
    aws.follow(path=path).close()
    aws.put("a")
    aws.clock.sleep(aws.source.retention + 60)
    for _ in range(2):
        with pytest.raises(ChangesMissed, match="the position has expired") as held:
            next(aws.follow(path=path))
    path.unlink()
    assert [c.keys["pk"] for c in aws.follow(path=path, start="items", wait=False)] == ["a"]
    del held


def test_a_quiet_tables_position_is_kept_fresh(monkeypatch):
    aws, store = Streams("table").serve(monkeypatch), Store()
    changes, sleep, end = aws.follow(store=store, poll_seconds=60), aws.clock.sleep, HOUR
    end += aws.clock.time()

    def sleep_until_killed(seconds):
        if aws.clock.time() > end:
            store.dead = True
            raise Killed
        sleep(seconds)

    aws.clock.sleep = sleep_until_killed
    with pytest.raises(Killed):
        next(changes)
    assert json.loads(store.text)["complete_to"] > end - 400


def test_it_outlasts_an_outage_of_any_length(aws, caplog):
    changes, sleep, end = aws.follow(), aws.clock.sleep, aws.clock.time() + 600
    change, stalest = aws.put("a"), []
    aws.source.outage = aws_error("ServiceUnavailable", 503)

    def sleep_through(seconds):
        sleep(seconds)
        if aws.clock.time() > end:
            aws.source.outage = None
            stalest.append(changes.staleness)

    aws.clock.sleep = sleep_through
    assert next(changes).raw == change.raw
    assert stalest[0] >= 600
    assert "keeps failing" in caplog.text


class FailingStore(Store):
    """Until a time, it takes each position and then loses the reply."""

    def __init__(self, clock):
        self.clock, self.fails_until = clock, 0

    def save(self, position, previous):
        if position != self.text:
            super().save(position, previous)
        if self.clock.time() < self.fails_until:
            raise aws_error("ServiceUnavailable", 503)


def test_it_outlasts_an_outage_of_its_store(aws):
    with aws.follow(store=(store := FailingStore(aws.clock))) as changes:
        made = [aws.put("a") for _ in range(3)]
        seen = [next(changes)]
        aws.clock.sleep(2)
        store.fails_until = aws.clock.time() + 600
        assert by_item([*seen, *islice(changes, 2)]) == by_item(made)


def test_one_that_does_not_wait_gives_its_store_a_minute(aws):
    changes = aws.follow(store=(store := FailingStore(aws.clock)), start="oldest", wait=False)
    aws.put("a")
    next(changes)
    aws.clock.sleep(2)
    store.fails_until = aws.clock.time() + 600
    with pytest.raises(Exception, match="ServiceUnavailable"):
        list(changes)
    assert 60 <= aws.clock.time() - (store.fails_until - 600) < 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": "Nothing"}, "there is no table 'Nothing' in us-east-1"),
        ({"table": object()}, "table must be a table's name or ARN"),
        ({"table": "arn:aws:dynamodb:r:0:table/Test/stream/2027"}, "table must be"),
        ({"start": "LATEST"}, "start must be 'now', 'items', 'oldest' or a datetime"),
        ({"start": datetime(2027, 1, 1)}, "start needs a time zone"),
        ({"path": "a", "store": Store()}, "give only one"),
        ({"path": "."}, "is a folder"),
        ({"store": "orders.position"}, "store needs the methods load and save"),
        ({"poll_seconds": 0}, "poll_seconds must be over 0"),
        ({"relay": True}, "relay must be a path"),
        ({"relay": "Shop/Relay"}, "has no relay 'Shop/Relay' .* it has: Shop/Orders/Relay"),
    ],
)
def test_a_mistake_is_named_at_once(monkeypatch, arguments, message):
    Streams("table").serve(monkeypatch)
    with pytest.raises((StreamError, TypeError, ValueError), match=message):
        follow(**{"table": "Test"} | arguments)


def test_a_table_without_a_stream_is_refused(aws):
    aws.description["StreamSpecification"] = {"StreamEnabled": False}
    with pytest.raises(StreamError, match="table Test has no stream"):
        aws.follow()

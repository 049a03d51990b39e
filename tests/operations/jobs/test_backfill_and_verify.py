import json
import threading
from types import SimpleNamespace

import pytest
from boto3.dynamodb.conditions import Attr

from stream_constructs.cdk.where import to_condition
from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs import scanning
from stream_constructs.operations.jobs.journal import unfinished_operations
from stream_constructs.operations.jobs.plan import Operation
from stream_constructs.operations.jobs.redrive import Redrive
from stream_constructs.operations.jobs.verify import drift_of
from stream_constructs.runtime import Origin, read_changes
from stream_constructs.runtime.values import encode_item
from tests.operations.running import backfill, repair, run, verify
from tests.operations.world import Killed, World


def sent(world):
    return [change for event in world.events for change in read_changes(event)]


def test_every_item_is_sent_once_marked_as_a_backfill(world):
    world.fill()
    assert backfill(world.operator()).sent == 200 == len(sent(world))
    assert {change.origin for change in sent(world)} == {Origin.BACKFILL}
    assert world.target.items == world.source.items
    assert sorted(world.bucket) == ["operations/backfill/lease", "operations/backfill/result"]


def test_the_consumers_filters_are_honoured(new_world):
    pattern = json.dumps({"dynamodb": {"Keys": {"pk": {"S": [{"prefix": "item-19"}]}}}})
    world = new_world(FilterCriteria={"Filters": [{"Pattern": pattern}]})
    world.fill()
    result = backfill(world.operator())
    assert (result.sent, result.filtered_out, len(world.target.items)) == (11, 189, 11)
    assert not verify(world.operator()).tally.drift


def test_a_write_that_lands_after_the_scan_stays(world):
    world.fill(1)

    def overtake(call, method):
        if method == "invoke":
            world.source.put({"pk": "item-0", "v": 2})
            world.catch_up()

    world.dies_at = overtake
    backfill(world.operator())
    assert [change.new["v"] for change in sent(world)] == [1, 2]
    assert world.target.items == world.source.items


def test_an_item_that_fails_is_parked_and_can_be_redriven(world):
    world.fill(50)
    world.target.refuses = lambda item: item["pk"]["S"] == "item-7"
    result = backfill(world.operator())
    assert (result.sent, result.parked, len(world.parked())) == (49, 1, 1)
    world.target.refuses = lambda item: False
    Redrive(world.operator()).run()
    assert world.target.items == world.source.items


def test_an_item_that_never_rests_is_parked(world):
    world.fill(1)
    world.meanwhile = lambda: world.source.put({"pk": "item-0", "v": -len(world.source.changes)})
    assert backfill(world.operator()).parked == 1
    assert len(world.events) == 10


@pytest.mark.parametrize("restart", [False, True])
def test_an_interrupted_run_resumes_unless_told_to_restart(world, restart):
    world.fill()
    world.dies_at = lambda call, method: len(world.target.items) > 100
    with pytest.raises(Killed):
        backfill(world.operator())
    world.dies_at = None
    with pytest.raises(OperationError, match="if that was killed, try again in 30 seconds"):
        backfill(world.operator())
    world.sleep(3600)
    assert unfinished_operations(Bucket(world.operator())) == ["backfill"]
    remaining = 200 - len(world.target.items)
    result = run(Operation.BACKFILL, world.operator(), restart=restart)
    assert (result.resumed, result.last_run.sent) == (
        (False, 200) if restart else (True, remaining)
    )
    assert world.target.items == world.source.items


def test_after_ctrl_c_the_next_run_neither_waits_nor_repeats(world):
    world.fill()

    def interrupt(count):
        if len(world.target.items) > 100:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        backfill(world.operator(), progress=interrupt)
    notices = []
    backfill(world.operator(), notify=notices.append)
    assert (notices, len(sent(world))) == ([], 200)


def test_a_checkpoint_of_format_1_opens_and_a_newer_one_is_refused(world):
    world.fill(1)
    for segment in range(32):
        pending = [{"pk": {"S": "item-0"}}] if segment == 5 else []
        entry = {"version": 1, "pending": pending, "next_key": None, "finished": True}
        world.bucket[f"operations/backfill/entries/{segment}"] = json.dumps(entry).encode()
    assert backfill(world.operator()).sent == 0
    assert world.target.items == world.source.items

    world.bucket["operations/backfill/entries/0"] = b'{"version": 3}'
    with pytest.raises(OperationError, match="a newer stream-constructs began this backfill"):
        backfill(world.operator())


def test_a_handler_can_refuse_a_backfill(world):
    with pytest.raises(OperationError, match="Shop/Orders cannot be backfilled: it bills twice"):
        backfill(world.operator(no_backfill="it bills twice"))


def test_the_rate_limit_makes_each_page_wait_for_the_last(monkeypatch):
    world = World()
    monkeypatch.setattr(scanning, "time", SimpleNamespace(monotonic=world.clock.time))
    stop = threading.Event()
    stop.wait = world.clock.sleep
    limit, began = scanning.RateLimit(200), world.clock.time()
    for _ in range(5):
        assert limit.wait(stop)
        limit.charge(100)
    assert world.clock.time() - began == 2


class TestVerify:
    @pytest.fixture
    def drifted(self, world):
        world.fill()
        world.target.items.update(world.source.items)
        del world.target.items['["item-1"]']
        world.target.items['["item-2"]'] = encode_item({"pk": "item-2", "v": True})
        world.target.items['["stray"]'] = encode_item({"pk": "stray"})
        world.target.items['["item-3"]'] = encode_item({"v": 1.0, "pk": "item-3"})  # still equal
        return world

    def test_it_finds_and_repairs_each_kind_of_drift(self, drifted):
        drift = drift_of(drifted.operator(), verify(drifted.operator()))
        found = {each.problem: each.keys["pk"]["S"] for each in drift}
        assert found == {"missing": "item-1", "different": "item-2", "extra": "stray"}
        assert not drifted.events
        assert repair(drifted.operator()).parked == 0
        assert len(sent(drifted)) == 3
        assert drifted.target.items.keys() == drifted.source.items.keys()

    def test_changes_in_flight_are_not_drift(self, world):
        world.fill()
        world.target.items.update(world.source.items)
        world.source.put({"pk": "slow", "v": 1}), world.source.put({"pk": "busy", "v": 1})

        def during_the_wait(_):
            world.catch_up()
            world.source.put({"pk": "busy", "v": 2})

        tally = verify(world.operator(), wait=5, notify=during_the_wait).tally
        assert (tally.drift, tally.in_flight, tally.unjudged) == (0, 1, 1)

    def test_the_leftover_of_a_narrowed_where_goes_though_its_item_never_rests(self, world):
        world.source.put({"pk": "busy", "status": "OPEN"})
        world.catch_up()
        world.replicate(where=to_condition(Attr("status").eq("PAID")))

        def write():
            world.sleep(1)
            world.source.update({"pk": "busy", "beat": len(world.source.changes)})
            world.catch_up()

        world.meanwhile = write
        tally = verify(world.operator(), wait=5).tally
        assert (tally.drift, tally.extra, tally.unjudged) == (1, 1, 0)
        assert repair(world.operator()).parked == 0
        assert (world.target.items, world.parked()) == ({}, [])

    def test_a_copy_is_repaired_while_an_attribute_that_it_omits_keeps_changing(self, world):
        world.replicate(omit=["beat"])
        world.meanwhile = lambda: world.source.put({"pk": "a", "beat": len(world.source.changes)})
        verify(world.operator(), wait=5)
        assert repair(world.operator()).parked == 0
        assert list(world.target.items.values()) == [{"pk": {"S": "a"}}]

    def test_a_paused_consumer_cannot_be_judged(self, new_world):
        with pytest.raises(OperationError, match="is disabled, so unread changes"):
            verify(new_world(State="Disabled").operator(), wait=None)

    def test_only_a_mirror_has_a_copy(self, world):
        with pytest.raises(OperationError, match="declares no mirror"):
            verify(world.operator(mirror=None))

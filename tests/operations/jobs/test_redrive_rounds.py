"""Redriving many letters: each item's chain of changes, rounds, the rate and interruptions."""

import contextlib
import json
import random
import signal
import threading
from collections import Counter

import pytest

from stream_constructs.operations.deployed.bucket import Bucket
from stream_constructs.operations.jobs import resending
from stream_constructs.operations.jobs.journal import unfinished_operations
from stream_constructs.operations.jobs.redrive import Redrive
from stream_constructs.operations.jobs.replay_rules import Action
from stream_constructs.operations.jobs.scanning import RateLimit
from stream_constructs.operations.letters.letter import letter_id
from stream_constructs.operations.letters.selection import Selection
from stream_constructs.operations.letters.store import Letters
from stream_constructs.protocol.manifest import Replay
from stream_constructs.runtime import each_change, each_window
from stream_constructs.runtime.ledger import TRACEBACK_FIELD
from tests.operations.letters.parking import park
from tests.operations.running import versions
from tests.operations.world import FAST, TIMEOUT, Killed
from tests.support.faults import aws_error


def put(world, pk, v=1):
    return world.source.put({"pk": pk, "v": v})


def redrive(world, replay=Replay.ASK, *selection, **options):
    return Redrive(world.operator(replay), *selection, rate=FAST, **options).run(notify=print)


@pytest.fixture
def working(world, seen):
    world.broken = False
    return seen


@pytest.fixture
def small_rounds(monkeypatch):
    monkeypatch.setattr(resending, "_MOST_IN_A_ROUND", 3)


def test_letters_that_always_get_500_do_not_block_the_rest(world):
    def refuse(item):
        if item["pk"]["S"].startswith("bad"):
            raise aws_error("InternalServerError", 500)

    for key in [*(f"bad-{n}" for n in range(3)), *(f"good-{n}" for n in range(10))]:
        park(world, put(world, key))
    world.target.refuses = refuse
    result = redrive(world, Replay.CURRENT_STATE)
    assert (result.delivered, len(world.target.items), len(world.parked())) == (10, 10, 3)
    assert all("InternalServerError" in kept.reason for kept in result.kept)


@pytest.mark.parametrize("length", [2, 8])
@pytest.mark.parametrize("replay", list(Replay))
def test_one_redrive_ends_an_items_chain_on_its_last_change(
    world, working, small_rounds, replay, length
):
    for v in range(length):
        park(world, put(world, "order", v))
    assert (redrive(world, replay).delivered, world.parked()) == (length, [])
    first = length - 1 if replay is Replay.CURRENT_STATE else 0
    assert versions(working) == [("order", v) for v in range(first, length)]


def test_a_chain_that_ends_in_a_delete_is_replayed(world, working):
    park(world, put(world, "a"))
    park(world, world.source.delete({"pk": "a"}))
    redrive(world)
    assert versions(working) == [("a", 1), ("a", None)]


def test_a_chain_whose_item_has_moved_on_waits_whole(world, working):
    park(world, put(world, "a", 1)), park(world, put(world, "a", 2))
    put(world, "a", 3)
    assert [kept.needs_choice for kept in redrive(world).kept] == [True, True]
    assert working == []


def test_a_chain_stops_at_its_first_failure_across_rounds(world, small_rounds):
    seen = []
    world.handler = each_change(
        lambda change: seen.append(change) if change.new["v"] != 1 else 1 / 0
    )
    for v in range(8):
        park(world, put(world, "a", v))
    assert (redrive(world).delivered, versions(seen), len(world.parked())) == (1, [("a", 0)], 7)


def test_sequence_numbers_order_an_item_though_the_clock_steps_back(world, working):
    for v, seconds in enumerate([5, 4, 3]):
        change = put(world, "a", v)
        change.raw["dynamodb"] |= {
            "ApproximateCreationDateTime": seconds,
            "SequenceNumber": str(99 + v),
        }
        park(world, change)
    redrive(world)
    assert versions(working) == [("a", 0), ("a", 1), ("a", 2)]


@pytest.mark.parametrize("replay", list(Replay))
def test_a_change_that_was_parked_twice_is_sent_once(world, working, small_rounds, replay):
    changes = [put(world, key) for key in "abcde"]
    park(world, changes[1], cause="ValueError: broken")
    park(world, *changes[:4]), park(world, *changes[1:])
    assert (redrive(world, replay).delivered, world.parked()) == (5, [])
    assert "".join(key for key, _ in versions(working)) == "abcde"


def test_a_delivered_change_also_leaves_a_letter_that_is_not_selected(world, working):
    a, b = put(world, "a"), put(world, "b")
    park(world, a, cause="KeyError: x"), park(world, a, b, cause="OSError: y")
    redrive(world, Replay.AS_RECORDED, Selection(cause="keyerror"))
    assert versions(working) == [("a", 1)]
    redrive(world, Replay.AS_RECORDED)
    assert (versions(working), world.parked()) == ([("a", 1), ("b", 1)], [])


def test_a_change_in_two_letters_of_a_window_is_counted_once(new_world):
    world, counted = new_world(TumblingWindowInSeconds=60), []
    world.handler = each_window(on_close=lambda window: None)(lambda c, _: counted.append(c))
    a, b, c = (put(world, key).raw for key in "abc")
    window = {"window": {"start": "2027-01-15T08:00:00Z", "end": "2027-01-15T08:01:00Z"}}
    window |= {"shardId": "shard", "state": {}}
    for records in ([a, b], [b], [b, c]):
        park(world, *records, payload=json.dumps(window | {"Records": records}))
    assert (redrive(world).delivered, world.parked()) == (3, [])
    assert [key for key, _ in versions(counted)] == ["a", "b", "c"]


@pytest.mark.parametrize("replay", [Replay.ASK, Replay.AS_RECORDED])
def test_a_selected_change_waits_for_an_earlier_one_that_is_not(world, working, replay):
    for v, cause in enumerate(["KeyError", "OSError", "KeyError"]):
        park(world, put(world, "a", v), cause=cause)
    park(world, put(world, "b"), cause="KeyError")
    (kept,) = redrive(world, replay, Selection(cause="KeyError")).kept
    assert (kept.reason, kept.needs_choice) == (Action.BEHIND.explanation, False)
    redrive(world, replay)
    assert versions(working) == [("a", 0), ("b", 1), ("a", 1), ("a", 2)]


def test_a_mirror_gets_the_present_state_whichever_letter_is_selected(world):
    keys = [park(world, put(world, "a", v)) for v in range(3)]
    redrive(world, Replay.CURRENT_STATE, Selection(ids=[letter_id(keys[1])]))
    assert (world.target.items, world.parked()) == (world.source.items, keys[::2])


@pytest.mark.parametrize(
    ("before", "kept"), [("OSError: old", False), ("ValueError: broken", True)]
)
def test_a_letter_that_fails_again_gives_the_latest_cause(world, seen, before, kept):
    key = park(world, put(world, "a"), cause=before, **{TRACEBACK_FIELD: "line 7"})
    redrive(world)
    letters = Letters(world.operator())
    (letter,) = letters.read(letters.listing())
    assert (letter.key, letter.known_cause) == (key, "ValueError: broken")
    assert (TRACEBACK_FIELD in letter.document) == kept


@pytest.mark.parametrize("replay", list(Replay))
def test_many_letters_share_their_requests(world, working, replay):
    for n in range(1000):
        park(world, put(world, f"item-{n % 400}", n))
    calls = Counter()
    world.in_flight = lambda method, request: calls.update([method])
    assert (redrive(world, replay).delivered, world.parked()) == (1000, [])
    first = 600 if replay is Replay.CURRENT_STATE else 0
    assert [v for _, v in versions(working)] == list(range(first, 1000))
    assert calls["invoke"] <= 10
    assert calls["batch_get_item"] <= 40
    assert calls["put_object"] <= 15


def test_a_large_letter_is_written_back_once(world, seen, small_rounds):
    key = park(world, *(put(world, f"item-{n}") for n in range(30)))
    world.broken, written = "item-0", []
    world.in_flight = lambda method, request: method == "put_object" and written.append(request)
    assert redrive(world).delivered == 29
    assert [request["Key"] for request in written].count(key) == 1


def test_the_rate_counts_changes_and_their_size(world, working, monkeypatch):
    charges = []
    monkeypatch.setattr(RateLimit, "charge", lambda limit, cost: charges.append((limit.rate, cost)))
    for key in "abcd":
        park(world, put(world, key))
    park(world, world.source.put({"pk": "e", "v": 1, "text": "x" * 40_960}))
    Redrive(world.operator(Replay.ASK), rate=2).run()
    assert charges == [(2, 2), (2, 2), (2, pytest.approx(10, abs=0.2))]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("replay", [Replay.ASK, Replay.AS_RECORDED])
def test_no_kill_leaves_an_item_on_an_earlier_change(world, working, small_rounds, replay, seed):
    dice = random.Random(seed)
    changes = [put(world, dice.choice("abc"), v) for v in range(12)]
    for change in changes:
        park(world, change)
    park(world, *changes[2:9])
    world.dies_at = lambda call, method: dice.random() < (0.2 if method == "invoke" else 0.03)
    for _ in range(3):
        with contextlib.suppress(Killed):
            redrive(world, replay)
        world.sleep(31)
    world.dies_at = None
    redrive(world, replay)
    world.sleep(TIMEOUT)

    assert dict(versions(working)) == dict(versions(changes))
    assert list(dict.fromkeys(versions(working))) == versions(changes)
    assert len(working) <= len(changes) + 3 * 3  # each kill repeats at most a round
    assert (world.parked(), unfinished_operations(Bucket(world.operator()))) == ([], [])


def test_ctrl_c_finishes_the_round_and_costs_no_repeat_or_wait(world, working, monkeypatch):
    def interrupt(limit, stop):
        if world.events:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            assert stop.wait(60)
        return not stop.is_set()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    park(world, *(put(world, "a", v) for v in range(5)))
    with monkeypatch.context() as patch:
        patch.setattr(RateLimit, "wait", interrupt)
        with pytest.raises(KeyboardInterrupt):
            Redrive(world.operator(Replay.ASK), rate=2).run()
    assert (len(working), unfinished_operations(Bucket(world.operator()))) == (2, [])
    stopped_at = world.clock.time()
    assert redrive(world).delivered == 3
    assert (versions(working), world.clock.time()) == ([("a", v) for v in range(5)], stopped_at)

"""Redrive, backfill and repair, raced against live writes and deletes, and killed midway."""

import contextlib
import os
import random
import threading

import pytest

from stream_constructs.operations.jobs.journal import LEASE_SECONDS
from stream_constructs.operations.jobs.redrive import Redrive
from stream_constructs.protocol.manifest import Replay
from tests.operations.jobs.traffic import Traffic, keys_sent
from tests.operations.running import backfill, repair, verify
from tests.operations.timeline import PATIENCE
from tests.operations.world import TIMEOUT, Killed

SEEDS = range(int(os.environ.get("RACE_SEEDS", "25")))
WORKERS = 8


def run_backfill(world):
    backfill(world.operator())


def run_redrive(world):
    Redrive(world.operator()).run()


def run_redrive_for_a_users_handler(world):
    Redrive(world.operator(Replay.ASK)).run()
    Redrive(world.operator(Replay.ASK), replay=Replay.CURRENT_STATE).run()


def run_repair(world):
    verify(world.operator())
    repair(world.operator())


OPERATIONS = [run_backfill, run_redrive, run_redrive_for_a_users_handler, run_repair]
KEYS = [f"item-{n}" for n in range(40)]


def write(world, dice):
    key = {"pk": dice.choice(KEYS)}
    if dice.random() < 0.4:
        world.source.delete(key)
    else:
        world.source.put(key | {"version": len(world.source.changes)})


def fall_behind(world, dice, operation):
    """Leave the sink without the changes that the operation is there to bring."""
    for _ in range(80):
        write(world, dice)
    if operation in (run_backfill, run_repair):
        world.skip_stream()
    else:
        world.target.refuses = lambda item: True
        world.catch_up()
        world.target.refuses = lambda item: False


def run_through_kills(world, dice, operation, between_runs=lambda: None):
    world.dies_at = lambda call, method: (
        dice.random() < (0.15 if method in ("invoke", "batch_get_item") else 0.01)
    )
    for _ in range(3):
        with contextlib.suppress(Killed):
            operation(world)
            return
        for _ in range(10):
            between_runs()
        world.sleep(LEASE_SECONDS + 1)
    world.dies_at = None
    operation(world)


def assert_mirrored(world):
    world.catch_up()
    world.sleep(TIMEOUT)
    assert world.target.items == world.source.items
    assert not world.parked()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_sink_ends_equal_to_the_source(new_world, operation, seed):
    """The seed fixes what happens between the requests, so a failure can be repeated."""
    world, dice = new_world(known_to_be_small=seed % 4 == 3), random.Random(seed)
    fall_behind(world, dice, operation)

    def meanwhile():
        # Most often on an item that is in hand: that is where the races are.
        if world.events and dice.random() < 0.15:
            world.source.delete(
                {"pk": dice.choice(world.events[-1]["Records"])["dynamodb"]["Keys"]["pk"]["S"]}
            )
        if dice.random() < 0.25:
            write(world, dice)
        if dice.random() < 0.7:
            world.catch_up(dice.randint(1, 3))

    world.meanwhile = meanwhile
    run_through_kills(world, dice, operation, between_runs=meanwhile)
    assert_mirrored(world)


@pytest.mark.parametrize("seed", SEEDS[::3])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_sink_ends_equal_to_the_source_with_real_threads(new_world, operation, seed):
    """Threads interleave as they will. Each request takes a second, so the lease needs renewing."""
    world, dice = new_world(workers=WORKERS), random.Random(seed)
    fall_behind(world, dice, operation)
    world.meanwhile = lambda: world.sleep(1)
    with Traffic(world, dice, KEYS):
        run_through_kills(world, dice, operation)
    assert_mirrored(world)


@pytest.mark.parametrize("killed", [False, True])
def test_deletes_overtake_every_worker_of_a_backfill_at_once(new_world, killed):
    world, in_hand = new_world(workers=WORKERS), []
    world.fill()

    def overtake():
        for key in in_hand:
            world.source.delete({"pk": key})
        world.catch_up()
        world.in_flight = lambda method, request: None
        world.dies_at = lambda call, method: killed

    together = threading.Barrier(WORKERS, overtake, PATIENCE)

    def hold(method, request):
        if method == "invoke":
            in_hand.extend(keys_sent(request))
            together.wait()

    world.in_flight = hold
    if killed:
        with pytest.raises(Killed):
            run_backfill(world)
        assert len(world.target.items) == len(in_hand) >= WORKERS
        world.dies_at = None
        world.sleep(LEASE_SECONDS + 1)
    run_backfill(world)
    assert len(world.source.items) == 200 - len(in_hand)
    assert_mirrored(world)


@pytest.mark.parametrize("operation", [run_backfill, run_redrive, run_repair])
@pytest.mark.parametrize("dying_call", ["invoke", "batch_get_item"])
def test_a_kill_around_the_write_does_not_revive_a_deleted_item(world, operation, dying_call):
    world.source.put({"pk": "a"})
    world.target.refuses = lambda item: True
    world.catch_up()
    world.target.refuses = lambda item: False

    def dies_at(call, method):
        if method == "invoke":  # the delete overtakes our write
            world.source.delete({"pk": "a"})
            world.catch_up()
        return method == dying_call and not world.source.items

    world.dies_at = dies_at
    with pytest.raises(Killed):
        operation(world)
    assert world.target.items or world.orphans

    world.dies_at = None
    world.sleep(LEASE_SECONDS + 1)
    operation(world)
    world.sleep(TIMEOUT)
    assert world.target.items == {}

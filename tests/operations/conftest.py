import math
from types import SimpleNamespace

import pytest

from stream_constructs.operations.deployed import invoking, table_reader
from stream_constructs.operations.jobs import (
    board,
    checkpoint,
    coordinating,
    executions,
    function_sink,
    here,
    in_aws,
    job,
    journal,
    key_lists,
    part,
    patience,
    reports,
    resending,
    settle,
    snapshots,
    step,
    verify,
)
from tests.operations.world import World

TIMED = (
    *(executions, function_sink, in_aws, reports),
    *(board, checkpoint, coordinating, here, invoking, job, journal, key_lists, patience),
    *(resending, settle, snapshots, step, table_reader, verify),
)


@pytest.fixture
def new_world(monkeypatch):
    """Makes a world whose clock the operations and their lease's heartbeat follow.

    A job gets so many `workers`. With one, its requests come in a fixed order. Unless the table is
    `known_to_be_small`, its few items stand for many, and are cut into the usual segments.
    """

    def make(*, workers=1, invocations=1, known_to_be_small=False, **options):
        world = World(items_per_scan=math.inf if known_to_be_small else 3, **options)
        monkeypatch.setattr(part, "_PAGE_BYTES", 2**20 if known_to_be_small else 0)
        for module in TIMED:
            monkeypatch.setattr(
                module, "time", SimpleNamespace(time=world.clock.time, sleep=world.sleep)
            )
        monkeypatch.setattr(journal, "threading", world.timeline)
        crew = job.Crew(most_workers=workers, rate_per_worker=1, invocations=invocations)
        monkeypatch.setattr(here, "CREW", crew)
        return world

    return make


@pytest.fixture
def world(new_world):
    return new_world()

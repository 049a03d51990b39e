"""How a table is cut up, and jobs on one so small that it has a single segment."""

import pytest

from stream_constructs.operations.deployed.table_reader import TableReader
from stream_constructs.operations.jobs.part import Part
from stream_constructs.protocol.delivery_rules import DEFAULT_ALLOWANCE_SECONDS as ALLOWANCE
from stream_constructs.runtime.values import encode_item
from tests.operations.jobs.test_failing_items import (
    HTTP_500,
    any_function,
    deploy,
    in_scan_order,
    missing,
    run_backfill,
    todays,
)
from tests.operations.running import backfill, drift
from tests.support.fake_dynamodb import FakeDynamoDB

MEGABYTE = 1024 * 1024


@pytest.mark.parametrize(
    ("items", "item_bytes", "described_bytes", "segments", "scans"),
    [
        (0, 0, 0, 1, 1),
        (250, 10, 2_500, 1, 1),
        (251, 10, 0, 2, 1),
        pytest.param(9_000, 1, 0, 32, 1, id="filled since it was described"),
        pytest.param(20, 100_000, 0, 32, 1, id="few items, but more than a page"),
        (5, 10, MEGABYTE, 32, 0),
        (5, 10, 12_800 * MEGABYTE, 100, 0),
        (5, 10, 10**13, 1024, 0),
    ],
)
def test_segments_follow_the_tables_true_size(items, item_bytes, described_bytes, segments, scans):
    dynamodb = FakeDynamoDB()
    table = dynamodb.add_table("Test")
    for item in (encode_item({"pk": str(n), "text": "x" * item_bytes}) for n in range(items)):
        table.items[table.identify(table.key_of(item))] = item
    reader = TableReader(dynamodb, "Test")
    reader.description["TableSizeBytes"] = described_bytes
    assert Part(reader, None).count_segments() == segments
    assert len(dynamodb.sent("scan")) == scans


def test_a_table_that_grows_after_it_was_counted_is_sent_whole(new_world):
    world = new_world(known_to_be_small=True)
    world.fill(3)

    def grow(_):
        if len(world.source.items) == 3:
            world.fill(600)

    assert backfill(world.operator(), progress=grow).sent == 600
    assert drift(world.operator()) == []


@any_function
@pytest.mark.parametrize("place", [0, 17, 99, 130, 199, 238])
def test_a_bad_item_in_the_only_segment_costs_no_long_hold(new_world, function, place):
    world = new_world(known_to_be_small=True, invocations=4)
    world.fill(240)
    assert Part(world.operator().table, None).count_segments() == 1
    bad, began = in_scan_order(world)[place], world.clock.time()
    deploy(world, function, lambda key: key == bad and HTTP_500)
    assert run_backfill(world) == 1
    assert missing(world) == {bad}
    assert world.clock.time() - began < ALLOWANCE


def test_what_an_invocation_took_before_an_outage_does_not_excuse_another(new_world):
    world = new_world(known_to_be_small=True, invocations=4)
    world.fill(240)
    late, back_at = set(in_scan_order(world)[50:100]), world.clock.time() + 45 * 60
    deploy(world, todays, lambda key: key in late and world.clock.time() < back_at and HTTP_500)
    assert run_backfill(world) == 0
    assert missing(world) == set()

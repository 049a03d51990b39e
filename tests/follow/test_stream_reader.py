import json
from email.utils import formatdate
from itertools import islice

import pytest

from stream_constructs.follow.errors import ChangesMissed
from stream_constructs.follow.position import Position
from stream_constructs.follow.stream_reader import StreamReader, changes_in
from stream_constructs.protocol.typed import dump, load
from stream_constructs.testing import SimulatedClock
from tests.follow.streams import HOUR, ROUGH, Streams, by_item
from tests.support.faults import aws_error


def stored(reader):
    return load(Position, json.loads(json.dumps(dump(reader.position))))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("start", ["TRIM_HORIZON", "LATEST"])
def test_each_change_comes_once_and_in_order_whatever_happens(via, start, seed):
    aws = Streams(via, seed, **ROUGH)
    aws.source.page_size, aws.source.listing_delay = 3, 4
    reader, seen = aws.reader(start, patience=600), []
    for _ in range(40):
        aws.churn(20)
        if aws.dice.random() < 0.6:
            aws.source.reshard()
        seen += aws.drain(reader, aws.dice.choice([0, 1, 5]))
        if aws.dice.random() < 0.3:
            reader = aws.reader(stored(reader), patience=600)
    seen += aws.drain(reader, 400)
    assert by_item(seen) == by_item(aws.table.changes)
    assert all(aws.source.struck[fault] for fault in ROUGH)
    assert any(len(shard.parents) == 2 for shard in aws.source.shards) == (via == "relay")


def test_a_record_has_the_shape_that_lambda_gives_it():
    aws = Streams("table")
    aws.put("a", picture=b"\xff")
    aws.table.expire({"pk": "a"})
    assert aws.reader().poll() == [change.raw for change in aws.table.changes]


@pytest.mark.parametrize("seeks_by_time", [True, False])
def test_latest_keeps_its_place_though_nothing_was_read(aws, seeks_by_time):
    aws.streams.seeks_by_time = seeks_by_time
    aws.churn(20)
    aws.source.reshard()
    aws.clock.sleep(60)
    position, earlier = stored(aws.reader("LATEST")), len(aws.table.changes)
    aws.churn(20)
    aws.source.reshard()
    aws.churn(20)
    aws.clock.sleep(HOUR)
    assert by_item(aws.drain(aws.reader(position))) == by_item(aws.table.changes[earlier:])


def test_a_record_that_was_not_finished_with_comes_again(aws):
    first, second = aws.put("a"), aws.put("a")
    reader = aws.reader()
    sweep = changes_in(reader.sweep())
    assert [next(sweep).raw, next(sweep).raw] == [first.raw, second.raw]
    for resumed in aws.reader(stored(reader)), reader:
        assert by_item(aws.drain(resumed)) == by_item([second])


@pytest.mark.parametrize("read_before", [0, 20])
@pytest.mark.parametrize("reshards", [0, 12])
@pytest.mark.parametrize("restarted", [True, False])
def test_an_expired_position_is_an_error(aws, read_before, reshards, restarted):
    aws.churn(read_before)
    reader = aws.reader()
    aws.drain(reader)
    aws.churn(20)
    for _ in range(reshards):
        aws.source.reshard()
    aws.clock.sleep(aws.source.retention + 60)
    aws.churn(20)
    with pytest.raises(ChangesMissed, match=r"expired: .* was read up to 2027-01-15 08:00"):
        aws.drain(aws.reader(stored(reader)) if restarted else reader)


def test_trimming_that_the_service_reports_early_is_an_error_too():
    aws = Streams("table")
    aws.put("a")
    reader = aws.reader()
    aws.drain(reader)
    aws.put("a")
    aws.clock.sleep(100)
    aws.streams.retention = 50
    with pytest.raises(ChangesMissed):
        aws.drain(reader)


def test_a_shard_that_is_being_trimmed_is_read_though_each_turn_comes_late():
    aws = Streams("table")
    for _ in range(900):
        last = aws.put("a")
        aws.clock.sleep(1)
    aws.clock.sleep(aws.source.retention - 900)
    seek = aws.streams.get_shard_iterator

    def seek_as_the_oldest_record_goes(**request):
        found = seek(**request)
        if aws.streams.calls["seek"] <= 2:  # once for each shard
            aws.clock.sleep(2)
        return found

    aws.streams.get_shard_iterator = seek_as_the_oldest_record_goes
    reader = aws.reader()
    while last.raw not in reader.poll():
        aws.clock.sleep(2)


def test_a_quiet_stream_outlives_its_last_record(aws):
    aws.put("a")
    reader = aws.reader()
    for _ in range(5):
        aws.drain(reader)
        aws.clock.sleep(aws.source.retention / 3)
    later = aws.put("a")
    assert by_item(aws.drain(aws.reader(stored(reader)))) == by_item([later])


def test_shards_that_are_long_gone_leave_the_position(aws):
    reader = aws.reader()
    for _ in range(30):
        aws.source.reshard()
        aws.drain(reader, 20)
        aws.clock.sleep(aws.source.retention / 4)
    assert len(reader.position.shards) < 15 < len(aws.source.shards)


def test_a_child_that_is_listed_before_its_parent_waits_for_it():
    aws = Streams("table")
    reader = aws.reader()
    for _ in range(20):
        aws.churn(30)
        aws.source.reshard()
    for shard in aws.source.shards[2:6]:
        shard.listed_from += 5
    assert by_item(aws.drain(reader, 60)) == by_item(aws.table.changes)


def test_empty_pages_after_a_long_gap_are_not_taken_for_the_end():
    aws = Streams("table")
    aws.streams.quiet_pages = 100
    reader = aws.reader()
    aws.clock.sleep(3 * HOUR)
    change = aws.put("a")
    aws.clock.sleep(HOUR)
    while not reader.poll():
        assert reader.position.read_to < change.created_at
    aws.drain(reader, 10)
    assert aws.clock.time() - reader.position.read_to < 5


def test_a_quiet_shard_does_not_expire_while_a_busy_one_has_the_callers_time():
    aws = Streams("table")
    aws.churn(10)
    aws.clock.sleep(aws.source.retention - 700)
    aws.source.page_size = 2
    made = list(aws.table.changes) + [aws.put("a") for _ in range(100)]
    seen = []
    for change in islice(aws.reader().follow(), len(made)):
        seen.append(change)
        aws.clock.sleep(10)
    assert by_item(seen) == by_item(made)


def test_an_outage_is_waited_out_and_then_reported_and_nothing_is_lost(aws):
    reader = aws.reader(patience=100)
    aws.churn(20)
    aws.source.outage = aws_error("InternalServerError", 500)
    assert aws.drain(reader, 90) == []
    assert reader.trouble is aws.source.outage
    assert aws.source.calls["seek"] < 50
    with pytest.raises(Exception, match="InternalServerError"):
        aws.drain(reader)
    aws.source.outage = None
    assert by_item(aws.drain(reader)) == by_item(aws.table.changes)


def test_a_refusal_is_raised_at_once(aws):
    reader = aws.reader()
    aws.source.outage = aws_error("AccessDeniedException")
    with pytest.raises(Exception, match="AccessDenied"):
        reader.poll()


def test_a_stream_that_is_turned_off_is_read_to_its_end_and_then_says_so():
    aws = Streams("table")
    reader = aws.reader()
    aws.churn(20)
    aws.streams.disable()
    assert by_item(changes_in(reader.poll())) == by_item(aws.table.changes)
    with pytest.raises(ChangesMissed, match="was turned off"):
        aws.drain(reader)


def test_a_fast_clock_here_skips_nothing():
    aws = Streams("table")
    aws.clock.sleep(60)
    describe, date = (
        aws.streams.describe_stream,
        {"date": formatdate(aws.clock.time(), usegmt=True)},
    )
    aws.streams.describe_stream = lambda **request: (
        describe(**request) | {"ResponseMetadata": {"HTTPHeaders": date}}
    )
    fast = StreamReader(aws.client, aws.arn, "LATEST", clock=SimulatedClock(aws.clock.time() + 240))
    fast.open()
    change = aws.put("a")
    assert fast.poll() == [change.raw]

"""The relay's function, and what a consumer behind it sees."""

import json
import random
from base64 import b64decode
from collections import defaultdict
from decimal import Decimal

import pytest
from botocore.exceptions import (
    ConnectTimeoutError,
    EndpointConnectionError,
    ProxyConnectionError,
    SSLError,
)
from hypothesis import given

from lambda_handlers.relay.copier import Copier, NotLive
from lambda_handlers.relay.doubts import Doubts
from stream_constructs.protocol.relay import RelaySettings
from stream_constructs.runtime import each_change, read_changes
from stream_constructs.testing import Faults, SimulatedClock, TableStream, deliver
from tests.support.fake_kinesis import ARN, FakeKinesis
from tests.support.faults import busy_table
from tests.support.strategies import seeded, values

ITEM_BYTES = 400 * 1024 - 20


def copier(kinesis):
    return Copier(RelaySettings(stream_arn=ARN), kinesis).handle


def relay(changes, kinesis=None, **options):
    kinesis = kinesis or FakeKinesis()
    delivery = deliver(copier(kinesis), changes, clock=kinesis.clock, **options)
    assert not delivery.dead_letters
    return read_changes({"Records": kinesis.read()})


def last_numbers(changes):
    return {change.item_id: change.sequence_number for change in changes}


@seeded
@given(values, values)
def test_a_handler_sees_the_same_change_either_way(first, second):
    table = TableStream()
    table.put({"pk": "a", "v": first})
    table.put({"pk": "a", "v": second})
    table.expire({"pk": "a"})
    assert [change.raw for change in relay(table.changes)] == [c.raw for c in table.changes]


def random_text(dice, size, low, high):
    width = len(chr(low).encode())
    return "".join(chr(dice.randint(low, high)) for _ in range(size // width))


@pytest.mark.parametrize(
    "value",
    [
        lambda dice: dice.randbytes(ITEM_BYTES),
        lambda dice: {dice.randbytes(100) for _ in range(ITEM_BYTES // 100)},
        lambda dice: random_text(dice, ITEM_BYTES, 0, 127),
        lambda dice: random_text(dice, ITEM_BYTES, 0x10000, 0x10FFFF),
        lambda dice: [Decimal(dice.randrange(10**38)) for _ in range(ITEM_BYTES // 21)],
        lambda dice: [dice.random() < 0.5 for _ in range(ITEM_BYTES // 2)],
    ],
    ids=["binary", "binary set", "ASCII", "astral", "numbers", "booleans"],
)
def test_so_it_does_for_the_largest_that_dynamodb_can_make(value):
    table, dice = TableStream(), random.Random(0)
    table.put({"pk": "a", "v": value(dice)})
    change = table.put({"pk": "a", "v": value(dice)})
    kinesis = FakeKinesis()
    copier(kinesis)({"Records": [change.raw]}, None)
    (record,) = kinesis.read()
    assert read_changes({"Records": [record]})[0].raw == change.raw
    plain = json.loads(b64decode(record["kinesis"]["data"]))
    assert (plain["eventName"], plain["dynamodb"]["Keys"]) == ("MODIFY", {"pk": {"S": "a"}})


def test_each_items_changes_keep_their_order_though_requests_are_shuffled_and_partly_rejected():
    table, by_item = busy_table(1, changes=600), defaultdict(list)
    for change in relay(table.changes, FakeKinesis(1, reject=0.2, reshard=0.05), batch_size=200):
        by_item[change.item_id].append(int(change.sequence_number))
    assert all(numbers == sorted(set(numbers)) for numbers in by_item.values())
    assert sum(map(len, by_item.values())) == 600


@pytest.mark.parametrize("batch_size", [1, 50])
@pytest.mark.parametrize(("latest", "ends_right"), [(29, True), (300, False)])
def test_a_put_may_land_late_by_the_stated_time_and_no_more(batch_size, latest, ends_right):
    table, kinesis = busy_table(2, changes=300, keys=10), FakeKinesis(2, late=0.2, latest=latest)
    seen = relay(table.changes, kinesis, batch_size=batch_size, faults=Faults(repeat=0.1))
    assert kinesis.struck["late"] > 10
    assert (last_numbers(seen) == last_numbers(table.changes)) is ends_right


@pytest.mark.parametrize(
    ("error", "may_land"),
    [
        (EndpointConnectionError(endpoint_url=""), False),
        (ConnectTimeoutError(endpoint_url=""), False),
        (SSLError(endpoint_url="", error=""), True),
        (ProxyConnectionError(proxy_url=""), True),
    ],
)
def test_a_put_is_waited_for_unless_it_cannot_have_been_sent(error, may_land):
    clock = SimulatedClock()
    doubts, start = Doubts(clock), clock.time()
    doubts.note([TableStream().put({"pk": "a"})], error)
    doubts.wait_for_all()
    assert (clock.time() > start) is may_land


def test_a_stream_that_ignores_partition_keys_gets_nothing():
    kinesis = FakeKinesis()
    kinesis.strategy = "AUTO"
    delivery = deliver(copier(kinesis), [TableStream().put({"pk": "a"})], clock=kinesis.clock)
    assert kinesis.read() == []
    assert "ignores partition keys" in delivery.failure_records[0]["streamConstructsCause"]


def test_nothing_but_a_live_change_goes_into_the_stream():
    kinesis, record = FakeKinesis(), TableStream().put({"pk": "a"}).raw
    with pytest.raises(NotLive):
        copier(kinesis)({"Records": [record], "streamConstructs": {}}, None)
    with pytest.raises(Exception, match="NotLive"):
        copier(kinesis)({"Records": [record | {"streamConstructsOrigin": "redrive"}]}, None)
    assert kinesis.read() == []


def test_a_consumer_parks_a_repeated_change_once_and_checkpoints_by_kinesis():
    table, kinesis = TableStream(), FakeKinesis()
    changes = [table.put({"pk": "a", "n": n}) for n in range(3)]
    relay(changes * 2, kinesis, batch_size=3)
    handler = each_change(lambda change: 1 / (int(change.new["n"]) - 1))
    assert [c.raw for c in deliver(handler, kinesis.read()).dead_letters] == [changes[1].raw]
    records = kinesis.read()
    assert handler({"Records": records}, None) == {
        "batchItemFailures": [{"itemIdentifier": records[1]["kinesis"]["sequenceNumber"]}]
    }

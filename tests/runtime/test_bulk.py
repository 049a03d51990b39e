import sys
import threading
import time

import pytest

from stream_constructs.runtime import Batch, each_batch
from stream_constructs.runtime.bulk import Write, rejection, write_all
from stream_constructs.runtime.deadline import Deadline
from stream_constructs.runtime.errors import TimedOut
from stream_constructs.runtime.events import read_changes
from stream_constructs.testing import TableStream, deliver


def run(keys, send, size=0, **options):
    table = TableStream()
    for n, key in enumerate(keys):
        table.put({"pk": str(key), "n": n})

    @each_batch
    def handler(batch):
        writes = [Write(change, int(change.new["n"]), size) for change in batch]
        write_all(batch, writes, send, **{"max_entries": 10, **options})

    return deliver(handler, table.changes)


def test_requests_keep_to_both_limits():
    requests = []
    run(range(7), lambda entries: requests.append(entries) or {}, size=40, max_bytes=100)
    run(range(11), lambda entries: requests.append(entries) or {})
    assert list(map(len, requests)) == [2, 2, 2, 1, 10, 1]


def test_a_throttled_entry_is_resent_and_a_refused_one_is_dead_lettered():
    accepted, throttled = set(), []

    def send(entries):
        errors = {i: rejection("Malformed") for i, entry in enumerate(entries) if entry == 2}
        if not throttled:
            throttled.append(True)
            errors[1] = rejection("ThrottlingException")
        accepted.update(entry for i, entry in enumerate(entries) if i not in errors)
        return errors

    delivery = run(range(4), send)
    assert accepted == {0, 1, 3}
    assert [change.new["n"] for change in delivery.dead_letters] == [2]


def test_a_request_refused_whole_is_halved_within_the_invocation():
    def send(entries):
        if 6 in entries:
            raise ValueError("one of these is bad")
        return {}

    (invocation,) = run(range(10), send).invocations
    assert [change.new["n"] for change in invocation.parked] == [6]


def test_an_ordered_write_waits_for_its_items_last_one():
    accepted, rejected = [], []

    def send(entries):
        errors = {} if rejected else {0: rejection("InternalFailure")}
        rejected.append(True)
        accepted.extend(entry for i, entry in enumerate(entries) if i not in errors)
        return errors

    run("abaa", send, ordered=True, concurrency=4)
    assert accepted == [1, 0, 2, 3]


def sending_early(writes_of, send, **options):
    @each_batch
    def handler(batch):
        options.update(max_entries=2, concurrency=4, send_early=True)
        write_all(batch, writes_of(batch), send, **options)

    return handler


def puts(keys):
    table = TableStream()
    return [table.put({"pk": str(key), "n": n}) for n, key in enumerate(keys)]


def test_a_full_request_leaves_while_later_writes_are_made():
    sent, usual = threading.Event(), sys.getswitchinterval()

    def writes_of(batch):
        for change in batch:
            assert change.position < 3 or sent.wait(5)
            yield Write(change, change.position)

    entries = []
    handler = sending_early(writes_of, lambda some: entries.extend(some) or sent.set() or {})
    assert deliver(handler, puts(range(7)), retry_attempts=0).dead_letters == []
    assert sorted(entries) == list(range(7))
    assert sys.getswitchinterval() == pytest.approx(usual)


@pytest.mark.parametrize("error", [ValueError, TimedOut])
def test_no_early_request_outlives_an_error_in_making_the_rest(error):
    raised, landed = threading.Event(), []

    def writes_of(batch):
        yield from (Write(change, change.position) for change in batch[:3])
        raised.set()
        raise error("no more")

    def send(entries):
        raised.wait(5)
        time.sleep(0.05)
        return landed.extend(entries) or {}

    batch = Batch(
        read_changes({"Records": [c.raw for c in puts(range(4))]}), Deadline(None), None, print
    )
    with pytest.raises(error):
        write_all(batch, writes_of(batch), send, max_entries=2, concurrency=4, send_early=True)
    assert landed == [0, 1]


def test_early_requests_keep_each_items_order_and_blame_the_refused_entry():
    accepted = []

    def send(entries):
        time.sleep(0.02 if ("a", 0) in entries else 0)
        accepted.extend(entry for entry in entries if entry[1] != 7)
        return {i: rejection("Malformed") for i, entry in enumerate(entries) if entry[1] == 7}

    def writes_of(batch):
        return (Write(change, (change.new["pk"], change.new["n"])) for change in batch)

    delivery = deliver(sending_early(writes_of, send, ordered=True), puts("abacdaef"))
    assert [n for key, n in accepted if key == "a"] == [0, 2, 5]
    assert [change.new["n"] for change in delivery.dead_letters] == [7]

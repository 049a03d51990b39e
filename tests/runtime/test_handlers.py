import json
import multiprocessing
import threading
import time
import urllib.error
from collections import Counter, defaultdict
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from botocore.exceptions import EndpointConnectionError, NoCredentialsError, ReadTimeoutError
from hypothesis import given
from hypothesis import strategies as st

from stream_constructs.runtime import BatchFailed, TransientError, each_batch, each_change
from stream_constructs.runtime.transient import is_transient
from stream_constructs.testing import SimulatedClock, TableStream, deliver
from tests.support.faults import aws_error
from tests.support.strategies import seeded

both_readings = pytest.mark.parametrize("checkpoints_use_retries", [True, False])


def changes_to(keys, clock=None):
    table = TableStream(clock=clock)
    return [table.put({"pk": str(key), "n": n}) for n, key in enumerate(keys)]


def event_of(changes):
    return {"Records": [change.raw for change in changes]}


def numbers_of(changes):
    return [change.new["n"] for change in changes]


def real_context(seconds):
    deadline = time.monotonic() + seconds
    return SimpleNamespace(
        get_remaining_time_in_millis=lambda: (deadline - time.monotonic()) * 1000
    )


def logged(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_a_change_that_fails_once_is_not_overtaken():
    seen, failed = [], []

    @each_change
    def handler(change):
        if change.new["n"] == 1 and not failed:
            failed.append(change)
            raise ValueError("once")
        seen.append(change)

    assert not deliver(handler, changes_to("aaa")).dead_letters
    assert numbers_of(seen) == [0, 1, 2]


@seeded
@given(st.data(), st.integers(1, 150), st.booleans())
def test_only_poison_is_dead_lettered_and_nothing_else_runs_twice(data, size, harsh):
    poison = data.draw(st.sets(st.integers(0, size - 1), max_size=12))
    seen = []

    @each_change
    def handler(change):
        if change.new["n"] in poison:
            raise ValueError("poison")
        seen.append(change)

    delivery = deliver(
        handler, changes_to(n % 7 for n in range(size)), checkpoints_use_retries=harsh
    )
    assert numbers_of(delivery.dead_letters) == sorted(poison)
    assert numbers_of(seen) == [n for n in range(size) if n not in poison]


@seeded
@given(
    st.lists(st.sampled_from("abcdef"), min_size=1, max_size=60),
    st.sets(st.integers(0, 59), max_size=4),
)
def test_concurrent_items_each_keep_their_order(keys, poison):
    first_seen = defaultdict(dict)

    @each_change(concurrency=4)
    def handler(change):
        if change.new["n"] in poison:
            raise ValueError("poison")
        first_seen[change.keys["pk"]].setdefault(change.new["n"])

    delivery = deliver(handler, changes_to(keys))
    assert numbers_of(delivery.dead_letters) == sorted(n for n in poison if n < len(keys))
    for key in set(keys):
        expected = [n for n, each in enumerate(keys) if each == key and n not in poison]
        assert list(first_seen[key]) == expected


def test_different_items_really_run_at_once():
    together = threading.Barrier(8, timeout=10)
    handler = each_change(concurrency=8)(lambda change: together.wait())
    assert handler(event_of(changes_to(range(8))), None) == {"batchItemFailures": []}


def test_after_a_failure_earlier_changes_finish_and_later_ones_do_not_start():
    failed, seen = threading.Event(), []
    changes = changes_to("aabac")

    @each_change(concurrency=2)
    def handler(change):
        if change.keys["pk"] == "b":
            failed.set()
            raise ValueError("poison")
        assert failed.wait(10)
        time.sleep(0.2)
        seen.append(change)

    response = handler(event_of(changes), None)
    assert response == {"batchItemFailures": [{"itemIdentifier": changes[2].sequence_number}]}
    assert numbers_of(seen) == [0, 1]


@both_readings
@pytest.mark.parametrize("size", [1, 2, 100, 250])
@pytest.mark.parametrize("style", ["each_change", "concurrent", "each_batch"])
def test_a_15_minute_outage_dead_letters_nothing(style, size, checkpoints_use_retries):
    clock = SimulatedClock()
    changes = changes_to(range(size), clock)
    back_at, written = clock.time() + 15 * 60, set()

    def write(change):
        if clock.time() < back_at and change.new["n"] >= size // 2:
            raise EndpointConnectionError(endpoint_url="sink")
        written.add(change.new["n"])

    handler = {
        "each_change": each_change(write),
        "concurrent": each_change(concurrency=8)(write),
        "each_batch": each_batch(lambda batch: [write(change) for change in batch]),
    }[style]
    delivery = deliver(
        handler, changes, clock=clock, checkpoints_use_retries=checkpoints_use_retries
    )
    assert not delivery.dead_letters
    assert written == set(range(size))


@pytest.mark.parametrize(("minutes", "parked"), [(49, 0), (51, 1)])
def test_a_lone_change_outlasts_about_50_minutes(minutes, parked):
    clock = SimulatedClock()
    back_at = clock.time() + minutes * 60

    @each_change
    def handler(change):
        if clock.time() < back_at:
            raise TransientError("down")

    assert len(deliver(handler, changes_to("a", clock), clock=clock).dead_letters) == parked


@both_readings
def test_a_slow_handler_checkpoints_before_the_timeout(checkpoints_use_retries):
    clock, calls = SimulatedClock(), Counter()

    @each_change
    def handler(change):
        clock.sleep(20)
        calls[change.new["n"]] += 1

    delivery = deliver(
        handler,
        changes_to(range(100), clock),
        clock=clock,
        checkpoints_use_retries=checkpoints_use_retries,
    )
    assert len(delivery.invocations) > 1
    assert not any(call.error for call in delivery.invocations)
    assert calls == Counter(range(100))


def test_a_hung_call_is_interrupted_in_time_to_checkpoint(capsys):
    changes = changes_to("abc")

    @each_change
    def handler(change):
        if change.keys["pk"] == "b":
            try:  # noqa: SIM105
                threading.Event().wait(60)
            except Exception:
                pass

    response = handler(event_of(changes), real_context(1))
    assert response == {"batchItemFailures": [{"itemIdentifier": changes[1].sequence_number}]}
    (line,) = logged(capsys)
    assert line["keys"] == {"pk": "b"}
    assert line["cause"].startswith("TimedOut")


def test_no_thread_outlives_its_invocation(capsys):
    finished = []

    @each_change(concurrency=2)
    def handler(change):
        if change.keys["pk"] == "b":
            time.sleep(1.5)
        finished.append(change.keys["pk"])

    handler(event_of(changes_to("ab")), real_context(1))
    assert sorted(finished) == ["a", "b"]
    assert logged(capsys)[0]["keys"] == {"pk": "b"}


def test_a_batch_handler_is_called_again_with_only_what_remains():
    sizes = []

    @each_batch
    def handler(batch):
        sizes.append(len(batch))
        if len(sizes) == 1:
            batch.fail(batch[4], ValueError("later"))
            batch.fail(batch[3], TransientError("busy"))

    assert len(deliver(handler, changes_to(range(5))).invocations) == 1
    assert sizes == [5, 1, 1]


def test_a_batch_handler_that_only_raises_still_isolates_the_poison():
    @each_batch
    def handler(batch):
        if 3 in numbers_of(batch):
            raise ValueError("one of these is bad")

    delivery = deliver(handler, changes_to(range(10)))
    assert numbers_of(delivery.dead_letters) == [3]
    assert len(delivery.delivered) == 9


def test_a_plain_handler_works_under_a_tumbling_window():
    delivery = deliver(each_change(lambda change: None), changes_to("ab"), tumbling_window=60)
    assert (len(delivery.delivered), delivery.failure_records) == (2, [])


async def _coroutine(change):
    pass


def _generator(change):
    yield


@pytest.mark.parametrize("decorator", [each_change, each_batch])
@pytest.mark.parametrize("function", [_coroutine, _generator])
def test_a_function_that_would_not_run_is_refused(decorator, function):
    with pytest.raises(TypeError, match="is async or a generator"):
        decorator(function)
    disguised = decorator(lambda argument: function(argument))
    assert "that nothing would run" in str(deliver(disguised, changes_to("a")).errors[0])


def test_mistaken_arguments_are_refused():
    with pytest.raises(ValueError, match="concurrency must be 1 to 256, got 0"):
        each_change(concurrency=0)
    with pytest.raises(TypeError, match="expected a function to decorate, got 8"):
        each_change(8)


def test_a_context_whose_time_stands_still_does_not_make_it_wait_for_ever():
    context = Mock(get_remaining_time_in_millis=lambda: 300_000)
    refuse = Mock(side_effect=ConnectionError)
    handler = each_change(lambda change: refuse())
    with pytest.raises(BatchFailed, match="ConnectionError"):
        handler(event_of(changes_to("a")), context)


def _caused_by(cause):
    error = RuntimeError("wrapped")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "transient"),
    [
        (aws_error("ProvisionedThroughputExceededException"), True),
        (aws_error("Whatever", 503), True),
        (aws_error("ValidationException"), False),
        (aws_error("AccessDeniedException", 403), False),
        (
            aws_error("X", CancellationReasons=[{"Code": "None"}, {"Code": "TransactionConflict"}]),
            True,
        ),
        (aws_error("X", CancellationReasons=[{"Code": "ConditionalCheckFailed"}]), False),
        (ReadTimeoutError(endpoint_url="x"), True),
        (NoCredentialsError(), False),
        (ConnectionResetError(), True),
        (urllib.error.URLError("no route"), True),
        (urllib.error.HTTPError("url", 429, "", {}, None), True),
        (urllib.error.HTTPError("url", 404, "", {}, None), False),
        (_caused_by(TimeoutError()), True),
        (_caused_by(KeyError()), False),
    ],
)
def test_outages_are_told_from_poison(error, transient):
    assert is_transient(error) is transient


def test_a_forked_process_gets_threads_of_its_own():
    table, handler = TableStream(), each_change(concurrency=2)(lambda _: time.sleep(0.01))
    changes = [table.put({"pk": pk}) for pk in "ab"]
    deliver(handler, changes)
    child = multiprocessing.get_context("fork").Process(
        target=deliver, args=(handler, changes), daemon=True
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0

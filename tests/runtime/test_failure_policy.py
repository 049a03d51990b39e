"""The rules of holding and parking, one by one. tests/test_failure_table.py has their sum."""

import json
import random
import signal
import time

import pytest

from stream_constructs.runtime import each_change
from stream_constructs.testing import Crash, Faults, SimulatedClock, TableStream, deliver
from stream_constructs.testing.function import Context, MemoryStore, WarmFunction
from stream_constructs.testing.table_stream import STREAM_ARN
from tests.support.trials import HOUR, MINUTE, STYLES, Trial

COLD = Faults(cold_start=1)


@pytest.fixture(params=STYLES)
def trial(request):
    return Trial(request.param)


def test_a_letter_holds_the_cause_and_the_traceback(trial):
    (letter,) = trial.run(10, lambda n: n == 3).delivery.failure_records
    assert letter["streamConstructsCause"].startswith("ClientError: An error occurred (WhoKnows)")
    assert "in request" in letter["streamConstructsTraceback"]


def test_cold_starts_do_not_give_each_bad_item_the_allowance(trial):
    bad = range(7, 400, 20)
    trial.run(400, bad.__contains__, "500", batch_size=20, faults=COLD)
    assert trial.parked == list(bad)
    assert trial.elapsed < 70 * MINUTE


def test_cold_starts_do_not_make_a_bad_deploy_park_more_than_ten(trial):
    trial.run(50, lambda n: trial.elapsed < 30 * MINUTE, batch_size=3, faults=COLD)
    assert len(trial.parked) == 10


def test_nor_does_a_quiet_table(trial):
    trial.run(40, lambda n: trial.elapsed < 30 * MINUTE, pace=90, batch_size=1)
    assert len(trial.parked) == 10


@pytest.mark.parametrize("batch_size", [1, 100])
def test_cold_starts_do_not_cut_a_hold_short(trial, batch_size):
    def down(_):
        return len(trial.taken) >= 2 and trial.elapsed < 45 * MINUTE

    assert trial.run(160, down, "500", batch_size=batch_size, faults=COLD).parked == []
    assert trial.elapsed > 45 * MINUTE


@pytest.mark.parametrize("error", ["unknown", "500"])
def test_cold_starts_do_not_hold_again_when_all_fails_for_good(trial, error):
    trial.run(120, lambda n: True, error, batch_size=40, faults=COLD)
    assert trial.parked == list(range(120))
    assert trial.elapsed < 70 * MINUTE


@pytest.mark.parametrize(
    ("one_in", "error", "cold_start"),
    [(3, "unknown", 1), (5, "500", 0), (15, "500", 1), (100, "500", 1)],
)
def test_a_steady_trickle_stalls_the_stream_at_most_once_in_two_days(one_in, error, cold_start):
    dice, count = random.Random(one_in), 2 * 24 * 30
    bad = {n for n in range(count) if dice.random() < 1 / one_in}
    trial = Trial("each_change").run(
        count,
        bad.__contains__,
        error,
        pace=2 * MINUTE,
        batch_size=1,
        faults=Faults(cold_start=cold_start),
    )
    late = [n for n, at in trial.taken.items() if at - n * 2 * MINUTE > 10 * MINUTE]
    assert trial.parked == sorted(bad)
    assert not late or late[-1] - late[0] < 30


def test_the_allowance_is_armed_again_once_the_trouble_is_over(trial):
    def down(_):
        return trial.elapsed < 70 * MINUTE or 5 * HOUR < trial.elapsed < 5 * HOUR + 45 * MINUTE

    trial.run(7 * 60, down, "500", pace=MINUTE, batch_size=1)
    assert trial.parked
    assert max(trial.parked) <= 70


def test_a_trickle_of_bad_items_leaves_an_outage_its_hold(trial):
    def fails(n):
        return n % 240 == 0 or 10 * HOUR < trial.elapsed < 10 * HOUR + 40 * MINUTE

    trial.run(11 * 60, fails, "500", pace=MINUTE, batch_size=1)
    assert len([n for n in trial.parked if n % 240]) <= 10


def test_crashes_during_a_hold_do_not_begin_it_anew():
    trial, dice = Trial("each_change"), random.Random(3)

    def fails(n):
        if n in (5, 50) and dice.random() < 0.01:
            raise Crash
        return n in (5, 50)

    assert trial.run(100, fails, "500").parked == [5, 50]
    assert trial.elapsed < 53 * MINUTE


@pytest.mark.parametrize(("allowance", "parked"), [(0, True), (3 * HOUR, False)])
def test_the_allowance_is_an_option(trial, allowance, parked):
    trial.run(
        5, lambda n: trial.elapsed < 170 * MINUTE, "500", outage_allowance=allowance, timeout=60
    )
    assert bool(trial.parked) is parked


def test_a_hold_ends_before_lambda_parks_its_neighbours_for_their_age():
    trial = Trial("each_change")
    trial.clock.sleep(21.5 * HOUR)
    assert trial.run(100, lambda n: n == 3, "500").parked == [3]


@pytest.mark.parametrize("retries", [0, 3])
def test_an_explicit_retry_attempts_leaves_it_to_lambda(retries):
    tries = []
    trial = Trial("each_change").run(1, lambda n: not tries.append(n), retry_attempts=retries)
    assert len(tries) == len(trial.delivery.invocations) == retries + 1
    (letter,) = trial.delivery.failure_records
    assert letter["requestContext"]["condition"] == "RetryAttemptsExhausted"


def test_without_a_way_to_the_bucket_lambda_parks_the_bad_and_nothing_overtakes_them(trial):
    trial.run(100, lambda n: n in (20, 70), keys=lambda n: n % 10, faults=Faults(bucket=1))
    assert trial.parked == [20, 70]
    assert trial.elapsed < 2 * MINUTE


def test_a_batch_that_comes_again_makes_no_second_letter(trial):
    trial.run(100, lambda n: n % 20 == 0, faults=Faults(seed=3, repeat=0.8, cold_start=0.5))
    assert len(trial.delivery.invocations) > 1
    assert trial.parked == [0, 20, 40, 60, 80]


@pytest.mark.parametrize("timeout", [3, 10, 30, 900])
def test_any_timeout_gives_the_allowance_and_spends_it_once(trial, timeout):
    bad = [0, 5, 6]
    trial.run(8, bad.__contains__, "500", timeout=timeout, outage_allowance=600, faults=COLD)
    assert trial.parked == bad
    assert all("streamConstructsCause" in letter for letter in trial.delivery.failure_records)
    assert (0 if trial.sink == "write_all" else 600) < trial.elapsed < 800


def test_a_change_that_takes_most_of_an_invocation_to_fail_is_parked_with_its_cause():
    trial = Trial("each_change")
    trial.run(3, lambda n: n == 1 and not trial.clock.sleep(200))
    (letter,) = trial.delivery.failure_records
    assert "WhoKnows" in letter["streamConstructsCause"]
    assert trial.elapsed < 15 * MINUTE


def test_asking_whether_the_sink_is_up_never_puts_an_item_back():
    trial = Trial("write_all").run(4, lambda n: n in (1, 2), "500", keys="abca".__getitem__)
    assert trial.parked == [1, 2]
    assert trial.by_item["a"][-1] == 3
    assert trial.elapsed < 2 * MINUTE


@pytest.mark.parametrize("per_entry", [False, True])
def test_a_sink_that_throttles_nine_writes_in_ten_is_not_taken_to_be_up(per_entry, monkeypatch):
    dice = random.Random(4)
    monkeypatch.setattr("os.urandom", dice.randbytes)  # the pauses decide how many tries there are
    trial = Trial("Replication", per_entry=per_entry)
    trial.run(100, lambda n: dice.random() < 0.9, "throttled", batch_size=25)
    assert trial.parked == []


def test_changes_that_came_through_kinesis_are_parked_in_their_envelopes():
    table = TableStream()
    for n in range(3):
        table.put({"pk": "a", "n": n, "blob": b"\xff"})
    records = table.kinesis_records()
    delivery = deliver(each_change(lambda change: 1 / (change.new["n"] - 1)), records)
    (letter,) = delivery.failure_records
    assert json.loads(letter["payload"])["Records"] == [records[1]]
    number = records[1]["kinesis"]["sequenceNumber"]
    assert letter["KinesisBatchInfo"]["startSequenceNumber"] == number
    assert len(delivery.invocations) == 1


def test_a_hung_call_is_parked_on_the_real_clock():
    table, letters = TableStream(), []
    records = [table.put({"pk": key}).raw for key in "ab"]
    store = MemoryStore(lambda letter, _: letters.append(letter), 0, random.Random())
    warm = WarmFunction(store, print, stream=STREAM_ARN, allowance=0, max_age=None, clock=time)

    reply = each_change(lambda _: time.sleep(60))({"Records": records}, Context(warm, 1))

    number = records[1]["dynamodb"]["SequenceNumber"]
    assert reply == {"batchItemFailures": [{"itemIdentifier": number}]}
    assert [letter["streamConstructsCause"][:8] for letter in letters] == ["TimedOut"]
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_many_items_that_get_500_do_not_use_up_lambdas_retries_for_their_batch():
    bad = set(random.Random(1).sample(range(1000), 400))
    trial = Trial("write_all").run(1000, bad.__contains__, "500", batch_size=1000)
    assert trial.parked == sorted(bad)
    assert trial.elapsed < 45 * MINUTE


def test_an_outage_that_lambda_retries_is_dated_from_its_first_invocation():
    store, clock = MemoryStore(print, 0, random.Random()), SimulatedClock(1000)
    event = {"Records": [TableStream().put({"pk": "a"}).raw]}

    @each_change
    def handler(change):
        raise ConnectionError

    for _ in range(3):
        cold = WarmFunction(
            store, print, stream=STREAM_ARN, allowance=None, max_age=None, clock=clock
        )
        with pytest.raises(Exception, match="ConnectionError"):
            handler(event, Context(cold, 300))

    (note,) = store.documents.values()
    assert clock.time() > 1600
    assert note["since"] == 1000

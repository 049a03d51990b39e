from decimal import Decimal

import pytest

from stream_constructs.runtime import NotAStreamEvent, TransientError, each_window
from stream_constructs.testing import Faults, SimulatedClock, TableStream, deliver


def payments(*minutes):
    clock = SimulatedClock(1_800_000_000)
    table = TableStream(clock=clock)
    for amounts in minutes:
        for amount in amounts:
            table.put({"pk": str(len(table.changes)), "amount": amount})
        clock.sleep(60)
    return table.changes


def summing(closed, trouble=lambda change: None):
    @each_window(on_close=lambda window: closed.append((window.start[-9:], dict(window.state))))
    def handler(change, window):
        window.state["total"] = window.state.get("total", 0) + change.new["amount"]
        trouble(change)

    return handler


def test_state_is_carried_exactly_across_a_window_and_starts_anew():
    closed = []
    tenths = [Decimal("0.1")] * 3
    deliver(summing(closed), payments(tenths, [5]), tumbling_window=60, batch_size=2)
    assert closed == [("08:00:00Z", {"total": Decimal("0.3")}), ("08:01:00Z", {"total": 5})]


def test_neither_poison_nor_a_retry_nor_a_repeat_is_counted():
    closed, outages = [], [TransientError("busy")]

    def trouble(change):
        if change.new["amount"] == 100:
            raise ValueError("poison")
        if change.new["amount"] == 2 and outages:
            raise outages.pop()

    delivery = deliver(
        summing(closed, trouble),
        payments([1, 2, 100, 4]),
        tumbling_window=60,
        faults=Faults(repeat=0.3),
    )
    assert {state["total"] for _, state in closed} == {7}
    assert [change.new["amount"] for change in delivery.dead_letters] == [100]


def test_a_final_call_that_fails_is_parked_with_its_state(capsys):
    handler = each_window(on_close=lambda window: 1 / 0)(
        lambda change, w: w.state.update(seen="yes")
    )
    (failure,) = deliver(handler, payments([1]), tumbling_window=60).failure_records
    assert "yes" in failure["payload"]
    assert "ZeroDivisionError" in capsys.readouterr().out


def test_a_window_ends_early_when_its_state_is_too_big():
    early = []
    handler = each_window(on_close=lambda window: early.append(window.ended_early))(
        lambda change, window: window.state.update({change.keys["pk"]: "x" * 600_000})
    )
    deliver(handler, payments([1, 2, 3]), tumbling_window=60, batch_size=1)
    assert early == [True, False]


def test_a_consumer_without_a_window_is_named_as_the_cause():
    with pytest.raises(NotAStreamEvent, match="needs a consumer with a tumbling_window"):
        summing([])({"Records": []}, None)


@pytest.mark.parametrize("decorate", [each_window, each_window()], ids=["bare", "called"])
def test_on_close_may_be_left_out(decorate):
    counts = []

    @decorate
    def handler(change, window):
        window.state["count"] = window.state.get("count", 0) + 1
        counts.append(window.state["count"])

    delivery = deliver(handler, payments([1, 2], [3]), tumbling_window=60, batch_size=1)
    assert (counts, delivery.failure_records) == ([1, 2, 1], [])


def test_on_close_given_without_its_name_is_named_as_the_cause():
    def report(window): ...

    with pytest.raises(TypeError, match=r"write @each_window\(on_close=report\)"):
        each_window(report)

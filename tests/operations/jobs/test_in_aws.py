"""Jobs whose workers are Lambda invocations, which are killed, retried and duplicated."""

import json
import random
from types import SimpleNamespace

import pytest

from lambda_handlers.jobs import handler as worker
from stream_constructs.operations.deployed.consumer import Consumer
from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs import in_aws, patience
from stream_constructs.operations.jobs.executions import find_execution, running_executions
from stream_constructs.operations.jobs.job import Crew
from stream_constructs.operations.jobs.plan import Operation, Request
from stream_constructs.operations.jobs.reports import report_jobs
from stream_constructs.protocol.delivery_rules import DEFAULT_ALLOWANCE_SECONDS as ALLOWANCE
from stream_constructs.protocol.jobs import Task
from stream_constructs.protocol.manifest import Manifest
from stream_constructs.runtime import read_changes
from tests.operations.jobs import test_races as races
from tests.operations.jobs.machine import Machine
from tests.operations.jobs.test_failing_items import DENIED, deploy, foreign
from tests.operations.jobs.traffic import Traffic, keys_sent
from tests.operations.running import backfill
from tests.operations.world import TIMEOUT
from tests.support.faults import aws_error
from tests.upgrade.released import fill
from tests.upgrade.test_checkpoints import CHECKPOINTS, entries, pending, sent

REPAIR = {"operation": "verify", "repair": True, "wait": 0}
any_job = pytest.mark.parametrize("given", [{}, REPAIR], ids=["backfill", "repair"])


@pytest.fixture(autouse=True)
def small_crew(monkeypatch):
    monkeypatch.setattr(in_aws, "CREW", Crew(most_workers=3, rate_per_worker=50, invocations=3))


@pytest.fixture
def machine(world):
    return Machine(world)


def once(world, method, action, *, after=0):
    """Act just before the service gets a request."""
    seen = []

    def in_flight(name, request):
        if name == method:
            seen.append(request)
            if len(seen) > after:
                world.in_flight = lambda *_: None
                action(request)

    world.in_flight = in_flight


def steer(machine, **fields):
    (execution,) = running_executions(machine.operator())
    execution.steer(**fields)
    machine.world.sleep(20)


def kill_now_and_then(world, dice, most=8):
    kills = []

    def dies_at(call, method):
        odds = 0.1 if method in ("invoke", "batch_get_item") else 0.01
        return len(kills) < most and dice.random() < odds and not kills.append(method)

    world.dies_at = dies_at


@any_job
@pytest.mark.parametrize("seed", races.SEEDS[::2])
def test_the_sink_ends_equal_though_workers_are_killed_and_duplicated(world, machine, given, seed):
    dice, duplicates = random.Random(seed), []
    races.fall_behind(world, dice, races.run_backfill)

    def in_flight(method, request):
        if method == "invoke":
            if dice.random() < 0.3:
                world.source.delete({"pk": dice.choice(keys_sent(request))})
            # The request is on its way while a twin, or a step from long ago, does all it can.
            if len(duplicates) < 4 and dice.random() < 0.2:
                steps = [each for each in machine.events if each["task"] is Task.WORK]
                duplicates.append(dice.choice([steps[-1], dice.choice(steps)]))
                world.in_flight = lambda *_: None
                machine.run_once(duplicates[-1])
                world.in_flight = in_flight
        if method in ("invoke", "scan", "batch_get_item"):
            if dice.random() < 0.2:
                races.write(world, dice)
            world.catch_up(dice.randint(0, 3))

    world.in_flight = in_flight
    kill_now_and_then(world, dice)
    assert machine.execute(**given)["next"] == "done"
    races.assert_mirrored(world)
    assert entries(world) == []


@any_job
@pytest.mark.parametrize("seed", races.SEEDS[::6])
def test_and_with_real_threads(world, given, seed):
    dice, machine = random.Random(seed), Machine(world, threads=3)
    races.fall_behind(world, dice, races.run_backfill)
    kill_now_and_then(world, dice)
    with Traffic(world, dice, races.KEYS):
        assert machine.execute(**given)["next"] == "done"
    races.assert_mirrored(world)


def test_a_displaced_worker_that_dies_with_its_write_in_flight_revives_nothing(world, machine):
    world.fill(1)

    def overtake(call, method):
        if method != "invoke":
            return False
        world.dies_at = None
        world.source.delete({"pk": "item-0"})
        world.catch_up()
        machine.run_once(machine.events[-1])  # which finishes the task before that write lands
        return True

    world.dies_at = overtake
    machine.execute()
    assert not world.orphans
    assert world.target.items == {}


def test_a_task_that_is_repeated_after_the_end_changes_nothing(world, machine):
    world.fill(20)
    done = machine.execute(restart=True)
    assert [machine.run_once(each)["next"] for each in machine.events[1:]] == ["done"] * 4
    assert done["done"] == {"backfill": {"sent": 20, "filtered_out": 0, "parked": 0}}
    assert (len(sent(world)), entries(world)) == (20, [])


def test_a_checkpoint_of_the_released_command_is_resumed(world, machine):
    state = CHECKPOINTS["backfill"]
    world.sleep(state["time"] - world.clock.time() + 3600)
    fill(world.source, state["table"])
    world.bucket.update({key: body.encode() for key, body in state["bucket"].items()})
    machine.execute()
    rest = {item["pk"]["S"] for item in state["table"]} - set(state["sent"])
    in_hand = [*pending(state, "segment"), *pending(state, "leftover")]
    assert (sorted(sent(world)), entries(world)) == (sorted([*rest, *in_hand]), [])


@pytest.mark.parametrize("resume", [Machine.execute, lambda each: backfill(each.operator())])
def test_a_stopped_job_is_aborted_and_goes_on_anywhere_with_no_repeats(world, machine, resume):
    world.fill(90)
    once(world, "invoke", lambda _: steer(machine, stop=True), after=5)
    machine.execute(where="v = 1")
    assert list(machine.statuses.values()) == ["ABORTED"]
    assert report_jobs(machine.operator()).problems == [
        "a backfill was stopped. Run: stream-constructs backfill Shop/Orders --where 'v = 1'"
    ]
    stopped_at, began = len(sent(world)), world.clock.time()
    resume(machine)  # another scope, which leaves that one alone
    assert len(sent(world)) == stopped_at + 90
    machine.execute(where="v=1.0")
    assert 0 < stopped_at < 90
    assert (len(sent(world)), entries(world)) == (180, [])
    assert world.clock.time() - began < TIMEOUT


def test_the_rate_is_for_the_whole_job_and_can_be_changed(world, machine):
    world.fill(300)
    began = world.clock.time()
    machine.execute(rate=2)
    assert world.clock.time() - began == pytest.approx(150, rel=0.1)
    began = world.clock.time()
    once(world, "invoke", lambda _: steer(machine, rate=1000))
    machine.execute(rate=2)
    assert world.clock.time() - began < 30
    assert {each["state"]["cursor"]["worker"] for each in machine.events[-4:-1]} == {0, 1, 2}


@pytest.mark.parametrize("who", ["table", "lambda", "sink"])
def test_throttling_slows_the_whole_job(world, machine, who):
    world.fill(60)
    notes = []

    def refuse(_):
        code = "ProvisionedThroughputExceededException"
        raise aws_error("TooManyRequestsException" if who == "lambda" else code)

    if who == "sink":
        errors = [aws_error("ThrottlingException")] * 2
        deploy(world, foreign, lambda key: errors and errors.pop())
    else:
        once(world, "scan" if who == "table" else "invoke", refuse)
    machine.between_steps = lambda: notes.extend(report_jobs(machine.operator()).notes)
    machine.execute(rate=1000)
    assert "is running in AWS" in notes[0]
    assert "throttling" not in notes[0]
    assert "throttling has slowed it to 70" in notes[-1]


def test_a_hold_lasts_as_long_over_many_steps_and_is_spent_for_all_workers(world, machine):
    world.fill(40)
    deploy(world, foreign, lambda key: DENIED)
    began = world.clock.time()
    assert machine.execute()["done"]["backfill"]["parked"] == 40 == len(world.parked())
    assert ALLOWANCE <= world.clock.time() - began < 1.1 * ALLOWANCE
    assert sum(each["task"] is Task.WORK for each in machine.events) > 3


def test_a_round_that_outlasts_a_step_is_not_begun_again(new_world):
    world = new_world(BatchSize=1)
    world.fill(12)
    world.in_flight = lambda method, request: method == "invoke" and world.sleep(400)
    Machine(world).execute(limit=9)
    assert len(set(sent(world))) == 9 == len(sent(world))


def test_too_many_parked_fail_the_execution_and_free_the_lease(world, machine, monkeypatch):
    monkeypatch.setattr(patience, "MAX_PARKED", 5)
    world.fill(60)
    deploy(world, foreign, lambda key: DENIED)
    machine._manifest["allowance"] = 0
    assert "stopped after parking" in machine.execute()["cause"]
    assert "a backfill failed (stopped after" in report_jobs(machine.operator()).problems[0]
    deploy(world, foreign, lambda key: None)
    assert backfill(world.operator()).sent + len(world.parked()) == 60


def test_one_run_at_a_time_until_an_execution_is_found_to_have_ended(world, machine):
    world.fill(10)

    def compete(_):
        assert "is running a backfill" in machine.execute()["cause"]
        with pytest.raises(OperationError, match="the execution 0 is running a backfill"):
            backfill(machine.operator())
        request = Request(operation=Operation.BACKFILL)
        assert find_execution(machine.operator(), request).name == "0"
        with pytest.raises(OperationError, match="is running a backfill of all the items"):
            find_execution(machine.operator(), Request(operation=Operation.BACKFILL, limit=1))
        machine.statuses["arn:execution:0"] = "ABORTED"  # from the console
        machine.execute()

    once(world, "scan", compete)
    machine.execute()
    assert list(machine.statuses.values()) == ["ABORTED", "FAILED", "SUCCEEDED"]
    assert world.target.items == world.source.items


def test_a_scheduled_verify_reports_drift_and_gives_way_to_another(world, machine, capsys):
    world.fill(3)
    skipped = []
    once(world, "scan", lambda _: skipped.append(machine.execute("verify", wait=0, scheduled=True)))
    machine.execute("verify", wait=0, scheduled=True)
    assert (skipped[0]["next"], skipped[0]["done"]) == ("done", {})
    assert json.loads(capsys.readouterr().out)["Drift"] == 3
    assert report_jobs(machine.operator()).notes == [
        "the last whole verify found 3 drifted item(s)"
    ]
    assert not world.events


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"limt": 5}, "has 'limt'"),
        ({"operation": "restore"}, "one of backfill, verify, repair"),
        ({"operation": ["backfill"]}, "one of backfill, verify, repair"),
        ({"limit": "5"}, "is not a job: limit must be int"),
        ({"scheduled": True}, "only to a verify"),
        ({"limit": 0}, "limit must be at least 1"),
        ({"rate": -1}, "rate must be at least 1"),
        ({"repair": True}, "only to a verify"),
        ({"operation": "verify", "wait": -1}, "wait must be"),
        ({"where": "pk = 7"}, "that key is text"),
        ({"operation": "repair"}, "verify them again"),
    ],
)
def test_a_bad_input_sends_nothing(world, machine, given, message):
    world.fill(1)
    assert message in machine.execute(**given)["cause"]
    assert not world.events
    (note,) = report_jobs(machine.operator()).notes
    assert "the execution 0 failed 1 s ago" in note
    assert message in note
    world.sleep(25 * 3600)
    assert report_jobs(machine.operator()).notes == []


def test_another_state_machine_may_link_its_execution_to_a_job(world, machine):
    assert (
        machine.execute(AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID="arn:parent")["next"] == "done"
    )


def test_workers_stop_soon_after_their_execution_is_aborted_from_outside(world, machine):
    world.fill(300)
    once(world, "invoke", lambda _: machine.statuses.update({"arn:execution:0": "ABORTED"}))
    machine.execute(rate=1)
    assert len(sent(world)) < 30
    assert "a backfill was stopped" in report_jobs(machine.operator()).problems[0]


def test_a_scheduled_verify_gives_way_to_a_backfill(world, machine, capsys):
    world.fill(3)
    once(world, "scan", lambda _: machine.execute("verify", wait=0, scheduled=True))
    machine.execute()
    assert list(machine.statuses.values()) == ["SUCCEEDED"] * 2
    assert "Drift" not in capsys.readouterr().out


def test_and_to_a_pause(new_world):
    assert Machine(new_world(State="Disabled")).execute("verify", scheduled=True)["next"] == "done"


def test_and_to_its_relays(world, monkeypatch):
    relay = Manifest(path="Relay", is_relay=True, mapping="m", table="Test", bucket="b", queue="q")
    operator = world.operator(relay="Relay")
    mappings = {"uuid": operator.mapping, "m": {"State": "Disabled"}}
    monkeypatch.setattr(Consumer, "fetch_mapping", lambda self: mappings[self.manifest.mapping])
    monkeypatch.setattr(worker, "aws", operator.aws)
    event = {
        "task": "coordinate",
        "manifests": [operator.manifest.to_json(), relay.to_json()],
        "execution": "arn:execution:0",
        "input": {"operation": "verify", "scheduled": True},
        "state": {},
    }
    context = SimpleNamespace(get_remaining_time_in_millis=lambda: 900_000)
    assert worker.handler(event, context) == {"next": "done", "done": {}}


def test_a_repair_keeps_the_rate_that_its_verify_was_given_later(world, machine):
    world.fill(200)
    began = world.clock.time()
    once(world, "scan", lambda _: steer(machine, rate=1000))
    assert machine.execute(**REPAIR, rate=1)["done"]["repair"]["sent"] == 200
    assert world.clock.time() - began < 60


def test_a_stop_is_noticed_soon_while_a_verify_waits(world, machine):
    world.fill(1)
    assert machine.execute("verify", wait=120)["next"] == "done"
    waits = [each["state"]["seconds"] for each in machine.events if "seconds" in each["state"]]
    assert 0 < max(waits) <= 15


def test_status_gives_the_present_speed_and_what_the_job_last_said(world, machine):
    world.fill(900)
    notes = []

    def slow_down(_):
        steer(machine, rate=1)
        once(
            world, "invoke", lambda _: notes.extend(report_jobs(machine.operator()).notes), after=90
        )

    once(world, "invoke", slow_down, after=200)
    machine.execute(rate=40)
    assert " 1 a second (its rate is 1)" in notes[0]

    deploy(world, foreign, lambda key: DENIED)
    machine.between_steps = lambda: notes.extend(report_jobs(machine.operator()).notes)
    machine.execute(limit=20)
    assert any("ago: Items are failing" in each for each in notes)


def test_a_large_round_is_sent_side_by_side_and_confirmed_by_one_scan(new_world):
    world = new_world(invocations=4, BatchSize=10)
    world.near._items_per_scan = 1000
    world.fill(50)

    def overtake(request):
        world.source.delete({"pk": "item-7"}), world.source.put({"pk": "item-8", "v": 2})
        world.catch_up()

    once(world, "invoke", overtake)
    assert backfill(world.operator(), limit=100).sent == 50
    assert world.target.items == world.source.items
    assert sorted(len(read_changes(event)) for event in world.events) == [1, 2, 9, *[10] * 4]
    assert len(world.near.sent("scan")) == 2

"""The commands, beside a job that is running in AWS or has ended there."""

import json

import pytest
from click.testing import CliRunner

from stream_constructs.cli import main
from stream_constructs.operations.deployed import consumer as consumers
from stream_constructs.operations.jobs import executions
from stream_constructs.operations.jobs.plan import Operation, Request
from tests.operations.jobs.test_failing_items import DENIED, deploy, foreign
from tests.operations.jobs.test_in_aws import machine, once  # noqa: F401
from tests.support.faults import aws_error


@pytest.fixture
def run(machine, monkeypatch):  # noqa: F811
    monkeypatch.setattr(consumers, "find_consumer", lambda *_: machine.operator())

    def run(line, *, status=0, input=None):
        result = CliRunner().invoke(main, line, input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    run.machine = machine
    return run


def output_during(run, line, *, status=0, **given):
    outputs = []
    once(run.machine.world, "scan", lambda _: outputs.append(run(line, status=status)))
    run.machine.execute(**given)
    return outputs[0]


@pytest.mark.parametrize("is_listed", [True, False])
def test_the_same_command_attaches_even_with_restart(run, is_listed):
    run.machine.lists_them = is_listed
    assert "Attached" in output_during(run, "backfill Shop --restart --detach", restart=True)
    assert "job stop" in output_during(run, "backfill Shop --restart --detach", status=2)


def test_attaching_with_keep_going_ends_a_hold(world, run):
    world.fill(40)
    deploy(world, foreign, lambda key: DENIED)
    began = world.clock.time()
    once(world, "invoke", lambda _: run("backfill Shop --keep-going --detach"), after=30)
    assert run.machine.execute()["done"]["backfill"]["parked"] == 40
    assert world.clock.time() - began < 300


def test_a_repair_is_not_left_to_a_verify_that_will_not_do_it(run):
    line = "verify Shop --repair --yes --detach"
    assert "will repair nothing" in output_during(run, line, status=2, operation="verify")


def test_a_job_that_ended_unwatched_is_reported_and_not_begun_again(world, run):
    assert "has had no job" in run("job watch Shop", status=2)
    world.fill(3)
    run.machine.execute("verify", wait=0)
    assert run("job watch Shop --json", status=1)["verify"]["missing"] == 3
    assert "did no backfill" in run("job watch Shop --only backfill", status=2)
    run.machine.execute()
    world.sleep(600)
    assert "The backfill finished: 3 sent" in run("job watch Shop")
    asked = run("backfill Shop", input="n\n", status=1)
    assert "This is a new job; a backfill of all the items finished 10 minutes ago" in asked
    run.machine.execute(limit=0)
    assert "failed: limit must be at least 1" in run("job watch Shop", status=2)


def test_an_execution_that_is_too_new_to_be_described_is_waited_for(world, run, monkeypatch):
    run.machine.execute()
    errors, describe = [aws_error("ExecutionDoesNotExist")] * 2, executions.describe

    def late(*given):
        if errors:
            raise errors.pop()
        return describe(*given)

    monkeypatch.setattr(executions, "describe", late)
    monkeypatch.setattr(executions, "_SECONDS_BETWEEN_LOOKS", 0)
    request = Request(operation=Operation.BACKFILL)
    execution = executions.Execution(run.machine.operator(), "arn:execution:0", request)
    assert execution.wait().status == "SUCCEEDED"

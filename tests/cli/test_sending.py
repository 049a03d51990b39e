"""What `backfill`, `verify` and `invoke` say."""

import io
import json
from contextlib import redirect_stdout

import pytest
from click.testing import CliRunner

from stream_constructs import MirrorLayout, Replay
from stream_constructs.cli import main
from stream_constructs.operations.deployed import consumer as consumers
from stream_constructs.operations.jobs import verify as verifying
from stream_constructs.runtime import each_change
from tests.operations.conftest import new_world, world  # noqa: F401
from tests.operations.jobs.test_function_mirror import Store


@pytest.fixture
def run(world, monkeypatch):  # noqa: F811
    def run(line, *, status=0, input=None, **manifest):
        monkeypatch.setattr(consumers, "find_consumer", lambda *_: world.operator(**manifest))
        result = CliRunner().invoke(main, line, input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    run.world = world
    return run


@pytest.mark.parametrize("replay", list(Replay))
def test_a_backfill_of_an_undeclared_handler_warns_before_it_asks(run, replay):
    before, asked, _ = run("backfill Shop", status=1, input="n\n", replay=replay).partition("[y/N]")
    assert asked
    assert ("may repeat side effects" in before) is (replay is Replay.ASK)


@pytest.mark.parametrize("command", ["backfill Shop", "verify Shop --repair --wait 0"])
@pytest.mark.parametrize("flag", ["", "--keep-going"])
def test_a_hold_is_announced_with_its_cause(run, command, flag):
    @each_change
    def handler(change):
        raise ConnectionError("no route")

    run.world.fill(1)
    run.world.handler = handler
    output = run(f"{command} {flag} --yes --rate 1000000", status=1)
    assert "1 parked" in output
    assert ("(ConnectionError: no route)" in output) is not bool(flag)


def test_verify_says_what_it_could_not_judge(run):
    world = run.world  # noqa: F811
    world.meanwhile = lambda: world.source.put({"pk": "busy", "v": len(world.source.changes)})
    assert "1 not judged" in run("verify Shop --wait 0 --rate 1000000")
    assert run("verify Shop --wait 0 --rate 1000000 --json")["unjudged"] == 1


def test_verify_tells_of_its_wait_and_of_what_it_cannot_compare(run, monkeypatch):
    store = Store()
    store.layout = lambda: MirrorLayout(caveat="Only presence is compared.")
    run.world.mirror_through(store.handler, lag_seconds=175)
    monkeypatch.setattr(verifying, "recent_lag_seconds", lambda consumer: None)

    plan = run("verify Shop --dry-run")
    assert "Only presence" in plan
    assert "it waits 3 minutes more" in plan
    assert "Only presence" in run("verify Shop --wait 0 --json")["caveat"]


@pytest.mark.parametrize(
    ("options", "told"),
    [("\"pk = 'a'\"", True), ("\"pk = 'a'\" --limit 5", False), ('"v = 1"', False)],
)
def test_a_verify_by_key_tells_that_it_scans_the_whole_copy(run, options, told):
    run.world.mirror_through(Store().handler)
    run.world.fill(50)
    run.world.near.query = lambda **_: {"Items": []}
    plan = run(f"verify Shop --dry-run --wait 0 --rate 2 --where {options}")
    assert ("scans the whole copy" in plan) is told


def redirect_stdout_of(handler):
    """Keep the function's log out of the command's output, which shares this process."""

    def quiet(event, context):
        with redirect_stdout(io.StringIO()):
            return handler(event, context)

    return quiet


def test_invoke_shows_each_failures_message(run, tmp_path):
    @each_change
    def handler(change):
        if change.keys["pk"] != "b":
            raise ValueError(f"no address for {change.keys['pk']}\x1b[2J")

    run.world.handler = redirect_stdout_of(handler)
    records = [run.world.source.put({"pk": key, "n": n}).raw for n, key in enumerate("abca")]
    (tmp_path / "event.json").write_text(json.dumps({"Records": records}))
    line = f"invoke Shop {tmp_path}/event.json --yes"
    *_, first, second, third, summary = run(line, status=1).splitlines()
    assert first.endswith(r"ValueError: no address for a\x1b[2J")
    assert "no address for c" in second
    assert third.endswith("an earlier change to its item failed")
    assert summary == "1 of 4 succeeded."
    result = run(f"{line} --json", status=1)
    assert [each["position"] for each in result["failures"]] == [0, 2, 3]

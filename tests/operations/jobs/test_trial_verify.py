"""A verify of some items, or one that is cancelled, leaves what the last whole one found."""

import pytest

from stream_constructs.operations.errors import OperationError
from stream_constructs.operations.jobs.journal import WORK_PREFIX
from stream_constructs.operations.jobs.reports import report_jobs
from tests.operations.running import repair, verify

FOUND = "the last whole verify found 5 drifted item(s)"


@pytest.fixture
def drifted(world):
    world.fill(5)
    verify(world.operator())
    return world


def notes(world):
    return report_jobs(world.operator()).notes


@pytest.mark.parametrize("trial", [{"where": "v = 2"}, {"cancel": True}])
def test_the_drift_is_still_reported_and_repaired(drifted, trial):
    for _ in range(2):
        verify(drifted.operator(), **trial)
    assert notes(drifted) == [FOUND]
    assert repair(drifted.operator()).sent == 5
    assert drifted.target.items == drifted.source.items
    assert notes(drifted) == []


def test_a_trials_own_drift_is_reported_apart_until_it_is_repaired(drifted):
    verify(drifted.operator(), limit=2)
    assert notes(drifted) == [FOUND, "the last verify, of up to 2 items, found 2 drifted item(s)"]
    assert repair(drifted.operator(), limit=2).sent == 2
    assert notes(drifted) == [FOUND]


def test_a_trial_repair_does_not_bring_back_drift_that_was_repaired(drifted):
    repair(drifted.operator())
    verify(drifted.operator(), limit=2)
    repair(drifted.operator(), limit=2)
    assert notes(drifted) == []


def test_nor_does_a_whole_repair_bring_back_a_trials(drifted):
    verify(drifted.operator(), limit=2)
    repair(drifted.operator(), limit=2)
    repair(drifted.operator())
    assert notes(drifted) == []


@pytest.mark.parametrize("cancelled", [{}, {"limit": 2}])
def test_a_cancel_leaves_what_a_trial_found(drifted, cancelled):
    verify(drifted.operator(), limit=2)
    before = notes(drifted)
    verify(drifted.operator(), cancel=True, **cancelled)
    assert notes(drifted) == before
    assert repair(drifted.operator(), limit=2).sent == 2


def test_the_next_whole_verify_replaces_both(drifted):
    verify(drifted.operator(), limit=2)
    drifted.target.items.update(drifted.source.items)
    verify(drifted.operator())
    assert notes(drifted) == []
    assert not [key for key in drifted.bucket if key.startswith(WORK_PREFIX)]
    verify(drifted.operator(), limit=2)
    assert notes(drifted) == []


def test_a_trial_does_not_stand_in_for_a_whole_verify(world):
    world.fill(5)
    verify(world.operator(), limit=2)
    with pytest.raises(OperationError, match="verify them again"):
        repair(world.operator())


def test_what_was_kept_is_not_reported_as_a_stray_object(drifted):
    notices = []
    for options in {"where": "v = 2"}, {"cancel": True}, {"where": "v = 2"}:
        verify(drifted.operator(), notify=notices.append, **options)
    assert notices == []

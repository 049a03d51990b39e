"""Sixteen shards on the simulated clock of benchmarks/contention.py, which no load can slow."""

import pytest

from benchmarks.contention import Load, simulate


@pytest.mark.parametrize("groups", [1, 20])
def test_sixteen_shards_keep_up_cheaply(groups):
    outcome = simulate(Load(groups=groups, seconds=4))
    assert outcome.exact
    assert outcome.most_behind < 5
    assert outcome.write_units <= 3.5


@pytest.mark.parametrize("groups", [1, 20, 300])
def test_they_are_exact_though_functions_crash(groups):
    outcome = simulate(Load(groups=groups, rate=300, seconds=4, crash_chance=0.02, seed=groups))
    assert outcome.crashes > 10
    assert outcome.exact


def test_they_keep_up_with_one_hot_group_among_very_many():
    outcome = simulate(Load(groups=100_000, hot_share=0.1, seconds=4))
    assert outcome.exact
    assert outcome.most_behind < 2.5  # each second's changes are done with in about a second

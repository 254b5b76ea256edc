"""A quick, seeded part of `python -m benchmarks.faults`. Its plants are simulated."""

import numpy as np
import pytest

from benchmarks.faults.campaign import run, share

KINDS = [
    "all_stuck",
    "analyser_stuck",
    "calibration_step",
    "drop_to_zero",
    "fraction_assays",
    "idling",
    "new_ore_announced",
    "only_limits",
    "repeated_assays",
    "wild_limit",
    "zero_assays",
]


@pytest.fixture(scope="module")
def counts():
    return run(KINDS, ["circuit"], [2])


@pytest.mark.parametrize("kind", KINDS)
def test_a_good_grade_does_not_mislead(counts, kind):
    assert share([each for each in counts.episodes if each.kind == kind]) < 0.01


def test_it_is_good_again_within_six_assays(counts):
    assert np.mean([episode.recovery <= 6 for episode in counts.episodes]) > 0.9


def test_a_sound_plant_is_good(counts):
    assert counts.clean_runs[0].good_share >= 0.97

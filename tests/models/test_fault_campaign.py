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
    # A step of one standard deviation looks like the process, until an assay comes.
    episodes = [e for e in counts.episodes if (e.kind, e.size) != ("calibration_step", 1)]
    assert share([each for each in episodes if each.kind == kind]) < 0.01


def test_it_is_good_again_within_six_assays(counts):
    assert np.mean([episode.recovery <= 6 for episode in counts.episodes]) > 0.9


def test_a_sound_plant_is_good(counts):
    assert counts.clean_runs[0].good_share >= 0.97

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.core.periods import Held, Means, period_means, periods_touched, regrid


def held(times, values, lasts=1e9, qualities=None):
    times, numbers = np.array(times, float), np.array(values, float).reshape(-1, 1)
    marks = np.array(qualities or [2] * len(times), np.uint8).reshape(-1, 1)
    return Held(times, times + lasts, numbers, marks)


def mean_of_minute(samples, is_angle=False):
    return period_means(samples, np.array([60.0]), 60, [is_angle])


def test_a_mean_is_weighted_by_time():
    assert mean_of_minute(held([0, 45], [10, 30])).numbers[0, 0] == 15


def test_angles_are_averaged_as_angles():
    assert mean_of_minute(held([0, 30], [350, 20]), True).numbers[0, 0] == pytest.approx(5)


@pytest.mark.parametrize(("bad_from", "expected"), [(29, np.nan), (30, 7)])
def test_a_period_under_half_covered_is_missing(bad_from, expected):
    means = mean_of_minute(held([0, bad_from], [7, np.nan], qualities=[2, 0]))
    np.testing.assert_equal(means.numbers[0, 0], expected)


def test_a_period_has_the_worst_quality_of_its_values():
    assert mean_of_minute(held([0, 50], [1, 1], qualities=[2, 1])).qualities[0, 0] == 1


@pytest.mark.parametrize(("good_for", "mean", "quality"), [(59, 10, 2), (30, 10, 2), (15, 55, 1)])
def test_good_values_that_cover_half_a_period_can_stand_alone(good_for, mean, quality):
    samples = held([0, good_for], [10, 70], qualities=[2, 1])
    means = period_means(samples, np.array([60.0]), 60, [False], prefer_good=True)
    assert (means.numbers[0, 0], means.qualities[0, 0]) == (mean, quality)


def test_one_uncertain_mean_does_not_cost_a_longer_period():
    numbers, qualities = np.array([[1.0], [9], [3]]), np.array([[2], [1], [2]], np.uint8)
    minutes = Means(np.array([60.0, 120, 180]), numbers, qualities)
    assert regrid(minutes, 60, 180, [False]).good_numbers.tolist() == [[2]]
    assert regrid(minutes, 60, 30, [False]).qualities.ravel().tolist() == [2, 2, 1, 1, 2, 2]


def test_a_steady_value_stays_exact_and_a_wild_one_stays_in_its_period():
    samples = held([0, 60, 71.3, 97.7], [1e30, 0.1, 0.1, 0.1])
    assert period_means(samples, np.array([60.0, 120.0]), 60, [False]).numbers[1, 0] == 0.1


@given(
    st.dictionaries(st.integers(0, 99), st.none() | st.integers(-50, 50), min_size=1),
    st.integers(1, 30),
)
def test_means_match_a_count_second_by_second(samples, lasts):
    times = sorted(samples)
    values = [np.nan if samples[time] is None else samples[time] for time in times]
    seconds = np.full(140, np.nan)
    for time, value in zip(times, values, strict=True):
        seconds[time:] = np.nan
        seconds[time : time + lasts] = value
    given_values = held(times, values, lasts)
    ends = periods_touched(given_values.times, given_values.limits, 10)

    found = dict(
        zip(ends, period_means(given_values, ends, 10, [False]).numbers[:, 0], strict=True)
    )

    for end in range(10, 140, 10):
        known = seconds[end - 10 : end][~np.isnan(seconds[end - 10 : end])]
        expected = known.mean() if len(known) >= 5 else np.nan
        assert found.get(end, np.nan) == pytest.approx(expected, nan_ok=True)


def test_means_move_to_another_grid():
    minutes = Means.good(np.array([60.0, 120.0]), np.array([[1.0], [3.0]]))
    assert regrid(minutes, 60, 120, [False]).numbers.tolist() == [[2]]
    assert regrid(minutes, 60, 30, [False]).numbers.ravel().tolist() == [1, 1, 3, 3]

import numpy as np
import pytest

from app.tables.grid import table_means
from app.tables.history import Series

NAN = np.nan


def means_of(times, values, period=60, hold=0, angle=False):
    series = Series(np.array(times, float), np.array(values, float), {})
    means = table_means([series], period, [hold], [angle])
    return dict(zip(means.ends.tolist(), means.numbers[:, 0].tolist(), strict=True))


def test_a_lone_row_stands_for_the_period_that_it_falls_in():
    assert means_of([60, 120, 180], [1, 3, 5]) == {60: 1, 120: 3, 180: 5}
    assert means_of([7, 119, 150, 290], [1, 3, 5, 9]) == {60: 1, 120: 3, 180: 5, 240: 5, 300: 9}


def test_two_rows_that_uneven_times_put_into_one_period_count_equally():
    assert means_of([60, 130, 180, 240, 300], [1, 3, 5, 7, 9])[180] == 4


def test_frequent_readings_are_averaged_by_time():
    assert means_of([0.5, 30, 60, 75, 120], [3, 3, 5, 9, 1], hold=600) == {60: 3, 120: 8}
    assert means_of([60, 90, 120], [350, 20, 0], angle=True)[120] == pytest.approx(5)


def test_a_burst_among_lone_rows_counts_for_as_long_as_it_lasted():
    minutes = [*range(60, 1260, 60)]
    times, values = [*minutes, *range(1254, 1260), 1320], [0] * 20 + [100] * 6 + [7]
    means = means_of(times, values, hold=600)
    assert (means[1200], means[1260], means[1320]) == (0, pytest.approx(10), 7)


def test_rows_with_the_same_time_are_averaged():
    means = means_of([60, 60, 60, 120, 120, 180], [1, NAN, 3, NAN, NAN, 0.1])
    assert means == pytest.approx({60: 2, 120: NAN, 180: 0.1}, nan_ok=True)


def test_a_long_series_is_averaged_alike_throughout():
    times = np.arange(120_001) * 15.0
    means = means_of(times, np.arange(120_001) % 4)
    assert list(means.values())[1:] == [1.5] * 30_000


def test_a_value_holds_forward_only_and_a_state_ends_it():
    means = means_of([60, 120, 180, 1200, 1260, 1500], [1, 2, 3, 4, NAN, 5], hold=150)
    assert {end: mean for end, mean in means.items() if mean == mean} == {
        **{60: 1, 120: 2, 180: 3, 240: 3, 300: 3, 1200: 4, 1500: 5}
    }

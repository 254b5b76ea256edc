import numpy as np
import pytest

from app.tables.grid import table_means
from app.tables.history import Series

NAN = np.nan


def means_of(times, values, period=60, hold=0, angle=False):
    series = Series(np.array(times, float), np.array(values, float), {})
    means = table_means([series], period, [hold], [angle])
    return dict(zip(means.ends.tolist(), means.numbers[:, 0].tolist(), strict=True))


def test_a_row_counts_in_the_period_that_it_ends():
    assert means_of([30, 60, 90, 120], [1, 3, 5, 9]) == {60: 2, 120: 7}
    assert means_of([30, 60], [350, 20], angle=True) == {60: pytest.approx(5)}


def test_a_value_holds_forward_only_and_a_state_ends_it():
    means = means_of([60, 120, 180, 1200, 1260, 1500], [1, 2, 3, 4, NAN, 5], hold=150)
    assert {end: mean for end, mean in means.items() if mean == mean} == {
        **{60: 1, 120: 2, 180: 3, 240: 3, 300: 3, 1200: 4, 1500: 5}
    }

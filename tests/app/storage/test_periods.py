import numpy as np
import pytest

from app.core.periods import Means
from app.core.tags import Tag
from app.storage import periods, trends
from app.storage.periods import Layouts

A, B, C = (Tag(f"cell.{name}", "camera", "") for name in "abc")
DAY = 86400.0
START = 20_000 * DAY


def store(database, tags, ends, numbers, period=60.0, batch=0, arrived_at=None):
    (layout,) = Layouts(database, tags, period).all
    means = Means.good(np.array(ends, float), np.array(numbers, float).reshape(len(ends), -1))
    with database.writing() as connection:
        periods.add(connection, [(layout, means)], batch, arrived_at)
        trends.summarise_again(connection, layout, means.ends)
    return layout


def read(database, tags, period=60.0, **options):
    with database.reading() as connection:
        return periods.read(connection, tags, period, (0.0, 1e6), **options).numbers.tolist()


def test_means_come_back_exactly(database):
    store(database, [A, B], [60, 120], [[0.1 + 0.2, np.nan], [-1e-300, 3e38]])
    np.testing.assert_equal(read(database, [B, A]), [[np.nan, 0.1 + 0.2], [3e38, -1e-300]])


def test_history_outlives_a_change_of_tags_and_of_period(database):
    store(database, [A, B], [60, 120], [[1, 10], [3, 30]])
    store(database, [C, A], [240], [[7, 5]], period=120.0)
    np.testing.assert_equal(read(database, [A, C], period=120.0), [[2, np.nan], [5, 7]])


def test_a_late_value_counts_only_from_its_arrival(database):
    store(database, [A], [60], [1])
    store(database, [A], [60], [2], arrived_at=500.0)
    assert read(database, [A], known_at=499.0) == [[1]]
    assert read(database, [A], known_at=500.0) == [[2]]
    with database.reading() as connection:
        ((at, late),) = periods.read_late(connection, [A], 60.0, (0.0, 1e6))
    assert (at, late.numbers.tolist()) == (500.0, [[2]])


def test_inputs_share_rows_and_keep_their_history_when_one_is_added(database):
    inputs = [Tag(f"input{number}", "input", "") for number in range(30)]
    for end, tags in ((60.0, inputs[1:]), (120.0, inputs)):
        layouts = Layouts(database, tags, 60.0)
        values = [
            Means.good(np.array([end]), np.array([[end + inputs.index(tag)]])) for tag in tags
        ]
        blocks = layouts.arrange(zip(([tag.name] for tag in tags), values, strict=True))
        assert len(blocks) == 2
        with database.writing() as connection:
            periods.add(connection, blocks, 0)
    np.testing.assert_equal(read(database, inputs[::24]), [[np.nan, 84], [120, 144]])


def summarise(database, layout, now):
    with database.writing() as connection:
        while trends.summarise_next(connection, layout, now):
            pass


@pytest.mark.parametrize("days", [0.1, 3, 40])
def test_a_trend_keeps_its_peaks_and_gaps(database, days):
    ends = START + 60 * np.arange(1, days * 1440)
    values = np.random.default_rng(1).normal(size=len(ends))
    values[[len(ends) // 7, -2]] = 50, -60
    stopped = (ends > ends[len(ends) // 2]) & (ends < ends[len(ends) * 3 // 4])
    summarise(database, store(database, [A], ends[~stopped], values[~stopped]), ends[-1])

    with database.reading() as connection:
        trend = trends.trend(connection, A, START, ends[-1], 100)

    assert 50 < len(trend.ends) <= 100
    assert np.all(np.diff(trend.ends) > 0)
    assert (np.nanmax(trend.numbers), np.nanmin(trend.numbers)) == (50, -60)
    before_restart = trend.ends < ends[stopped][-1]
    assert np.isnan(trend.numbers[before_restart][-1, 0])


def test_a_late_peak_reaches_the_long_trend(database):
    ends = START + 60 * np.arange(1, 1440)
    summarise(database, store(database, [A], ends, np.ones(len(ends))), ends[-1])
    store(database, [A], [ends[100]], [9], arrived_at=ends[-1])
    with database.reading() as connection:
        assert trends.trend(connection, A, START - 300 * DAY, ends[-1], 500).numbers.max() == 9


def test_a_trend_that_stops_short_of_the_present_ends_in_a_gap(database):
    ends = START + 60 * np.arange(1, 500)
    store(database, [A], ends, np.ones(len(ends)))
    with database.reading() as connection:
        for due, last in ((ends[-1] - 5, 1), (ends[-1] + 5, np.nan)):
            trend = trends.trend(connection, A, START, START + DAY, 100, due)
            assert len(trend.ends) <= 100
            np.testing.assert_equal(trend.numbers[-1, 0], last)

import numpy as np
import pytest

from app.tools.simulator.cell import Cell

HOURS = np.arange(-500.0, 500.0, 2)


def test_the_same_seed_gives_the_same_plant_in_any_order():
    whole, backward = Cell(3).at(HOURS), Cell(3).at(HOURS[::-1])
    np.testing.assert_allclose(whole.grade, backward.grade[::-1])
    assert Cell(3).at(HOURS[7]).froth().d32 == pytest.approx(whole.d32[7])
    assert Cell(3).assays(HOURS[7])["grade"] == Cell(3).assays(HOURS)["grade"][7]
    assert not np.allclose(whole.grade, Cell(4).at(HOURS).grade)


@pytest.mark.parametrize("start", [0, 1e6])
def test_it_stays_a_plausible_copper_cell(start):
    state = Cell().at(start + HOURS)
    feed, tail, grade = state.feed_grade, state.tail_grade, state.grade
    recovery = grade * (feed - tail) / (feed * (grade - tail))
    assert 16 < grade.min() < grade.max() < 30
    assert 0.7 < recovery.min() < recovery.max() < 0.97
    assert 0 < state.loading.min() < state.loading.max() <= 1


def test_the_froth_tells_more_than_the_instruments_but_not_everything():
    cell = Cell()
    state, assays = cell.at(HOURS), cell.assays(HOURS)["grade"]

    def error(columns):
        terms = np.column_stack([np.ones(len(HOURS)), *np.log(columns)])
        return np.std(state.grade - terms @ np.linalg.lstsq(terms, state.grade)[0])

    by_froth = error([state.d32, state.speed, state.burst_rate, state.loading, *state.colour.T])
    assert 0.1 < by_froth < error(list(state.process_values.values())) / 2
    assert np.std(assays - state.grade) == pytest.approx(0.29, abs=0.04)

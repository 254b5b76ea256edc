import numpy as np
import pandas as pd
import pytest

from app.tools.backtest.scores import score, verdict
from app.tools.backtest.walk import walk


def irregular(plant):
    steps = np.random.default_rng(1).exponential(3600, len(plant)).round() + 1
    return plant.assign(time=plant["time"][0] + pd.to_timedelta(steps.cumsum(), "s"))


def jittered(plant):
    jitter = np.random.default_rng(1).integers(-20, 20, len(plant))
    return plant.assign(time=plant["time"] + pd.to_timedelta(jitter, "s"))


def half_past(plant):
    return plant.assign(time=plant["time"] + pd.Timedelta("30min"))


def with_gaps(plant):
    return plant.drop([*range(40, 60), 90, 91, 130]).reset_index(drop=True)


TIMINGS = [lambda plant: plant, irregular, jittered, half_past, with_gaps]


@pytest.mark.parametrize("timing", TIMINGS)
def test_row_t_has_the_assays_up_to_t_less_the_delay(plant, scenario, timing):
    plant = timing(plant)
    found = scenario(plant, model="last-assay")
    newest = np.searchsorted(found.times, found.times - 7200, side="right") - 1
    expected = np.where(newest >= 0, plant["grade"].to_numpy()[newest], np.nan)
    walked = walk(found)
    np.testing.assert_array_equal(walked.last_assay, expected)
    assert (np.isnan(walked.predicted) == (newest < 0)).all()


@pytest.mark.parametrize("timing", TIMINGS[1:4])
def test_row_t_has_its_own_inputs(plant, scenario, timing):
    found = scenario(timing(plant)[:70], warm_up=40)
    assert score(found, walk(found)).ratio < 0.4


@pytest.mark.parametrize("timing", TIMINGS[:3])
def test_nothing_later_changes_a_row(plant, scenario, timing):
    plant = timing(plant)[:60]
    before = walk(scenario(plant, model="bspls"))
    for row in np.random.default_rng(2).integers(30, 58, 2):
        altered, now = plant.copy(), plant["time"][row]
        altered.loc[altered["time"] > now, ["air", "level"]] *= -3
        altered.loc[altered["time"] > now - pd.Timedelta("2h"), "grade"] += 1.11
        after = walk(scenario(altered, model="bspls"))
        for name in ("predicted", "lower", "upper"):
            np.testing.assert_array_equal(
                getattr(before, name)[: row + 1], getattr(after, name)[: row + 1]
            )
        assert before.predicted[-1] != after.predicted[-1]


def test_order_layout_and_repeated_rows_change_no_estimate(plant, scenario):
    plant = plant[:80]
    plain = walk(scenario(plant, model="bspls")).predicted
    for same in (plant.sample(frac=1, random_state=0), plant.melt("time", var_name="tag")):
        np.testing.assert_array_equal(walk(scenario(same, model="bspls")).predicted, plain)
    twice = scenario(pd.concat([plant, plant]), model="bspls")
    np.testing.assert_array_equal(walk(twice).predicted, np.repeat(plain, 2))
    assert np.isfinite(twice.actual).sum() == 80


def test_without_times_a_row_is_a_period(plant, scenario):
    found = scenario(plant, time=None, delay=3, model="last-assay")
    assert found.parts.unused == {"time": "it holds no numbers"}
    np.testing.assert_array_equal(walk(found).last_assay[3:], plant["grade"][:-3])


def test_a_table_of_assays_alone_is_enough(plant, scenario):
    found = scenario(plant[["time", "grade"]][:60])
    assert np.isfinite(walk(found).predicted[2:]).all()


def test_a_limit_is_sent_but_not_scored(plant, scenario):
    plant["grade"] = plant["grade"].astype(str).where(plant.index != 5, "<15")
    found = scenario(plant)
    assert (found.assays[5].qualifier, found.assays[5].value) == ("<", 15)
    assert np.flatnonzero(np.isnan(found.actual)).tolist() == [5]


@pytest.mark.parametrize(
    ("count", "size", "kind"),
    [
        (400, 0.6, "better"),
        (400, 1.0, "same"),
        (40, 0.93, "same"),
        (400, 1.4, "worse"),
        (20, 0.1, "unknown"),
    ],
)
def test_a_verdict_needs_evidence(count, size, kind):
    own, held = (
        errors / errors.std() for errors in np.random.default_rng(0).normal(size=(2, count))
    )
    found = verdict(size * own, held, size)
    assert found.kind == kind
    assert found.headline.startswith("No better than the last assay") == (kind in ("same", "worse"))


def test_skipping_rows_without_an_assay_changes_no_score(plant, scenario, monkeypatch):
    monkeypatch.setattr("app.tools.backtest.walk._TREND_SAMPLES", 10)
    monkeypatch.setattr("app.tools.backtest.walk._WEIGHT_SAMPLES", 10)
    found = scenario(plant.assign(grade=plant["grade"].where(plant.index % 5 == 0)))
    some, every = walk(found, every_row=False), walk(found)
    assert np.isnan(some.predicted).sum() > 100
    assert score(found, some).model == score(found, every).model


def test_a_wide_table_is_not_taken_for_a_long_one(plant, scenario):
    found = scenario(plant.assign(name="cell 1", value=plant["air"], status="Bad"))
    assert np.isfinite(found.means.numbers).all()


def test_the_largest_float_is_a_bad_value(plant, scenario):
    plant.loc[7, ["air", "grade"]] = 3.4028235e38
    found = scenario(plant)
    assert np.isnan([found.actual[7], found.means.numbers[7, 0]]).all()
    assert list(found.cleaned.states) == ["air", "grade"]


def test_rows_exported_twice_accuse_no_column(plant, scenario):
    assert not scenario(pd.concat([plant, plant])[["time", "air", "grade"]]).parts.delayed

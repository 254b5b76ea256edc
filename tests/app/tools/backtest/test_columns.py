import numpy as np
import pandas as pd
import pytest

from app.tables.reader import read_file, read_table
from app.tools.backtest.preparation import prepare
from app.tools.backtest.request import Request

LAB = ["grade", "iron"]


def sparse(plant):
    plant.loc[plant.index % 4 > 0, LAB] = np.nan


def held(plant):
    sparse(plant)
    plant[LAB] = plant[LAB].ffill()


def interpolated(plant):
    sparse(plant)
    plant[LAB] = plant[LAB].interpolate()


def few_missing(plant):
    plant.loc[[20, 50, 51, 90, 140, 170], LAB] = np.nan


def few_repeats(plant):
    for row in range(10, 200, 15):
        plant.loc[row, LAB] = plant.loc[row - 1, LAB]


def slower(plant):
    held(plant)
    plant["iron"] = plant["iron"].where(plant.index % 12 == 0).ffill()


@pytest.mark.parametrize("rhythm", [sparse, held, interpolated, few_missing, few_repeats, slower])
def test_a_column_of_the_same_sample_comes_as_late_as_the_target(plant, prepared, rhythm):
    plant["iron"] = (70 - 1.7 * plant["grade"]).round(2)
    rhythm(plant)
    found = prepared(plant)
    assert list(found.roles.delayed) == ["iron"]
    assert found.spec.columns == ("air", "level", "idle")
    delays = {(assay.tag, assay.at - assay.sampled_at) for assay in found.assays}
    assert delays == {("iron", 7200), ("grade", 7200)}

    vouched_for = prepared(plant, live=("IRON",))
    assert "iron" in vouched_for.spec.columns
    assert list(vouched_for.roles.kept_live) == ["iron"]


@pytest.mark.parametrize("rhythm", [held, interpolated])
def test_only_real_assays_are_sent_and_scored(plant, prepared, rhythm):
    plant["iron"] = 70 - plant["grade"]
    rhythm(plant)
    found = prepared(plant, exclude=("iron",))
    assert np.flatnonzero(~np.isnan(found.actual)).tolist() == [*range(0, 200, 4)]
    assert len(found.assays) == 50
    assert {**found.cleaning.repeated, **found.cleaning.interpolated} == {"grade": 150}


@pytest.mark.parametrize("frozen", [True, False])
def test_outages_of_the_whole_historian_accuse_no_column(plant, prepared, frozen):
    measured = plant.columns[1:]
    for start in range(10, 200, 25):
        plant.loc[start : start + 3, measured] = np.nan
    assert not prepared(plant.ffill() if frozen else plant).roles.delayed


def test_a_good_analyser_and_a_set_point_stay_live(plant, prepared):
    plant["analyser"] = plant["grade"] + 0.05 * plant["idle"]
    plant["set_point"] = plant["air"].where(plant.index % 7 == 0).ffill()
    plant["grade"] = plant["grade"].round(0)
    assert not prepared(plant).roles.delayed
    assert list(prepared(plant, late=("analyser",)).roles.delayed) == ["analyser"]


def test_rows_exported_twice_accuse_no_column(plant, prepared):
    assert not prepared(pd.concat([plant, plant])[["time", "air", "grade"]]).roles.delayed


def test_real_plants(data):
    def load(name, **asked):
        table = read_table(read_file(data / "plant" / name), name)
        return prepare(table, Request(**asked))

    iron = load("iron_flotation.csv", target="% Silica Concentrate", time="date", delay=7200)
    assert list(iron.roles.delayed) == ["% Iron Concentrate"]
    assert np.isnan(iron.actual).sum() == 273
    butane = load("debutanizer.txt", target="y", delay=8)
    assert len(butane.spec.columns) == 7
    assert not np.isnan(butane.actual).any()

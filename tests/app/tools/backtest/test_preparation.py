import numpy as np


def test_a_limit_is_sent_but_not_scored(plant, prepared):
    plant["grade"] = plant["grade"].astype(str).where(plant.index != 5, "<15")
    found = prepared(plant)
    assert (found.assays[5].qualifier, found.assays[5].value) == ("<", 15)
    assert np.flatnonzero(np.isnan(found.actual)).tolist() == [5]


def test_a_wide_table_is_not_taken_for_a_long_one(plant, prepared):
    found = prepared(plant.assign(name="cell 1", value=plant["air"], status="Bad"))
    assert np.isfinite(found.means.numbers).all()


def test_the_largest_float_is_a_bad_value(plant, prepared):
    plant.loc[7, ["air", "grade"]] = 3.4028235e38
    found = prepared(plant)
    assert np.isnan([found.actual[7], found.means.numbers[7, 0]]).all()
    assert list(found.cleaning.states) == ["air", "grade"]

"""The `matte` preset in the engine, on the simulated furnace."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from app.tools.simulator.smelter import Smelter
from benchmarks.support.circuits import PERIOD, example_specs, figures, walk
from common.quality import Quality
from models.events import Periods
from models.members.base import Impossible
from models.members.equilibrium import MatteEquilibrium
from models.physics.chemistry import Activities
from models.physics.equilibrium import solve
from models.physics.furnace import Feed, Furnace
from models.sensor import SoftSensor
from models.spec import SensorSpec

FURNACE = Furnace(
    feeds=(Feed(rate=1.0, cu=30, fe=28, s=32, sio2="silica"),),
    oxygen="oxygen",
    temperature="heat",
)
SAMPLES = 100


def furnace_rows(efficiency):
    """Columns of silica, oxygen and heat, and the grades that they give."""
    X = np.column_stack([np.full(20, 16), np.linspace(190, 230, 20), np.full(20, 1300)])
    charges = (FURNACE.charge(dict(zip(FURNACE.tags, row, strict=True))) for row in X)
    return X, np.array([solve(charge, Activities(), efficiency).grade for charge in charges])


def test_the_oxygen_efficiency_is_calibrated_despite_wrong_assays():
    X, y = furnace_rows(0.87)
    wrong = y.copy()
    wrong[[3, 9, 15]] = 6.2, 85, y[15] + 8
    member = MatteEquilibrium(FURNACE).fit(X, wrong)
    assert member.readouts(X)["oxygen_efficiency"] == pytest.approx(0.87)
    assert member.predict(X) == pytest.approx(y)
    assert member.caution(X) == ""
    fixed = MatteEquilibrium(replace(FURNACE, oxygen_efficiency=0.95)).fit(X, y)
    assert fixed.predict(X) == pytest.approx(furnace_rows(0.95)[1])


@pytest.mark.parametrize(
    ("row", "doubt"),
    [((1, 220, 1200), "magnetite"), ((30, 130, 1300), "Fe/SiO2"), ((16, 200, 1400), "1400 °C")],
)
def test_a_slag_that_the_model_does_not_describe_is_doubted(row, doubt):
    member = MatteEquilibrium(FURNACE).fit(*furnace_rows(0.87))
    assert doubt in member.caution(np.array([row], float))


def test_a_blast_in_the_wrong_unit_is_never_calibrated_away():
    X, y = furnace_rows(0.87)
    halved = X * (1, 0.5, 1)
    assert "check the units" in MatteEquilibrium(FURNACE).fit(halved, y).caution(halved)
    for factor in (1e-3, 60):
        with pytest.raises(Impossible, match="units"):
            MatteEquilibrium(FURNACE).fit(X * (1, factor, 1), y).predict(X * (1, factor, 1))


def test_without_a_furnace_the_member_says_what_it_needs():
    sensor = SoftSensor(SensorSpec("grade", 60, ("air",), model="matte"))
    reasons = {member.name: member.reason for member in sensor.summary().members}
    assert "smelter section" in reasons["equilibrium"]


@pytest.fixture(scope="module")
def walked():
    return walk(example_specs("smelter.toml")["matte_grade"], Smelter(7), SAMPLES, 1)


def after(sensor, periods, since=0, **factors):
    """The estimate once some readings have been scaled for so many more periods."""
    ends = SAMPLES * 3600 + PERIOD * np.arange(since + 1, since + periods + 1)
    readings = Smelter(7).readings((ends - PERIOD / 2) / 3600)
    means = np.column_stack([readings[tag] * factors.get(tag, 1) for tag in sensor.spec.columns])
    sensor.apply_now(Periods(ends[-1], ends, means))
    return sensor.estimate(ends[-1])


def test_matte_beats_the_last_assay(walked):
    scored, sensor = walked
    rmse, held, coverage = figures(scored[40:])
    assert rmse < 0.7 * held
    assert coverage > 0.75
    estimate = sensor.estimate(SAMPLES * 3600)
    assert (estimate.quality, estimate.reason) == (Quality.GOOD, "")
    assert estimate.members.keys() >= {"equilibrium", "fuzzy"}
    assert 60 < estimate.readouts["matte_rate"] < 100


@pytest.mark.parametrize(
    ("factors", "reason"),
    [({"oxygen": 0, "air": 0}, "too little oxygen"), ({"oxygen": 2}, "too much oxygen")],
)
def test_without_two_liquids_there_is_a_reason_and_no_number(walked, factors, reason):
    sensor = copy.deepcopy(walked[1])
    upset = after(sensor, 9, **factors)
    assert (upset.quality, upset.value, upset.readouts) == (Quality.BAD, None, {})
    assert reason in upset.reason
    assert after(sensor, 9, since=9).value == pytest.approx(walked[0][-1].actual, abs=6)


def test_a_lost_meter_is_never_good(walked):
    estimate = walked[1].estimate(SAMPLES * 3600, frozenset({"oxygen"}))
    assert estimate.quality == Quality.UNCERTAIN
    assert "oxygen" in estimate.reason
    assert "equilibrium" not in estimate.weights

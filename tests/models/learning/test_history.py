"""History that reaches a new sensor in bursts, in any order."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from common.quality import Quality
from tests.support.sensors import DAY, MINUTE, Rig, time_of

SAMPLES = list(range(40, 6000, 60))


def loaded(order, *, samples=SAMPLES, slow_fits=False, chunk=6000):
    """A sensor that was started at minute 6000, and was then sent its past."""
    rig = Rig(lab_delay=20 * MINUTE)
    rig.minute = 5999
    rig.wait(1)
    noise = dict(zip(SAMPLES, 0.05 * rig.random.normal(size=len(SAMPLES)), strict=True))
    events = {
        "inputs": [
            rig.periods(i, min(i + chunk, 6000) - 1, rig.now) for i in range(0, 6000, chunk)
        ],
        "assays": [rig.assay(minute, rig.truth(minute) + noise[minute]) for minute in samples],
    }
    statuses = {}
    for event in (event for kind in order for event in events[kind]):
        if slow_fits:
            outcomes = rig.sensor.apply(with_recall(rig, event, order))
        else:
            outcomes = rig.sensor.apply_now(with_recall(rig, event, order))
        statuses |= {outcome.id: outcome.status for outcome in outcomes}
    while job := rig.sensor.fit_job:
        rig.sensor.adopt(job.run(), rig.now)
    assert list(statuses.values()) == ["used"] * len(samples)
    return rig


def with_recall(rig, event, order):
    span = hasattr(event, "tag") and order[0] == "inputs" and rig.sensor.span_to_recall(event)
    if not span:
        return event
    first, last = (round((time - time_of(0)) / MINUTE) for time in span)
    return replace(event, recalled=rig.periods(max(first + 1, 0), last))


def predictions(rig):
    return [scored.predicted for scored in rig.sensor.summary().recent]


@pytest.fixture(scope="module")
def lived():
    """The same assays, as the lab would have reported them."""
    rig = Rig(lab_delay=20 * MINUTE)
    noise = 0.05 * rig.random.normal(size=len(SAMPLES))
    rig.sensor.apply_now(rig.periods(0, 0))
    for minute, error in zip(SAMPLES, noise, strict=True):
        rig.post(value=rig.truth(minute) + error)
    return rig


@pytest.mark.parametrize("slow_fits", [False, True])
@pytest.mark.parametrize("order", [("inputs", "assays"), ("assays", "inputs")])
def test_a_burst_is_judged_as_if_it_had_come_at_the_labs_pace(lived, order, slow_fits):
    rig = loaded(order, slow_fits=slow_fits)
    assert rig.estimate().quality == Quality.GOOD
    assert predictions(rig) == approx(predictions(lived))
    assert rig.estimate().value == approx(lived.estimate().value)


def test_late_inputs_in_small_batches_give_the_same_sensor(lived):
    assert predictions(loaded(("assays", "inputs"), chunk=3)) == approx(predictions(lived))


@pytest.mark.parametrize("slow_fits", [False, True])
@pytest.mark.parametrize(
    "samples", [SAMPLES[::-1], np.random.default_rng(0).permutation(SAMPLES).tolist()]
)
def test_history_out_of_order_still_trains_and_is_scored_fairly(samples, slow_fits):
    rig = loaded(("inputs", "assays"), samples=samples, slow_fits=slow_fits)
    summary = rig.sensor.summary()
    assert rig.estimate().quality == Quality.GOOD
    assert abs(rig.error()) < 0.2
    assert summary.assays_used == len(SAMPLES)
    # The first predictions had no model yet; a sensor that had peeked would not show it.
    assert abs(summary.recent[0].predicted - summary.recent[0].last_assay) < 1e-9


def test_inputs_loaded_one_after_another_are_all_learned():
    rig = Rig()
    rig.minute = 3000
    for minute in range(40, 3000, 60):
        rig.sensor.apply_now(rig.assay(minute))
    for column in (3, 2, 1, 0):
        periods = rig.periods(0, 3000)
        periods.means[:, np.arange(4) != column] = np.nan
        rig.sensor.apply_now(periods)
    assert rig.estimate().quality == Quality.GOOD
    assert abs(rig.error()) < 0.2


def test_stale_history_does_not_make_a_good_estimate():
    rig = Rig()
    rig.wait(4000)
    for minute in range(40, 3000, 60):
        rig.sensor.apply_now(rig.assay(minute))
    assert rig.sensor.summary().assays_scored >= 30
    assert "overdue" in rig.estimate().reason


def test_a_gap_of_days(rig):
    rig.wait(int(5 * DAY / MINUTE), inputs=False)
    rig.wait(5)
    assert "overdue" in rig.estimate().reason
    assert abs(rig.error()) < 0.3
    assert rig.post()[0].status == "used"
    assert rig.estimate().quality == Quality.GOOD

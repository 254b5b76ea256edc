"""Drives the live engine through a scenario, and keeps what it said at each row."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from app.tools.backtest.driver import Driver
from app.tools.backtest.scenario import Scenario
from common.arrays import Floats
from models.results import Status, Summary

_WEIGHT_SAMPLES = 600
_TREND_SAMPLES = 4000


@dataclass(frozen=True)
class Walk:
    """Arrays are by row, and NaN until the first assay arrives."""

    predicted: Floats
    lower: Floats
    upper: Floats
    last_assay: Floats
    quality: NDArray[np.int8]
    weights: dict[int, dict[str, float]]  # at evenly spaced rows
    members: dict[int, dict[str, float]]  # each member's value at the rows that have an assay
    statuses: Counter[Status]  # of the target's assays, in the end
    summary: Summary


def walk(
    scenario: Scenario, advance: Callable[[], None] = lambda: None, *, every_row: bool = True
) -> Walk:
    """Row t is predicted from the inputs up to t and the assays received by t.

    Asking for an estimate changes nothing. So without `every_row` the scores are the same, though
    of the rows that have no assay only enough for a chart are predicted.
    """
    driver = Driver(scenario.spec, scenario.means, scenario.assays)
    count = len(scenario.times)
    numbers, quality = np.full((4, count), np.nan), np.zeros(count, np.int8)
    weights, members = {}, {}
    moments = scenario.times - scenario.clock.phase
    ends = scenario.clock.ends(scenario.times)
    # A period's mean is known at its last row, even if that is a little before its end.
    latest = moments[np.searchsorted(ends, ends, side="right") - 1]
    nows = np.where(moments == latest, ends, moments)
    weights_step = count // _WEIGHT_SAMPLES + 1
    wanted = ~np.isnan(scenario.actual) | every_row
    wanted[::weights_step] = wanted[:: count // _TREND_SAMPLES + 1] = wanted[-1] = True
    with threadpool_limits(1):
        for row, (moment, now) in enumerate(zip(moments.tolist(), nows.tolist(), strict=True)):
            advance()
            if not wanted[row]:
                continue
            driver.catch_up(moment, now)
            estimate = driver.sensor.estimate(now)
            quality[row] = estimate.quality
            if estimate.guess:
                numbers[:, row] = (*estimate.guess, estimate.last_assay)
            if row % weights_step == 0:
                weights[row] = estimate.weights
            if not np.isnan(scenario.actual[row]):
                members[row] = estimate.members
    predicted, lower, upper, last_assay = numbers
    statuses = Counter(driver.statuses.values())
    summary = driver.sensor.summary()
    return Walk(predicted, lower, upper, last_assay, quality, weights, members, statuses, summary)

"""The example plant files' sensors, walked forward over simulated plants."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from app.core.periods import Means
from app.parts import load_catalogue
from app.tools.backtest.playback import Playback
from models.events import Assay
from models.metrics import accuracy, coverage
from models.results import ScoredAssay

EXAMPLES = Path(__file__).parents[2] / "config"
HOUR = 3600.0
PERIOD = 600.0


def example_specs(file_name):
    specs = load_catalogue(EXAMPLES / file_name).specs
    return {name: replace(spec, period=PERIOD) for name, spec in specs.items()}


def walk(spec, plant, samples, lab_hours):
    """Each sample beside the estimate at its time, and the sensor at the end.

    A sample is cut every `lab_hours`, and its results come as long after.
    """
    ends = np.arange(PERIOD, (samples + 2) * lab_hours * HOUR, PERIOD)
    readings = plant.readings((ends - PERIOD / 2) / HOUR)
    cuts = np.arange(1, samples + 1) * lab_hours * HOUR
    results = {tag: v for tag, v in plant.assays(cuts / HOUR).items() if tag in spec.assay_tags}
    cells = [(cut, tag, results[tag][row]) for row, cut in enumerate(cuts) for tag in results]
    assays = [
        Assay(cut + lab_hours * HOUR, number, tag, float(cut), float(value))
        for number, (cut, tag, value) in enumerate(cells, 1)
    ]
    means = Means.good(ends, np.column_stack([readings[name] for name in spec.columns]))
    driver = Playback(spec, means, assays)
    scored = []
    for row, cut in enumerate(cuts.tolist()):
        driver.catch_up(cut, cut)
        estimate = driver.sensor.estimate(cut)
        if spec.derived:
            actual = spec.derived.function(*(results[tag][row] for tag in spec.derived.sources))
        else:
            actual = results[spec.tag][row]
        if estimate.guess:
            value, lower, upper = estimate.guess
            scored.append(ScoredAssay(cut, value, actual, lower, upper, estimate.last_assay))
    return scored, driver.sensor


def figures(scored):
    """RMSE, that of holding the last assay, and the coverage of the 90% interval."""
    actual = [each.actual for each in scored]
    return (
        accuracy(actual, [each.predicted for each in scored]).rmse,
        accuracy(actual, [each.last_assay for each in scored]).rmse,
        coverage(actual, [each.lower for each in scored], [each.upper for each in scored]),
    )


def described(scored):
    rmse, held, covered = figures(scored)
    return (
        f"RMSE {rmse:.3f}, {rmse / held:.2f} of the last assay's {held:.3f}; covers {covered:.0%}"
    )

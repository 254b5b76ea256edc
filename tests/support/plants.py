"""Seeded synthetic plants, each built so that a different kind of model suits it."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from app.config.cameras import froth_inputs
from models.events import Assay, Periods
from models.sensor import SoftSensor
from models.spec import SensorSpec


@dataclass(frozen=True)
class Plant:
    inputs: np.ndarray  # (row, input)
    assays: np.ndarray  # NaN on rows without one
    delay: int  # rows

    def spec(self, **settings):
        columns = tuple(f"x{index}" for index in range(self.inputs.shape[1]))
        given = {"tag": "y", "period": 1, "columns": columns, "timed": False} | settings
        return SensorSpec(**given, froth=froth_inputs(given["columns"]))

    def events(self, row):
        """What a sensor learns at a row."""
        yield Periods(row, np.array([float(row)]), self.inputs[row : row + 1])
        sampled = row - self.delay
        if sampled >= 0 and np.isfinite(self.assays[sampled]):
            yield Assay(row, sampled, "y", float(sampled), float(self.assays[sampled]))


def walk_forward(plant, sensor=None, **settings):
    """(row, [predicted, lower, upper, last assay]) on the rows with an assay, and the sensor."""
    sensor = sensor or SoftSensor(plant.spec(**settings))
    results = np.full((len(plant.assays), 4), np.nan)
    for row, assay in enumerate(plant.assays):
        for event in plant.events(row):
            sensor.apply_now(event)
        if np.isfinite(assay) and (estimate := sensor.estimate(row)).guess:
            results[row] = *estimate.guess, estimate.last_assay
    return results, sensor


def scores(plant, results, start):
    """RMSE over that of the last assay, and the interval's coverage, from a row on."""
    rows = np.isfinite(results[:, 0]) & (np.arange(len(results)) >= start)
    actual, (predicted, lower, upper, held) = plant.assays[rows], results[rows].T
    ratio = np.linalg.norm(predicted - actual) / np.linalg.norm(held - actual)
    return float(ratio), float(np.mean((lower <= actual) & (actual <= upper)))


def wander(random, shape, memory):
    """Autocorrelated noise of unit variance, down axis 0."""
    shape = np.atleast_1d(shape)
    noise = random.normal(size=(shape[0] + 200, *shape[1:]))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[200:]


def lagged(signal, dead_time, time_constant=0.0):
    memory = np.exp(-1 / time_constant) if time_constant else 0.0
    delayed = np.concatenate([np.full(dead_time, signal[0]), signal])[: len(signal)]
    return signal[0] + lfilter([1 - memory], [1, -memory], delayed - signal[0])


def _every(assays, rows):
    return np.where(np.arange(len(assays)) % rows == 0, assays, np.nan)


def random_walk(random, rows):
    return Plant(random.normal(size=(rows, 8)), 50 + np.cumsum(random.normal(size=rows)), 2)


def levels(random, rows):
    x = wander(random, (rows, 10), 0.8)
    return Plant(x, 20 + x[:, :4] @ [1, -0.7, 0.5, 0.3] + 0.5 * random.normal(size=rows), 3)


def drifting(random, rows):
    x = wander(random, (rows, 8), 0.95)
    drift = np.cumsum(0.12 * random.normal(size=rows))
    return Plant(x, 30 + x[:, :3] @ [1, -1, 0.6] + drift + 0.1 * random.normal(size=rows), 4)


def long_lags(random, rows):
    x = wander(random, (rows, 6), 0.85)
    y = lagged(x[:, 0], 24) - lagged(x[:, 1], 41, 3) + 1.5 * lagged(x[:, 2], 10, 12)
    return Plant(x, 10 + y + 0.4 * wander(random, rows, 0.97) + 0.15 * random.normal(size=rows), 6)


def column(random, rows):
    """Smooth and slow, with a curved response and unmeasured upsets, like a distillation column."""
    x = np.column_stack([lagged(u, 0, 3) for u in wander(random, (rows, 7), 0.93).T])
    x[:, 5] = 0.9 * x[:, 4] + 0.3 * x[:, 5]
    push = lagged(x[:, 0] - 0.8 * x[:, 4], 11, 5) + 0.5 * lagged(x[:, 2], 6, 9)
    upset = lagged(lagged(wander(random, rows, 0.97), 0, 4), 0, 2)
    y = np.exp(0.4 * (push + 0.6 * upset)) + 0.003 * random.normal(size=rows)
    return Plant(x + 0.05 * random.normal(size=x.shape), y, 8)


def upsets(random, rows):
    """Quiet, noisy instruments with rare large swings and glitches, and a very smooth target."""
    kicks = random.standard_t(2.5, (rows, 7)) * np.exp(wander(random, (rows, 1), 0.97))
    x = np.column_stack([lagged(lfilter([1], [1, -1.6, 0.68], k), 0, 2) for k in kicks.T])
    x = x / x.std(axis=0) + 0.5 * wander(random, (rows, 7), 0.995)
    x[:, 5:] = 0.4 * x[:, 5:] + 0.6 * x[:, [4]]
    push = lagged(-x[:, 4], 8, 3) + 0.3 * lagged(x[:, 2], 5, 8) + 0.5 * wander(random, rows, 0.97)
    y = lagged(lagged(lagged(np.logaddexp(0, push + 0.7), 0, 2), 0, 1.5), 0, 1.5)
    glitches = 5 * random.normal(size=x.shape) * (random.random(x.shape) < 0.002)
    noise = 0.15 * random.normal(size=x.shape)
    return Plant(x + noise + glitches, y + 0.003 * random.normal(size=rows), 8)


def recycle(random, rows):
    """Rough inputs, responses that swing back, and a smooth target read late."""
    x = wander(random, (rows, 7), 0.97) + 0.5 * wander(random, (rows, 7), 0.6)
    y = lagged(x[:, 1], 12, 2) - 0.7 * lagged(x[:, 1], 19, 6) + 0.3 * lagged(x[:, 3], 9, 1)
    y += lfilter([0.05], [1, -1.7, 0.8], lagged(x[:, 5], 14))
    y = lagged(y + lagged(0.7 * wander(random, rows, 0.98), 0, 3), 0, 1.5)
    return Plant(x, np.logaddexp(0, y + 1) + 0.004 * random.normal(size=rows), 8)


def cyclic(random, rows):
    """Only the assays' own past tells anything: a daily cycle and a slow swing."""
    swing = lfilter([0.2], [1, -1.6, 0.8], random.normal(size=rows))
    y = 15 + np.sin(2 * np.pi * np.arange(rows) / 24) + swing + 0.2 * random.normal(size=rows)
    return Plant(wander(random, (rows, 5), 0.9), y, 3)


def curved(random, rows):
    x = wander(random, (rows, 8), 0.9)
    y = np.tanh(2 * x[:, 0]) + 0.6 * x[:, 1] * x[:, 2] + 0.5 * x[:, 3] ** 2
    return Plant(x, 12 + y + 0.3 * wander(random, rows, 0.98) + 0.2 * random.normal(size=rows), 4)


def burner(random, rows):
    """Spikes when a ratio of two inputs passes its balance, a few rows later."""
    x = wander(random, (rows, 5), 0.96)
    x[:, 1] = 0.85 * x[:, 0] + 0.5 * wander(random, rows, 0.9)
    excess = lagged(x[:, 0] - x[:, 1] + 0.2 * x[:, 2] + 0.15 * wander(random, rows, 0.95), 4, 2)
    y = 0.3 + lagged(np.logaddexp(0, 5 * excess - 2), 0, 1.5)
    return Plant(x, y + 0.04 * random.normal(size=rows), 5)


def noisy(random, rows):
    """Weak inputs, skewed upsets, and a lab that skips samples and repeats old results."""
    x = wander(random, (rows, 20), 0.9) + 0.5 * random.normal(size=(rows, 20))
    slow = 0.6 * wander(random, rows, 0.98) + 0.6 * wander(random, rows, 0.6)
    y = 0.1 * x[:, :5].sum(axis=1) + slow + 0.3 * random.standard_t(4, rows)
    stuck, skipped = (wander(random, rows, memory) > 1.5 for memory in (0.98, 0.9))
    fresh = np.where((random.random(rows) < 0.85) & ~stuck, np.arange(rows), 0)
    y = 1 + 4.5 / (1 + np.exp(1 - 1.3 * y[np.maximum.accumulate(fresh)]))
    return Plant(x, np.where(skipped, np.nan, y), 2)


def shifting(random, rows):
    """Each ore has its own offset and gains."""
    x = wander(random, (rows, 6), 0.9)
    ore = np.cumsum(random.random(rows) < 1 / 300)
    gains = 0.7 + 0.6 * random.normal(size=(ore[-1] + 1, 3))
    y = (x[:, :3] * gains[ore]).sum(axis=1) + 2 * random.normal(size=ore[-1] + 1)[ore]
    return Plant(x, 25 + y + 0.3 * random.normal(size=rows), 3)


def redundant(random, rows, inputs=40):
    """Many noisy views of a few causes, as a camera gives, and an assay every eighth row."""
    causes = wander(random, (rows, 4), 0.96)
    x = causes @ random.normal(size=(4, inputs)) + 0.8 * random.normal(size=(rows, inputs))
    y = 20 + causes[:, :3] @ [1.2, -0.8, 0.5] + 0.5 * wander(random, rows, 0.995)
    return Plant(x, _every(y + 0.25 * random.normal(size=rows), 8), 6)


def wide(random, rows):
    x = wander(random, (rows, 200), 0.9)
    y = x[:, 7] - 0.8 * lagged(x[:, 90], 2) + 0.6 * x[:, 150] + 0.4 * wander(random, rows, 0.97)
    return Plant(x, 20 + y + 0.2 * random.normal(size=rows), 3)


PLANTS = {
    build.__name__: build
    for build in (
        random_walk,
        levels,
        drifting,
        long_lags,
        column,
        upsets,
        recycle,
        cyclic,
        curved,
        burner,
        noisy,
        shifting,
        redundant,
        wide,
    )
}


def make(name, rows, seed=0):
    return PLANTS[name](np.random.default_rng(seed), rows)

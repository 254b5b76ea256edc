"""How unlike the training spectra a spectrum is."""

from dataclasses import dataclass, replace

import numpy as np

from common.arrays import Floats, Indices
from models.spectra.examples import splits
from models.spectra.spectrum import binned, distances, points_for, principal_axes

SHIFT = 2  # its place among the measures
_MOST_AXES = 20  # set by trial: more would follow noise, and fewer call usual variation new
# Each limit is this quantile of the held-out training spectra, times the margin. Set by trial: a
# lower limit doubts more sound spectra, and a higher one misses more strange ones.
_USUAL, _MARGIN = 0.975, 1.75


@dataclass(frozen=True)
class NoveltyCheck:
    """Principal components, and three ways for a spectrum to be new.

    It lies off their plane, or far from the others within it, or its wavelengths are shifted.
    A shift is small beside the noise, yet moves every band that tells the minerals apart.
    """

    mean: Floats
    axes: Floats  # (points, axes)
    spreads: Floats
    known: Floats  # (rows, axes), in spreads
    limits: Floats  # of the three measures

    def measures(self, values: Floats) -> Floats:
        """(rows, bands) -> (rows, 3), in the order of `limits`."""
        centred = binned(values, len(self.mean)) - self.mean
        placed = centred @ self.axes
        rebuilt = placed @ self.axes.T
        left = centred - rebuilt
        nearest = distances(placed / self.spreads, self.known).min(axis=1)
        # A shift of s points adds s times the slope: s is found by least squares, off the plane.
        slope = np.gradient(rebuilt + self.mean, axis=1)
        slope -= slope @ self.axes @ self.axes.T
        shift = np.sum(left * slope, axis=1) / (np.sum(slope**2, axis=1) + 1e-300)
        return np.column_stack([np.linalg.norm(left, axis=1), nearest, np.abs(shift)])

    def novelty(self, values: Floats) -> Floats:
        """Each row's largest measure over its limit: up to 1 if it is like those of training."""
        return np.asarray((self.measures(values) / self.limits).max(axis=1))


def _fit(values: Floats, axes_wanted: int) -> NoveltyCheck:
    points = binned(values, points_for(values.shape[1]))
    mean = points.mean(axis=0)
    spreads, axes = principal_axes(points - mean, axes_wanted)
    return NoveltyCheck(mean, axes, spreads, (points - mean) @ axes / spreads, np.ones(3))


def held_out_measures(values: Floats, folds: Indices, axes: int) -> Floats:
    """Each row's three measures, had its fold been left out."""
    measures = np.zeros((len(values), 3))
    for seen, held in splits(folds):
        measures[held] = _fit(values[seen], axes).measures(values[held])
    return measures


def fit_novelty_check(
    values: Floats, subset: Indices, folds: Indices
) -> tuple[NoveltyCheck, Floats]:
    """The limits come from the `subset` of rows, whose held-out novelty is returned too."""
    axes = max(min(_MOST_AXES, len(subset) // 2, values.shape[1] // 2), 1)
    measures = held_out_measures(values[subset], folds, axes)
    # "lower", so that among few rows one stray spectrum does not set the limit.
    usual = np.quantile(measures, _USUAL, axis=0, method="lower")
    limits = np.maximum(_MARGIN * usual, [1e-6 * np.abs(values).mean(), 1e-3, 1e-3])
    return replace(_fit(values, axes), limits=limits), (measures / limits).max(axis=1)

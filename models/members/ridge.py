"""The linear members: two ridge estimators, and the columns that each member gives them.

A member with more columns waits for more assays, or it would fit their noise.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from common.arrays import Floats
from models.inputs.features import HISTORY_TERMS, Features
from models.members.base import Member, Regressor
from models.regression import HALF_LIFE, drifting_ridge, recency, solve_ridge, validated_ridge
from models.spec import SensorSpec

REACH = 2.0  # times a column's range, beyond which it is not extrapolated
LEADING_INPUTS = 24  # the most relevant inputs that a member reads; more adds noise and time


class Linear(Regressor):
    coef_: Floats
    intercept_: float

    def predict(self, X: Floats) -> Floats:
        return np.asarray(X @ self.coef_ + self.intercept_)


class ValidatedRidge(Linear):
    """The first `favoured` columns have a penalty of their own, and the rest must add to them.

    The rest are standardised one by one, or else keep their sizes relative to each other.
    """

    def __init__(
        self,
        *,
        favoured: int = 0,
        standardise: bool = True,
        centre: bool = True,
        half_life: float = HALF_LIFE,
    ) -> None:
        self.favoured = favoured
        self.standardise = standardise
        self.centre = centre
        self.half_life = half_life

    def fit(self, X: Floats, y: Floats) -> Self:
        weight = recency(len(y), self.half_life)
        share = self.centre * weight / weight.sum()
        x_mean, y_mean = share @ X, share @ y
        root = np.sqrt(weight / weight.mean())
        centred, aim = (X - x_mean) * root[:, None], (y - y_mean) * root
        scales = np.sqrt(np.mean(centred**2, axis=0))
        if not self.standardise:
            scales[self.favoured :] = np.sqrt(np.mean(scales[self.favoured :] ** 2))
        # What is left of a constant is rounding, which must not be scaled up.
        scales[scales <= 1e-9 * np.abs(X).max(axis=0)] = np.inf
        self.coef_ = _in_two_groups(centred / scales, aim, self.favoured) / scales
        self.intercept_ = float(y_mean - x_mean @ self.coef_)
        low, high = X.min(axis=0), X.max(axis=0)
        self.low_, self.high_ = low - REACH * (high - low), high + REACH * (high - low)
        return self

    def predict(self, X: Floats) -> Floats:
        # A column that barely varied in training has a huge coefficient for its unit.
        return super().predict(np.minimum(np.maximum(X, self.low_), self.high_))


def _in_two_groups(X: Floats, y: Floats, favoured: int) -> Floats:
    if not 0 < favoured < X.shape[1]:
        return validated_ridge(X, y)
    first, rest = X[:, :favoured], np.column_stack([X[:, favoured:], y])
    left = rest - first @ solve_ridge(first.T @ first, first.T @ rest, 0.1)
    later = validated_ridge(left[:, :-1], left[:, -1])
    return np.concatenate([validated_ridge(first, y - rest[:, :-1] @ later), later])


class DriftingRidge(Linear):
    """It learns the inputs' effects, and leaves the drift to deviation compensation."""

    def __init__(self, *, half_life: float = HALF_LIFE) -> None:
        self.half_life = half_life

    def fit(self, X: Floats, y: Floats) -> Self:
        self.coef_ = drifting_ridge(X, y, self.half_life)[:, -1]
        self.intercept_ = float(np.average(y - X @ self.coef_, weights=recency(len(y), 60)))
        return self


class Departure(Regressor):
    """Takes the first column as the answer, and learns only how the target departs from it."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Floats, y: Floats) -> Self:
        self.estimator_ = clone(self.estimator).fit(X[:, 1:], y - X[:, 0])
        return self

    def predict(self, X: Floats) -> Floats:
        return np.asarray(X[:, 0] + self.estimator_.predict(X[:, 1:]))


def joined(*parts: Floats) -> Floats:
    return np.concatenate(parts, axis=1)


def on_last_assay(estimator: object, view: Callable[[Features], Floats], assays: int) -> Member:
    return Member(estimator, view, min_assays=assays, anchored=True)


def _history_view(features: Features) -> Floats:
    return joined(features.history, features.past[:, :1])


def history(spec: SensorSpec) -> Member:
    return on_last_assay(ValidatedRidge(), _history_view, 20)


def _cycles_view(features: Features) -> Floats:
    return joined(_history_view(features), features.past[:, 4:50] - features.past[:, :1])


def cycles(spec: SensorSpec) -> Member:
    return on_last_assay(ValidatedRidge(favoured=HISTORY_TERMS + 1), _cycles_view, 100)


def _patterns_view(features: Features) -> Floats:
    """How firmly assays return to their averages depends on the state of the lab and the plant."""
    spread, pulls = features.preparation.target_spread, features.history[:, 4::2]
    repeats, steps, waits = features.lab_state.T
    level = features.last_assay - features.preparation.target_centre
    states = np.tanh([3 * repeats, repeats / 4, waits - 1, steps / spread, level / spread])
    gated = (pulls[:, None] * states.T[:, :, None]).reshape(len(pulls), -1)
    return joined(_history_view(features), gated)


def patterns(spec: SensorSpec) -> Member:
    return on_last_assay(ValidatedRidge(favoured=HISTORY_TERMS + 1), _patterns_view, 100)


def _levels_view(features: Features) -> Floats:
    return joined(features.levels, features.denoised)


def levels(spec: SensorSpec) -> Member:
    return Member(DriftingRidge(half_life=80), _levels_view, min_assays=6, window=400)


def _drivers_view(features: Features) -> Floats:
    return features.drivers


def response(spec: SensorSpec) -> Member:
    return Member(DriftingRidge(), _drivers_view, min_assays=8)


def _changes_view(features: Features) -> Floats:
    axes = features.change[:, features.preparation.axes]
    if not axes.size:
        return axes
    return joined(features.history, axes)


def changes(spec: SensorSpec) -> Member:
    estimator = ValidatedRidge(favoured=HISTORY_TERMS, standardise=False, centre=False)
    return on_last_assay(estimator, _changes_view, 30)


def _regression_view(features: Features) -> Floats:
    leading = features.preparation.ranked[:LEADING_INPUTS]
    if not len(leading):
        return features.levels
    inputs = (features.levels[:, leading], features.change[:, leading], features.drivers)
    return joined(features.history, features.past[:, :1], *inputs)


def regression(spec: SensorSpec) -> Member:
    return on_last_assay(ValidatedRidge(favoured=HISTORY_TERMS + 1), _regression_view, 30)


def _dynamic_view(features: Features) -> Floats:
    if not features.levels.size:
        return features.levels
    drift = features.past[:, :1] - features.past_signal[:, :1]
    signal = (features.signal, features.signal_history[:, [0, 2, 4]])
    return joined(features.signal[:, 1:], features.drift_history, drift, *signal)


def dynamic(spec: SensorSpec) -> Member:
    return on_last_assay(Departure(ValidatedRidge(favoured=HISTORY_TERMS + 1)), _dynamic_view, 30)


def _scheduled_view(features: Features) -> Floats:
    """The inputs' effect grows or shrinks with the level, as an impurity's does near zero."""
    if not features.levels.size:
        return features.levels
    preparation = features.preparation
    signal, change = features.signal.T
    level = features.last_assay - preparation.target_centre
    # Bounded, so that a level beyond any seen does not multiply the effect without end.
    gains = np.tanh(
        np.array([level, signal - change / 2, change]) / (2 * preparation.target_spread)
    )
    return joined(_dynamic_view(features), (gains * change).T)


def scheduled(spec: SensorSpec) -> Member:
    return on_last_assay(Departure(ValidatedRidge()), _scheduled_view, 60)

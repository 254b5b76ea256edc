"""The linear members' estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from common.arrays import Floats
from models.members.base import Regressor
from models.regression import HALF_LIFE, drifting_ridge, recency, validated_ridge

REACH = 2.0  # times a column's range, beyond which it is not extrapolated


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
        # A column that barely stirred in training has a huge coefficient for its unit.
        return super().predict(np.minimum(np.maximum(X, self.low_), self.high_))


def _in_two_groups(X: Floats, y: Floats, favoured: int) -> Floats:
    if not 0 < favoured < X.shape[1]:
        return validated_ridge(X, y)
    first, rest = X[:, :favoured], np.column_stack([X[:, favoured:], y])
    gram = first.T @ first + 0.1 * np.eye(favoured)
    left = rest - first @ np.linalg.solve(gram, first.T @ rest)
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

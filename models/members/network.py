"""What the fuzzy network and the layered one share: their inputs, and the drift they leave be."""

from typing import Self

import numpy as np

from common.arrays import Floats
from models.inputs.features import Features
from models.members.base import Regressor
from models.regression import Whitener, drifting_ridge, recency

# Each input costs a weight in every unit or rule, and assays are few.
MOST_DRIVERS = 10
MOST_LEVELS = 10


def network_view(features: Features) -> Floats:
    """The inputs that explain the target, delayed as suits each, and then present levels."""
    levels = features.levels[:, features.preparation.ranked[:MOST_LEVELS]]
    return np.hstack([features.drivers[:, :MOST_DRIVERS], levels])


class Network(Regressor):
    """Learns on standardised rows, from whitened errors.

    A flexible model would otherwise explain a slow drift by whichever inputs happened to wander
    with it. The drift is left to deviation compensation.
    """

    def fit(self, X: Floats, y: Floats) -> Self:
        self.centre_, spread = X.mean(axis=0), X.std(axis=0)
        self.spread_ = np.where(spread > 1e-9 * np.abs(self.centre_), spread, np.inf)
        self.scale_ = float(y.std())
        inputs, aim = (X - self.centre_) / self.spread_, (y - y.mean()) / (self.scale_ or 1.0)
        drift = aim - inputs @ drifting_ridge(inputs, aim)[:, -1]
        self._learn(inputs, aim, Whitener.of(drift))
        left = y - self.scale_ * self._output(inputs)
        self.offset_ = float(np.average(left, weights=recency(len(y), 60)))
        return self

    def predict(self, X: Floats) -> Floats:
        return self.offset_ + self.scale_ * self._output((X - self.centre_) / self.spread_)

    def _learn(self, X: Floats, y: Floats, whiten: Whitener) -> None:
        raise NotImplementedError

    def _output(self, X: Floats) -> Floats:
        raise NotImplementedError

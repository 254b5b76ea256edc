"""A network that starts from a genetic search and is trained by Levenberg-Marquardt."""

from typing import Any

import numpy as np
from numpy.random import Generator

from common.arrays import Floats
from models.members.base import Member
from models.members.network_base import Network, network_view
from models.networks.genetic import evolve
from models.networks.perceptron import Perceptron, Trained, levenberg_marquardt
from models.spec import GeneticSettings, SensorSpec
from models.whitening import Whitener

SEARCHED_ROWS = 150
ROWS_PER_WEIGHT = 2
UNITS = (2, 6)


class GeneticNetwork(Network):
    """Unless its size is set, it keeps the better evidenced of one unit, which is nearly linear,
    and as many as the rows can support."""

    def __init__(self, settings: GeneticSettings) -> None:
        self.settings = settings

    def _learn(self, X: Floats, y: Floats, whiten: Whitener) -> None:
        rows, inputs = X.shape
        units = int(np.clip(rows // (ROWS_PER_WEIGHT * (inputs + 2)), *UNITS))
        sizes = [self.settings.hidden] if self.settings.hidden else [(1,), (units,)]
        random = np.random.default_rng(self.settings.seed)
        networks = (Perceptron(inputs, hidden) for hidden in sizes)
        fits = {network: self._train(network, X, y, whiten, random) for network in networks}
        self.network_ = max(fits, key=lambda network: fits[network].evidence)
        self.weights_ = fits[self.network_].weights

    def _train(
        self, network: Perceptron, X: Floats, y: Floats, whiten: Whitener, random: Generator
    ) -> Trained:
        # The search only has to find a good basin, for which 32 bits and the latest rows will do.
        inputs, aim = _single(X[-SEARCHED_ROWS:]), _single(y[-SEARCHED_ROWS:])

        def squared_error(population: Floats) -> Floats:
            outputs = network.output(_single(population), inputs)
            return np.asarray((outputs - aim).var(axis=1))

        start = evolve(squared_error, network.spreads, self.settings, random)
        return levenberg_marquardt(network, start, X, y, whiten)

    def _output(self, X: Floats) -> Floats:
        return self.network_.output(self.weights_, X)


def _single(array: Floats) -> Any:
    return array.astype(np.float32)


def member(spec: SensorSpec) -> Member:
    return Member(GeneticNetwork(spec.options.get("ga-ann", GeneticSettings())), network_view)

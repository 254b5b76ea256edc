"""A network of tanh layers, started by a genetic search and trained by Levenberg-Marquardt.

The search is real-coded: tournaments, arithmetic crossover, mutation and an elite.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from common.arrays import Floats
from models.members.base import Member
from models.members.network import Network, network_view
from models.regression import Whitener
from models.spec import GeneticSettings, SensorSpec

# These two keep a network with more weights than rows from fitting the noise exactly.
LEAST_DECAY = 1e-3
ROWS_PER_USED_WEIGHT = 3
TOURNAMENT = 3  # a larger one converges sooner, and explores less
SEARCHED_ROWS = 150  # bounds the search's cost
# The default size: more units follow sharper curves, and need more rows.
ROWS_PER_WEIGHT = 2
UNITS = (2, 6)


@dataclass(frozen=True)
class Perceptron:
    """Weights come as one vector: each layer's (unit, input + bias) matrix in turn."""

    inputs: int
    hidden: tuple[int, ...]

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        return [(units, fed + 1) for fed, units in pairwise((self.inputs, *self.hidden, 1))]

    @property
    def size(self) -> int:
        return sum(units * fed for units, fed in self._shapes)

    @property
    def spreads(self) -> Floats:
        """For each weight, a starting size that leaves its unit unsaturated."""
        return np.concatenate([np.full(units * fed, fed**-0.5) for units, fed in self._shapes])

    def _layers(self, weights: Floats) -> Iterator[Floats]:
        start = 0
        for units, fed in self._shapes:
            yield weights[..., start : start + units * fed].reshape(*weights.shape[:-1], units, fed)
            start += units * fed

    def _signals(self, weights: Floats, X: Floats) -> list[Floats]:
        """What enters each layer, as (unit, row), and then the output."""
        signals = [X.T]
        for depth, layer in enumerate(self._layers(weights)):
            sums = layer[..., :-1] @ signals[-1]
            sums += layer[..., -1:]
            signals.append(np.tanh(sums, out=sums) if depth < len(self.hidden) else sums)
        return signals

    def output(self, weights: Floats, X: Floats) -> Floats:
        """(row,) for one vector of weights, or (network, row) for several."""
        return self._signals(weights, X)[-1][..., 0, :]

    def jacobian(self, weights: Floats, X: Floats) -> Floats:
        """(row, weight), by back-propagation."""
        ones = np.ones((1, len(X)))
        slope, parts = ones, []
        layers = zip(self._layers(weights), self._signals(weights, X)[:-1], strict=True)
        for layer, fed in reversed(list(layers)):
            parts.append((slope[:, None] * np.vstack([fed, ones])).reshape(-1, len(X)))
            slope = (layer[:, :-1].T @ slope) * (1 - fed**2)
        return np.vstack(parts[::-1]).T


@dataclass(frozen=True)
class Trained:
    weights: Floats
    evidence: float  # ln, up to a constant: it compares fits to the same rows


def levenberg_marquardt(
    network: Perceptron,
    start: Floats,
    X: Floats,
    y: Floats,
    whiten: Callable[[Floats], Floats],
    steps: int = 40,
) -> Trained:
    """Minimises |whiten(error)|^2 + decay |weights|^2.

    The decay follows MacKay's evidence rule, so that the rows decide how many of the weights count.
    """
    weights, decay, damping, rows = start, 1.0, 1.0, len(y)
    errors = whiten(y - network.output(weights, X))
    for _ in range(steps):
        jacobian = whiten(network.jacobian(weights, X))
        curvatures, axes = _principal_axes(jacobian)
        misfit, used = float(errors @ errors), float(np.sum(curvatures / (curvatures + decay)))
        wanted = used * misfit / (max(rows - used, 1.0) * float(weights @ weights) + 1e-12)
        if len(weights) > rows:  # the rule alone would drift toward fitting the noise exactly
            wanted = max(wanted, decay * (ROWS_PER_USED_WEIGHT * used / rows) ** 2)
        # Early errors say little about the noise, so the decay moves by steps.
        before, decay = decay, max(float(np.clip(wanted, decay / 2, decay * 1.3)), LEAST_DECAY)
        cost = misfit + decay * weights @ weights
        descent = errors @ jacobian - decay * weights
        along = descent @ axes
        for _ in range(12):
            flat = decay + damping
            trial = weights + descent / flat + axes @ (along / (curvatures + flat) - along / flat)
            missed = whiten(y - network.output(trial, X))
            if (gain := cost - missed @ missed - decay * trial @ trial) > 0:
                weights, errors, damping = trial, missed, damping / 4
                break
            damping = max(damping * 6, 0.1 * decay)
        if gain < 1e-4 * cost and abs(decay / before - 1) < 0.02:
            break
    cost = errors @ errors + decay * weights @ weights
    evidence = -(rows * np.log(cost + 1e-300) + np.log1p(curvatures / decay).sum()) / 2
    return Trained(weights, float(evidence))


def _principal_axes(jacobian: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and (weight, axis) eigenvectors of J'J, from the smaller of J'J and JJ'."""
    wide = jacobian.shape[1] > len(jacobian)
    sizes, axes = np.linalg.eigh(jacobian @ jacobian.T if wide else jacobian.T @ jacobian)
    kept = sizes > 1e-10 * sizes[-1]
    sizes, axes = sizes[kept], axes[:, kept]
    return sizes, jacobian.T @ axes / np.sqrt(sizes) if wide else axes


def evolve(
    cost: Callable[[Floats], Floats],
    spreads: Floats,
    settings: GeneticSettings,
    random: np.random.Generator,
) -> Floats:
    """The genes of least cost. `cost` scores (individual, gene); `spreads` sizes each gene."""
    count = settings.population
    population = random.normal(size=(count, len(spreads))) * spreads
    costs = cost(population)
    for _ in range(settings.generations):
        # Sorted by cost, the winner of a tournament is its lowest index.
        ranked = population[np.argsort(costs, kind="stable")]
        mothers, fathers = ranked[random.integers(count, size=(2, count, TOURNAMENT)).min(axis=2)]
        share = random.random((count, 1)) * (random.random((count, 1)) < settings.crossover)
        population = mothers + share * (fathers - mothers)
        mutants, genes = np.nonzero(random.random(population.shape) < settings.mutation)
        population[mutants, genes] += random.normal(size=len(genes)) * spreads[genes]
        population[0] = ranked[0]
        costs = cost(population)
    return np.asarray(population[np.argmin(costs)])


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

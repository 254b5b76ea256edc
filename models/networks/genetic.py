"""A real-coded genetic search: tournaments, arithmetic crossover, mutation and an elite."""

from collections.abc import Callable

import numpy as np

from common.arrays import Floats
from models.spec import GeneticSettings

TOURNAMENT = 3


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

"""The default classifier: a weighted vote of kernel extreme learning machines.

A kernel machine has a hidden node at each training spectrum in place of random ones, so it
needs no luck. Each member sees the spectra through its own pretreatment and metric.
"""

from dataclasses import dataclass

import numpy as np

from common.arrays import Floats
from models.spectra.geometry import binned, distances


def pretreated(values: Floats, floor: float, normalised: bool) -> Floats:
    """The logarithm if `floor` is positive, then the standard normal variate if asked."""
    if floor > 0:
        values = np.log(np.maximum(values, floor))
    if normalised:
        values = values - values.mean(axis=1, keepdims=True)
        values = values / (values.std(axis=1, keepdims=True) + 1e-300)
    return values


def activation(kernel: str, apart: Floats) -> Floats:
    """Of hidden nodes at these distances. The added 1 is the machine's bias."""
    if kernel == "nearest":  # the nearest few nodes share an activation of 1
        closeness = ((apart.min(axis=1, keepdims=True) + 1e-6) / (apart + 1e-6)) ** 6
        return np.asarray(closeness / closeness.sum(axis=1, keepdims=True))
    hidden = np.exp(-apart if kernel == "laplace" else -0.5 * apart**2)
    hidden += 1
    return hidden


def boundaries(ranks: Floats) -> Floats:
    """(classes, boundaries): 1 where the class lies above the boundary."""
    return np.asarray(ranks[:, None] > np.arange(len(ranks) - 1), float)


@dataclass(frozen=True)
class Machine:
    name: str
    floor: float
    normalised: bool
    projection: Floats  # (points, axes): derivative, scaling and metric in one
    origin: Floats  # (axes,)
    kernel: str  # laplace, gauss, nearest or linear
    centres: Floats  # (nodes, axes); none for linear
    output: Floats  # (nodes, classes); for linear (axes + 1, classes)

    def hidden(self, points: Floats) -> Floats:
        placed = pretreated(points, self.floor, self.normalised) @ self.projection - self.origin
        if self.kernel == "linear":
            return np.column_stack([placed, np.ones(len(placed))])
        return activation(self.kernel, distances(placed, self.centres))


@dataclass(frozen=True)
class Ballot:
    """How the members' scores are weighed."""

    votes: Floats  # each member's weight in the score of a class
    grades: Floats  # and in the estimate of the grade
    ranks: Floats  # each class's place among the grades; all 0 if order does not help

    def evidence(self, scores: Floats) -> Floats:
        """(members, rows, classes) -> (rows, classes, 4).

        For each class: its score, its nearness to the estimated grade by two measures, and how
        well it agrees with the scores for "above each boundary".
        """
        score = np.tensordot(self.votes, scores, 1)
        grade = np.clip(self.grades @ (scores @ self.ranks), -1, self.ranks.max() + 1)
        apart = np.abs(grade[:, None] - self.ranks)
        above = boundaries(self.ranks)
        discord = (above**2).sum(axis=1) - 2 * score @ above @ above.T
        return np.stack([score, -(apart**2), -apart, -discord], axis=2)


@dataclass(frozen=True)
class KernelEnsemble:
    machines: tuple[Machine, ...]
    ballot: Ballot

    def weigh(self, values: Floats) -> tuple[Floats, Floats]:
        """The evidence for each class, and the share of the members that vote for it."""
        points = binned(values, len(self.machines[0].projection))
        scores = np.array([machine.hidden(points) @ machine.output for machine in self.machines])
        chosen = np.eye(scores.shape[2])[scores.argmax(axis=2)]
        return self.ballot.evidence(scores), np.tensordot(self.ballot.votes, chosen, 1)

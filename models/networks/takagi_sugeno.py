"""The rules of a Takagi-Sugeno network (equations 2 to 17 of the smelter paper)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from common.arrays import Floats

HALF_HEIGHT = math.sqrt(math.log(2))  # in widths from the centre, where membership is 0.5


@dataclass(frozen=True)
class Premises:
    """Gaussian memberships. Both arrays are (rule, input)."""

    centres: Floats
    widths: Floats

    def _offsets(self, X: Floats) -> Floats:
        return np.asarray((X[:, None] - self.centres) / self.widths)

    def strengths(self, X: Floats) -> Floats:
        """(row, rule), summing to 1. A softmax, since far away the products underflow to 0/0."""
        distances = np.square(self._offsets(X)).sum(axis=2)
        firing = np.exp(distances.min(axis=1, keepdims=True) - distances)
        return np.asarray(firing / firing.sum(axis=1, keepdims=True))

    def output(self, X: Floats, consequents: Floats) -> Floats:
        """`consequents` is (row, rule): what each rule says of each row."""
        return np.asarray((self.strengths(X) * consequents).sum(axis=1))

    def slopes(self, X: Floats, consequents: Floats) -> tuple[Floats, Floats]:
        """The output's derivatives by the centres and by the widths, each (row, rule, input)."""
        pull = self.strengths(X) * (consequents - self.output(X, consequents)[:, None])
        offsets = self._offsets(X)
        by_centre = 2 * pull[:, :, None] * offsets / self.widths
        return by_centre, by_centre * offsets

    def overlaps(self) -> Floats:
        """F of equation 11 between neighbours on each input: negative if they cross below 0.5."""
        order = np.argsort(self.centres, axis=0)
        centres, widths = (np.take_along_axis(a, order, 0) for a in (self.centres, self.widths))
        return np.asarray(HALF_HEIGHT * (widths[:-1] + widths[1:]) - np.diff(centres, axis=0))

    def covering(self, narrowest: float = 0.0) -> Self:
        """Widened until all neighbours cross at 0.5 or more.

        The paper moves a centre (equation 16), which can part it from its other neighbour.
        """
        floored = type(self)(self.centres, np.maximum(self.widths, narrowest))
        lacking = np.zeros((len(self.centres) + 1, self.centres.shape[1]))
        lacking[1:-1] = np.maximum(-floored.overlaps(), 0) / (2 * HALF_HEIGHT)
        rank = np.argsort(np.argsort(self.centres, axis=0), axis=0)
        growth = np.take_along_axis(np.maximum(lacking[:-1], lacking[1:]), rank, 0)
        return type(self)(self.centres, floored.widths + growth)

"""A Takagi-Sugeno fuzzy network, trained by constrained gradient descent.

Equations 2 to 17 of the smelter paper, which gives no rule count, widths or step sizes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.cluster.vq import kmeans2

from common.arrays import Floats
from models.members.base import Member
from models.members.network import Network, network_view
from models.regression import Whitener, validated_ridge
from models.spec import FuzzySettings, SensorSpec

Whiten = Callable[[Floats], Floats]

HALF_HEIGHT = math.sqrt(math.log(2))  # in widths from the centre, where membership is 0.5
EPOCHS_PER_SOLVE = 5  # between ridge fits of the consequents, which cost far more than an epoch
FIRST_WIDTH, NARROWEST = 3.0, 0.5  # in standard deviations
FIRST_STEP = 0.2  # it grows after a step that helps, and halves after one that does not
DEPARTURE = 0.7  # the expected size of a rule's own terms, beside the shared ones
# More rules, on more inputs, follow sharper curves, and need more assays to fit.
FEW_INPUTS = 3
ASSAYS_PER_RULE = 25
MOST_RULES = 6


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


@dataclass(frozen=True)
class RuleBase:
    """The leading columns of X, as many as the premises have, choose between the rules.

    Each consequent is one shared line in all the inputs, plus the rule's own departure from it.
    Ridge regression therefore shrinks a rule with few rows to the common trend, not to zero.
    """

    premises: Premises
    shared: Floats  # (input,)
    departures: Floats  # (rule, 1 + leading input)

    @classmethod
    def solved(cls, premises: Premises, X: Floats, y: Floats, whiten: Whiten) -> Self:
        leading = X[:, : premises.centres.shape[1]]
        terms = DEPARTURE * premises.strengths(leading)[:, :, None] * _with_ones(leading)[:, None]
        design = whiten(np.hstack([X, terms.reshape(len(X), -1)]))
        scale = np.sqrt(np.mean(design**2)) or 1.0
        shared, own = np.split(validated_ridge(design / scale, whiten(y)) / scale, [X.shape[1]])
        return cls(premises, shared, DEPARTURE * own.reshape(terms.shape[1:]))

    def _fired(self, X: Floats) -> tuple[Floats, Floats]:
        """The premises' inputs, and (row, rule) what each rule says."""
        leading = X[:, : self.premises.centres.shape[1]]
        return leading, _with_ones(leading) @ self.departures.T + (X @ self.shared)[:, None]

    def output(self, X: Floats) -> Floats:
        return self.premises.output(*self._fired(X))

    def descended(self, X: Floats, y: Floats, whiten: Whiten, step: float) -> Self | None:
        """After one epoch of equations 13 to 17, or None if a step this long is no better."""
        errors = whiten(y - self.output(X))
        slopes = np.stack(self.premises.slopes(*self._fired(X)), axis=1)
        downhill = (errors @ whiten(slopes.reshape(len(X), -1))).reshape(slopes.shape[1:])
        by_centre, by_width = step * downhill / (np.linalg.norm(downhill) or 1.0)
        premises = Premises(self.premises.centres + by_centre, self.premises.widths + by_width)
        moved = replace(self, premises=premises.covering(NARROWEST))
        missed = whiten(y - moved.output(X))
        return moved if missed @ missed < errors @ errors else None


def train(X: Floats, y: Floats, whiten: Whiten, shape: tuple[int, int], epochs: int) -> RuleBase:
    """`shape` is (rules, leading inputs). The rules start on clusters of the standardised rows."""
    distinct = np.unique(X[:, : shape[1]], axis=0)
    centres = kmeans2(distinct, min(shape[0], len(distinct)), minit="++", rng=0)[0]
    premises = Premises(centres, np.full(centres.shape, FIRST_WIDTH)).covering()
    rules, step = RuleBase.solved(premises, X, y, whiten), FIRST_STEP
    for epoch in range(1, epochs + 1) if len(centres) > 1 else ():
        moved = rules.descended(X, y, whiten, step)
        rules, step = (moved, step * 1.2) if moved else (rules, step / 2)
        if epoch % EPOCHS_PER_SOLVE == 0 or epoch == epochs:
            rules = RuleBase.solved(rules.premises, X, y, whiten)
    return rules


def _with_ones(X: Floats) -> Floats:
    return np.column_stack([np.ones(len(X)), X])


class FuzzyNetwork(Network):
    """Columns come strongest first. Rules on a few of them, rules on all and a single rule are
    each trained on the earlier rows, and the form that best predicts the later ones is kept."""

    def __init__(self, settings: FuzzySettings) -> None:
        self.settings = settings

    def _learn(self, X: Floats, y: Floats, whiten: Whitener) -> None:
        (rows, inputs), settings = X.shape, self.settings
        rules = settings.rules or int(np.clip(rows // ASSAYS_PER_RULE, 1, MOST_RULES))
        shapes = {(settings.rules or 1, 1), (rules, min(FEW_INPUTS, inputs)), (rules, inputs)}
        earlier = 2 * rows // 3

        def later_error(shape: tuple[int, int]) -> float:
            tried = train(X[:earlier], y[:earlier], whiten, shape, settings.epochs)
            return float(np.square(whiten(y - tried.output(X))[earlier:]).sum())

        shape = min(sorted(shapes), key=later_error) if rules > 1 else (1, 1)
        self.rules_ = train(X, y, whiten, shape, settings.epochs)

    def _output(self, X: Floats) -> Floats:
        return self.rules_.output(X)


def member(spec: SensorSpec) -> Member:
    network = FuzzyNetwork(spec.options.get("fuzzy", FuzzySettings()))
    return Member(network, network_view, min_assays=30)

"""A Takagi-Sugeno network's rules, and their training by constrained gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.cluster.vq import kmeans2

from common.arrays import Floats
from models.networks.takagi_sugeno import Premises
from models.regression import validated_ridge

Whiten = Callable[[Floats], Floats]

EPOCHS_PER_SOLVE = 5
FIRST_WIDTH, NARROWEST = 3.0, 0.5  # in standard deviations
FIRST_STEP = 0.2
DEPARTURE = 0.7  # the expected size of a rule's own terms, beside the shared ones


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

"""The two trained classifiers, and the calibration that turns their evidence into probabilities.

Both are votes of extreme learning machines (ELMs): one fixed hidden layer, and output weights
found by least squares. The default, `KernelEnsemble`, has a hidden node at each training spectrum,
so it does not depend on a random draw. The paper's, `SaeEnsemble`, has random nodes on the code of
a stacked autoencoder (SAE). `kernel_training.py` and `sae_training.py` fit them.
"""

from dataclasses import dataclass, field

import numpy as np

from common.arrays import Floats, Indices
from models.spectra.spectrum import binned, distances

# Ridge penalties of the calibration, set by trial. Larger ones make it less sure with few rows.
_WEIGHT_PENALTY = 0.002
_BIAS_PENALTY = 2.0


def pretreated(values: Floats, floor: float, normalised: bool) -> Floats:
    """The logarithm if `floor` is positive, then the standard normal variate if asked."""
    if floor > 0:
        values = np.log(np.maximum(values, floor))
    if normalised:
        values = values - values.mean(axis=1, keepdims=True)
        values = values / (values.std(axis=1, keepdims=True) + 1e-300)
    return values


def activation(kernel: str, apart: Floats) -> Floats:
    """The output of hidden nodes at these distances, (rows, nodes)."""
    if kernel == "nearest":  # the nearest few nodes share an activation of 1
        closeness = ((apart.min(axis=1, keepdims=True) + 1e-6) / (apart + 1e-6)) ** 6
        return np.asarray(closeness / closeness.sum(axis=1, keepdims=True))
    hidden = np.exp(-apart if kernel == "laplace" else -0.5 * apart**2)
    hidden += 1  # stands in for a bias
    return hidden


def boundaries(ranks: Floats) -> Floats:
    """(classes, boundaries): 1 where the class lies above the boundary."""
    return np.asarray(ranks[:, None] > np.arange(len(ranks) - 1), float)


@dataclass(frozen=True)
class KernelElm:
    """One member of the default ensemble, with its own pretreatment and metric."""

    name: str
    floor: float  # this and the next are the arguments of `pretreated`
    normalised: bool
    projection: Floats  # (points, axes): derivative, scaling and metric in one
    origin: Floats  # (axes,)
    kernel: str  # laplace, gauss, nearest or linear
    centres: Floats  # (nodes, axes); none for linear
    output: Floats  # (nodes, classes); for linear (axes + 1, classes)

    def place(self, points: Floats) -> Floats:
        """(rows, points) -> (rows, axes), where the centres lie."""
        treated = pretreated(points, self.floor, self.normalised)
        return np.asarray(treated @ self.projection - self.origin)

    def scores(self, points: Floats) -> Floats:
        """(rows, points) -> (rows, classes)."""
        placed = self.place(points)
        if self.kernel == "linear":
            hidden = np.column_stack([placed, np.ones(len(placed))])
        else:
            hidden = activation(self.kernel, distances(placed, self.centres))
        return np.asarray(hidden @ self.output)


@dataclass(frozen=True)
class MemberWeights:
    """Each member's weight in the score of a class, and in the estimate of the grade."""

    for_class: Floats = field(metadata={"stored_as": "votes"})
    for_grade: Floats = field(metadata={"stored_as": "grades"})
    ranks: Floats  # each class's place among the grades; all 0 if order does not help

    def evidence(self, scores: Floats) -> Floats:
        """(members, rows, classes) -> (rows, classes, 4).

        For each class: its score, its nearness to the estimated grade by two measures, and how
        well it agrees with the scores for "above each boundary".
        """
        score = np.tensordot(self.for_class, scores, 1)
        grade = np.clip(self.for_grade @ (scores @ self.ranks), -1, self.ranks.max() + 1)
        apart = np.abs(grade[:, None] - self.ranks)
        above = boundaries(self.ranks)
        mismatch = (above**2).sum(axis=1) - 2 * score @ above @ above.T
        return np.stack([score, -(apart**2), -apart, -mismatch], axis=2)


@dataclass(frozen=True)
class KernelEnsemble:
    machines: tuple[KernelElm, ...]
    weights: MemberWeights = field(metadata={"stored_as": "ballot"})

    def evidence_and_votes(self, values: Floats) -> tuple[Floats, Floats]:
        """(rows, bands) -> evidence (rows, classes, kinds) and vote shares (rows, classes)."""
        points = binned(values, len(self.machines[0].projection))
        scores = np.array([machine.scores(points) for machine in self.machines])
        chosen = np.eye(scores.shape[2])[scores.argmax(axis=2)]
        return self.weights.evidence(scores), np.tensordot(self.weights.for_class, chosen, 1)


@dataclass(frozen=True)
class Layer:
    weights: Floats  # (inputs, nodes)
    biases: Floats

    def apply(self, x: Floats) -> Floats:
        """The sigmoid, written so that it cannot overflow."""
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * (x @ self.weights + self.biases)))


@dataclass(frozen=True)
class Elm:
    layer: Layer  # random, and never trained
    output: Floats  # (nodes, classes)

    def scores(self, code: Floats) -> Floats:
        return self.layer.apply(code) @ self.output


def tally(scores: Floats) -> tuple[Floats, Floats]:
    """(members, rows, classes) -> each class's share of the votes, with and without a tie-break.

    The tie-break adds less than half a vote for the summed score, so it cannot outvote a member.
    """
    shares = np.eye(scores.shape[2])[scores.argmax(axis=2)].mean(axis=0)
    return shares + np.arctan(scores.mean(axis=0)) / (2 * np.pi * len(scores)), shares


@dataclass(frozen=True)
class SaeEnsemble:
    low: Floats  # each band's lowest value in training
    span: Floats
    encoder: tuple[Layer, ...]
    machines: tuple[Elm, ...]

    def encode(self, values: Floats) -> Floats:
        code = (values - self.low) / self.span
        for layer in self.encoder:
            code = layer.apply(code)
        return code

    def evidence_and_votes(self, values: Floats) -> tuple[Floats, Floats]:
        """(rows, bands) -> evidence (rows, classes, kinds) and vote shares (rows, classes)."""
        code = self.encode(values)
        tie_broken, shares = tally(np.array([machine.scores(code) for machine in self.machines]))
        return tie_broken[:, :, None], shares


@dataclass(frozen=True)
class Calibration:
    """Turns evidence into probabilities that come true as often as they say."""

    weights: Floats  # one for each kind of evidence, all positive
    biases: Floats  # one for each class

    def probabilities(self, evidence: Floats) -> Floats:
        """(rows, classes, kinds) -> (rows, classes)."""
        logits = evidence @ self.weights + self.biases
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def calibrate(evidence: Floats, labels: Indices, *, with_biases: bool = True) -> Calibration:
    """A conditional logit, fitted to evidence about rows that the classifier had not seen."""
    from scipy.optimize import minimize  # here, since using a model must need numpy alone

    rows, classes, kinds = evidence.shape
    # Laplace's rule: a few rows, all of them right, do not prove certainty.
    doubt = 1 / (rows + 2)
    targets = np.full((rows, classes), doubt / (classes - 1))
    targets[np.arange(rows), labels] = 1 - doubt
    penalties = np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [kinds, classes])

    def cost(parameters: Floats) -> tuple[float, Floats]:
        chances = Calibration(parameters[:kinds], parameters[kinds:]).probabilities(evidence)
        excess = chances - targets
        slope = np.concatenate([np.einsum("rc,rck->k", excess, evidence), excess.sum(axis=0)])
        loss = -np.sum(targets * np.log(chances + 1e-300)) + 0.5 * penalties @ parameters**2
        return float(loss), slope + penalties * parameters

    bounds = [(1e-3, None)] * kinds + [(None, None) if with_biases else (0, 0)] * classes
    start = np.repeat([1.0, 0.0], [kinds, classes])
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(best[:kinds], best[kinds:])


def tempered(calibration: Calibration, held_out: Floats, labels: Indices) -> Calibration:
    """A calibration that is less sure, by as much as these probabilities proved too sure."""
    logs = np.log(held_out + 1e-12)[:, :, None]
    factor = min(calibrate(logs, labels, with_biases=False).weights[0], 1.0)
    return Calibration(calibration.weights * factor, calibration.biases * factor)

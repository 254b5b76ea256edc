"""Evidence for each class -> probabilities that come true as often as they say."""

from dataclasses import dataclass

import numpy as np

from common.arrays import Floats
from models.spectra.examples import Indices

_WEIGHT_PENALTY = 0.002
_BIAS_PENALTY = 2.0


@dataclass(frozen=True)
class Calibration:
    weights: Floats  # one for each kind of evidence, all positive
    biases: Floats  # one for each class

    def probabilities(self, evidence: Floats) -> Floats:
        """(rows, classes, kinds) -> (rows, classes)."""
        logits = evidence @ self.weights + self.biases
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def calibrate(evidence: Floats, labels: Indices, *, with_biases: bool = True) -> Calibration:
    """A conditional logit, fitted to evidence about rows that the classifier had not seen."""
    from scipy.optimize import minimize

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


def cooled(calibration: Calibration, held_out: Floats, labels: Indices) -> Calibration:
    """Less sure, by as much as these held-out probabilities proved too sure."""
    logs = np.log(held_out + 1e-12)[:, :, None]
    factor = min(calibrate(logs, labels, with_biases=False).weights[0], 1.0)
    return Calibration(calibration.weights * factor, calibration.biases * factor)

"""Trains the paper's pipeline, as published or repaired."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from common.arrays import Floats
from models.regression import solve_ridge
from models.spectra.autoencoder import fit_encoder
from models.spectra.calibration import Calibration, calibrate
from models.spectra.elm import Elm, EncodedVote, Layer
from models.spectra.examples import Examples, Indices, splits
from models.spectra.geometry import principal_axes

LAYERS = (200, 100)
NODES = 45
TRIES = 200
MEMBERS = 11
_RIDGE_NODES, _RIDGE_AXES, _GAIN = 300, 40, 3.0
_RIDGES = 10.0 ** np.arange(-4, 3)

MemberFit = Callable[[Floats, Floats, np.random.Generator], Elm]


def _random_layer(inputs: int, nodes: int, random: np.random.Generator) -> Layer:
    return Layer(random.uniform(-1, 1, (inputs, nodes)), random.uniform(-1, 1, nodes))


def plain_elm(code: Floats, targets: Floats, random: np.random.Generator) -> Elm:
    """B = pinv(H) T."""
    layer = _random_layer(code.shape[1], NODES, random)
    return Elm(layer, np.asarray(np.linalg.lstsq(layer.apply(code), targets)[0], float))


def best_of_many(code: Floats, targets: Floats, random: np.random.Generator) -> Elm:
    """The paper's member. It is chosen on its own training rows, so it is chosen for luck."""
    labels = targets.argmax(axis=1)
    tries = (plain_elm(code, targets, random) for _ in range(TRIES))
    return max(tries, key=lambda elm: int(np.sum(elm.scores(code).argmax(axis=1) == labels)))


def ridge_elm(code: Floats, targets: Floats, random: np.random.Generator) -> Elm:
    """The repaired member: a whitened code, and the ridge of least leave-one-out error."""
    # Brightness dominates the code, and a ridge would drown the rest unless it is levelled.
    spreads, axes = principal_axes(code - code.mean(axis=0), _RIDGE_AXES)
    drawn = _random_layer(len(spreads), _RIDGE_NODES, random)
    weights = axes / spreads @ drawn.weights * _GAIN / np.sqrt(len(spreads))
    layer = Layer(weights, drawn.biases - code.mean(axis=0) @ weights)
    hidden = layer.apply(code)
    left, sizes, _ = np.linalg.svd(hidden, full_matrices=False)
    along = left.T @ targets

    def error(ridge: float) -> float:
        kept = sizes**2 / (sizes**2 + ridge)
        return float(np.sum(((targets - left * kept @ along).T / (1 - left**2 @ kept)) ** 2))

    return Elm(layer, solve_ridge(hidden.T @ hidden, hidden.T @ targets, min(_RIDGES, key=error)))


def _fit(examples: Examples, sample: Indices, member: MemberFit, seed: int) -> EncodedVote:
    random, values = np.random.default_rng(seed), examples.values
    low, span = values.min(axis=0), np.ptp(values, axis=0)
    span = np.where(span > 0, span, 1.0)
    vote = EncodedVote(low, span, fit_encoder((values[sample] - low) / span, LAYERS, random), ())
    code, targets = vote.encode(values), examples.one_hot()
    return replace(vote, machines=tuple(member(code, targets, random) for _ in range(MEMBERS)))


def fit_encoded_vote(
    examples: Examples, sample: Indices, folds: Indices, member: MemberFit, seed: int
) -> tuple[EncodedVote, Calibration, Floats]:
    """Also the sample's held-out probabilities: each fold has a scaler and encoder of its own."""
    sampled = examples.take(sample)
    evidence = np.zeros((len(sample), len(examples.classes), 1))
    for seen, held in splits(folds):
        vote = _fit(sampled.take(seen), np.arange(len(seen)), member, seed)
        evidence[held] = vote.weigh(sampled.values[held])[0]
    # Without biases, calibration cannot change which class wins the vote.
    calibration = calibrate(evidence, sampled.labels, with_biases=False)
    return _fit(examples, sample, member, seed), calibration, calibration.probabilities(evidence)

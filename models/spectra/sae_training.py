"""Trains the paper's classifier: a stacked autoencoder, then a ensemble of ELMs on its code.

`sae-elm-published` has `best_of_many` as its members, and `sae-elm` has `ridge_elm`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from common.arrays import Floats, Indices
from models.regression import solve_ridge
from models.spectra.classifiers import Calibration, Elm, Layer, SaeEnsemble, calibrate
from models.spectra.examples import Examples, splits
from models.spectra.spectrum import principal_axes

# From the paper.
LAYERS = (200, 100)
NODES = 45
TRIES = 200
MEMBERS = 11
# The paper gives none of the rest, which were set by trial. More decay, or fewer iterations, make a
# smoother code that keeps less of the spectrum. More nodes and axes cost time, and need more rows.
DECAY = 1e-4
ITERATIONS = 150
_RIDGE_NODES, _RIDGE_AXES = 300, 40
_GAIN = 3.0  # the scale of a node's input: less is nearly linear, and more saturates the sigmoid
_RIDGES = 10.0 ** np.arange(-4, 3)

MemberFit = Callable[[Floats, Floats, np.random.Generator], Elm]


def _layers(parameters: Floats, inputs: int) -> tuple[Layer, Layer]:
    nodes = (len(parameters) - inputs) // (2 * inputs + 1)
    first, second, inner, outer = np.split(parameters, np.cumsum([inputs * nodes] * 2 + [nodes]))
    return Layer(first.reshape(inputs, nodes), inner), Layer(second.reshape(nodes, inputs), outer)


def cost(parameters: Floats, x: Floats, decay: float) -> tuple[float, Floats]:
    """mean(|xhat - x|^2 / 2) + decay sum(W^2) / 2, and its gradient."""
    encoder, decoder = _layers(parameters, x.shape[1])
    code = expit(x @ encoder.weights + encoder.biases)
    rebuilt = expit(code @ decoder.weights + decoder.biases)
    error = rebuilt - x
    squared_weights = sum(np.vdot(each.weights, each.weights) for each in (encoder, decoder))
    total = 0.5 * np.vdot(error, error) / len(x) + 0.5 * decay * squared_weights
    outer = error * rebuilt * (1 - rebuilt) / len(x)
    inner = outer @ decoder.weights.T * code * (1 - code)
    slopes = (
        x.T @ inner + decay * encoder.weights,
        code.T @ outer + decay * decoder.weights,
        inner.sum(axis=0),
        outer.sum(axis=0),
    )
    return float(total), np.concatenate([slope.ravel() for slope in slopes])


def fit_encoder(x: Floats, sizes: Sequence[int], random: np.random.Generator) -> tuple[Layer, ...]:
    """A layer of each size, trained one at a time. `x` is (rows, inputs), scaled to [0, 1]."""
    encoders = []
    for nodes in sizes:
        inputs = x.shape[1]
        reach = np.sqrt(6 / (inputs + nodes + 1))  # Glorot's uniform start
        start = np.append(random.uniform(-reach, reach, 2 * inputs * nodes), [0] * (nodes + inputs))
        best = minimize(
            cost,
            start,
            (x, DECAY),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": ITERATIONS, "maxcor": 5},
        )
        encoders.append(_layers(best.x, inputs)[0])
        x = encoders[-1].apply(x)
    return tuple(encoders)


def _random_layer(inputs: int, nodes: int, random: np.random.Generator) -> Layer:
    return Layer(random.uniform(-1, 1, (inputs, nodes)), random.uniform(-1, 1, nodes))


def plain_elm(code: Floats, targets: Floats, random: np.random.Generator) -> Elm:
    """Random nodes, with output weights B = pinv(H) T."""
    layer = _random_layer(code.shape[1], NODES, random)
    return Elm(layer, np.asarray(np.linalg.lstsq(layer.apply(code), targets)[0], float))


def best_of_many(code: Floats, targets: Floats, random: np.random.Generator) -> Elm:
    """The paper's member: the most accurate on its own training rows, which is mostly luck."""
    labels = targets.argmax(axis=1)
    tries = (plain_elm(code, targets, random) for _ in range(TRIES))
    return max(tries, key=lambda elm: int(np.sum(elm.scores(code).argmax(axis=1) == labels)))


def ridge_elm(code: Floats, targets: Floats, random: np.random.Generator) -> Elm:
    """The repaired member: a whitened code, and the ridge of least leave-one-out error."""
    # Brightness dominates the code, and without whitening a ridge would suppress the rest.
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


def _fit(examples: Examples, subset: Indices, member: MemberFit, seed: int) -> SaeEnsemble:
    random, values = np.random.default_rng(seed), examples.values
    low, span = values.min(axis=0), np.ptp(values, axis=0)
    span = np.where(span > 0, span, 1.0)
    ensemble = SaeEnsemble(
        low, span, fit_encoder((values[subset] - low) / span, LAYERS, random), ()
    )
    code, targets = ensemble.encode(values), examples.one_hot()
    return replace(ensemble, machines=tuple(member(code, targets, random) for _ in range(MEMBERS)))


def fit_sae_ensemble(
    examples: Examples, subset: Indices, folds: Indices, member: MemberFit, seed: int
) -> tuple[SaeEnsemble, Calibration, Floats]:
    """The ensemble, its calibration, and held-out probabilities for the `subset` of rows.

    Each of the subset's `folds` is predicted with a scaler and encoder that were fitted without it.
    """
    validated = examples.take(subset)
    evidence = np.zeros((len(subset), len(examples.classes), 1))
    for seen, held in splits(folds):
        ensemble = _fit(validated.take(seen), np.arange(len(seen)), member, seed)
        evidence[held] = ensemble.evidence_and_votes(validated.values[held])[0]
    # Without biases, calibration cannot change which class wins the vote.
    calibration = calibrate(evidence, validated.labels, with_biases=False)
    return _fit(examples, subset, member, seed), calibration, calibration.probabilities(evidence)

"""A stacked autoencoder, trained greedily, one layer at a time."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from common.arrays import Floats
from models.spectra.elm import Layer

# The paper gives none of these four.
DECAY = 1e-4
SPARSITY = 0.05
SPARSITY_WEIGHT = 0.0
ITERATIONS = 150


def kl_divergence(wanted: float, found: Floats) -> Floats:
    """Between a node's wanted and found mean activations."""
    return np.asarray(
        wanted * np.log(wanted / found) + (1 - wanted) * np.log((1 - wanted) / (1 - found))
    )


def _layers(parameters: Floats, inputs: int) -> tuple[Layer, Layer]:
    nodes = (len(parameters) - inputs) // (2 * inputs + 1)
    first, second, inner, outer = np.split(parameters, np.cumsum([inputs * nodes] * 2 + [nodes]))
    return Layer(first.reshape(inputs, nodes), inner), Layer(second.reshape(nodes, inputs), outer)


def cost(
    parameters: Floats, x: Floats, decay: float, sparsity_weight: float
) -> tuple[float, Floats]:
    """mean(|xhat - x|^2 / 2) + decay sum(W^2) / 2 + weight sum(KL), and its gradient."""
    encoder, decoder = _layers(parameters, x.shape[1])
    code = expit(x @ encoder.weights + encoder.biases)
    rebuilt = expit(code @ decoder.weights + decoder.biases)
    error, active = rebuilt - x, np.clip(code.mean(axis=0), 1e-9, 1 - 1e-9)
    total = (
        0.5 * np.vdot(error, error) / len(x)
        + 0.5 * decay * sum(np.vdot(each.weights, each.weights) for each in (encoder, decoder))
        + sparsity_weight * kl_divergence(SPARSITY, active).sum()
    )
    outer = error * rebuilt * (1 - rebuilt) / len(x)
    crowding = sparsity_weight * ((1 - SPARSITY) / (1 - active) - SPARSITY / active) / len(x)
    inner = (outer @ decoder.weights.T + crowding) * code * (1 - code)
    slopes = (
        x.T @ inner + decay * encoder.weights,
        code.T @ outer + decay * decoder.weights,
        inner.sum(axis=0),
        outer.sum(axis=0),
    )
    return float(total), np.concatenate([slope.ravel() for slope in slopes])


def fit_encoder(x: Floats, sizes: Sequence[int], random: np.random.Generator) -> tuple[Layer, ...]:
    """`x` is (rows, inputs), scaled to [0, 1]."""
    encoders = []
    for nodes in sizes:
        inputs = x.shape[1]
        reach = np.sqrt(6 / (inputs + nodes + 1))
        start = np.append(random.uniform(-reach, reach, 2 * inputs * nodes), [0] * (nodes + inputs))
        best = minimize(
            cost,
            start,
            (x, DECAY, SPARSITY_WEIGHT),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": ITERATIONS, "maxcor": 5},
        )
        encoders.append(_layers(best.x, inputs)[0])
        x = encoders[-1].apply(x)
    return tuple(encoders)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import minimize
from scipy.special import softmax

from models import metrics
from models.blending.weighting import (
    corrected_entropy_weights,
    entropy_weights,
    error_entropy,
    least_squares_weights,
)

Y = np.full(4, 10.0)
A = np.array([10.1, 9.9, 10.1, 9.6])
B = np.array([12, 12.1, 11.9, 12.2])


def errors(actual, *members):
    return actual[:, None] - np.column_stack(members)


def moments(actual, *members):
    return errors(actual, *members).T @ errors(actual, *members) / len(actual)


def rmse(actual, weights, *members):
    return metrics.accuracy(actual, np.column_stack(members) @ weights).rmse


def test_plain_entropy_weights_prefer_a_steady_bias():
    entropy = error_entropy(Y, errors(Y, A, B))
    weights = entropy_weights(entropy)
    assert [metrics.accuracy(Y, m).rmse for m in (A, B)] == approx([0.217945, 2.053047], abs=1e-6)
    assert entropy == approx([0.832249, 0.998926], abs=1e-6)
    assert weights == approx([0.006360, 0.993640], abs=1e-6)
    assert rmse(Y, weights, A, B) == approx(2.039448, abs=1e-6)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([0.1, 0.2, 0.3, 0.4], [0.5, 0.5]),
        ([0.05, 0.01, 0.01, 0.01], [0.746082, 0.253918]),
        ([2, 3, 4, 5], [0, 1]),
        ([0, 0, 0, 0], [0, 1]),
    ],
)
def test_entropy_weights_of_relative_errors(other, expected):
    entropy = error_entropy(np.ones(4), np.column_stack([[0.01, 0.02, 0.03, 0.04], other]))
    assert entropy_weights(entropy) == approx(expected, abs=1e-6)


def test_cases_that_the_paper_omits():
    assert entropy_weights(error_entropy(Y[:1], errors(Y, A, B)[:1])) == approx([0.5, 0.5])
    assert entropy_weights(error_entropy(Y, errors(Y, Y + 1, Y + 2))) == approx([0.5, 0.5])
    assert entropy_weights(error_entropy(0 * Y, errors(0 * Y, A, B))) == approx([0.5, 0.5])
    assert corrected_entropy_weights(np.full(2, np.nan), np.zeros((2, 2)), 9) == approx([0.5, 0.5])


def corrected(*members):
    entropy = error_entropy(Y, errors(Y, *members))
    return corrected_entropy_weights(entropy, moments(Y, *members), len(Y))


def test_corrected_entropy_weights_prefer_the_small_errors():
    assert corrected(A, B) == approx([0.940, 0.060], abs=1e-3)
    assert rmse(Y, corrected(A, B), A, B) == approx(0.1933, abs=1e-4)
    assert corrected(A, np.array([25, 26, 24, 27])) == approx([0.994, 0.006], abs=1e-3)


def test_least_squares_weights():
    weights = least_squares_weights(moments(Y, A, B))
    assert (weights[0], rmse(Y, weights, A, B)) == approx((0.951762, 0.191747), abs=1e-6)
    matte = np.array([60.0, 61, 62, 63])
    models = ([61, 61.5, 63, 63.5], [59.5, 61.5, 61, 62.5])
    weights = least_squares_weights(moments(matte, *models))
    assert weights[0] == approx(13 / 29)
    assert [metrics.accuracy(matte, m).rmse for m in models] == approx(
        [0.790569, 0.661438], abs=1e-6
    )
    assert rmse(matte, weights, *models) == approx(0.270695, abs=1e-6)
    assert least_squares_weights(moments(Y, A, A)) == approx([0.5, 0.5], abs=1e-4)
    assert least_squares_weights(moments(Y, Y + 1, Y + 2)) == approx([1, 0])


@given(st.integers(0, 10_000), st.integers(2, 12), st.sampled_from([1e-6, 1.0, 1e6]))
def test_corrected_weights_reach_the_minimum_in_any_unit(seed, members, unit):
    random = np.random.default_rng(seed)
    misses = random.normal(size=(200, 1)) + random.normal(size=(200, members)) * random.lognormal(
        size=members
    )
    products, entropy = misses.T @ misses / 200, error_entropy(np.full(200, 50.0), misses)
    prior = 0.9 * entropy_weights(entropy) + 0.1 / members

    def cost(w):
        return 100 * np.log(w @ products @ w) + w @ np.log(w / prior + 1e-300)

    best = minimize(lambda logits: cost(softmax(logits)), np.zeros(members)).fun
    start = random.dirichlet(np.full(members, 0.1))
    assert cost(corrected_entropy_weights(entropy, products * unit**2, 200, start)) < best + 0.01

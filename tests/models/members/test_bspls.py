import numpy as np
from pytest import approx

from models.members.bspls import BSplinePLS, spline_basis

X = np.linspace(0, 1, 31)[:, None]
Y = 10 + 4 * X[:, 0]


def test_basis():
    expected = [
        [1 / 6, 2 / 3, 1 / 6, 0, 0, 0],
        [0.002604, 0.315104, 0.611979, 0.070312, 0, 0],
        np.array([0, 1, 23, 23, 1, 0]) / 48,
        [0] * 6,
    ]
    points = np.array([[0], [0.25], [0.5], [1e6]])
    assert spline_basis(points, 3) == approx(np.array(expected), abs=1e-6)
    assert spline_basis(X, 3).sum(axis=1) == approx(1)


def test_components():
    ends = BSplinePLS(components=2).fit(X, Y).predict(X[[0, -1]])
    assert ends == approx([9.865535, 14.134465], abs=1e-6)
    assert BSplinePLS(components=5).fit(X, Y).predict(X) == approx(Y, abs=1e-6)


def test_a_wild_input_is_clamped_where_the_bare_basis_would_turn_round():
    fitted, wild = BSplinePLS(components=5).fit(X, Y), np.array([[4 / 3], [5 / 3], [2]])
    bare = spline_basis(wild, 3) @ fitted.coef_ + fitted.intercept_
    assert bare == approx([14.556, 12.556, 12.000], abs=1e-3)
    assert fitted.predict(wild) == approx(14, abs=1e-6)


def test_it_chooses_relevant_inputs_and_follows_a_curve():
    random = np.random.default_rng(0)
    inputs = np.column_stack([random.uniform(-1, 1, (250, 13)), np.ones(250)])
    target = np.exp(2 * inputs[:, 3]) + 0.05 * random.normal(size=250)
    fitted = BSplinePLS().fit(inputs[:150], target[:150])
    assert fitted.inputs_[0] == 3
    assert len(fitted.inputs_) < 12
    assert fitted.score(inputs[150:], target[150:]) > 0.98

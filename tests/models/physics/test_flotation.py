"""The flotation paper's mechanism, against values computed independently."""

import numpy as np
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

from models.members.base import Unavailable
from models.members.mechanism import FlotationMechanism
from models.physics import flotation
from models.spec import FlotationConstants

BETA = 4.327656e-4


def grade(recovery, feed=5.0, a=2.5, b=4.7):
    return flotation.grades(recovery, feed, a, b)[0]


def test_collection_recovery_is_not_the_printed_one():
    assert flotation.collection_recovery(0.91, 1.21, 16.5) == approx(0.864420, abs=1e-6)
    assert flotation.collection_recovery(0.9317, 1.21, 16.5) == approx(0.885, abs=1e-4)


def test_beta_inverts_the_recovery():
    assert flotation.beta_for(0.75, 0.885, 0.1, 0.01, 0.4) == approx(BETA, abs=1e-10)
    computed = flotation.collection_recovery(0.91, 1.21, 16.5)
    assert flotation.beta_for(0.75, computed, 0.1, 0.01, 0.4) == approx(8.102842e-4, abs=1e-10)
    assert flotation.froth_recovery(0.1, 0.01, 0.4, BETA) == approx(0.389831, abs=1e-6)


@pytest.mark.parametrize("exponent", [1.0, 0.5])
def test_beta_round_trips_with_either_speed_exponent(exponent):
    beta = flotation.beta_for(0.6, 0.885, 0.2, 0.01, 0.3, exponent)
    froth = flotation.froth_recovery(0.2, 0.01, 0.3, beta, exponent)
    assert flotation.overall_recovery(0.885, froth) == approx(0.6)


@pytest.mark.parametrize(("recovery", "loading"), [(0, 0.4), (0.9, 0.4), (0.7, 1)])
def test_beta_is_refused_where_it_does_not_exist(recovery, loading):
    with pytest.raises(ValueError, match="beta needs"):
        flotation.beta_for(recovery, 0.885, 0.1, 0.01, loading)


@pytest.mark.parametrize(
    ("froth", "recovery", "concentrate"),
    [
        ((0.12, 0.01, 0.4), 0.769946, 12.877537),
        ((0.1, 0.012, 0.4), 0.728934, 13.186498),
        ((0.1, 0.01, 0.6), 0.804180, 12.605687),
    ],
)
def test_froth_to_grade(froth, recovery, concentrate):
    found = flotation.overall_recovery(0.885, flotation.froth_recovery(*froth, BETA))
    assert found == approx(recovery, abs=1e-6)
    assert grade(found) == approx(concentrate, abs=1e-6)


def test_froth_recovery_is_capped():
    froth = flotation.froth_recovery(0.6, 0.01, 0.4, BETA)
    assert froth == approx(1.142, abs=1e-3)
    assert flotation.overall_recovery(0.885, froth) == approx(0.885)


CURVE = [
    (0.0, 17.2, 5.0),
    (0.1, 16.746968, 4.638487),
    (0.3, 15.773005, 3.867827),
    (0.5, 14.677958, 3.013222),
    (0.6, 14.066499, 2.542177),
    (0.7, 13.395000, 2.030571),
    (0.75, 13.029897, 1.755124),
    (0.8, 12.639635, 1.462983),
    (0.85, 12.217801, 1.150048),
    (0.885, 11.898729, 0.915443),
    (1.0, 10.625874, 0.0),
]


def test_grade_recovery_curve():
    recovery, concentrate, tail = np.array(CURVE).T
    assert np.array(flotation.grades(recovery, 5, 2.5, 4.7)) == approx(
        np.array([concentrate, tail]), abs=1e-6
    )
    assert (grade(1e-5) - 17.2) / 1e-5 == approx(-4.433140, abs=1e-3)
    assert flotation.assayed_recovery(5, concentrate, tail) == approx(recovery, abs=1e-6)


@pytest.mark.parametrize(("coefficient", "reached"), [(7.5, 12.640), (17.5, 8.277)])
def test_the_curve_solves_equation_60_as_corrected_and_not_as_printed(coefficient, reached):
    def slope(R, G):
        top = 17.2 * G**2 - coefficient * G**2 * R - 23.5 * G * R - G**3
        return top / (17.2 * G * R - 12.5 * G * R**2 - 23.5 * R**2)

    solved = solve_ivp(slope, (1e-6, 0.8), [17.2], rtol=1e-9, atol=1e-9).y[0, -1]
    assert solved == approx(reached, abs=1e-3)
    assert (solved == approx(grade(0.8), abs=1e-4)) == (coefficient == 7.5)


def test_feed_grade_and_units():
    assert grade(0.8, np.array([4, 6])) == approx([11.007739, 14.282055], abs=1e-6)
    assert grade(0.8, 0.05, b=0.047) == approx(0.12639635, abs=1e-8)
    assert grade(0.8, 0.05) == approx(4.775, abs=1e-3)
    assert grade(0.8, a=1) == approx(grade(0.8, a=1 + 1e-7), abs=1e-5)
    with pytest.raises(ValueError, match="fraction"):
        grade(80)


def test_one_well_mixed_cell_lies_below_the_bank():
    mixed = 9.144009
    tail = 5 * 0.2 / (1 - 5 * 0.8 / mixed)
    assert 2.5 * tail + 4.7 == approx(mixed, abs=1e-6)
    assert grade(0.8) > mixed + 3


def cell(a=3.2, b=6.0, beta=6e-4):
    random = np.random.default_rng(0)
    speed, size, loading, feed = random.uniform(
        (0.06, 0.016, 0.3, 3), (0.14, 0.03, 0.6, 6), (60, 4)
    ).T
    froth = flotation.froth_recovery(speed, size / 2, loading, beta)
    concentrate, tail = flotation.grades(flotation.overall_recovery(0.885, froth), feed, a, b)
    return np.column_stack([speed, size, loading, feed, feed, tail]), concentrate


def mechanism():
    return FlotationMechanism(FlotationConstants(collection_recovery=0.885))


def test_feed_and_tail_assays_calibrate_the_curve_and_beta():
    X, y = cell()
    fitted = mechanism().fit(X, y)
    assert (fitted.a_, fitted.b_, fitted.beta_) == approx((3.2, 6.0, 6e-4), rel=1e-3)
    X[:, 4:] = np.nan
    assert fitted.predict(X) == approx(y, abs=1e-3)


def test_without_them_beta_scale_and_offset_are_fitted_to_the_grade():
    X, _ = cell()
    X[:, 3:] = np.nan
    y = (
        3
        * grade(
            flotation.overall_recovery(
                0.885, flotation.froth_recovery(X[:, 0], X[:, 1] / 2, X[:, 2], 6e-4)
            )
        )
        - 8
    )
    fitted = mechanism().fit(X, y)
    assert (fitted.beta_, fitted.scale_, fitted.offset_) == approx((6e-4, 3, -8), rel=0.01)


def test_it_says_where_it_does_not_apply():
    X, y = cell()
    with pytest.raises(Unavailable, match="richer than its feed"):
        mechanism().fit(X, X[:, 5])
    fitted = mechanism().fit(X, y)
    assert fitted.caution(X[:1]) == ""
    assert "faster" in fitted.caution(X[:1] * [30, 1, 1, 1, 1, 1])
    with pytest.raises(Unavailable, match="No overflow"):
        fitted.predict(X[:1] * [0, 1, 1, 1, 1, 1])

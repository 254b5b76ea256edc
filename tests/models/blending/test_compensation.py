import numpy as np
from pytest import approx

from models.blending import compensation


def test_compensation_uses_only_earlier_residuals():
    residuals = np.array([[1.0], [1], [-1], [0]])
    found = [compensation.smoothed(residuals[:k][::-1], np.array([0.3])).item() for k in range(5)]
    assert found == approx([0, 0.3, 0.51, 0.057, 0.0399])


def test_compensating_white_residuals_costs_what_theory_says():
    gains = compensation.smoothed(np.eye(40), np.array([0.5]))[0]
    honest = np.sqrt(1 + gains @ gains)
    with_its_own_assay = np.linalg.norm(np.eye(40)[0] - gains)
    assert (honest, with_its_own_assay) == approx((1.154701, 0.577350), abs=1e-6)


def test_the_correction_fades_when_assays_stop():
    fresh, stale = (compensation.corrections(np.ones((24, 1)), waits, 1) for waits in (1, 100))
    assert (fresh.min(), fresh.max()) == approx((0, 1))
    assert stale.max() < 0.001

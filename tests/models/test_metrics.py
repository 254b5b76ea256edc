import numpy as np
from pytest import approx

from models import metrics


def test_metrics():
    found = metrics.accuracy([1, 2, 3, 4, np.nan], [1.5, 2, 2.5, 5, 1])
    assert (found.count, found.rmse**2, found.mae, found.bias) == approx((4, 0.375, 0.5, 0.25))
    assert metrics.accuracy([0, 0], [1, 1]) == metrics.Accuracy(2, 1, 1, None, 1, None)
    assert metrics.accuracy([1e-300, 2e-300], [0, 0]).r2 is None
    assert metrics.coverage([1, 2, np.nan], [0, 3, 0], [1, 4, 1]) == 0.5

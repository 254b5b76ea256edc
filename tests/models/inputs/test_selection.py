import numpy as np

from models.inputs import selection
from tests.support.plants import lagged, wander


def test_selection_finds_the_inputs_and_their_dead_times():
    random = np.random.default_rng(0)
    x = wander(random, (700, 6), 0.7)
    y = lagged(x[:, 1], 23) - lagged(x[:, 4], 5) + np.cumsum(0.1 * random.normal(size=700))
    lags = np.lib.stride_tricks.sliding_window_view(x, 40, axis=0)[:, :, ::-1].copy()
    drivers = selection.find_drivers(lags, y[39:], tuple(range(41)))
    found = zip(drivers.inputs.tolist(), drivers.shapes.argmax(axis=1).tolist(), strict=True)
    assert sorted(found) == [(1, 23), (4, 5)]


def test_selection_is_not_fooled_by_unrelated_drift():
    random = np.random.default_rng(1)
    walks = np.cumsum(random.normal(size=(600, 21)), axis=0)
    lags = np.lib.stride_tricks.sliding_window_view(walks[:, 1:], 8, axis=0)[:, :, ::-1].copy()
    assert selection.correlations(walks[:, 1:], walks[:, 0]).max() > 0.4
    assert not len(selection.find_drivers(lags, walks[7:, 0], tuple(range(9))).inputs)

import numpy as np
from pytest import approx
from sklearn.decomposition import KernelPCA

from models.members.kpca_wrelm import KernelComponents, KpcaWrelm, morlet
from models.regression import solve_ridge
from models.sensor import SoftSensor
from tests.support.plants import Plant, scores, walk_forward, wander

X = np.array([[0.0, 0], [1, 0], [0, 2], [3, 1], [2, 3]])


def test_wavelet_and_output_weights():
    assert morlet(np.array([0, 0.5, 1, 2])) == approx([1, 0.565678, -0.108112, -0.126736], abs=1e-6)
    hidden, y = np.array([[1.0, 0], [0, 1], [1, 1]]), np.array([1.0, 2, 4])
    assert solve_ridge(hidden.T @ hidden, hidden.T @ y, 0.01) == approx(
        [1.332193, 2.322292], abs=1e-6
    )
    assert solve_ridge(hidden.T @ hidden, hidden.T @ y, 100) == approx(
        [0.048448, 0.058349], abs=1e-6
    )


def test_kernel_components():
    components, point = KernelComponents(X, 2.3, 0.85), np.array([[1.0, 1]])
    assert components.eigenvalues[:4] == approx([0.959434, 0.611390, 0.162153, 0.048211], abs=1e-6)
    assert np.abs(components.scores(point)[0]) == approx([0.132373, 0.004021], abs=1e-6)
    reference = KernelPCA(2, kernel="rbf", gamma=1 / (2 * 2.3**2)).fit(X)
    assert components.scores(point) == approx(reference.transform(point))
    assert components.novelty(np.array([[1.0, 1], [5, 5]])) == approx(
        [0.033363, 0.865284], abs=1e-6
    )


def test_a_heavy_penalty_leaves_the_level_alone_and_far_inputs_are_flagged():
    inputs = np.random.default_rng(0).normal(size=(100, 3))
    fitted = KpcaWrelm(ridge=100).fit(inputs, 11 + inputs[:, 0])
    assert fitted.predict(inputs).mean() == approx(11 + inputs[:, 0].mean())
    assert fitted.caution(inputs[:1]) == ""
    assert "unlike any" in fitted.caution(inputs[:1] + 9)


def two_sided(rows, level, noise):
    random = np.random.default_rng(0)
    x = wander(random, (rows, 4), 0.5)
    return Plant(x, level + x[:, 0] + x[:, 2] + noise * random.normal(size=rows), 2)


SETTINGS = {"model": "kpca-wrelm", "columns": ("feed", "ph", "cell.velocity", "cell.loading")}


def test_feed_and_froth_members_share_the_work():
    plant = two_sided(200, 11, 0.1)
    results, sensor = walk_forward(plant, **SETTINGS)
    weights = sensor.estimate(199).weights
    assert set(weights) == {"kpca-feed", "kpca-froth"}
    assert scores(plant, results, 100)[0] < 0.65
    assert set(sensor.estimate(199, frozenset(SETTINGS["columns"][2:])).weights) == {"kpca-feed"}


def test_only_a_large_relative_error_brings_a_refit_forward():
    def refits(level):
        plant = two_sided(110, level, 0.1)
        sensor, times = SoftSensor(plant.spec(**SETTINGS)), set()
        for row in range(110):
            for event in plant.events(row):
                sensor.apply_now(event)
            if row >= 70:
                times.add(sensor.summary().fitted_at)
        return len(times)

    assert refits(level=5) > 2 * refits(level=1000)

import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from models.members.fuzzy import HALF_HEIGHT, FuzzyNetwork, Premises
from models.members.ga_ann import GeneticNetwork, Perceptron, evolve, levenberg_marquardt
from models.spec import FuzzySettings, GeneticSettings
from tests.support import plants

NETWORKS = {
    "fuzzy": lambda: FuzzyNetwork(FuzzySettings()),
    "ga-ann": lambda: GeneticNetwork(GeneticSettings()),
}


def premises(centres, widths):
    return Premises(np.array(centres, float)[:, None], np.array(widths, float)[:, None])


def crossing(rules):
    """Where two memberships cross, and their height there."""
    (c1, c2), (s1, s2) = rules.centres[:, 0], rules.widths[:, 0]
    place = (c1 * s2 + c2 * s1) / (s1 + s2)
    return place, math.exp(-(((place - c1) / s1) ** 2))


def curved_rows(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, 3))
    return X, np.tanh(2 * X[:, 0]) + 0.5 * X[:, 1] * X[:, 2] + 0.1 * random.normal(size=rows)


def rmse(model, X, y):
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


def test_reference_coverage_constraint():
    parted = premises((0, 1), (0.3, 0.5))
    assert pytest.approx(0.832555, abs=1e-6) == HALF_HEIGHT
    assert crossing(parted) == pytest.approx((0.375, 0.209611), abs=1e-6)
    assert parted.strengths(np.array([[0.375]]))[0] == pytest.approx((0.5, 0.5))
    assert parted.overlaps().item() == pytest.approx(-0.333956, abs=1e-6)
    assert parted.covering().widths[:, 0] == pytest.approx((0.500561, 0.700561), abs=1e-6)
    by_equation_16, by_17 = premises((0.333956, 1), (0.3, 0.5)), premises((0, 1), (0.701122, 0.5))
    for repaired in (parted.covering(), by_equation_16, by_17):
        assert repaired.overlaps().item() == pytest.approx(0, abs=1e-6)
        assert crossing(repaired)[1] == pytest.approx(0.5, abs=1e-5)


def test_reference_output_and_gradients():
    rules, X = premises((0, 1), (0.6, 0.7)), np.array([[0.4]])
    consequents = np.hstack([1 + 2 * X, 3 - X])
    by_centre, by_width = rules.slopes(X, consequents)
    assert rules.output(X, consequents).item() == pytest.approx(2.142354, abs=1e-6)
    assert by_centre.ravel() == pytest.approx((-0.435214, -0.479623), abs=1e-6)
    assert by_width.ravel() == pytest.approx((-0.290143, 0.411106), abs=1e-6)


def test_widening_covers_every_pair_and_leaves_sound_rules_alone():
    random = np.random.default_rng(0)
    for _ in range(200):
        shape = random.integers(1, 8), random.integers(1, 5)
        rules = Premises(3 * random.normal(size=shape), random.uniform(-0.2, 1, shape))
        covered = rules.covering(0.01)
        assert (covered.overlaps() > -1e-12).all()
        assert (covered.widths >= np.maximum(rules.widths, 0.01)).all()
        assert covered.covering().widths == pytest.approx(covered.widths)


def test_the_nearest_rule_fires_far_from_all_of_them():
    assert premises((0, 1), (0.5, 0.5)).strengths(np.array([[1e4]])).tolist() == [[0, 1]]


def test_descent_improves_the_rules_and_keeps_them_covering():
    (X, y), unseen = curved_rows(300), curved_rows(300, seed=1)
    untrained, trained = (FuzzyNetwork(FuzzySettings(rules=6, epochs=n)).fit(X, y) for n in (0, 60))
    assert rmse(trained, *unseen) < 0.9 * rmse(untrained, *unseen)
    assert trained.rules_.premises.overlaps().shape == (5, 3)
    assert (trained.rules_.premises.overlaps() > -1e-12).all()


@pytest.mark.parametrize("hidden", [(3,), (4, 2)])
def test_the_jacobian_matches_finite_differences(hidden):
    random, network = np.random.default_rng(0), Perceptron(3, hidden)
    weights, X = random.normal(size=network.size), random.normal(size=(7, 3))
    nudges = 1e-6 * np.eye(network.size)
    slopes = (network.output(weights + nudges, X) - network.output(weights - nudges, X)) / 2e-6
    assert network.jacobian(weights, X) == pytest.approx(slopes.T, abs=1e-7)


def test_levenberg_marquardt_recovers_a_network():
    random, network = np.random.default_rng(0), Perceptron(2, (3,))
    X = random.normal(size=(200, 2))
    y = network.output(random.normal(size=network.size), X)
    start = random.normal(size=network.size) * network.spreads
    trained = levenberg_marquardt(network, start, X, y, lambda errors: errors)
    assert np.std(network.output(trained.weights, X) - y) < 0.01 * np.std(y)


def test_the_search_keeps_its_best_and_beats_as_many_random_draws():
    best = []

    def cost(population):
        costs = np.sum((population - 0.5) ** 2, axis=1)
        best.append(costs.min())
        return costs

    random = np.random.default_rng(0)
    found = evolve(cost, np.ones(30), GeneticSettings(), random)
    assert len(best) == 101
    assert best == sorted(best, reverse=True)
    assert cost(found[None]) < 0.05 * cost(random.normal(size=(10_100, 30))).min()


def test_the_papers_network_is_available_and_does_not_memorise_its_rows():
    random = np.random.default_rng(0)
    X, y = curved_rows(435)
    X = np.hstack([X, random.normal(size=(len(X), 6))])
    network = GeneticNetwork(GeneticSettings(hidden=(18, 16))).fit(X[:135], y[:135])
    # The paper's 518 weights include 17 of a second output.
    assert len(network.weights_) == 518 - 17
    assert rmse(network, X[135:], y[135:]) < 0.5 * y.std()
    noisy = X[:, 0] + random.normal(size=len(X))
    assert rmse(network.fit(X[:135], noisy[:135]), X[:135], noisy[:135]) > 0.6


def test_the_default_network_grows_with_the_rows():
    sizes = [NETWORKS["ga-ann"]().fit(*curved_rows(rows)).network_.size for rows in (15, 45, 400)]
    assert sizes[0] < sizes[1] < sizes[2]
    assert sizes[0] < 15


def test_the_seed_decides_the_network():
    X, y = curved_rows(80)
    first, again, other = (
        GeneticNetwork(GeneticSettings(seed=seed)).fit(X, y).weights_ for seed in (1, 1, 2)
    )
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_curved_response_is_learned_in_any_unit(name):
    (X, y), (unseen, truth) = curved_rows(300), curved_rows(300, seed=1)
    error = rmse(NETWORKS[name]().fit(X, y), unseen, truth)
    assert error < 0.5 * rmse(RidgeCV().fit(X, y), unseen, truth)
    rescaled = NETWORKS[name]().fit(1e4 * X + 1e6, 1e-5 * y + 3)
    assert rmse(rescaled, 1e4 * unseen + 1e6, 1e-5 * truth + 3) == pytest.approx(1e-5 * error, 0.2)


@pytest.mark.parametrize("name", NETWORKS)
def test_degenerate_rows_give_sound_numbers(name):
    X, y = curved_rows(200)
    switch = np.sign(X[:, :1])
    for inputs, target in [
        (X, np.full(len(y), 7.0)),
        (X[:12], y[:12]),
        (np.hstack([X, X, np.ones_like(X)]), y),
        (np.ones_like(X), y),
        (switch, 3 * switch[:, 0]),
    ]:
        network = NETWORKS[name]().fit(inputs, target)
        assert rmse(network, inputs, target) <= 1.05 * target.std() + 1e-9
        assert np.isfinite(network.predict(1e3 * inputs)).all()


@pytest.mark.parametrize("model", NETWORKS)
def test_the_preset_beats_the_last_assay_on_a_curved_plant(model):
    plant = plants.make("curved", 400)
    results, sensor = plants.walk_forward(plant, model=model)
    assert plants.scores(plant, results, 150)[0] < 0.7
    assert sensor.estimate(399).weights == {model: 1.0}


def test_settings_reach_the_members():
    plant = plants.make("curved", 120)
    quick = GeneticSettings(population=10, generations=2)
    for model, one, other in [
        ("fuzzy", FuzzySettings(rules=1), FuzzySettings(rules=3)),
        ("ga-ann", quick, replace(quick, hidden=(3, 2))),
    ]:
        first, second = (
            plants.walk_forward(plant, model=model, options={model: settings})[0][-1, 0]
            for settings in (one, other)
        )
        assert first != second

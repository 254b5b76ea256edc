from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import check_grad

from models.spectra import sae_training
from models.spectra.classifiers import tally
from models.spectra.examples import Confusion, wilson_interval
from models.spectra.model import from_arrays, to_arrays
from models.spectra.training import train
from tests.support.spectra import graded


def test_wilson_interval_of_the_papers_score():
    assert wilson_interval(192, 196) == pytest.approx((0.949, 0.992), abs=5e-4)


def test_cost_and_its_gradient():
    random = np.random.default_rng(0)
    x, parameters = random.random((9, 5)), random.normal(size=2 * 5 * 3 + 3 + 5)
    at_zero = 0.5 * np.sum((0.5 - x) ** 2) / 9
    assert sae_training.cost(0 * parameters, x, 0.1)[0] == pytest.approx(at_zero)
    value, slope = (lambda p, i=i: sae_training.cost(p, x, 0.1)[i] for i in (0, 1))
    assert check_grad(value, slope, parameters) < 1e-5


def test_the_code_keeps_what_the_input_held():
    random = np.random.default_rng(0)
    hidden = random.random((80, 2))
    x = hidden @ random.random((2, 20)) / 2
    first, second = sae_training.fit_encoder(x, (8, 3), random)
    code = np.column_stack([second.apply(first.apply(x)), np.ones(80)])
    assert np.std(code @ np.linalg.lstsq(code, hidden)[0] - hidden) < 0.2 * hidden.std()


def test_the_output_weights_are_the_pseudo_inverse():
    random = np.random.default_rng(0)
    code, targets = random.random((70, 10)), np.eye(3)[random.integers(3, size=70)]
    elm = sae_training.plain_elm(code, targets, random)
    expected = np.linalg.pinv(elm.layer.apply(code)) @ targets
    assert elm.output.shape == (45, 3)
    assert elm.output == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_a_tie_goes_to_the_summed_score_and_a_majority_never_does():
    tied = np.array([[[0.6, 0.5]], [[0.0, 0.9]]])
    tie_broken, shares = tally(tied)
    assert (tie_broken.argmax(), shares.tolist()) == (1, [[0.5, 0.5]])
    assert tally(np.array([[[0.6, 0.5]], [[0.6, 0.5]], [[-99, 99]]]))[0].argmax() == 0


def test_the_gain_comes_from_voting_and_not_from_picking_on_training_rows():
    random = np.random.default_rng(0)
    labels = random.integers(6, size=1437)
    code = 0.1 * (0.6 * random.normal(size=(6, 100))[labels] + random.normal(size=(1437, 100)))
    seen, targets = code[:437], np.eye(6)[labels[:437]]

    def accuracy(*machines):
        tie_broken = tally(np.array([machine.scores(code[437:]) for machine in machines]))[0]
        return np.mean(tie_broken.argmax(axis=1) == labels[437:])

    plain = [sae_training.plain_elm(seen, targets, random) for _ in range(11)]
    picked = accuracy(sae_training.best_of_many(seen, targets, random))
    assert accuracy(*plain) > max(picked, *map(accuracy, plain))


@pytest.mark.parametrize("method", ["sae-elm", "sae-elm-published"])
def test_the_papers_pipeline_has_its_sizes_and_survives_saving(method, monkeypatch):
    monkeypatch.setattr(sae_training, "ITERATIONS", 15)
    monkeypatch.setattr(sae_training, "TRIES", 3)
    bands = np.linspace(2200, 2400, 21)

    def rocks(count, seed):
        found = graded(count, seed, bands)
        return replace(found, values=found.values / found.values[:, :1])

    model = from_arrays(to_arrays(train(rocks(150, 1), method).model))
    vote, new = model.classifier, rocks(200, 2)
    assert [layer.weights.shape for layer in vote.encoder] == [(21, 200), (200, 100)]
    assert len(vote.machines) == 11
    predicted, shares = (
        model.probabilities(new.values).argmax(axis=1),
        vote.evidence_and_votes(new.values)[1],
    )
    assert (shares[np.arange(200), predicted] == shares.max(axis=1)).all()
    assert np.mean(predicted == new.labels) > 0.35


def test_grades_off():
    confusion = Confusion.of(np.array([0, 0, 1, 2, 2]), np.array([0, 2, 1, 1, 2]), 3)
    assert confusion.counts.tolist() == [[1, 0, 1], [0, 1, 0], [0, 1, 1]]
    assert (confusion.accuracy, confusion.grades_off()) == (0.6, [3, 1, 1])

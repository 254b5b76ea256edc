from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.quality import Quality
from models.spectra import SpectraError, kernel_training, training
from models.spectra.examples import Examples
from models.spectra.training import LabelledSpectrum, retrain, train
from tests.support.spectra import graded, ore_model, other_ore, spectra_of, top_grade

FEW_BANDS = np.linspace(2200, 2400, 21)


def accuracy(model, examples):
    return np.mean(model.probabilities(examples.values).argmax(axis=1) == examples.labels)


def test_the_reported_accuracy_and_the_confidence_come_true():
    model, new = ore_model(), graded(1500)
    chances = model.probabilities(new.values)
    right, stated = chances.argmax(axis=1) == new.labels, chances.max(axis=1)
    assert right.mean() > 0.7
    assert model.accuracy == pytest.approx(right.mean(), abs=0.08)
    for half in (stated < np.median(stated), stated >= np.median(stated)):
        assert stated[half].mean() == pytest.approx(right[half].mean(), abs=0.08)


def test_grades_with_shuffled_names_find_their_order():
    shuffle = np.array([3, 0, 5, 1, 4, 2])
    known = graded(200, seed=0)
    model = train(replace(known, labels=shuffle[known.labels], ordered=False)).model
    assert set(np.diff(model.classifier.weights.ranks[shuffle])) in ({1}, {-1})


def test_unordered_classes_with_few_rows_and_three_bands():
    random = np.random.default_rng(0)
    labels = np.arange(324) % 3
    values = np.eye(3)[labels] + random.normal(0, 0.15, (324, 3))
    examples = Examples(np.arange(1.0, 4), values, labels, np.arange(324), tuple("xyz"), False)
    model = train(examples.take(np.arange(24))).model
    assert accuracy(model, examples.take(np.arange(24, 324))) > 0.95
    assert model.probabilities(values).max() < 0.9999


def test_scans_of_one_specimen_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    rocks = graded(55, bands=FEW_BANDS)
    scans = replace(rocks, labels=random.integers(6, size=55)).take(np.repeat(np.arange(55), 3))
    scans = replace(scans, values=scans.values + random.normal(0, 1e-5, scans.values.shape))
    assert train(scans).model.accuracy < 0.4
    assert train(replace(scans, specimens=np.arange(165))).model.accuracy > 0.9


def test_more_rows_than_nodes_are_all_learnt_from(monkeypatch):
    monkeypatch.setattr(training, "_MOST_VALIDATED", 160)
    monkeypatch.setattr(kernel_training, "_MOST_NODES", 100)
    trained = train(graded(900, bands=FEW_BANDS))
    assert len(trained.subset) <= 160
    assert accuracy(trained.model, graded(500, 2, FEW_BANDS)) > trained.model.accuracy - 0.05


@given(st.lists(st.integers(0, 30), min_size=1, max_size=120), st.integers(2, 10))
def test_folds_keep_specimens_whole_and_are_even(specimens, count):
    specimens = np.array(specimens)
    examples = Examples(FEW_BANDS, specimens[:, None], specimens % 3, specimens, (), False)
    folds = examples.folds(count, seed=0)
    pairs = np.unique([specimens, folds], axis=1)
    assert pairs.shape[1] == len(set(specimens))
    assert np.ptp(np.bincount(pairs[1], minlength=count)) <= 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.zeros(20, int)}, "two classes"),
        ({"specimens": np.arange(20) % 4}, "8 different specimens"),
        ({"values": np.ones((20, 121))}, "8 different specimens"),
    ],
)
def test_what_cannot_be_learnt_is_refused(change, message):
    with pytest.raises(SpectraError, match=message):
        train(replace(graded(20), **change))


def labelled(values, label, name):
    return [
        LabelledSpectrum(each, label, f"{name}{i}") for i, each in enumerate(spectra_of(values))
    ]


def test_retraining_learns_a_new_ore_but_no_botched_scan():
    base, ore = ore_model(), other_ore(top_grade(30, seed=5))
    botched = np.random.default_rng(0).random((1, 121))
    taught = [
        *labelled(ore[:15], 0, "new"),
        *labelled(botched, 5, "botched"),
        *labelled(100 * top_grade(8, seed=6), 5, "percent"),
        *labelled(base.examples.values[:2], 5, "known"),
    ]
    model = retrain(base, taught).model
    assert len(model.examples) == len(base.examples) + 15
    assert {result.quality for result in base.classify(spectra_of(ore[15:]))} == {Quality.BAD}
    labels = [result.label for result in model.classify(spectra_of(ore[15:]))]
    assert labels.count("waste") >= 13
    assert model.classify(spectra_of(botched))[0].quality == Quality.BAD


def test_results_that_contradict_the_training_table_change_nothing():
    new = graded(150, seed=7)
    wrong = [
        LabelledSpectrum(each, 5 - label, f"s{i}")
        for i, (each, label) in enumerate(zip(spectra_of(new.values), new.labels, strict=True))
    ]
    outcome = retrain(ore_model(), wrong)
    assert outcome.model is None
    assert "contradict" in outcome.problem


def test_bands_that_never_vary_do_no_harm():
    def padded(examples):
        return replace(examples, values=np.where(FEW_BANDS < 2285, 0.0, examples.values))

    model = train(padded(graded(160, bands=FEW_BANDS))).model
    assert accuracy(model, padded(graded(300, 2, FEW_BANDS))) > 0.4

"""Trains the default ensemble, making every choice by cross-validation on the rows given."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from common.arrays import Floats
from models.spectra.calibration import Calibration, calibrate
from models.spectra.candidates import RECIPES, Recipe, fit_machines, held_out_scores
from models.spectra.examples import Examples, Indices, splits
from models.spectra.geometry import binned, points_for
from models.spectra.kernel_elm import Ballot, KernelEnsemble, Machine, boundaries
from models.spectra.views import View, views_for

SEATS = 24
_BEST_ALONE = 16  # seats that go to the best single machines, as a guard against lucky mixtures
_PILOT = (Recipe(0, "linear", 1e-2), Recipe(2, "laplace", 0.01))

Scorer = Callable[[Sequence[View], Sequence[Recipe], Floats], Floats]


def fit_kernel_ensemble(
    examples: Examples, sample: Indices, folds: Indices
) -> tuple[KernelEnsemble, Calibration, Floats]:
    """Choices are made on the `sample` of rows, dealt into `folds`.

    Also returns the sample's held-out probabilities. Each fold's come from machines, seats and
    a calibration that were fitted to the other folds.
    """
    points = binned(examples.values, points_for(len(examples.wavelengths)))
    targets = examples.one_hot()
    sampled, wanted, labels = points[sample], targets[sample], examples.labels[sample]

    def score(views: Sequence[View], recipes: Sequence[Recipe], ranks: Floats) -> Floats:
        scores = np.zeros((len(views), len(recipes), *wanted.shape))
        for view, of_view in zip(views, scores, strict=True):
            for split in splits(folds):
                of_view[:, split[1]] = held_out_scores(
                    view, recipes, sampled, wanted, _contrasts(ranks), split
                )
        return scores.reshape(-1, *wanted.shape)

    views = views_for(sampled)
    ranks = _useful_order(score, views, wanted, examples.ordered)
    scores = score(views, RECIPES, ranks)
    evidence = _held_out_evidence(scores, labels, ranks, folds)
    held_out = np.zeros_like(wanted)
    for seen, held in splits(folds):
        held_out[held] = calibrate(evidence[seen], labels[seen]).probabilities(evidence[held])

    ballot = _elect(scores, labels, ranks)
    seated = ballot.votes + ballot.grades > 0
    machines: list[Machine] = []
    for view, chosen in zip(views, seated.reshape(len(views), -1), strict=True):
        if recipes := [RECIPES[index] for index in np.flatnonzero(chosen)]:
            machines += fit_machines(view, recipes, points, targets, _contrasts(ranks), sample)
    ballot = replace(ballot, votes=ballot.votes[seated], grades=ballot.grades[seated])
    return KernelEnsemble(tuple(machines), ballot), calibrate(evidence, labels), held_out


def nested_probabilities(examples: Examples, folds: Indices, outer: Indices) -> Floats:
    """Each `outer` fold's, from an ensemble whose every choice was made without it."""
    held_out = np.zeros((len(examples), len(examples.classes)))
    for seen, held in splits(outer):
        rows = np.arange(len(seen))
        ensemble, calibration, _ = fit_kernel_ensemble(examples.take(seen), rows, folds[seen])
        held_out[held] = calibration.probabilities(ensemble.weigh(examples.values[held])[0])
    return held_out


def _contrasts(ranks: Floats) -> Floats:
    """What a metric is learnt for: the grade or, for other classes, each by itself."""
    return ranks[:, None] if ranks.any() else np.eye(len(ranks))


def _useful_order(score: Scorer, views: Sequence[View], targets: Floats, ordered: bool) -> Floats:
    """The classes' ranks: as given, as their spectra suggest, or all 0, whichever predicts best.

    So grades with names such as top and waste gain from their order without being told it.
    """
    classes, labels = targets.shape[1], targets.argmax(axis=1)
    none = np.zeros(classes)
    if classes < 3:
        return none
    pilots = views[:5:4]
    plain = score(pilots, _PILOT, none)
    likeness = targets.T @ plain.mean(axis=0) / np.maximum(targets.sum(axis=0), 1)[:, None]
    chain = leaves_list(linkage(likeness + likeness.T, "average", optimal_ordering=True))
    orders = [np.arange(classes, dtype=float)] if ordered else []
    if not ordered or np.abs(np.diff(chain)).max() > 1:
        orders.append(np.argsort(chain).astype(float))

    def loss(ranks: Floats) -> float:
        scores = score(pilots, _PILOT, ranks) if ranks.any() else plain
        evidence = _elect(scores, labels, ranks).evidence(scores)
        chances = calibrate(evidence, labels).probabilities(evidence)
        return float(-np.log(chances[targets > 0] + 1e-12).sum())

    return min([*orders, none], key=loss)


def _held_out_evidence(scores: Floats, labels: Indices, ranks: Floats, folds: Indices) -> Floats:
    """From seats that were filled without the row's fold, or the winners' luck would count."""
    parts = [
        _elect(scores[:, seen], labels[seen], ranks).evidence(scores[:, held])
        for seen, held in splits(folds)
    ]
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def _elect(scores: Floats, labels: Indices, ranks: Floats) -> Ballot:
    errors = scores - np.eye(len(ranks))[labels]
    if ranks.any():
        return Ballot(_seats(errors @ boundaries(ranks)), _seats(errors @ ranks), ranks)
    return Ballot(_seats(errors), np.zeros(len(scores)), ranks)


def _seats(errors: Floats) -> Floats:
    """Each seat goes to the machine that lowers the vote's squared error most."""
    flat = errors.reshape(len(errors), -1)
    products = flat @ flat.T
    seats = np.zeros(len(errors))
    seats[np.argsort(products.diagonal())[:_BEST_ALONE]] = 1
    while seats.sum() < SEATS:
        seats[np.argmin(2 * products @ seats + products.diagonal())] += 1
    return seats / SEATS

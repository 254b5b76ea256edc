"""Trains the default classifier, making every choice by cross-validation on the rows given.

Each pretreatment with each setting is a candidate machine. All are scored on held-out folds, a
fixed number of votes is shared among them, and those with a vote are fitted to every row.

The numbers here were set by trial, on training rows and simulated ore. Cross-validation chooses
among the candidates, so their tables need only span the useful range; each entry costs time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.ndimage import gaussian_filter1d

from common.arrays import Floats, Indices
from models.regression import solve_ridge
from models.spectra.classifiers import (
    Calibration,
    KernelElm,
    KernelEnsemble,
    MemberWeights,
    activation,
    boundaries,
    calibrate,
    pretreated,
)
from models.spectra.examples import Examples, splits
from models.spectra.spectrum import binned, distances, points_for, principal_axes

_FEWEST_POINTS_FOR_SHAPE = 12  # a derivative of fewer is mostly edge
_METRIC_RIDGE = 0.01  # of the machine that a metric is learnt from: less follows noise
_MOST_NODES = 2000  # more fit closer, at a cost that grows with their square
_ROWS_AT_ONCE = 2000  # bounds the memory
_VOTES = 24  # more make a steadier ensemble, and a slower one
_BEST_ALONE = 16  # votes that go to the best single machines, as a guard against lucky mixtures


@dataclass(frozen=True)
class Pretreatment:
    name: str
    logarithm: bool = False
    normalised: bool = False  # standard normal variate
    derivative: int = 0
    smoothing: float = 0.0  # the derivative's Gaussian width, as a share of the range
    whitening: float = 0.5  # 0 leaves the principal axes their spreads, and 1 equalises them
    by_band: bool = True  # each band is scaled to the same spread
    axes: int = 100
    region: tuple[float, float] = (0, 1)  # as shares of the range

    def fit(self, points: Floats) -> tuple[KernelElm, Floats]:
        """A machine that can only `place` rows so far, and these rows as it places them."""
        # 1% of the usual value, so that noise near 0 has a finite logarithm.
        floor = float(0.01 * np.median(np.abs(points))) if self.logarithm else 0.0
        treated = pretreated(points, floor, self.normalised)
        mean, count = treated.mean(axis=0), points.shape[1]
        operator = np.eye(count)
        if self.derivative:
            width = max(self.smoothing * count, 0.7)
            operator = gaussian_filter1d(operator, width, axis=1, mode="nearest")
            operator = np.diff(operator, self.derivative, axis=1)
        start, end = (round(share * operator.shape[1]) for share in self.region)
        operator = operator[:, start:end]
        filtered = (treated - mean) @ operator
        spread = filtered.std(axis=0)
        rounding = 1e-9 * treated.std() + 1e-150  # so that constant bands stay constant
        scale = (spread if self.by_band else 0) + 1e-3 * spread.mean() + rounding
        sizes, axes = principal_axes(filtered / scale, self.axes)
        sizes, axes = sizes[sizes > 1e-5], axes[:, sizes > 1e-5]
        projection = operator / scale @ (axes / sizes**self.whitening)
        projection /= np.linalg.norm(sizes ** (1 - self.whitening)) + 1e-150
        origin, empty = mean @ projection, np.empty((0, 0))
        machine = KernelElm(self.name, floor, self.normalised, projection, origin, "", empty, empty)
        return machine, (treated - mean) @ projection


PRETREATMENTS = (
    Pretreatment("level"),
    Pretreatment("plain level", whitening=0.25, by_band=False),
    Pretreatment("SNV", normalised=True),
    Pretreatment("slope", derivative=1, smoothing=0.003),
    Pretreatment("SNV slope", normalised=True, derivative=1, smoothing=0.003),
    Pretreatment("SNV curvature", normalised=True, derivative=2, smoothing=0.006, whitening=0.25),
    Pretreatment("log SNV", logarithm=True, normalised=True),
    Pretreatment("log broad slope", logarithm=True, derivative=1, smoothing=0.008, whitening=0.25),
    Pretreatment("whitened SNV", normalised=True, whitening=0.8, axes=40),
    Pretreatment("whitened slope", derivative=1, smoothing=0.003, whitening=0.8, axes=40),
    *(
        Pretreatment(
            f"SNV slope, {name} third", normalised=True, derivative=1, axes=40, region=region
        )
        for name, region in (("first", (0, 0.36)), ("middle", (0.32, 0.68)), ("last", (0.64, 1)))
    ),
)


def _pretreatments_for(points: Floats) -> list[Pretreatment]:
    has_shape = points.shape[1] >= _FEWEST_POINTS_FOR_SHAPE
    is_positive = np.mean(points > 0) > 0.98
    return [
        pretreatment
        for pretreatment in PRETREATMENTS
        if (has_shape or not pretreatment.derivative)
        and (points.shape[1] > 2 or not pretreatment.normalised)
        and (is_positive or not pretreatment.logarithm)
    ]


class Setting(NamedTuple):
    rounds: int  # of metric learning
    kernel: str
    ridge: float


SETTINGS = (
    *(Setting(0, "linear", ridge) for ridge in (1e-3, 1e-2, 1e-1, 1.0)),
    *(Setting(0, "gauss", ridge) for ridge in (1e-3, 3e-2)),
    Setting(0, "laplace", _METRIC_RIDGE),
    Setting(2, "laplace", _METRIC_RIDGE),
    Setting(2, "gauss", 1e-2),
    Setting(3, "laplace", _METRIC_RIDGE),
    Setting(3, "laplace", 0.2),
    Setting(2, "nearest", 0),
)
_TRIAL_SETTINGS = (Setting(0, "linear", 1e-2), Setting(2, "laplace", 0.01))  # see _useful_order

Scorer = Callable[[Sequence[Pretreatment], Sequence[Setting], Floats], Floats]


@dataclass(frozen=True)
class _Metric:
    transform: Floats  # of the pretreatment's axes
    apart: Floats  # the rows' distances under it
    output: Floats  # of the Laplace machine that the next metric is learnt from


def _metrics(placed: Floats, targets: Floats, contrasts: Floats) -> Iterator[_Metric]:
    """Each stretches the directions along which the last machine's output changed most.

    That is the average outer product of its gradients, as in a recursive feature machine.
    `contrasts` (classes, any) are the mixtures of class scores whose gradients count.
    """
    transform = np.eye(placed.shape[1])
    while True:
        rows = placed @ transform
        apart = distances(rows, rows)
        np.fill_diagonal(apart, 0)
        width = 2 * float(np.median(apart[:: len(rows) // 40 + 1])) or 1.0
        apart /= width
        transform = transform / width
        hidden = activation("laplace", apart)
        output = solve_ridge(hidden, targets, _METRIC_RIDGE)
        yield _Metric(transform, apart, output)
        # The kernel has no gradient at a node's own centre, nor at a copy of it.
        pull = (hidden - 1) / np.where(apart > 1e-6, apart, np.inf)
        outer = np.zeros_like(transform)
        for weights in (output @ contrasts).T:
            gradients = pull @ (weights[:, None] * rows) - (pull @ weights)[:, None] * rows
            outer += gradients.T @ gradients
        sizes, axes = np.linalg.eigh(outer)
        if len(sizes) and sizes[-1] > 0:
            transform = transform @ (axes * np.maximum(sizes / sizes[-1], 0) ** 0.25)


def _linear_output(placed: Floats, targets: Floats, ridge: float) -> Floats:
    hidden = np.column_stack([placed, np.ones(len(placed))])
    return solve_ridge(hidden.T @ hidden, hidden.T @ targets, ridge)


def _held_out_scores(
    pretreatment: Pretreatment,
    settings: Sequence[Setting],
    points: Floats,
    targets: Floats,
    contrasts: Floats,
    split: tuple[Indices, Indices],
) -> Floats:
    """(settings, held rows, classes), with everything fitted on the split's other rows."""
    seen, held = split
    machine, placed = pretreatment.fit(points[seen])
    new, known = machine.place(points[held]), targets[seen]
    rounds = max(setting.rounds for setting in settings)
    metrics = list(islice(_metrics(placed, known, contrasts), rounds + 1))
    scores = []
    for setting in settings:
        if setting.kernel == "linear":
            output = _linear_output(placed, known, setting.ridge)
            scores.append(new @ output[:-1] + output[-1])
            continue
        metric = metrics[setting.rounds]
        output = metric.output
        if setting.kernel == "nearest":
            output = known
        elif (setting.kernel, setting.ridge) != ("laplace", _METRIC_RIDGE):
            output = solve_ridge(activation(setting.kernel, metric.apart), known, setting.ridge)
        apart = distances(new @ metric.transform, placed @ metric.transform)
        scores.append(activation(setting.kernel, apart) @ output)
    return np.array(scores)


def _fit_machines(
    pretreatment: Pretreatment,
    settings: Sequence[Setting],
    points: Floats,
    targets: Floats,
    contrasts: Floats,
    subset: Indices,
) -> Iterator[KernelElm]:
    """The projection and metrics come from the `subset` of rows, and the outputs from all."""
    base, placed = pretreatment.fit(points[subset])
    rounds = max(setting.rounds for setting in settings)
    metrics = list(islice(_metrics(placed, targets[subset], contrasts), rounds + 1))
    rows = base.place(points)
    for setting in settings:
        name = f"{base.name}, {setting.kernel}, {setting.rounds} rounds, ridge {setting.ridge:g}"
        machine = replace(base, name=name, kernel=setting.kernel, centres=rows[:0])
        if setting.kernel == "linear":
            yield replace(machine, output=_linear_output(rows, targets, setting.ridge))
            continue
        transform = metrics[setting.rounds].transform
        centres, output = _kernel_output(rows @ transform, targets, setting)
        projection, origin = machine.projection @ transform, machine.origin @ transform
        yield replace(machine, projection=projection, origin=origin, centres=centres, output=output)


def _kernel_output(rows: Floats, targets: Floats, setting: Setting) -> tuple[Floats, Floats]:
    """The centres and output weights. Past _MOST_NODES rows, a random choice are the centres."""
    if setting.kernel == "nearest":
        return rows, targets
    if len(rows) <= _MOST_NODES:
        hidden = activation(setting.kernel, distances(rows, rows))
        return rows, solve_ridge(hidden, targets, setting.ridge)
    # Nystroem's method. With scikit-learn's, 5,000 rows gave the same scores in 5 times as long.
    centres = rows[np.random.default_rng(0).permutation(len(rows))[:_MOST_NODES]]
    gram = setting.ridge * activation(setting.kernel, distances(centres, centres))
    moments = np.zeros((len(centres), targets.shape[1]))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        hidden = activation(setting.kernel, distances(rows[part], centres))
        gram += hidden.T @ hidden
        moments += hidden.T @ targets[part]
    return centres, solve_ridge(gram, moments, 1e-13 * np.trace(gram))


def fit_kernel_ensemble(
    examples: Examples, subset: Indices, folds: Indices
) -> tuple[KernelEnsemble, Calibration, Floats]:
    """The ensemble, its calibration, and held-out probabilities for the `subset` of rows.

    Choices are made on the subset. Each of its `folds` is predicted by machines, weights and a
    calibration that were fitted to the other folds.
    """
    points = binned(examples.values, points_for(len(examples.wavelengths)))
    targets = examples.one_hot()
    subset_points, wanted, labels = points[subset], targets[subset], examples.labels[subset]

    def score(
        pretreatments: Sequence[Pretreatment], settings: Sequence[Setting], ranks: Floats
    ) -> Floats:
        scores = np.zeros((len(pretreatments), len(settings), *wanted.shape))
        for pretreatment, of_pretreatment in zip(pretreatments, scores, strict=True):
            for split in splits(folds):
                of_pretreatment[:, split[1]] = _held_out_scores(
                    pretreatment, settings, subset_points, wanted, _contrasts(ranks), split
                )
        return scores.reshape(-1, *wanted.shape)

    pretreatments = _pretreatments_for(subset_points)
    ranks = _useful_order(score, pretreatments, wanted, examples.ordered)
    scores = score(pretreatments, SETTINGS, ranks)
    evidence = _held_out_evidence(scores, labels, ranks, folds)
    held_out = np.zeros_like(wanted)
    for seen, held in splits(folds):
        held_out[held] = calibrate(evidence[seen], labels[seen]).probabilities(evidence[held])

    weights = _member_weights(scores, labels, ranks)
    has_vote = weights.for_class + weights.for_grade > 0
    machines: list[KernelElm] = []
    for pretreatment, chosen in zip(
        pretreatments, has_vote.reshape(len(pretreatments), -1), strict=True
    ):
        if settings := [SETTINGS[index] for index in np.flatnonzero(chosen)]:
            machines += _fit_machines(
                pretreatment, settings, points, targets, _contrasts(ranks), subset
            )
    weights = replace(
        weights, for_class=weights.for_class[has_vote], for_grade=weights.for_grade[has_vote]
    )
    return KernelEnsemble(tuple(machines), weights), calibrate(evidence, labels), held_out


def nested_probabilities(examples: Examples, folds: Indices, outer: Indices) -> Floats:
    """For each `outer` fold, from an ensemble whose every choice was made without it."""
    held_out = np.zeros((len(examples), len(examples.classes)))
    for seen, held in splits(outer):
        rows = np.arange(len(seen))
        ensemble, calibration, _ = fit_kernel_ensemble(examples.take(seen), rows, folds[seen])
        evidence, _ = ensemble.evidence_and_votes(examples.values[held])
        held_out[held] = calibration.probabilities(evidence)
    return held_out


def _contrasts(ranks: Floats) -> Floats:
    """What a metric is learnt for: the grade or, for other classes, each by itself."""
    return ranks[:, None] if ranks.any() else np.eye(len(ranks))


def _useful_order(
    score: Scorer, pretreatments: Sequence[Pretreatment], targets: Floats, ordered: bool
) -> Floats:
    """The classes' ranks: as given, as their spectra suggest, or all 0, whichever predicts best.

    So grades with names such as top and waste gain from their order without being told it.
    """
    classes, labels = targets.shape[1], targets.argmax(axis=1)
    none = np.zeros(classes)
    if classes < 3:
        return none
    trial = pretreatments[:5:4]  # two unlike ones are enough to compare orders
    plain = score(trial, _TRIAL_SETTINGS, none)
    likeness = targets.T @ plain.mean(axis=0) / np.maximum(targets.sum(axis=0), 1)[:, None]
    chain = leaves_list(linkage(likeness + likeness.T, "average", optimal_ordering=True))
    orders = [np.arange(classes, dtype=float)] if ordered else []
    if not ordered or np.abs(np.diff(chain)).max() > 1:
        orders.append(np.argsort(chain).astype(float))

    def loss(ranks: Floats) -> float:
        scores = score(trial, _TRIAL_SETTINGS, ranks) if ranks.any() else plain
        evidence = _member_weights(scores, labels, ranks).evidence(scores)
        chances = calibrate(evidence, labels).probabilities(evidence)
        return float(-np.log(chances[targets > 0] + 1e-12).sum())

    return min([*orders, none], key=loss)


def _held_out_evidence(scores: Floats, labels: Indices, ranks: Floats, folds: Indices) -> Floats:
    """With weights chosen without the row's fold, or the chosen machines' luck would count."""
    parts = [
        _member_weights(scores[:, seen], labels[seen], ranks).evidence(scores[:, held])
        for seen, held in splits(folds)
    ]
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def _member_weights(scores: Floats, labels: Indices, ranks: Floats) -> MemberWeights:
    errors = scores - np.eye(len(ranks))[labels]
    if ranks.any():
        return MemberWeights(
            _vote_shares(errors @ boundaries(ranks)), _vote_shares(errors @ ranks), ranks
        )
    return MemberWeights(_vote_shares(errors), np.zeros(len(scores)), ranks)


def _vote_shares(errors: Floats) -> Floats:
    """Each machine's share of the votes, from its errors: (machines, rows, ...)."""
    flat = errors.reshape(len(errors), -1)
    products = flat @ flat.T
    votes = np.zeros(len(errors))
    votes[np.argsort(products.diagonal())[:_BEST_ALONE]] = 1
    # Each other vote goes to the machine that lowers the ensemble's squared error most.
    while votes.sum() < _VOTES:
        votes[np.argmin(2 * products @ votes + products.diagonal())] += 1
    return votes / _VOTES

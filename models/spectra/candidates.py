"""The machines that may join the default ensemble: scoring them on a fold, and fitting them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from common.arrays import Floats
from models.regression import solve_ridge
from models.spectra.examples import Indices
from models.spectra.geometry import distances
from models.spectra.kernel_elm import Machine, activation, pretreated
from models.spectra.views import View

_METRIC_RIDGE = 0.01
_MOST_NODES = 2000
_ROWS_AT_ONCE = 2000


class Recipe(NamedTuple):
    rounds: int  # of metric learning
    kernel: str
    ridge: float


RECIPES = (
    *(Recipe(0, "linear", ridge) for ridge in (1e-3, 1e-2, 1e-1, 1.0)),
    *(Recipe(0, "gauss", ridge) for ridge in (1e-3, 3e-2)),
    Recipe(0, "laplace", _METRIC_RIDGE),
    Recipe(2, "laplace", _METRIC_RIDGE),
    Recipe(2, "gauss", 1e-2),
    Recipe(3, "laplace", _METRIC_RIDGE),
    Recipe(3, "laplace", 0.2),
    Recipe(2, "nearest", 0),
)


@dataclass(frozen=True)
class _Metric:
    transform: Floats  # of the view's axes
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
        # The kernel has no gradient at a node's own centre, nor at a twin of it.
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


def held_out_scores(
    view: View,
    recipes: Sequence[Recipe],
    points: Floats,
    targets: Floats,
    contrasts: Floats,
    split: tuple[Indices, Indices],
) -> Floats:
    """(recipes, held rows, classes), with everything fitted on the split's other rows."""
    seen, held = split
    projection, origin, placed = view.fit(points[seen])
    new = pretreated(points[held], view.floor(points[seen]), view.normalised) @ projection - origin
    known = targets[seen]
    rounds = max(recipe.rounds for recipe in recipes)
    metrics = list(islice(_metrics(placed, known, contrasts), rounds + 1))
    scores = []
    for recipe in recipes:
        if recipe.kernel == "linear":
            output = _linear_output(placed, known, recipe.ridge)
            scores.append(new @ output[:-1] + output[-1])
            continue
        metric = metrics[recipe.rounds]
        output = metric.output
        if recipe.kernel == "nearest":
            output = known
        elif (recipe.kernel, recipe.ridge) != ("laplace", _METRIC_RIDGE):
            output = solve_ridge(activation(recipe.kernel, metric.apart), known, recipe.ridge)
        apart = distances(new @ metric.transform, placed @ metric.transform)
        scores.append(activation(recipe.kernel, apart) @ output)
    return np.array(scores)


def fit_machines(
    view: View,
    recipes: Sequence[Recipe],
    points: Floats,
    targets: Floats,
    contrasts: Floats,
    sample: Indices,
) -> Iterator[Machine]:
    """The view and the metrics come from the `sample` of rows, and the outputs from all."""
    projection, origin, placed = view.fit(points[sample])
    floor = view.floor(points[sample])
    rounds = max(recipe.rounds for recipe in recipes)
    metrics = list(islice(_metrics(placed, targets[sample], contrasts), rounds + 1))
    rows = pretreated(points, floor, view.normalised) @ projection - origin
    for recipe in recipes:
        name = f"{view.name}, {recipe.kernel}, {recipe.rounds} rounds, ridge {recipe.ridge:g}"
        machine = Machine(
            name, floor, view.normalised, projection, origin, recipe.kernel, rows[:0], targets[:0]
        )
        if recipe.kernel == "linear":
            yield replace(machine, output=_linear_output(rows, targets, recipe.ridge))
            continue
        transform = metrics[recipe.rounds].transform
        centres, output = _kernel_output(rows @ transform, targets, recipe)
        yield replace(
            machine,
            projection=projection @ transform,
            origin=origin @ transform,
            centres=centres,
            output=output,
        )


def _kernel_output(rows: Floats, targets: Floats, recipe: Recipe) -> tuple[Floats, Floats]:
    """Past _MOST_NODES rows, only some are nodes, so that the cost grows with the rows alone."""
    if recipe.kernel == "nearest":
        return rows, targets
    if len(rows) <= _MOST_NODES:
        return rows, solve_ridge(
            activation(recipe.kernel, distances(rows, rows)), targets, recipe.ridge
        )
    centres = rows[np.random.default_rng(0).permutation(len(rows))[:_MOST_NODES]]
    gram = recipe.ridge * activation(recipe.kernel, distances(centres, centres))
    moments = np.zeros((len(centres), targets.shape[1]))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        hidden = activation(recipe.kernel, distances(rows[part], centres))
        gram += hidden.T @ hidden
        moments += hidden.T @ targets[part]
    return centres, solve_ridge(gram, moments, 1e-13 * np.trace(gram))

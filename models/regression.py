"""Ridge regression that chooses its own penalty on the rows it is given, oldest first."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from common.arrays import Floats
from models.whitening import Whitener

PENALTIES = 10.0 ** np.arange(-5, 3.1, 0.5)  # for each row, on columns of unit size
FOLDS = 4
HALF_LIFE = 1000.0  # rows


def recency(rows: int, half_life: float = HALF_LIFE) -> Floats:
    return np.asarray(0.5 ** (np.arange(rows - 1, -1, -1) / half_life))


def fold_of(rows: int) -> NDArray[np.int64]:
    return np.arange(rows) * FOLDS // rows


def validated_ridge(X: Floats, y: Floats) -> Floats:
    return ridge_by_fold(X, y)[:, -1]


def ridge_by_fold(X: Floats, y: Floats) -> Floats:
    """Coefficients for centred data, averaged over penalties by their error on held-out stretches.

    There is a column for each fold, fitted without it, and a last one fitted on every row.
    Folds are unbroken stretches of time: neighbouring rows are too alike to test each other.
    """
    rows, columns = X.shape
    if columns > rows:
        left, sizes, right = np.linalg.svd(X, full_matrices=False)
        return np.asarray(right.T @ ridge_by_fold(left * sizes, y))
    penalties = PENALTIES * rows

    def path(gram: Floats, moment: Floats) -> Floats:
        sizes, axes = np.linalg.eigh(gram)
        return np.asarray(axes @ ((moment @ axes)[:, None] / (sizes[:, None] + penalties)))

    folds = [slice(*ends) for ends in pairwise(fold_of(rows).searchsorted(range(FOLDS + 1)))]
    grams = [X[fold].T @ X[fold] for fold in folds]
    gram, moment = np.sum(grams, axis=0), y @ X
    paths = [
        path(gram - held_out, moment - y[fold] @ X[fold])
        for fold, held_out in zip(folds, grams, strict=True)
    ]
    errors = np.concatenate(
        [y[fold, None] - X[fold] @ fitted for fold, fitted in zip(folds, paths, strict=True)]
    )
    loss = (errors**2).sum(axis=0) + 1e-300
    belief = (loss.min() / loss) ** (min(rows, 200) / 2)
    return np.asarray(np.array([*paths, path(gram, moment)]) @ belief / belief.sum()).T


def drifting_ridge(
    X: Floats, y: Floats, half_life: float = HALF_LIFE, drift: Floats | None = None
) -> Floats:
    """As `ridge_by_fold` when the offset drifts: least squares by Cochrane and Orcutt.

    A larger column is penalised less. Without a guess at the drift, a first pass makes one.
    """
    if drift is None:
        drift = y - X @ drifting_ridge(X, y, half_life, y)[:, -1]
    whiten, root = Whitener.of(drift), np.sqrt(recency(len(y), half_life))
    if drift is not y:
        root *= whiten.trust(drift)
    white = whiten(X) * root[:, None]
    size = np.sqrt(np.mean(white**2)) or 1.0
    return np.asarray(ridge_by_fold(white / size, whiten(y) * root) / size)

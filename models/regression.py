"""Ridge regression that chooses its own penalty, and can allow for drift. Rows are oldest first."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.signal import lfilter

from common.arrays import Floats, Indices

PENALTIES = 10.0 ** np.arange(-5, 3.1, 0.5)  # for each row, on columns of unit size
FOLDS = 4  # more would validate better, at one eigendecomposition each
HALF_LIFE = 1000.0  # rows: longer is steadier, and shorter follows a change in the plant
_MEMORY = 0.8  # of the whitener's moving average, from one row to the next


def solve_ridge(gram: Floats, products: Floats, penalty: float) -> Floats:
    """(gram + penalty I)^-1 products: for X'X and X'y, or for a kernel matrix and y."""
    ridged = gram.copy()
    ridged.flat[:: len(gram) + 1] += penalty
    if len(gram) < 200:
        return np.asarray(np.linalg.solve(ridged, products), float)
    # Cholesky halves the work, which counts for kernels. LAPACK takes the transpose uncopied.
    factor = cho_factor(ridged.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, products, check_finite=False))


def recency(rows: int, half_life: float = HALF_LIFE) -> Floats:
    """Weights that halve every `half_life` rows back from the newest."""
    return np.asarray(0.5 ** (np.arange(rows - 1, -1, -1) / half_life))


def fold_of(rows: int) -> Indices:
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

    def path(gram: Floats, products: Floats) -> Floats:
        """`solve_ridge` for every penalty, at the cost of one decomposition."""
        sizes, axes = np.linalg.eigh(gram)
        return np.asarray(axes @ ((products @ axes)[:, None] / (sizes[:, None] + penalties)))

    folds = [slice(*ends) for ends in pairwise(fold_of(rows).searchsorted(range(FOLDS + 1)))]
    grams = [X[fold].T @ X[fold] for fold in folds]
    gram, products = np.sum(grams, axis=0), y @ X
    paths = [
        path(gram - held_out, products - y[fold] @ X[fold])
        for fold, held_out in zip(folds, grams, strict=True)
    ]
    errors = np.concatenate(
        [y[fold, None] - X[fold] @ fitted for fold, fitted in zip(folds, paths, strict=True)]
    )
    loss = (errors**2).sum(axis=0) + 1e-300
    # Each penalty's likelihood. The cap on the rows keeps near ties averaged.
    odds = (loss.min() / loss) ** (min(rows, 200) / 2)
    return np.asarray(np.array([*paths, path(gram, products)]) @ odds / odds.sum()).T


@dataclass(frozen=True)
class Whitener:
    """Subtracts from a series what its last two values and its moving average predict.

    That takes the drift out of a regression, so that slow coincidences do not pass for causes.
    """

    numerator: Floats

    @classmethod
    def of(cls, series: Floats) -> Self:
        """The filter that leaves the least of this series."""
        lag, average = np.array([0.0, 1.0]), np.array([1.0, -_MEMORY])
        terms = np.zeros((3, 4))
        terms[0, :3] = np.convolve(lag, average)
        terms[1, 1:] = terms[0, :3]
        terms[2, 1] = 1 - _MEMORY
        start = series - series[0]
        past = np.column_stack([lfilter(term, average, start) for term in terms])
        past -= past.mean(axis=0)
        gram = past.T @ past
        shares = solve_ridge(gram, past.T @ start, np.trace(gram) * 1e-3 / len(series) + 1e-300)
        return cls(np.pad(average, (0, 2)) - shares @ terms)

    def huber_factors(self, drift: Floats) -> Floats:
        """Factors for whitened rows that keep a few wild ones from deciding a fit (Huber)."""
        sizes = np.abs(self(drift))
        usual = 2.5 * float(np.mean(sizes)) + 1e-300
        return np.asarray(np.sqrt(usual / np.maximum(sizes, usual)))

    def __call__(self, values: Floats) -> Floats:
        """Filter down axis 0, and centre."""
        start = values - values[0]
        white = self.numerator[0] * start
        for lag in range(1, len(self.numerator)):
            white[lag:] += self.numerator[lag] * start[:-lag]
        if white[0].size < 200:
            white = lfilter([1.0], [1.0, -_MEMORY], white, axis=0)
        else:  # lfilter strides down each column in turn, which is slow on wide arrays
            for row in range(1, len(white)):
                white[row] += _MEMORY * white[row - 1]
        return np.asarray(white - white.mean(axis=0))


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
        root *= whiten.huber_factors(drift)
    white = whiten(X) * root[:, None]
    size = np.sqrt(np.mean(white**2)) or 1.0
    return np.asarray(ridge_by_fold(white / size, whiten(y) * root) / size)

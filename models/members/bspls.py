"""B-spline partial least squares (equations 29 to 51 of the flotation paper)."""

from typing import Self

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from common.arrays import Floats
from models.inputs.features import Features
from models.inputs.selection import correlations
from models.members.base import Member, Regressor
from models.spec import SensorSpec

INPUT_COUNTS = (2, 5, 12)  # to choose from; the paper keeps 12
MOST_COMPONENTS = 6  # the paper gives no number, and each one more slows the choice


def spline_basis(unit: Floats, intervals: int) -> Floats:
    """Cubic B-splines of (row, input) values scaled to 0..1, as (row, input * (intervals + 3))."""
    # scikit-learn's SplineTransformer gives the same, but a backtest took 1.7 times as long.
    t = np.abs(unit[:, :, None] * intervals - np.arange(-1, intervals + 2))
    # Piecewise: the paper's sum of truncated powers cancels badly far from the centre.
    outer = np.maximum(2 - t, 0)
    basis = np.where(t < 1, 2 / 3 + t * t * (t / 2 - 1), outer * outer * outer / 6)
    return np.asarray(basis.reshape(len(unit), -1))


def pls_path(Z: Floats, y: Floats, components: int) -> tuple[Floats, Floats]:
    """Coefficients (column, k) and intercepts (k,) with 1 to `components` components."""
    spread = Z.std(axis=0, ddof=1)
    used = spread > 1e-4  # a spline that the rows barely touch would be scaled up to noise
    coefficients = np.zeros((Z.shape[1], components))
    if used.any() and np.ptp(y) > 0:
        scaled = (Z[:, used] - Z[:, used].mean(axis=0)) / spread[used]
        count = min(components, int(np.linalg.matrix_rank(scaled.T @ scaled, hermitian=True)))
        pls = PLSRegression(count, scale=False).fit(scaled, y / y.std())
        path = np.cumsum(pls.x_rotations_ * pls.y_loadings_, axis=1) * y.std() / spread[used, None]
        coefficients[used] = path[:, np.minimum(np.arange(components), count - 1)]
    return coefficients, y.mean() - Z.mean(axis=0) @ coefficients


class BSplinePLS(Regressor):
    """Without `components`, they and the inputs are chosen by how they predict later rows."""

    def __init__(self, *, intervals: int = 3, components: int | None = None) -> None:
        self.intervals = intervals
        self.components = components

    def fit(self, X: Floats, y: Floats) -> Self:
        inputs, components = X.shape[1], self.components
        if components is None:
            inputs, components = self._choose(X, y)
        self.components_ = components
        coefficients, intercepts = self._fit_path(X, y, inputs, components)
        self.coef_, self.intercept_ = coefficients[:, -1], intercepts[-1]
        return self

    def _fit_path(
        self, X: Floats, y: Floats, inputs: int, components: int
    ) -> tuple[Floats, Floats]:
        self.inputs_ = np.argsort(-correlations(X, y), kind="stable")[:inputs]
        self.low_, span = X[:, self.inputs_].min(axis=0), np.ptp(X[:, self.inputs_], axis=0)
        self.span_ = np.where(span > 0, span, np.inf)
        return pls_path(self._basis(X), y, components)

    def _choose(self, X: Floats, y: Floats) -> tuple[int, int]:
        counts = sorted({min(count, X.shape[1]) for count in INPUT_COUNTS})
        loss = np.zeros((len(counts), MOST_COMPONENTS))
        rows = len(y)
        for start, stop in ((rows // 2, 3 * rows // 4), (3 * rows // 4, rows)):
            for choice, inputs in enumerate(counts):
                path, intercepts = self._fit_path(X[:start], y[:start], inputs, MOST_COMPONENTS)
                errors = y[start:stop, None] - self._basis(X[start:stop]) @ path - intercepts
                loss[choice] += (errors**2).sum(axis=0)
        choice, extra = divmod(int(np.argmin(loss)), MOST_COMPONENTS)
        return counts[choice], extra + 1

    def _basis(self, X: Floats) -> Floats:
        # Past its knots the basis fades, and a wild input would look normal: clamp it instead.
        unit = np.minimum(np.maximum((X[:, self.inputs_] - self.low_) / self.span_, 0), 1)
        return spline_basis(unit, self.intervals)

    def predict(self, X: Floats) -> Floats:
        return np.asarray(self._basis(X) @ self.coef_ + self.intercept_)


def _view(features: Features) -> Floats:
    return features.denoised


def member(spec: SensorSpec) -> Member:
    return Member(BSplinePLS(), _view, window=150)

"""Members for curved responses and for inputs that act together."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.tree import ExtraTreeRegressor

from common.arrays import Floats
from models.inputs.features import HISTORY_TERMS, Features
from models.members.base import Member, Regressor
from models.members.ridge import (
    LEADING_INPUTS,
    DriftingRidge,
    ValidatedRidge,
    joined,
    on_last_assay,
)
from models.regression import recency
from models.spec import SensorSpec


class KernelRidge(Regressor):
    """A linear response plus Gaussian bumps on the leading columns, with a drifting offset."""

    def __init__(self, *, curved: int = 8, centres: int = 100) -> None:
        self.curved = curved
        self.centres = centres

    def fit(self, X: Floats, y: Floats) -> Self:
        leading = X[:, : self.curved]
        spread = leading.std(axis=0)
        # Columns come strongest first, so the later ones bend the surface less.
        reach = 1 / np.sqrt(1 + np.arange(leading.shape[1]) / 2)
        self.stretch_ = reach / np.linalg.norm(reach) / np.where(spread > 0, spread, np.inf)
        picks = np.linspace(0, len(y) - 1, min(self.centres, len(y))).astype(int)
        self.centres_ = leading[picks] * self.stretch_
        # Nystrom's map, under which a ridge penalty is the kernel's own norm.
        sizes, axes = np.linalg.eigh(self._bumps(leading[picks]))
        kept = sizes > 1e-6 * sizes[-1]
        to_features = 4 * axes[:, kept] / np.sqrt(sizes[kept])
        ridge = DriftingRidge().fit(np.hstack([X, self._bumps(X) @ to_features]), y)
        self.coef_, self.intercept_ = ridge.coef_[: X.shape[1]], ridge.intercept_
        self.heights_ = to_features @ ridge.coef_[X.shape[1] :]
        return self

    def _bumps(self, X: Floats) -> Floats:
        distances = cdist(X[:, : self.curved] * self.stretch_, self.centres_, "sqeuclidean")
        return np.asarray(np.exp(-0.5 * distances))

    def predict(self, X: Floats) -> Floats:
        return np.asarray(X @ self.coef_ + self._bumps(X) @ self.heights_ + self.intercept_)


class RidgeAndTrees(Regressor):
    """A ridge regression, then extremely randomised trees on what it leaves."""

    def __init__(self, *, favoured: int = 0, trees: int = 20, seed: int = 0) -> None:
        self.favoured = favoured
        self.trees = trees
        self.seed = seed

    def fit(self, X: Floats, y: Floats) -> Self:
        self.ridge_ = ValidatedRidge(favoured=self.favoured).fit(X, y)
        linear = self.ridge_.predict(X)
        self.spread_ = float(np.std(y - linear)) or 1.0
        columns = np.asfortranarray(self._with_linear(X, linear))
        residual, weight = (y - linear) / self.spread_, recency(len(y))
        leaf = max(4, len(y) // 200)
        random = np.random.RandomState(self.seed)
        self.trees_ = [
            ExtraTreeRegressor(min_samples_leaf=leaf, max_features=0.35, random_state=random)
            .fit(columns, residual, sample_weight=weight, check_input=False)
            .tree_
            for _ in range(self.trees)
        ]
        return self

    def _with_linear(self, X: Floats, linear: Floats) -> NDArray[np.float32]:
        return np.column_stack([X, linear / self.spread_]).astype(np.float32)

    def predict(self, X: Floats) -> Floats:
        linear = self.ridge_.predict(X)
        columns = self._with_linear(X, linear)
        leaves = np.array([tree.predict(columns) for tree in self.trees_])
        return np.asarray(linear + self.spread_ * leaves.mean(axis=0).ravel())


def _kernel_view(features: Features) -> Floats:
    leading = features.levels[:, features.preparation.ranked[:8]]
    return joined(features.drivers[:, :5], leading, features.drivers[:, 5:])


def kernel(spec: SensorSpec) -> Member:
    return Member(KernelRidge(curved=10), _kernel_view, min_assays=30)


def _trees_view(features: Features) -> Floats:
    if not features.levels.size:
        return features.levels
    leading = features.levels[:, features.preparation.ranked[:LEADING_INPUTS]]
    own = (features.history, features.past[:, :1], features.signal[:, 1:])
    inputs = (features.signal_history[:, [0, 4]], features.drivers[:, :6], leading)
    return joined(*own, features.signal[:, :1], features.lab_state, *inputs)


def trees(spec: SensorSpec) -> Member:
    return on_last_assay(RidgeAndTrees(favoured=HISTORY_TERMS + 2), _trees_view, 60)

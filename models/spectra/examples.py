"""Labelled spectra: their folds for cross-validation, and how predictions score against them."""

from dataclasses import dataclass, replace

import numpy as np

from common.arrays import Floats, Indices

_Z_95 = 1.959964  # the normal quantile of a two-sided 95% interval


@dataclass(frozen=True)
class Examples:
    wavelengths: Floats  # rising
    values: Floats  # (rows, wavelengths)
    labels: Indices  # positions in `classes`
    specimens: Indices  # rows that share a number are scans of one specimen
    classes: tuple[str, ...]
    ordered: bool  # the classes are grades, each next to its neighbours

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Indices) -> "Examples":
        return replace(
            self, values=self.values[rows], labels=self.labels[rows], specimens=self.specimens[rows]
        )

    def one_hot(self) -> Floats:
        return np.eye(len(self.classes))[self.labels]

    def folds(self, count: int, seed: int) -> Indices:
        """Each row's fold. A specimen stays whole, and each class is spread over the folds."""
        _, first, specimen = np.unique(self.specimens, return_index=True, return_inverse=True)
        shuffled = np.random.default_rng(seed).permutation(len(first))
        dealt = shuffled[np.argsort(self.labels[first][shuffled], kind="stable")]
        return np.asarray((np.argsort(dealt) % count)[specimen], np.intp)

    def thinned(self, most: int, seed: int) -> Indices:
        """The positions of about `most` rows, as whole specimens from every class."""
        if len(self) <= most:
            return np.arange(len(self))
        parts = min(len(np.unique(self.specimens)), 200)
        kept = np.linspace(0, parts, max(parts * most // len(self), min(parts, 5)), endpoint=False)
        rows = np.flatnonzero(np.isin(self.folds(parts, seed), kept.astype(int)))
        return np.sort(np.random.default_rng(seed).permutation(rows)[:most])


def splits(folds: Indices) -> list[tuple[Indices, Indices]]:
    """For each fold, the rows outside it and the rows in it."""
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def wilson_interval(correct: float, total: float) -> tuple[float, float]:
    """The 95% interval of a share."""
    middle = correct + _Z_95**2 / 2
    reach = _Z_95 * (correct * (total - correct) / total + _Z_95**2 / 4) ** 0.5
    return (middle - reach) / (total + _Z_95**2), (middle + reach) / (total + _Z_95**2)


@dataclass(frozen=True)
class Confusion:
    counts: Indices  # (true class, predicted class)

    @classmethod
    def of(cls, actual: Indices, predicted: Indices, classes: int) -> "Confusion":
        # scikit-learn's confusion_matrix refuses an empty record, and took 290 times as long.
        pairs = np.asarray(actual, np.intp) * classes + np.asarray(predicted, np.intp)
        return cls(np.bincount(pairs, minlength=classes**2).reshape(classes, classes))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def correct(self) -> int:
        return int(self.counts.trace())

    @property
    def accuracy(self) -> float:
        return self.correct / self.total

    @property
    def commonest_share(self) -> float:
        """The accuracy of always naming the commonest class."""
        return int(self.counts.sum(axis=1).max()) / self.total

    def grades_off(self) -> list[int]:
        """How many predictions were 0, 1, 2... classes from the truth."""
        actual, predicted = np.indices(self.counts.shape)
        apart = np.bincount(np.abs(actual - predicted).ravel(), self.counts.ravel())
        return [int(count) for count in apart]

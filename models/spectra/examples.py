"""Labelled spectra, and how they are dealt into folds."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from common.arrays import Floats

Indices = NDArray[np.intp]


class SpectraError(ValueError):
    """The message is written for the user."""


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
        """About `most` of the rows, as whole specimens from every class."""
        if len(self) <= most:
            return np.arange(len(self))
        parts = min(len(np.unique(self.specimens)), 200)
        kept = np.linspace(0, parts, max(parts * most // len(self), min(parts, 5)), endpoint=False)
        rows = np.flatnonzero(np.isin(self.folds(parts, seed), kept.astype(int)))
        return np.sort(np.random.default_rng(seed).permutation(rows)[:most])


def splits(folds: Indices) -> list[tuple[Indices, Indices]]:
    """For each fold, the rows outside it and the rows in it."""
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]

"""Rows of numbers on the period grid, kept by period number."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.arrays import Floats, Indices


@dataclass
class Grid:
    """The rows in use are `start:stop`; spare room behind them makes appending cheap."""

    numbers: Indices
    rows: Floats
    start: int = 0
    stop: int = 0

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, width)))

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def oldest(self) -> int:
        return int(self.numbers[self.start])

    @property
    def newest(self) -> int:
        return int(self.numbers[self.stop - 1])

    def merge(self, numbers: Indices, rows: Floats) -> None:
        """Add ascending rows. On a period that is already here, NaN changes nothing."""
        if not len(numbers):
            return
        if len(self) and numbers[0] <= self.newest:
            self._overlay(numbers, rows)
            return
        if self.stop + len(numbers) > len(self.numbers):
            self.compact(spare=len(numbers) + len(self) // 4 + 16)
        added = slice(self.stop, self.stop + len(numbers))
        self.numbers[added], self.rows[added] = numbers, rows
        self.stop = added.stop

    def _overlay(self, numbers: Indices, rows: Floats) -> None:
        held = self.numbers[self.start : self.stop]
        places = np.searchsorted(held, numbers)
        new = held[np.minimum(places, len(held) - 1)] != numbers
        known = self.start + places[~new]
        self.rows[known] = np.where(np.isnan(rows[~new]), self.rows[known], rows[~new])
        if new.any():
            self.rows = np.insert(self.rows[self.start : self.stop], places[new], rows[new], axis=0)
            self.numbers = np.insert(held, places[new], numbers[new])
            self.start, self.stop = 0, len(self.numbers)

    def compact(self, spare: int = 0) -> None:
        used = slice(self.start, self.stop)
        self.numbers = np.pad(self.numbers[used], (0, spare))
        self.rows = np.pad(self.rows[used], ((0, spare), (0, 0)))
        self.start, self.stop = 0, len(self)

    def keep_between(self, first: int, last: int) -> None:
        kept = self._span(first, last)
        self.start, self.stop = kept.start, kept.stop
        if len(self.numbers) > 2 * len(self) + 64:
            self.compact()

    def between(self, first: int, last: int) -> tuple[Indices, Floats]:
        span = self._span(first, last)
        return self.numbers[span], self.rows[span]

    def _span(self, first: int, last: int) -> slice:
        low, high = self.numbers[self.start : self.stop].searchsorted((first, last + 1))
        return slice(self.start + int(low), self.start + int(high))

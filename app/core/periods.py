"""Means on the period grid. A period is named by its end, and covers the time just before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from common.arrays import Floats
from common.quality import Quality

Qualities = NDArray[np.uint8]


@dataclass(frozen=True)
class Means:
    """A row for each period and a column for each tag."""

    ends: Floats  # (periods,), ascending
    numbers: Floats  # (periods, tags); NaN is missing
    qualities: Qualities  # (periods, tags)

    @classmethod
    def missing(cls, ends: Floats, tags: int) -> "Means":
        shape = (len(ends), tags)
        return cls(ends, np.full(shape, np.nan), np.zeros(shape, np.uint8))

    @classmethod
    def good(cls, ends: Floats, numbers: Floats) -> "Means":
        return cls(ends, numbers, np.where(np.isnan(numbers), 0, Quality.GOOD).astype(np.uint8))

    @property
    def good_numbers(self) -> Floats:
        """What a sensor may use: a mean that its source doubts is missing."""
        return np.where(self.qualities == Quality.GOOD, self.numbers, np.nan)

    def rows(self, chosen: NDArray[np.bool_] | slice) -> "Means":
        return Means(self.ends[chosen], self.numbers[chosen], self.qualities[chosen])

    def columns(self, chosen: Sequence[int]) -> "Means":
        return Means(self.ends, self.numbers[:, chosen], self.qualities[:, chosen])


@dataclass(frozen=True)
class Held:
    """Values that each hold from their time until their limit or the next one."""

    times: Floats  # (n,), ascending
    limits: Floats  # (n,)
    numbers: Floats  # (n, tags); NaN is bad
    qualities: Qualities  # (n, tags)


def last_end(time: float, period: float) -> float:
    return time // period * period


def periods_touched(starts: Floats, stops: Floats, period: float) -> Floats:
    """The ends of all the periods that overlap any of the spans, whose starts ascend."""
    first = np.floor(starts / period).astype(np.int64) + 1
    last = np.maximum.accumulate(np.ceil(stops / period).astype(np.int64))
    first[1:] = np.maximum(first[1:], last[:-1] + 1)
    counts = np.maximum(last - first + 1, 0)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray((np.repeat(first, counts) + within) * period, dtype=np.float64)


def period_means(held: Held, ends: Floats, period: float, angles: Sequence[bool]) -> Means:
    """Time-weighted means. Angles are in degrees; a period under half covered is missing."""
    if not len(held.times) or not len(ends):
        return Means.missing(ends, len(angles))
    cuts = np.unique(np.concatenate([ends - period, ends, held.times, held.limits]))
    cuts = cuts[(cuts >= ends[0] - period) & (cuts <= ends[-1])]
    starts, lengths = cuts[:-1], np.diff(cuts)
    owner = np.searchsorted(ends, starts, side="right")
    inside = starts >= ends[owner] - period
    starts, lengths, owner = starts[inside], lengths[inside], owner[inside]
    firsts = np.searchsorted(owner, np.arange(len(ends)))

    source = np.searchsorted(held.times, starts, side="right") - 1
    holds = (source >= 0) & (starts < held.limits[source])
    covered = holds[:, None] & ~np.isnan(held.numbers[source])
    numbers = np.where(covered, held.numbers[source], 0.0)
    seconds = covered * lengths[:, None]
    coverage = np.add.reduceat(seconds, firsts)
    shares = seconds / np.where(coverage > 0, coverage, 1.0)[owner]

    means = np.add.reduceat(shares * numbers, firsts)
    if any(angles):
        which = np.flatnonzero(angles)
        vectors = shares[:, which] * np.exp(1j * np.radians(numbers[:, which]))
        means[:, which] = np.angle(np.add.reduceat(vectors, firsts), deg=True) % 360
    # Rounding must not give a steady value a ripple that a model could scale up.
    lowest = np.minimum.reduceat(np.where(covered, numbers, np.inf), firsts)
    highest = np.maximum.reduceat(np.where(covered, numbers, -np.inf), firsts)
    means = np.where(lowest == highest, lowest, means)

    worst = np.minimum.reduceat(np.where(covered, held.qualities[source], Quality.GOOD), firsts)
    enough = coverage >= period / 2
    return Means(ends, np.where(enough, means, np.nan), np.where(enough, worst, 0).astype(np.uint8))


def regrid(means: Means, old_period: float, period: float, angles: Sequence[bool]) -> Means:
    """Means that were stored on another grid."""
    held = Held(means.ends - old_period, means.ends, means.numbers, means.qualities)
    return period_means(held, periods_touched(held.times, held.limits, period), period, angles)

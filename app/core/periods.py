"""Means on the period grid. A period is named by its end, and covers the time just before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.core.tags import Tag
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


def is_measured(tag: Tag) -> bool:
    """Whether sensors may learn from its means: it is a process value, or comes from a camera."""
    return tag.kind in ("input", "camera")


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


def period_means(
    held: Held, ends: Floats, period: float, angles: Sequence[bool], *, prefer_good: bool = False
) -> Means:
    """Time-weighted means. Angles are in degrees; a period under half covered is missing.

    A mean has the worst quality of its values. With `prefer_good`, a period that good values cover
    at least half of has the mean of those alone, so that one doubtful moment does not cost it.
    """
    if not len(held.times) or not len(ends):
        return Means.missing(ends, len(angles))
    # A period has a piece for the value that it starts with, and one for each that comes in it.
    carried = np.searchsorted(held.times, ends - period, side="right") - 1
    counts = np.searchsorted(held.times, ends) - carried
    firsts = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(ends)), counts)
    source = np.arange(len(owner)) + (carried - firsts)[owner]
    starts = np.maximum(held.times[source], ends[owner] - period)
    starts[firsts] = ends - period
    stops = np.append(starts[1:], 0.0)
    stops[firsts + counts - 1] = ends
    lengths = np.minimum(stops, held.limits[source]) - starts

    covered = ((source >= 0) & (lengths > 0))[:, None] & ~np.isnan(held.numbers[source])
    if prefer_good:
        good = covered & (held.qualities[source] == Quality.GOOD)
        mostly_good = np.add.reduceat(good * lengths[:, None], firsts) >= period / 2
        covered = np.where(mostly_good[owner], good, covered)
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
    """Means that were stored on another grid, for a sensor to use. Trends keep the stored grid."""
    held = Held(means.ends - old_period, means.ends, means.numbers, means.qualities)
    ends = periods_touched(held.times, held.limits, period)
    return period_means(held, ends, period, angles, prefer_good=True)

"""A table's values on the period grid. Backtest and import share it, and so their estimates."""

from collections.abc import Sequence

import numpy as np

from app.core.errors import InputError
from app.core.periods import Means, periods_touched
from app.tables.history import Series
from common.arrays import Floats

_MOST_MEANS = 200_000_000  # 1.6 GB
# Rounding must not push a time on the grid into the next period.
_SLACK = 1e-6


def period_ends(times: Floats, period: float) -> Floats:
    """The end of the period that each time falls in. A time on the grid ends its period."""
    return np.ceil(times / period - _SLACK) * period


def table_means(
    series: Sequence[Series], period: float, holds: Sequence[float], angles: Sequence[bool]
) -> Means:
    """A column for each series: the mean of its values in each period.

    A period without a value takes the one before it while that is younger than the series' hold
    or its usual interval, whichever is longer. No period takes a later value. Times are seconds,
    and angles degrees.
    """
    lasting = [max(hold, _usual_step(one.times)) for one, hold in zip(series, holds, strict=True)]
    ends = np.empty(0)
    for one, hold in zip(series, lasting, strict=True):
        if len(one.times):
            first = period_ends(one.times, period)
            last = np.maximum(first, period_ends(one.times + hold, period) - period)
            last = np.minimum(last, first[-1])
            _check_size(
                np.minimum(last - first + period, np.diff(first, append=np.inf)),
                period,
                len(series),
            )
            touched = periods_touched(first - period / 2, last - period / 2, period)
            ends = ends if np.array_equal(ends, touched) else np.union1d(ends, touched)
    _check_size(np.full(len(ends), period), period, len(series))
    numbers = np.full((len(ends), len(series)), np.nan)
    for index, (one, hold, is_angle) in enumerate(zip(series, lasting, angles, strict=True)):
        if len(one.times):
            numbers[:, index] = _column(one, ends, period, hold, is_angle)
    return Means.good(ends, numbers)


def _check_size(spans: Floats, period: float, tags: int) -> None:
    if spans.sum() / period * tags > _MOST_MEANS:
        raise InputError(
            f"at a period of {period:g} s the table is over the limit of {_MOST_MEANS:,} means:"
            " split it"
        )


def _usual_step(times: Floats) -> float:
    steps = np.diff(times)
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def _column(series: Series, ends: Floats, period: float, hold: float, is_angle: bool) -> Floats:
    own_ends = period_ends(series.times, period)
    newest = np.searchsorted(own_ends, ends + period / 2) - 1
    holding = (newest >= 0) & (ends < series.times[newest] + hold - _SLACK * period)
    column = np.where(holding, series.values[newest], np.nan)

    known = ~np.isnan(series.values)
    places, values = np.searchsorted(ends, own_ends[known] - period / 2), series.values[known]
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    if len(firsts):
        # Averaging the distances from a first value keeps a steady value exactly steady.
        counts = np.diff(firsts, append=len(values))
        apart = values - np.repeat(values[firsts], counts)
        if is_angle:
            turn = np.angle(np.add.reduceat(np.exp(1j * np.radians(apart)), firsts), deg=True)
            column[places[firsts]] = (values[firsts] + turn) % 360
        else:
            column[places[firsts]] = values[firsts] + np.add.reduceat(apart, firsts) / counts
    return column

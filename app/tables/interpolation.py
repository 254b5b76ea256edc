"""Finding the values that a historian wrote between real assays."""

import math

import numpy as np

from common.arrays import Floats, Indices, Mask

# Real assays repeat by chance, or when the lab reports every other row; a held one runs longer.
_HELD_RUN = 4
# In roundings. A smooth curve leaves a chord that fits it by about 8, one chord further on.
_CORNER = 20
_LEAST_RISE = 4
_SINGLE_PRECISION = 2e-7
_LAB_RHYTHMS = (*range(2, 25), 30, 36, 48, 60, 72, 96, 120, 180, 240, 360, 480, 720, 1440)  # rows


def drop_interpolated(times: Floats, values: Floats) -> Floats:
    """`values` with NaN for each that lies on the line from one assay to a later one.

    A stretch counts as interpolated if it is straight to within rounding, has a corner at each
    end, and such stretches are far more common than chance would make them.
    """
    kept = values.copy()
    order = _in_time_order(times, values)
    if len(order) < 5 or not np.ptp(values[order]):
        return kept
    steps = np.diff(times[order])
    axes = [times[order]] if steps.all() else []
    if not axes or np.ptp(steps):  # some tools interpolate by row, whatever the times
        axes.append(np.arange(len(order), dtype=np.float64))
    kept[order[max((_on_lines(axis, values[order]) for axis in axes), key=np.sum)]] = np.nan
    return kept


def drop_repeats(times: Floats, values: Floats) -> Floats:
    """`values` with NaN for the repeats, if the column holds each assay until the next.

    The same value at the same time is always one assay.
    """
    kept = values.copy()
    order = _in_time_order(times, values)
    repeats = np.diff(values[order], prepend=np.nan) == 0
    again = repeats & (np.diff(times[order], prepend=np.nan) == 0)
    runs = np.diff(np.flatnonzero(~repeats[~again]), append=np.count_nonzero(~again))
    is_held = len(runs) > 2 and np.median(runs) >= _HELD_RUN
    if is_held:  # real assays that creep through their last digit make long runs too
        jumps = np.abs(np.diff(values[order][~repeats]))
        is_held = np.median(jumps) > 1.5 * _rounding(values[order])
    kept[order[repeats if is_held else again]] = np.nan
    return kept


def _in_time_order(times: Floats, values: Floats) -> Indices:
    known = np.flatnonzero(~np.isnan(values) & ~np.isnan(times))
    return known[np.argsort(times[known], kind="stable")]


def _on_lines(axis: Floats, values: Floats) -> Mask:
    rounding = _rounding(values)
    if (regular := _between_regular_assays(axis, values, rounding * 1.001)) is not None:
        return regular
    knots = _knots(axis, values, rounding * 1.001)
    inner = np.diff(knots) - 1
    suspect = (inner > 0) & _has_corners(axis[knots], values[knots], rounding)
    # Values with more digits than the lab reports cannot fall on a line by the luck of rounding.
    lab_rounding = max(rounding, _rounding(values[knots], share=0.9))
    computed = np.add.reduceat(~_is_multiple(values, lab_rounding), knots[:-1]) > 0
    guilty = np.zeros(len(inner), bool)
    for group, tolerance in ((suspect & computed, rounding), (suspect & ~computed, lab_rounding)):
        chance = _chance_of_a_line(axis, values, tolerance)
        guilty |= group & (inner >= _shortest_beyond_chance(inner[group], chance, len(values)))
    if inner[guilty].sum() > 0.3 * len(values):  # the whole column is drawn this way
        guilty[:] = True
    on_line = np.append(np.repeat(guilty, inner + 1), False)
    on_line[knots] = False
    return on_line


def _between_regular_assays(axis: Floats, values: Floats, tolerance: float) -> Mask | None:
    """Lines from every kth row fit the column, and lines from the rows halfway between do not.

    This needs no sharp corners, so it also works when the values were coarsely rounded.
    """

    def off_lines(first: int, every: int, end: int | None = None) -> Mask:
        lines = np.interp(axis[:end], axis[first::every], values[first::every], np.nan, np.nan)
        return np.asarray(np.abs(values[:end] - lines) > tolerance)

    for every in reversed([k for k in _LAB_RHYTHMS if 10 * k < len(values)]):
        start = values[: 50 * every]
        bends = np.abs(start[: -2 * every] - 2 * start[every:-every] + start[2 * every :])
        whole = len(bends) // every * every
        for first in np.argsort(-bends[:whole].reshape(-1, every).sum(axis=0))[: 1 + every // 15]:
            if off_lines(first, every, len(start)).any() or off_lines(first, every).any():
                continue
            halfway = off_lines(first + every // 2, every)
            if halfway.sum() >= 5 and halfway.mean() > 0.1:
                return np.asarray((np.arange(len(values)) - first) % every > 0)
    return None


def _rounding(values: Floats, share: float = 1.0) -> float:
    """The step of the last digit that the values were written with, at their largest."""
    largest = float(np.abs(values).max()) or 1.0
    decades = np.floor(np.log10(np.where(values == 0, largest, np.abs(values))))
    for digits in range(1, 8):
        if np.mean(_is_multiple(values, 10 ** (decades + 1 - digits))) >= share:
            step = 10.0 ** (math.floor(math.log10(largest)) + 1 - digits)
            # With a fixed number of decimals, the smaller values show the same step.
            return 10 * step if np.mean(_is_multiple(values, 10 * step)) >= share else step
    return _SINGLE_PRECISION * largest


def _is_multiple(values: Floats, step: float | Floats) -> Mask:
    counts = values / step
    slack = _SINGLE_PRECISION / 2 * np.minimum(np.abs(counts), 1e4)
    return np.asarray(np.abs(counts - np.round(counts)) <= slack)


def _knots(axis: Floats, values: Floats, tolerance: float) -> Indices:
    """The ends of the longest straight stretches, one after another (a swinging door)."""
    x, y = axis.tolist(), values.tolist()
    knots, lowest, highest = [0], -math.inf, math.inf
    for index in range(1, len(x)):
        run, rise = x[index] - x[knots[-1]], y[index] - y[knots[-1]]
        if not lowest <= rise / run <= highest:
            knots.append(index - 1)
            run, rise = x[index] - x[index - 1], y[index] - y[index - 1]
            lowest, highest = -math.inf, math.inf
        lowest = max(lowest, (rise - tolerance) / run)
        highest = min(highest, (rise + tolerance) / run)
    return np.array([*knots, len(x) - 1])


def _has_corners(axis: Floats, values: Floats, rounding: float) -> Mask:
    """For each stretch between knots: does it slope, and do its neighbours turn sharply off it?"""
    runs, rises = np.diff(axis), np.diff(values)
    turns = np.abs(np.diff(rises / runs)) * np.minimum(runs[:-1], runs[1:])
    corners = np.concatenate([[True], turns > _CORNER * rounding, [True]])
    sloping = (np.abs(rises) > _LEAST_RISE * rounding) & (len(runs) > 1)
    return np.asarray(corners[:-1] & corners[1:] & sloping)


def _chance_of_a_line(axis: Floats, values: Floats, tolerance: float) -> float:
    """How often a real value would lie on its neighbours' line, going by how many narrowly miss."""
    share = (axis[1:-1] - axis[:-2]) / (axis[2:] - axis[:-2])
    misses = np.abs(values[1:-1] - values[:-2] - share * (values[2:] - values[:-2])) / tolerance
    misses = misses[misses > 1.001]
    if not len(misses):
        return 1.0
    reach = max(9.0, float(np.quantile(misses, 0.1)))
    return 1.5 * float(np.mean(misses <= reach)) / (reach - 1)


def _shortest_beyond_chance(lengths: Indices, chance: float, count: int) -> float:
    for length, seen in zip(*np.unique(lengths, return_counts=True), strict=True):
        expected = count * min(chance, 1.0) ** int(length)
        if not expected:
            return float(length)
        # The log of the Poisson probability of seeing as many.
        surprise = seen * math.log(expected) - expected - math.lgamma(seen + 1)
        if seen > 4 * expected and surprise < math.log(1e-4):
            return float(length)
    return math.inf

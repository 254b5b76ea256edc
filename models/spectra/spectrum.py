"""A measured spectrum, and the arithmetic on rows of spectra that the models share.

A band is a measured wavelength. A point is the mean of neighbouring bands, which models work on.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Literal

import numpy as np

from common.arrays import Floats
from models.spectra import SpectraError

Quantity = Literal["reflectance", "percent", "absorbance"]

_MOST_DETECTORS = 4  # wavelengths that start again more often than this allows are just unsorted
_SILICON_ENDS_NM = (900, 1150)  # a detector whose range ends here is taken for a silicon one
# A gap is bridged if it is at most this many of the model's steps, or this share of its range.
# Set by trial: more would hide a missing absorption band, and less would refuse a dropped value.
_WIDEST_GAP_STEPS, _WIDEST_GAP_SHARE = 3.0, 0.01
_LARGEST = 1e30  # a larger value counts as missing, so that no sum of squares overflows
_MOST_POINTS = 360  # set by trial: more add noise and cost, and fewer blur narrow absorption bands


@dataclass(frozen=True)
class Spectrum:
    wavelengths: Floats  # rising
    values: Floats
    quantity: Quantity | None = None  # where the source says

    @classmethod
    def measured(
        cls, wavelengths: Floats, values: Floats, quantity: Quantity | None = None
    ) -> "Spectrum":
        """From wavelengths in any order, or from overlapping detectors. NaN is a missing value.

        Raises SpectraError if a wavelength repeats for any other reason.
        """
        known = np.abs(values) < _LARGEST
        wavelengths, values = wavelengths[known], values[known]
        restarts = np.flatnonzero(np.diff(wavelengths) <= 0) + 1
        if not len(restarts):
            return cls(wavelengths, values, quantity)
        if len(restarts) < _MOST_DETECTORS:
            runs = np.split(np.array([wavelengths, values]), restarts, axis=1)
            if all(a[0, 0] < b[0, 0] and a[0, -1] < b[0, -1] for a, b in pairwise(runs)):
                joined = reduce(lambda a, b: _join(a, b, quantity != "absorbance"), runs)
                return cls(joined[0], joined[1], quantity)
        rising, first, counts = np.unique(wavelengths, return_index=True, return_counts=True)
        if counts.max() > 1:
            raise SpectraError(f"the wavelength {rising[counts.argmax()]:g} appears more than once")
        return cls(rising, values[first], quantity)

    def on(self, bands: Floats) -> Floats:
        """Its values at these wavelengths. Raises SpectraError where it has not measured them."""
        if len(self.wavelengths) < 2:
            raise SpectraError("it holds no spectrum")
        if np.array_equal(self.wavelengths, bands):
            return self.values
        own = self._in_unit_of(bands)
        steps = np.diff(bands)
        if own[0] > bands[0] + steps[0] * 1.001 or own[-1] < bands[-1] - steps[-1] * 1.001:
            raise SpectraError(
                f"it covers {own[0]:g} to {own[-1]:g}, and the model needs"
                f" {bands[0]:g} to {bands[-1]:g}"
            )
        after = np.clip(np.searchsorted(own, bands), 1, len(own) - 1)
        below, above = own[after - 1], own[after]
        step = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
        widest = np.maximum(_WIDEST_GAP_STEPS * step, _WIDEST_GAP_SHARE * np.ptp(bands))
        unseen = (above - below > widest) & (np.minimum(bands - below, above - bands) > step / 2)
        if unseen.any():
            gap = unseen.argmax()
            raise SpectraError(
                f"it has no values between {below[gap]:g} and {above[gap]:g}, where the model"
                f" needs one every {step[gap]:.3g}"
            )
        return np.asarray(np.interp(bands, own, self.values))

    def is_coarser_than(self, bands: Floats) -> bool:
        """Whether it has so few bands that narrow features, which a model learnt, are lost."""
        own = self._in_unit_of(bands)
        count = np.count_nonzero((own >= bands[0]) & (own <= bands[-1]))
        # Factors set by trial: smaller ones would doubt an instrument that is nearly as fine.
        return bool(2.5 * count < len(bands) and 1.5 * count < points_for(len(bands)))

    def _in_unit_of(self, bands: Floats) -> Floats:
        """Its wavelengths in nm or µm, as `bands` are. No spectrum spans a thousandfold."""
        middle, (first, last) = (bands[0] + bands[-1]) / 2, self.wavelengths[[0, -1]]
        fitting = (scale for scale in (1, 1e3, 1e-3) if first <= middle / scale <= last)
        return self.wavelengths * next(fitting, 1)


def _join(first: Floats, second: Floats, can_match: bool) -> Floats:
    """Two detectors' (wavelengths, values), faded into each other where they overlap.

    A silicon detector drifts with temperature, most at its long end. So, as the instrument
    maker's software does, it is scaled to meet the next one, less and less toward the blue.
    """
    start, end = second[0, 0], first[0, -1]
    shared = second[0] <= end
    theirs = np.interp(second[0, shared], first[0], first[1])
    levels = second[1, shared].mean(), theirs.mean()
    gain = np.ones(first.shape[1])
    if can_match and _SILICON_ENDS_NM[0] < end < _SILICON_ENDS_NM[1] and min(levels) > 0:
        reach = (first[0] - first[0, 0]) / ((start + end) / 2 - first[0, 0])
        gain += reach * (np.clip(levels[0] / levels[1], 0.5, 2) - 1)
    first = np.array([first[0], first[1] * gain])
    fade = np.interp(second[0], [start, end + 1e-9], [1, 0])
    blend = fade * np.interp(second[0], first[0], first[1]) + (1 - fade) * second[1]
    return np.hstack([first[:, first[0] < start], [second[0], blend]])


def converted(values: Floats, source: Quantity, target: Quantity) -> Floats:
    """The values as another quantity. Absorbance is log10(1 / reflectance)."""
    if source == target:
        return values
    if source == "absorbance":
        share = 10 ** -np.clip(values, -3, 30)
    else:
        share = values / 100 if source == "percent" else values
    if target == "absorbance":
        return np.asarray(-np.log10(np.maximum(share, 1e-4)))
    return np.asarray(share * 100 if target == "percent" else share)


def binned(values: Floats, points: int) -> Floats:
    """Means of neighbouring bands: (rows, bands) -> (rows, points)."""
    starts = np.arange(points) * values.shape[1] // points
    return np.asarray(
        np.add.reduceat(values, starts, axis=1) / np.diff(starts, append=values.shape[1])
    )


def points_for(bands: int) -> int:
    """How many points to bin these bands into, so that each has about as many bands."""
    return bands // -(-bands // _MOST_POINTS)


def distances(rows: Floats, others: Floats) -> Floats:
    """Euclidean, as (rows, others)."""
    squares = rows @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", rows, rows)[:, None]
    squares += np.einsum("ij,ij->i", others, others)
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def principal_axes(centred: Floats, most: int) -> tuple[Floats, Floats]:
    """The standard deviation along each of at `most` leading axes, and the axes as columns."""
    rows, columns = centred.shape
    variances, axes = np.linalg.eigh(centred @ centred.T if rows < columns else centred.T @ centred)
    kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:most]
    sizes, axes = np.sqrt(variances[kept]), axes[:, kept]
    return sizes / np.sqrt(rows), centred.T @ axes / sizes if rows < columns else axes

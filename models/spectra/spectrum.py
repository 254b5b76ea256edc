"""One measured spectrum: joining its detectors, and putting it on a model's bands."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Literal

import numpy as np

from common.arrays import Floats
from models.spectra.examples import SpectraError
from models.spectra.geometry import points_for

Quantity = Literal["reflectance", "percent", "absorbance"]

_MOST_DETECTORS = 4
_SILICON_ENDS_NM = (900, 1150)
# A gap is bridged if it is at most this many of the model's steps, or this share of its range.
_WIDEST_GAP_STEPS, _WIDEST_GAP_SHARE = 3.0, 0.01
_LARGEST = 1e30


@dataclass(frozen=True)
class Spectrum:
    wavelengths: Floats  # rising
    values: Floats
    quantity: Quantity | None = None  # where the source says

    @classmethod
    def measured(
        cls, wavelengths: Floats, values: Floats, quantity: Quantity | None = None
    ) -> "Spectrum":
        """From points in any order, with NaN for a missing value, or from overlapping detectors."""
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
        """So much that narrow features, which the model has learnt from, are lost."""
        own = self._in_unit_of(bands)
        count = np.count_nonzero((own >= bands[0]) & (own <= bands[-1]))
        return bool(2.5 * count < len(bands) and 1.5 * count < points_for(len(bands)))

    def _in_unit_of(self, bands: Floats) -> Floats:
        """Nanometres and micrometres cannot be mistaken: no spectrum spans a thousandfold."""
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
    """Absorbance is log10(1 / reflectance)."""
    if source == target:
        return values
    if source == "absorbance":
        share = 10 ** -np.clip(values, -3, 30)
    else:
        share = values / 100 if source == "percent" else values
    if target == "absorbance":
        return np.asarray(-np.log10(np.maximum(share, 1e-4)))
    return np.asarray(share * 100 if target == "percent" else share)

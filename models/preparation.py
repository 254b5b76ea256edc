"""What every member of one fit shares: screened, scaled and selected inputs."""

import numpy as np

from common.arrays import Floats, Indices, Mask
from models.cleaning import fences
from models.layout import DENOISED, LAGS, LEVEL, SPIKED, Layout
from models.regression import FOLDS, drifting_ridge
from models.rows import Values
from models.selection import find_drivers, response_axes, twins

GONE_AFTER = 12  # assays in a row without the input


class Preparation:
    """Turns rows of channels into standardised columns: levels, denoised, drivers and axes."""

    def __init__(self, layout: Layout, values: Values, target: Floats) -> None:
        self.channels, self.lab_tags = layout.channels, layout.lab_tags
        self.unused: dict[int, str] = {}
        self.spikes = np.nansum(values[:, :, SPIKED], axis=0).astype(int)
        self._screen(values[:, :, LEVEL].astype(float))
        # Responses are inputs seen through a shape over their lags: the drivers, then the axes.
        self._owners: Indices = np.empty(0, np.int64)
        self._shapes: Floats = np.empty((0, len(layout.edges) - 1))
        self.ranked: Indices = self._owners  # positions among the kept inputs, by relevance
        # The signal is what the inputs add to the target: the responses, times a column of these.
        self.signal_weights: Floats = np.empty((0, FOLDS + 1))
        # No sound member moves further than this from the last assay.
        self.plausible_move = (
            10 * float(np.ptp(target)) + 0.5 * float(np.abs(target).max()) or np.inf
        )
        self.target_centre, self.target_spread = float(target.mean()), float(target.std()) or 1.0
        kept, drivers = len(self.kept), 0
        if kept:
            drivers = self._find_responses(layout, values, target)
        self.source = np.concatenate([self.kept, self.kept, self.kept[self._owners]])
        self.levels, self.denoised = slice(0, kept), slice(kept, 2 * kept)
        self.responses = slice(2 * kept, None)
        self.drivers = slice(2 * kept, 2 * kept + drivers)
        self.axes = slice(self.drivers.stop, None)

    def _find_responses(self, layout: Layout, values: Values, target: Floats) -> int:
        lags, edges = self._standardised(values)[:, :, LAGS:], tuple(layout.edges)
        drivers = find_drivers(lags, target, edges)
        owners, axes = response_axes(drivers, edges)
        self.ranked = np.argsort(-drivers.relevance, kind="stable")
        self._owners = np.concatenate([drivers.inputs, owners])
        self._shapes = np.concatenate([drivers.shapes, axes])
        drift = target - drivers(lags) @ drivers.effects
        # The mean of a fit on the few drivers and a fit on the many axes.
        groups = np.split(self._responses(lags), [len(drivers.inputs)], axis=1)
        fits = [drifting_ridge(group, target, drift=drift) for group in groups if group.size]
        self.signal_weights = np.concatenate(fits) / len(fits)
        return len(drivers.inputs)

    def _responses(self, lags: Floats) -> Floats:
        if len(lags) == 1:
            return np.asarray((lags[:, self._owners] * self._shapes).sum(axis=2))
        responses = np.empty((len(lags), len(self._owners)))
        for owner in np.unique(self._owners):  # gathering first would copy the lags many times
            own = self._owners == owner
            responses[:, own] = lags[:, owner] @ self._shapes[own].T
        return responses

    def _screen(self, levels: Floats) -> None:
        present = np.isfinite(levels)
        missing = (present.mean(axis=0) < 0.25) | ~present[-GONE_AFTER:].any(axis=0)
        levels = np.where(missing, 0.0, levels)
        low, high = fences(levels)
        sound = np.where((low <= levels) & (levels <= high), levels, np.nan)
        # The training range, which is also kept for inputs that only a named member reads.
        self.lowest = np.where(missing, -np.inf, np.nanmin(sound, axis=0))
        self.highest = np.where(missing, np.inf, np.nanmax(sound, axis=0))
        centre, scale = np.nanmean(sound, axis=0), np.nanstd(sound, axis=0)
        constant = scale <= 1e-6 * np.abs(centre)
        for channel in np.flatnonzero(constant):
            self.unused[int(channel)] = "mostly missing" if missing[channel] else "constant"
        varied = np.flatnonzero(~constant)
        if len(levels) >= 12:
            copies = twins(np.nan_to_num((sound - centre)[:, varied] / scale[varied]))
            for copy, original in copies.items():
                self.unused[int(varied[copy])] = f"repeats {self.channels[varied[original]]}"
        self.kept: Indices = np.array([c for c in varied if c not in self.unused], np.int64)
        self._centre, self._scale = centre[self.kept, None], scale[self.kept, None]
        self._low = (low[self.kept, None] - self._centre) / self._scale
        self._high = (high[self.kept, None] - self._centre) / self._scale

    def _standardised(self, values: Values) -> Floats:
        scaled = values[:, self.kept] - self._centre
        scaled /= self._scale
        scaled[:, :, SPIKED] = scaled[:, :, LEVEL]
        odd = ~((self._low <= scaled) & (scaled <= self._high))
        if odd.any():
            rows, inputs = np.nonzero(odd.any(axis=2))
            scaled[rows, inputs] = _repaired(
                scaled[rows, inputs], self._low[inputs], self._high[inputs]
            )
        return np.asarray(scaled)

    def __call__(self, values: Values) -> Floats:
        scaled = self._standardised(values)
        parts = (scaled[:, :, LEVEL], scaled[:, :, DENOISED], self._responses(scaled[:, :, LAGS:]))
        return np.concatenate(parts, axis=1)

    def outside_range(self, levels: Floats) -> Mask:
        """Channels that are beyond what training saw, by more than a margin."""
        margin = 0.25 * (self.highest - self.lowest)
        return np.asarray((levels < self.lowest - margin) | (levels > self.highest + margin))


def _repaired(scaled: Floats, low: Floats, high: Floats) -> Floats:
    """Fill and clamp (case, column of a Moment).

    A missing level takes the input's last value, or else its mean. A wild value in the past of an
    input that is sound again was a fault, and must not echo through the lags.
    """
    level = np.where(np.isnan(scaled[:, [LEVEL]]), scaled[:, [LAGS]], scaled[:, [LEVEL]])
    level = np.where(np.isnan(level), 0.0, level)
    sound = (low <= level) & (level <= high)
    replaced = np.isnan(scaled) | (sound & ((scaled < low) | (scaled > high)))
    return np.clip(np.where(replaced, level, scaled), low, high)

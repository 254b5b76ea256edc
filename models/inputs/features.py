"""The screened, scaled and selected inputs of one fit, and what its members may look at."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from common.arrays import Floats, Indices, Mask
from models.inputs.cleaning import fences
from models.inputs.selection import find_drivers, response_axes, twins
from models.inputs.windows import DENOISED, LAGS, LEVEL, SPIKED, Channels, ChannelValues
from models.regression import FOLDS, drifting_ridge, fold_of

# How far back a member can look, in assays. More shows longer cycles, and slows each estimate.
PAST_ASSAYS = 96
PAST_SIGNALS = 32  # fewer, as each needs its sample's inputs prepared
FEWEST_FOR_RELATIONS = 24  # assays, from which the inputs' relations to each other are judged
GONE_AFTER = 12  # assays in a row without an input, after which a fit leaves it out


class Preparation:
    """Turns rows of channels into standardised columns: levels, denoised, drivers and axes."""

    def __init__(self, channels: Channels, values: ChannelValues, target: Floats) -> None:
        self.channels, self.lab_tags = channels.names, channels.lab_tags
        self.unused: dict[int, str] = {}
        self.spikes = np.nansum(values[:, :, SPIKED], axis=0).astype(int)
        self._screen(values[:, :, LEVEL].astype(float))
        # Responses are inputs seen through a shape over their lags: the drivers, then the axes.
        self._owners: Indices = np.empty(0, np.int64)
        self._shapes: Floats = np.empty((0, len(channels.edges) - 1))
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
            drivers = self._find_responses(channels, values, target)
        self.source = np.concatenate([self.kept, self.kept, self.kept[self._owners]])
        self.levels, self.denoised = slice(0, kept), slice(kept, 2 * kept)
        self.responses = slice(2 * kept, None)
        self.drivers = slice(2 * kept, 2 * kept + drivers)
        self.axes = slice(self.drivers.stop, None)

    def _find_responses(self, channels: Channels, values: ChannelValues, target: Floats) -> int:
        lags, edges = self._standardised(values)[:, :, LAGS:], tuple(channels.edges)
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
        self._centres, self.spreads = centre, np.where(constant, np.nan, scale)
        self._learn_conditions(sound)

    def _standardised(self, values: ChannelValues) -> Floats:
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

    def __call__(self, values: ChannelValues) -> Floats:
        scaled = self._standardised(values)
        parts = (scaled[:, :, LEVEL], scaled[:, :, DENOISED], self._responses(scaled[:, :, LAGS:]))
        return np.concatenate(parts, axis=1)

    def conditions(self, levels: Floats) -> Floats:
        """(row, 2, channel): each input's level, and how far that is from what the other inputs
        imply. Both are in standard deviations of the input, and NaN where they are not known."""
        scaled = (levels - self._centres) / self.spreads
        unexplained = np.full_like(scaled, np.nan)
        kept = scaled[:, self.kept]
        whole = np.isfinite(kept).all(axis=1, keepdims=True)
        unexplained[:, self.kept] = np.where(whole, np.nan_to_num(kept) @ self._relations, np.nan)
        return np.stack([scaled, unexplained], axis=1)

    def _learn_conditions(self, sound: Floats) -> None:
        """Sets `usual_conditions`, (lowest or highest, 2, channel), as training saw them."""
        scaled = np.nan_to_num((sound - self._centres) / self.spreads)[:, self.kept]
        self._relations = _relations(scaled)
        reach = np.full(len(self.channels), np.inf)
        if len(scaled) >= FEWEST_FOR_RELATIONS and len(self.kept) > 1:
            # Each stretch is judged by the others, as the future will be by all of them.
            folds = fold_of(len(scaled))
            unexplained = [
                (scaled[folds == fold] - others.mean(axis=0)) @ _relations(others)
                for fold in range(FOLDS)
                if len(others := scaled[folds != fold])
            ]
            reach[self.kept] = np.abs(np.concatenate(unexplained)).max(axis=0)
        ends = (np.array([self.lowest, self.highest]) - self._centres) / self.spreads
        # An input that the others hardly explain has no relation to break.
        reach[reach > (ends[1] - ends[0]) / 4] = np.inf
        self.usual_conditions = np.stack([ends, np.array([-reach, reach])], axis=1)


def _relations(scaled: Floats) -> Floats:
    """The matrix that turns rows of standardised inputs into what the others leave of each."""
    centred = scaled - scaled.mean(axis=0)
    # The ridge stands for noise of a fifth of each input's spread, or more while rows are few.
    ridge = 0.04 + scaled.shape[1] / len(scaled) / 4
    precision = np.linalg.inv(centred.T @ centred / len(scaled) + ridge * np.eye(scaled.shape[1]))
    return np.asarray(precision / precision.diagonal())


def _repaired(scaled: Floats, low: Floats, high: Floats) -> Floats:
    """Fill and clamp (case, column of an InputWindow).

    A missing level takes the input's last value, or else its mean. A wild value in the past of an
    input that is sound again was a fault, and must not stay in the lags.
    """
    level = np.where(np.isnan(scaled[:, [LEVEL]]), scaled[:, [LAGS]], scaled[:, [LEVEL]])
    level = np.where(np.isnan(level), 0.0, level)
    sound = (low <= level) & (level <= high)
    replaced = np.isnan(scaled) | (sound & ((scaled < low) | (scaled > high)))
    return np.clip(np.where(replaced, level, scaled), low, high)


def _history_filters(assays: int) -> Floats:
    """(past assay, term): a few earlier assays, and three moving averages."""
    ages = np.arange(assays)
    filters = [ages == age for age in (1, 2, 3, 5)]
    filters += [(1 - rate) ** ages for rate in (0.3, 0.12, 0.04)]
    return np.array([weights / weights.sum() for weights in filters]).T


_HISTORY_FILTERS, _SIGNAL_FILTERS = _history_filters(PAST_ASSAYS), _history_filters(PAST_SIGNALS)
HISTORY_TERMS = _HISTORY_FILTERS.shape[1]


@dataclass(frozen=True)
class Features:
    """Each array has a row for each time. A row's anchor is the newest assay known at its time."""

    preparation: Preparation
    now: Floats  # prepared columns; slice them by `preparation.levels` and the like
    at_anchor: Floats  # the same when the anchor was sampled
    raw: Floats  # (row, channel) means over the sample window, in plant units, NaN if missing
    past: Floats  # (row, PAST_ASSAYS) the anchor's value, then the assays before it
    # (row, response), in training fitted without the row, or the signal would seem too good.
    signal_weights: Floats
    past_signal: Floats  # (row, PAST_SIGNALS) the inputs' signal at the newest of those
    wait: Floats  # (row,) the time since the anchor was sampled, over what is usual
    same_sample: Floats  # (row, lab input) results of the row's own sample; NaN in prediction

    @property
    def last_assay(self) -> Floats:
        return self.past[:, 0]

    @cached_property
    def history(self) -> Floats:
        """(row, HISTORY_TERMS) how earlier assays and their averages differ from the last."""
        return (self.past - self.past[:, :1]) @ _HISTORY_FILTERS

    @cached_property
    def signal_history(self) -> Floats:
        """As `history`, for the inputs' signal when those assays were sampled."""
        return (self.past_signal - self.past_signal[:, :1]) @ _SIGNAL_FILTERS

    @cached_property
    def drift_history(self) -> Floats:
        """As `history`, for the part of those assays that the signal leaves unexplained."""
        earlier = self.past[:, :PAST_SIGNALS] - self.past[:, :1]
        return earlier @ _SIGNAL_FILTERS - self.signal_history

    @cached_property
    def lab_state(self) -> Floats:
        """(row, 3) how long the lab has repeated itself, its mean recent step, and the wait."""
        steps = np.abs(self.past[:, 1:9] - self.past[:, :8])
        repeats = (steps.cumsum(axis=1) == 0).sum(axis=1)
        return np.array([repeats, steps.sum(axis=1) / 8, self.wait]).T

    @cached_property
    def signal(self) -> Floats:
        """(row, 2) the inputs' signal, and its change since the anchor."""
        part, weights = self.preparation.responses, self.signal_weights
        return np.array([np.vecdot(each[:, part], weights) for each in (self.now, self.change)]).T

    @cached_property
    def change(self) -> Floats:
        return self.now - self.at_anchor

    @property
    def levels(self) -> Floats:
        """The usable inputs, standardised, clamped and without NaN."""
        return self.now[:, self.preparation.levels]

    @property
    def denoised(self) -> Floats:
        """As `levels`, with spikes removed and wavelet denoising."""
        return self.now[:, self.preparation.denoised]

    @property
    def drivers(self) -> Floats:
        """The inputs that explain the target, each delayed and smoothed as suits it."""
        return self.now[:, self.preparation.drivers]

    def named(self, names: Sequence[str]) -> Floats:
        """Inputs in plant units."""
        return self.raw[:, [self.preparation.channels.index(name) for name in names]]

    def take(self, rows: Indices | slice) -> Self:
        arrays = (getattr(self, each.name) for each in fields(self)[1:])
        return type(self)(self.preparation, *(array[rows] for array in arrays))

    def swapped(self, other: Self, channels: Mask) -> Self:
        """A copy of the rows for each row of the (copy, channel) mask, with `other`'s there."""

        def mix(own: Floats, theirs: Floats, mask: Mask) -> Floats:
            mixed = np.where(mask[:, None], theirs, own)
            return mixed.reshape(len(mask) * len(own), own.shape[1])

        columns = channels[:, self.preparation.source]
        return replace(
            self,
            now=mix(self.now, other.now, columns),
            at_anchor=mix(self.at_anchor, other.at_anchor, columns),
            raw=mix(self.raw, other.raw, channels),
            past=np.tile(self.past, (len(channels), 1)),
            signal_weights=np.tile(self.signal_weights, (len(channels), 1)),
            past_signal=np.tile(self.past_signal, (len(channels), 1)),
            wait=np.tile(self.wait, len(channels)),
            same_sample=np.tile(self.same_sample, (len(channels), 1)),
        )

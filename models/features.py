"""What a member may look at. Every array has one row for each sample or moment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from common.arrays import Floats, Indices, Mask
from models.preparation import Preparation
from models.rows import PAST_ASSAYS, PAST_SIGNALS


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
    """The anchor of a row is the newest assay that was known at its time."""

    preparation: Preparation
    now: Floats  # prepared columns; slice them by `preparation.levels` and the like
    at_anchor: Floats  # the same when the anchor was sampled
    raw: Floats  # (row, channel) means over the sample window, in plant units, NaN if missing
    past: Floats  # (row, PAST_ASSAYS) the anchor's value, then the assays before it
    # (row, response), in training fitted without the row, or the signal would flatter itself.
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
        """(row, 3) how long the lab has repeated itself, how restless it is, and the wait."""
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
        arrays: tuple[Floats, ...] = (self.now, self.at_anchor, self.raw, self.past)
        arrays += (self.signal_weights, self.past_signal, self.wait, self.same_sample)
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

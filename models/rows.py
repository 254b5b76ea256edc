"""Rows for training and for prediction, each holding only what was known at its time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from common.arrays import Floats, Indices, Mask
from models.layout import LAGS, SPIKED, Layout, Moment
from models.ledger import Ledger, Sample

PAST_ASSAYS = 96
PAST_SIGNALS = 32
STALE_INTERVALS = 10  # after which another tag's last assay is no longer an input

Values = NDArray[np.float32]  # (row, channel, column of a Moment)


@dataclass(frozen=True)
class LabSeries:
    """Another tag's usable assays, in order of sampling."""

    sampled_at: Floats
    known_at: Floats
    values: Floats

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Self:
        table = np.array([(s.sampled_at, s.known_at, s.value) for s in samples if s.usable])
        return cls(*np.ascontiguousarray(table.reshape(-1, 3).T))

    def as_known(self, times: Floats, stale_after: float) -> Floats:
        if not len(self.values):
            return np.full(times.shape, np.nan)
        newest = newest_known(self.known_at, times)
        fresh = (newest >= 0) & (times - self.known_at[newest] <= stale_after)
        return np.where(fresh, self.values[newest], np.nan)

    def of_samples(self, times: Floats) -> Floats:
        """The results of samples taken at those very times."""
        found = dict(zip(self.sampled_at.tolist(), self.values.tolist(), strict=True))
        return np.array([found.get(time, np.nan) for time in times.tolist()])


def newest_known(known_at: Floats, times: Floats) -> Indices:
    """For each time, the last of the samples that was known by then, or -1."""
    soonest_from_here = np.minimum.accumulate(known_at[::-1])[::-1]
    return np.asarray(np.searchsorted(soonest_from_here, times, side="right") - 1)


def with_lab_inputs(
    layout: Layout, values: Values, times: Floats, lab: Sequence[LabSeries], stale: Sequence[float]
) -> Values:
    """Append a channel for each lab input, as it was known at each time and at each lag."""
    if not lab:
        return values
    lags = np.concatenate([np.zeros(LAGS), layout.edges[:-1] * layout.step * layout.spec.period])
    channels = np.stack(
        [s.as_known(times[:, None] - lags, limit) for s, limit in zip(lab, stale, strict=True)], 1
    )
    channels = np.where(np.isnan(channels), channels[:, :, :1], channels)
    channels[:, :, SPIKED] = 0
    return np.concatenate([values, channels.astype(np.float32)], axis=1)


def _stale_after(ledger: Ledger) -> float:
    return STALE_INTERVALS * (ledger.usual_interval() or np.inf)


def _stacked(layout: Layout, moments: Sequence[Moment | None]) -> Values:
    blank = np.full((layout.gridded, LAGS + len(layout.edges) - 1), np.nan, np.float32)
    return np.array([moment.values if moment else blank for moment in moments])


def values_at(layout: Layout, lab: Sequence[Ledger], moment: Moment | None, time: float) -> Values:
    """One row of every channel."""
    series, stale = [], []
    for ledger in lab:
        known = ledger.anchor(time)
        known_then = Ledger(ledger.past(known, PAST_ASSAYS)[::-1] if known else [])
        series.append(LabSeries.of(known_then.samples))
        stale.append(_stale_after(known_then))
    gridded = moment.values[None] if moment else _stacked(layout, [None])
    return with_lab_inputs(layout, gridded, np.array([time]), series, stale)


@dataclass(frozen=True)
class TrainingSet:
    """A snapshot of usable samples, oldest first. It shares their moments, which never change."""

    assays: LabSeries
    moments: list[Moment | None]
    trains: Mask  # the others only serve as earlier assays
    lab: list[LabSeries]
    lab_stale_after: list[float]

    @classmethod
    def of(cls, samples: Sequence[Sample], lab: Sequence[Ledger]) -> Self:
        return cls(
            LabSeries.of(samples),
            [sample.moment if sample.learned else None for sample in samples],
            np.array([sample.learned for sample in samples], bool),
            [LabSeries.of(ledger.samples) for ledger in lab],
            [_stale_after(ledger) for ledger in lab],
        )

    def values(self, layout: Layout) -> Values:
        gridded = _stacked(layout, self.moments)
        times = self.assays.sampled_at
        return with_lab_inputs(layout, gridded, times, self.lab, self.lab_stale_after)

    def anchors(self) -> Indices:
        return newest_known(self.assays.known_at, self.assays.sampled_at)

    def same_sample(self) -> Floats:
        """(row, lab input): the other results of each sample."""
        columns = [series.of_samples(self.assays.sampled_at) for series in self.lab]
        return np.array(columns).reshape(len(self.lab), len(self.trains)).T

"""How a sensor's inputs become channels, and a stretch of periods the inputs of one moment."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from common.arrays import Floats, Mask
from models.cleaning import denoise, fill_forward, remove_glitches, remove_spikes
from models.spec import SensorSpec

STEPS = 80  # how far back lags reach
LONGEST_STEP = 60  # periods
DENOISED_STEPS = 32
LAG_BUDGET = 560  # lag bins over all channels
LARGEST = 1e30  # sums of these still fit a 32-bit float

# The columns of `Moment.values`.
LEVEL, DENOISED, SPIKED, LAGS = 0, 1, 2, 3


@dataclass(frozen=True)
class Moment:
    """What the gridded inputs say about one sample, or about now."""

    values: NDArray[np.float32]  # (channel, LAGS + lag bin), the newest bin first
    stopped: bool

    @property
    def present(self) -> Mask:
        return np.isfinite(self.values[:, LEVEL])


def lag_edges(bins: int, reach: int) -> NDArray[np.int64]:
    """Edges of bins that cover `reach` lags, one wide at first and then ever wider."""
    edges = [0]
    for left in range(bins, 0, -1):
        start = edges[-1] + 1
        edges.append(max(start, round(start * ((reach + 1) / start) ** (1 / left)) - 1))
    return np.array(edges)


def averaging(edges: NDArray[np.int64]) -> Floats:
    """The (item, bin) matrix that averages items into bins."""
    items = np.arange(edges[-1])[:, None]
    return np.asarray(((edges[:-1] <= items) & (items < edges[1:])) / np.diff(edges))


class Layout:
    """A channel is an input, or the cosine or sine of an angle. Lab inputs come last."""

    def __init__(self, spec: SensorSpec) -> None:
        self.spec = spec
        in_pixels = {(f.camera, f.feature): name for name, f in spec.froth.items() if not f.in_mm}
        # Features in millimetres that only repeat one in pixels, and the one that each repeats.
        self.twins = {
            name: in_pixels[f.camera, f.feature]
            for name, f in spec.froth.items()
            if f.in_mm and (f.camera, f.feature) in in_pixels
        }
        self.inputs = tuple(c for c in spec.columns if c != spec.running and c not in self.twins)
        angles = [name for name in self.inputs if name in spec.angles]
        self.gridded = len(self.inputs) + len(angles)
        self.lab_tags = spec.lab_inputs
        self.channels = (*self.inputs, *angles, *self.lab_tags)
        stored = (*self.inputs, *angles, *([spec.running] if spec.running else []))
        self._columns = [spec.columns.index(name) for name in stored]
        self._cosines = [self.inputs.index(name) for name in angles]
        self.width = len(stored)

        self.window = max(1, round(spec.sample_window / spec.period))
        self.step = min(max(1, self.window // 2), LONGEST_STEP)
        self.reach = max(STEPS * self.step, self.window)
        self.edges = lag_edges(min(max(LAG_BUDGET // max(1, len(self.channels)), 8), 56), STEPS)
        self._to_bins = averaging(self.edges)[::-1]

    def period_at(self, time: float) -> int:
        """The number of the last period that has ended by then."""
        return math.floor(time / self.spec.period + 1e-6)

    def to_channels(self, means: Floats) -> Floats:
        """(period, column) means as (period, gridded channel), with `running` after them."""
        rows = np.asarray(means, float)[:, self._columns]
        rows[~(np.abs(rows) < LARGEST)] = np.nan
        if self._cosines:
            radians = np.radians(rows[:, self._cosines])
            rows[:, self._cosines] = np.cos(radians)
            rows[:, len(self.inputs) : self.gridded] = np.sin(radians)
        return rows

    def periods_needed(self, window: int) -> int:
        return max(window, (STEPS + self._smoothing(window) - 1) * self.step)

    def _smoothing(self, window: int) -> int:
        """Steps over which lags are averaged, so that a composite's lags are composites too."""
        return 1 if window == self.window else max(1, round(window / self.step))

    def moment(self, rows: Floats, window: int, after: int = 0) -> Moment:
        """From `periods_needed(window)` consecutive rows, and `after` more within the dead time."""
        stopped = False
        if self.spec.running:
            idle = rows[:, -1] < 0.5
            stopped = bool(idle[-(window + after) :].any())
            rows = np.where(idle[:, None], np.nan, rows[:, :-1])
        rows = rows[: len(rows) - after]
        smoothing = self._smoothing(window)
        count = STEPS + smoothing - 1
        steps = _mean(rows[-count * self.step :].reshape(count, self.step, self.gridded))
        steps = fill_forward(fill_forward(steps)[::-1])[::-1]
        values = np.empty((self.gridded, LAGS + len(self.edges) - 1), np.float32)
        values[:, LEVEL] = _mean(rows[None, -window:])[0]
        if self.gridded:
            sampled = max(1, round(window / self.step))
            screened, spikes = remove_spikes(steps[-max(DENOISED_STEPS, sampled) :])
            values[:, DENOISED] = denoise(screened)[-sampled:].sum(axis=0) / sampled
            values[:, SPIKED] = spikes[-sampled:].any(axis=0)
        steps = remove_glitches(steps)
        if smoothing > 1:
            steps = sliding_window_view(steps, smoothing, axis=0).mean(axis=-1)
        values[:, LAGS:] = steps.T @ self._to_bins
        return Moment(values, stopped)


def _mean(groups: Floats) -> Floats:
    """The mean over axis 1 of what is not NaN."""
    if groups.shape[1] == 1:
        return groups[:, 0]
    known = ~np.isnan(groups)
    count = known.sum(axis=1)
    return np.asarray(np.where(known, groups, 0).sum(axis=1) / np.where(count, count, np.nan))

"""Frames, and which earlier frame each one's motion is measured from."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from camera.view import View

# Pictures are (rows, columns), with BGR as a third axis. Points and shifts are (x, y).
Image = NDArray[Any]

# Frames are compared at this many points. More would see a slower drift, and cost on every frame.
_GRID_POINTS = 8000
# Each is a change in grey levels, and the share of the points that must show it. A clock in the
# picture changes few pixels, and compression changes them by little.
_CLEAR_CHANGE, _CLEAR_SHARE = 14, 0.05
_NOISE_CHANGE, _NOISE_SHARE = 1, 0.15
# In pixels. Lower, and a repeat that was encoded afresh may pass for a drift.
_SMALLEST_SHIFT = 0.03


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """An 8-bit BGR or grey picture, never written to again, and its time in seconds."""

    image: Image
    time: float
    # What an analyzer made of the picture, so that it is not made again for the next pair.
    cache: dict[object, Any] = field(default_factory=dict, repr=False)


class Pair(NamedTuple):
    """The arguments of `FrothAnalyzer.measure`. `unchanged_for` is in seconds."""

    frame: Frame
    earlier: Frame | None
    unchanged_for: float


class _Grid(NamedTuple):
    """Grey levels on a sparse grid, and their (2, n) slopes across and down."""

    levels: Image
    slopes: Image


class FrameHistory:
    """Pairs each frame with the last picture before it that differs.

    A picture keeps the time at which it first appeared. Its repeats add no time between it and
    its neighbours, so they do not bias speed. A repeat that was encoded afresh differs by noise
    once; a live camera over still froth does so on every frame.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._newest: Frame | None = None
        self._earlier: Frame | None = None
        self._newest_grid = self._last_grid = _Grid(np.empty(0), np.empty(0))
        self._was_noisy = True

    def add(self, frame: Frame) -> Pair:
        """A change of size, or a time that goes back, starts afresh with no earlier frame."""
        newest, grid = self._newest, self._grid_of(frame.image)
        if newest is None or newest.image.shape != frame.image.shape or frame.time < newest.time:
            self._earlier, newest = None, frame
            self._was_noisy = True
        else:
            has_moved = _has_moved(self._newest_grid, grid)
            is_noisy = not has_moved and _is_noisy(self._last_grid, grid)
            if has_moved or (is_noisy and self._was_noisy):
                self._earlier, newest = newest, frame
            self._was_noisy = is_noisy
        if newest is frame:
            self._newest, self._newest_grid = frame, grid
        self._last_grid = grid
        return Pair(newest, self._earlier, frame.time - newest.time)

    def _grid_of(self, image: Image) -> _Grid:
        x, y, width, height = self._view.region(image.shape[1], image.shape[0])
        grey = (image if image.ndim == 2 else image[..., 1])[y : y + height, x : x + width]
        stride = int(math.sqrt(width * height / _GRID_POINTS)) | 1
        middle, right, left, below, above = (
            grey[down : height - 4 + down : stride, across : width - 4 + across : stride]
            .astype(np.float32)
            .ravel()
            for across, down in ((2, 2), (4, 2), (0, 2), (2, 4), (2, 0))
        )
        return _Grid(middle, np.stack([right - left, below - above]) / 4)


def _is_noisy(first: _Grid, second: _Grid) -> bool:
    return bool(np.mean(np.abs(second.levels - first.levels) >= _NOISE_CHANGE) > _NOISE_SHARE)


def _has_moved(first: _Grid, second: _Grid) -> bool:
    change = second.levels - first.levels
    is_clear = np.abs(change) > _CLEAR_CHANGE
    if is_clear.mean() > _CLEAR_SHARE:
        return True
    # A slow drift changes levels no more than noise does, but in step with their slopes.
    change[is_clear] = 0
    slopes = (first.slopes + second.slopes) / 2
    steepness = np.square(slopes).sum(axis=1) + 1
    shift = np.abs(slopes @ change) / steepness
    standard_error = np.sqrt(np.square(slopes) @ np.square(change)) / steepness
    return bool(np.any((shift > _SMALLEST_SHIFT) & (shift > 5 * standard_error)))

"""Renders moving froth whose bubble sizes, speed, bursts and colour are known."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from app.tools.simulator.foam import Foam, grow_foam
from camera.frames import Image

Picture = NDArray[np.uint8]

_LAMPS = {1: ((-0.2, -0.25),), 2: ((-0.38, -0.15), (0.3, -0.25))}
_TOP_LEVEL = 160
_GRAIN_MARGIN = 64
# The sheet is zoomed to follow d32, and grown anew only past this factor.
_LARGEST_ZOOM = 1.35
# Zooming no faster than this share a second does not look like motion or bursts.
_ZOOM_RATE = 0.05
_LOADING_STEP = 0.01


@dataclass(frozen=True, slots=True, kw_only=True)
class Froth:
    """How the froth looks and moves.

    d32: Sauter mean diameter in px. velocity: px/s, right and down.
    burst_rate: bursts per bubble per second. A new bubble takes the place of a burst one.
    colour: red, green and blue of a loaded bubble's top, 0 to 255.
    loading: share of the bubbles' tops covered by solids; the rest is dark, clear windows.
    noise: standard deviation of the sensor's noise, in grey levels.
    """

    d32: float = 40.0
    velocity: tuple[float, float] = (0.0, 60.0)
    burst_rate: float = 0.1
    colour: tuple[float, float, float] = (165.0, 150.0, 125.0)
    loading: float = 0.9
    lamps: int = 1
    noise: float = 1.5


class FrothRenderer:
    """A camera over an endless sheet of froth. The same seed and calls give the same frames."""

    def __init__(self, width: int = 640, height: int = 480, *, seed: int = 0) -> None:
        self.width, self.height = width, height
        self._seed = seed
        self._random = np.random.default_rng(seed)
        grain_shape = height + _GRAIN_MARGIN, width + _GRAIN_MARGIN
        self._grain = self._random.standard_normal(grain_shape, np.float32)
        self._sheet: _Sheet | None = None
        self._centre = np.zeros(2)
        self._zoom = 1.0

    def render(self, froth: Froth, seconds: float = 0.04) -> Picture:
        """The BGR frame `seconds` after the last one. `froth` may differ at every call."""
        sheet = self._sheet
        if sheet is None or abs(math.log(froth.d32 / sheet.d32)) > math.log(_LARGEST_ZOOM):
            foam = grow_foam((self.width + 64, self.height + 64), froth.d32, self._seed)
            sheet = self._sheet = _Sheet(foam, froth)
            self._zoom = 1.0
        most = math.exp(_ZOOM_RATE * seconds)
        self._zoom = min(max(froth.d32 / sheet.d32, self._zoom / most), self._zoom * most)
        sheet.light(froth)
        sheet.burst(
            self._random.random(sheet.foam.count) < -math.expm1(-froth.burst_rate * seconds)
        )
        self._centre -= np.multiply(froth.velocity, seconds / self._zoom)
        self._centre %= sheet.foam.size

        left, top = self._random.integers(_GRAIN_MARGIN, size=2)
        grain = self._grain[top : top + self.height, left : left + self.width]
        seen = self._look(sheet.levels, cv2.INTER_LINEAR)
        grey = cv2.addWeighted(seen, 1, grain, froth.noise, 0, dtype=cv2.CV_8U)
        return np.asarray(cv2.applyColorMap(grey, _palette(froth.colour)), np.uint8)

    def diameters(self) -> NDArray[np.float64]:
        """The true equivalent diameter of each bubble wholly inside the last frame."""
        if self._sheet is None:
            return np.empty(0)
        cells = self._sheet.foam.cells
        seen = self._look(cells.astype(np.float32), cv2.INTER_NEAREST).astype(int)
        cut = np.concatenate([seen[0], seen[-1], seen[:, 0], seen[:, -1]])
        areas = np.bincount(cells.ravel())[np.setdiff1d(seen, cut)]
        return np.asarray(np.sqrt(4 / np.pi * areas) * self._zoom)

    def _look(self, sheet: Image, interpolation: int) -> Image:
        size = self.width, self.height
        corner = self._centre - np.divide(size, 2 * self._zoom)
        source = np.column_stack([np.eye(2) / self._zoom, corner])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        # Cutting the window out first keeps the warp on its fast path, away from any border.
        start = np.floor(corner).astype(int)
        columns, rows = (
            np.arange(first, first + int(side / self._zoom) + 4)
            for first, side in zip(start, size, strict=True)
        )
        source[:, 2] -= start
        window = sheet.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
        return np.asarray(cv2.warpAffine(np.asarray(window), source, size, flags=flags))


class _Sheet:
    """The foam's grey levels. Each bubble has two looks, and a burst swaps one for the other."""

    def __init__(self, foam: Foam, froth: Froth) -> None:
        self.foam, self.d32 = foam, froth.d32
        flat = foam.cells.ravel()
        ends = np.cumsum(np.bincount(flat, minlength=foam.count))
        self._pixels = np.split(np.argsort(flat, kind="stable"), ends[:-1])
        self._has_burst = np.zeros(foam.count, bool)
        self._paint(froth)

    def light(self, froth: Froth) -> None:
        if froth.lamps != self._lamps or abs(froth.loading - self._loading) > _LOADING_STEP:
            self._paint(froth)

    def burst(self, bubbles: NDArray[np.bool_]) -> None:
        self._has_burst ^= bubbles
        for bubble in np.flatnonzero(bubbles):
            pixels = self._pixels[bubble]
            self.levels.flat[pixels] = self._looks[int(self._has_burst[bubble])].flat[pixels]

    def _paint(self, froth: Froth) -> None:
        self._lamps, self._loading = froth.lamps, froth.loading
        self._looks = [_shade(self.foam, froth, side) for side in (1, -1)]
        self.levels = np.where(self._has_burst[self.foam.cells], self._looks[1], self._looks[0])


def _shade(foam: Foam, froth: Froth, side: int) -> Picture:
    u, v = side * foam.across, side * foam.down
    dome = np.sqrt(foam.rise * (2 - foam.rise))
    shade = 0.3 + dome * (0.7 - 0.25 * v)
    # A bubble's top is half of its area.
    window = (0.5 * (1 - froth.loading) - u * u - v * v) * 14 + 0.5
    shade *= 1 - 0.48 * np.clip(window, 0, 1) * min(1.0, 20 * (1 - froth.loading))
    for x, y in _LAMPS[froth.lamps]:
        shade += 0.9 * np.exp(-np.minimum(((u - x) ** 2 + (v - y) ** 2) / 0.02, 20))
    soft = cv2.GaussianBlur(np.pad(shade, 2, "wrap"), (5, 5), 0.7)[2:-2, 2:-2]
    return np.asarray(cv2.convertScaleAbs(soft, alpha=_TOP_LEVEL), np.uint8)


@lru_cache(maxsize=1)
def _palette(colour: tuple[float, float, float]) -> Picture:
    """A loaded top has the froth's own colour; above that level the lamp's white takes over."""
    levels = 0, _TOP_LEVEL, 255
    channels = [np.interp(np.arange(256), levels, (0, part, 255)) for part in colour[::-1]]
    return np.stack(channels, axis=1).round().astype(np.uint8).reshape(256, 1, 3)

"""The geometry of a sheet of foam: a power diagram that repeats in both directions."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float32]

_SPREAD = 0.22
_SHAKE = 0.24
# Measured: the Sauter mean diameter of the cells, over the pitch of the grid they start on.
_D32_PER_PITCH = 1.18


@dataclass(frozen=True, slots=True)
class Foam:
    """Per pixel: its bubble, and its offset from that bubble's middle and its rise from the rim.

    Offsets are in radii, and the rise goes from 0 at the rim to 1 at the top.
    """

    cells: NDArray[np.int32]
    across: Field
    down: Field
    rise: Field
    count: int

    @property
    def size(self) -> tuple[int, int]:
        return self.cells.shape[1], self.cells.shape[0]


def grow_foam(least_size: tuple[int, int], d32: float, seed: int) -> Foam:
    """A sheet at least this wide and high, whose bubbles have this Sauter mean diameter."""
    pitch = d32 / _D32_PER_PITCH
    columns, rows = (max(4, int(np.ceil(side / pitch))) for side in least_size)
    width, height = round(columns * pitch), round(rows * pitch)
    random = np.random.default_rng(seed)
    centres = random.normal(0.5, _SHAKE, (2, rows, columns)).clip(-0.05, 1.05).astype(np.float32)
    weights = np.square(0.5 * random.lognormal(0, _SPREAD, (rows, columns))).clip(0, 0.55)

    # In units of the pitch, each pixel lies in one grid square and competes among the nine around.
    x = (np.arange(width, dtype=np.float32) + 0.5) * (columns / width)
    y = (np.arange(height, dtype=np.float32) + 0.5) * (rows / height)
    column, row = x.astype(int), y.astype(int)
    ids = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
    sites = np.stack([*centres, weights.astype(np.float32), ids])
    best = np.full((height, width), np.inf, np.float32)
    chosen = np.empty((3, height, width), np.float32)
    for down, across in np.ndindex(3, 3):
        near = sites[:, (row + down - 1) % rows].take((column + across - 1) % columns, axis=2)
        near[0] = x % 1 - (across - 1) - near[0]
        near[1] = y[:, None] % 1 - (down - 1) - near[1]
        power = near[0] ** 2 + near[1] ** 2 - near[2]
        np.copyto(chosen, near[[0, 1, 3]], where=power < best)
        np.minimum(best, power, out=best)

    cells = chosen[2].astype(np.int32)
    areas = np.maximum(np.bincount(cells.ravel(), minlength=ids.size), 1)
    radii = (np.sqrt(areas / np.pi) / pitch).astype(np.float32)[cells]
    middles = [np.bincount(cells.ravel(), part.ravel(), ids.size) / areas for part in chosen[:2]]
    u, v = (
        (part - middle.astype(np.float32)[cells]) / radii
        for part, middle in zip(chosen, middles, strict=False)
    )
    return Foam(cells, u, v, _rise(cells, int(pitch)), ids.size)


def _rise(cells: NDArray[np.int32], margin: int) -> Field:
    is_inside = (cells == np.roll(cells, 1, 0)) & (cells == np.roll(cells, 1, 1))
    wrapped = np.pad(is_inside.view(np.uint8), margin, "wrap")
    depth = cv2.distanceTransform(wrapped, cv2.DIST_L2, 5)[margin:-margin, margin:-margin]
    deepest = np.ones(cells.max() + 1, np.float32)
    np.maximum.at(deepest, cells.ravel(), depth.ravel())
    return np.asarray(depth / deepest[cells], np.float32)

"""Random arrangements of bubbles: foam cells, packed spheres, and coarse bubbles amid fine."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Field = NDArray[np.float32]


@dataclass
class Arrangement:
    """Per pixel: the nearest bubble, the offset from its centre, and its nominal radius.

    `covered` is false in the gaps between round bubbles, and `owned` in the parts of those gaps
    that are too wide to be a valley. `depth` is the distance to the end of what a bubble owns.
    """

    cells: NDArray[np.int32]
    across: Field
    down: Field
    radius: Field
    covered: NDArray[np.bool_]
    owned: NDArray[np.bool_]
    depth: Field
    deepest: Field
    is_packed: bool


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def clouds(random: Generator, size: int, grain: float) -> Field:
    """Smooth noise of about unit spread, with features `grain` pixels across."""
    knots = int(min(size, size / grain + 2))
    coarse = random.standard_normal((knots, knots), np.float32)
    return np.asarray(cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)


def random_arrangement(
    random: Generator, size: int, diameter: float, is_packed: bool, is_wet: bool
) -> Arrangement:
    """Wet froth is packed loosely: its small bubbles float apart in slurry."""
    if is_wet:
        circles = _pack(random, size, diameter / 2, smallest=random.uniform(3, 6))
        afloat = random.random(len(circles)) > random.uniform(0.1, 0.6)
        circles = circles[afloat | (circles[:, 2] > min(14, diameter / 3))]
    elif is_packed:
        is_mixed = random.random() < 0.7
        smallest = min(diameter * 0.3, log_uniform(random, 1.8, 7)) if is_mixed else None
        circles = _pack(random, size, diameter / 2, smallest)
    else:
        circles = _scatter(random, size, diameter / 2)
    cells, across, down = _nearest(random, size, circles, is_packed)
    if is_packed or random.random() < 0.25:
        cells, across, down = _warp(random, diameter, [cells, across, down])
    cells = cells.astype(np.int32)
    radius = circles[cells, 2].astype(np.float32)
    covered = owned = np.ones(cells.shape, bool)
    if is_packed:
        distance = np.hypot(across, down)
        swell = 1.0 if is_wet else random.uniform(1.0, 1.25)
        radius *= swell
        covered, owned = distance < radius, distance < radius * (1 if is_wet else 1.45) + 0.7
    else:
        areas = np.bincount(cells.ravel(), minlength=len(circles))
        sizes = np.maximum(np.sqrt(areas / np.pi), 0.7 * circles[:, 2])
        radius = (radius if random.random() < 0.4 else sizes[cells]).astype(np.float32)
    depth = depth_inside(np.where(owned, cells, -1)) * owned
    deepest = np.zeros(len(circles), np.float32)
    np.maximum.at(deepest, cells.ravel(), depth.ravel())
    return Arrangement(
        cells, across, down, radius, covered, owned, depth, deepest[cells], is_packed
    )


def depth_inside(cells: NDArray[np.int32]) -> Field:
    inside = np.ones(cells.shape, np.uint8)
    for view, marks in ((cells, inside), (cells.T, inside.T)):
        border = view[1:] != view[:-1]
        marks[1:][border] = marks[:-1][border] = 0
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 5)
    return np.asarray(np.minimum(depth, len(cells)) + 0.5, np.float32)


def _scatter(random: Generator, size: int, radius: float) -> NDArray[np.float64]:
    """Centres for space-filling cells: at random, on a shaken grid, or packed loosely."""
    kind = random.random()
    if kind < 0.4:
        return _pack(random, size, radius, None)
    pitch = 1.8 * radius
    steps = np.arange(-pitch * random.uniform(1, 2), size + 2 * pitch, pitch)
    x, y = np.meshgrid(steps, steps)
    x[::2] += pitch / 2 * random.integers(2)
    shake = random.uniform(0.08, 0.35) if kind < 0.8 else random.uniform(0.4, 1.5)
    centres = np.stack([x.ravel(), y.ravel()], 1) + random.normal(0, shake * pitch, (x.size, 2))
    radii = radius * random.lognormal(0, random.choice([0, 0.1, 0.25]), x.size)
    return np.column_stack([centres, radii])


def _pack(
    random: Generator, size: int, radius: float, smallest: float | None
) -> NDArray[np.float64]:
    """Drop circles, largest first, wherever they fit; if given, down to a `smallest` radius."""
    margin = int(radius) + 2
    side = size + 2 * margin
    free = np.ones((side, side), np.uint8)
    if smallest is not None:
        largest, share = radius * 1.6, random.uniform(0.05, 0.3)
    else:
        width = random.uniform(1.15, 2.2)
        smallest, largest, share = radius / width, radius * width**0.6, random.uniform(0.1, 0.3)
    squeeze = random.uniform(0.6, 1.0)
    circles = []
    classes = np.geomspace(largest, smallest, max(4, int(np.log(largest / smallest) / 0.22)))
    for nominal in [*classes, smallest, smallest]:
        room = cv2.distanceTransform(free, cv2.DIST_L2, 3).ravel()
        spots = np.flatnonzero(room > nominal * squeeze)
        wanted = len(spots) + 0.5 * free.sum()
        wanted *= (1 if nominal == smallest else share) / (np.pi * nominal**2)
        if not len(spots):
            continue
        tried = random.choice(spots, min(len(spots), int(wanted + random.random())))
        taken = np.zeros_like(free)
        for spot in tried.tolist():
            y, x = divmod(spot, side)
            if not taken[y, x]:
                r = nominal * random.uniform(0.9, 1.1)
                cv2.circle(taken, (x, y), round(r * (1 + squeeze)), 1, -1)
                cv2.circle(free, (x, y), round(r), 0, -1)
                circles.append((x - margin + random.random(), y - margin + random.random(), r))
    return np.array(circles or [(size / 2, size / 2, radius)])


def _nearest(
    random: Generator, size: int, circles: NDArray[np.float64], is_packed: bool
) -> list[Field]:
    """Give each pixel to a circle, by power, distance to the rim, relative distance or cover."""
    rule = random.choice(4, p=(0.37, 0.35, 0.18, 0.1) if is_packed else (0.7, 0.15, 0.15, 0))
    best = np.full((size, size), np.inf, np.float32)
    cells = np.zeros((size, size), np.int32)
    axis = np.arange(size, dtype=np.float32)
    for index, (x, y, r) in enumerate(circles.tolist()):
        reach = (1.8 if is_packed else 3.5) * r + 3
        rows, columns = (slice(max(0, int(c - reach)), max(0, int(c + reach))) for c in (y, x))
        squared = (axis[rows, None] - y) ** 2 + (axis[columns] - x) ** 2
        if rule == 0:
            cost = squared - r * r
        elif rule == 1:
            cost = np.sqrt(squared) - r
        elif rule == 2:
            cost = squared / r**2
        else:
            cost = np.where(squared < r * r, -random.random(), squared / r**2)
        closer = cost < best[rows, columns]
        np.copyto(best[rows, columns], cost, where=closer)
        np.copyto(cells[rows, columns], index, where=closer)
    centres = circles.astype(np.float32)
    return [cells.astype(np.float32), axis - centres[cells, 0], axis[:, None] - centres[cells, 1]]


def _warp(random: Generator, diameter: float, fields: list[Field]) -> list[Field]:
    """Stretch and bend the sheet, as flow and a slanted view do."""
    size = len(fields[0])
    x, y = np.meshgrid(*[np.arange(size, dtype=np.float32) - size / 2] * 2)
    stretch, shear = min(1.0, random.uniform(0.5, 1.2)), random.uniform(-0.2, 0.2)
    bend = random.uniform(0, 0.11) * diameter
    source_x = 0.9 * (x * stretch + y * shear * stretch) + bend * clouds(random, size, diameter)
    source_y = 0.9 * y + bend * clouds(random, size, diameter)
    maps = [(part + size / 2).astype(np.float32) for part in (source_x, source_y)]
    modes = cv2.INTER_NEAREST, cv2.INTER_LINEAR
    warped = [
        [cv2.remap(field, *maps, mode, borderMode=cv2.BORDER_REFLECT) for mode in modes]
        for field in fields
    ]
    # Offsets are interpolated inside a bubble, but not across its border.
    inside = np.abs(warped[0][0] - warped[0][1]) < 0.01
    return [warped[0][0], *(np.where(inside, smooth, near) for near, smooth in warped[1:])]

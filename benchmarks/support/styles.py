"""Froth drawn in several unlike ways, with true bubble sizes.

None of this code makes the valley filter's training pictures, so it tests how the filter carries
over to renderers that it has not seen.
"""

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

LAMPS = {1: [(-0.2, -0.25)], 2: [(-0.38, -0.12), (0.36, 0.05)]}


def d32(diameters):
    return float((diameters**3).sum() / (diameters**2).sum())


def whole_diameters(cells):
    """Equivalent diameters of the cells that the border does not cut."""
    areas = np.bincount(cells.ravel())
    areas[np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])] = 0
    return np.sqrt(4 / np.pi * areas[areas > 0])


def _pixels(size):
    return np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), axis=-1)


def _discs(random, size, diameter, spread, overlap):
    """Centres and radii of log-normal discs that may overlap a little."""
    median = diameter / 2 / np.exp(2.5 * spread**2)
    span = np.add(size, 2 * diameter)
    count = int(2.5 * span.prod() / (np.pi * median**2 * np.exp(2 * spread**2)))
    radii = median * np.exp(spread * random.normal(size=count).clip(-2.2, 2.2))
    radii = np.concatenate([np.sort(radii[: count // 3])[::-1], np.minimum(radii, median)])
    centres = random.random((len(radii), 2)) * span - diameter
    kept = np.ones(len(radii), bool)
    tree = cKDTree(centres)
    for index, (centre, radius) in enumerate(zip(centres, radii, strict=True)):
        if kept[index]:
            near = np.array(tree.query_ball_point(centre, 2 * radius))
            gap = np.hypot(*(centres[near] - centre).T) - overlap * (radii[near] + radius)
            kept[near[(gap < 0) & (near > index)]] = False
    return centres[kept], radii[kept]


def _power_cells(size, centres, radii):
    """A power diagram is a Voronoi diagram of points lifted out of the plane."""
    lifted = np.column_stack([centres, np.sqrt(radii.max() ** 2 - radii**2)])
    return cKDTree(lifted).query(np.pad(_pixels(size), ((0, 0), (0, 0), (0, 1))))[1]


def _glints(cells, lamps, width, centres=None):
    x, y = np.moveaxis(_pixels(cells.shape[::-1]), 2, 0)
    areas = np.maximum(np.bincount(cells.ravel()), 1)
    if centres is None:
        centres = np.stack([np.bincount(cells.ravel(), a.ravel()) / areas for a in (x, y)], 1)
    radius = np.sqrt(areas / np.pi)[cells]
    u, v = (x - centres[cells, 0]) / radius, (y - centres[cells, 1]) / radius
    return sum(np.exp(-((u - a) ** 2 + (v - b) ** 2) / (2 * width**2)) for a, b in LAMPS[lamps])


def _depth(cells):
    edge = ndimage.maximum_filter(cells, 2) != ndimage.minimum_filter(cells, 2)
    return ndimage.distance_transform_edt(~edge)


def voronoi(random, size, diameter, lamps):
    """Cells around random points, darkened by how near the second nearest point is."""
    span = np.add(size, 2 * diameter)
    centres = random.random((int(span.prod() / (0.62 * diameter**2)), 2)) * span - diameter
    distances, nearest = cKDTree(centres).query(_pixels(size), 2)
    near, next_near = np.moveaxis(distances, 2, 0)
    dome = np.tanh(4 * (next_near - near) / (next_near + near))
    cells = nearest[..., 0]
    return 45 + 110 * dome + 110 * _glints(cells, lamps, 0.13), cells


def cushions(random, size, diameter, lamps, spread=0.25, glint=0.12):
    """Power-diagram cells, each puffed up from its dark rim."""
    cells = _power_cells(size, *_discs(random, size, diameter * 0.85, spread, 0.8))
    depth = _depth(cells)
    deepest = ndimage.maximum(depth, cells, np.arange(cells.max() + 1))[cells]
    tone = random.uniform(0.85, 1.1, cells.max() + 1)[cells]
    dome = np.sqrt(depth / np.maximum(deepest, 1))
    return 35 + 125 * dome * tone + 120 * _glints(cells, lamps, glint), cells


def wide_spread(random, size, diameter, lamps):
    return cushions(random, size, diameter, lamps, spread=0.5)


def large_lamps(random, size, diameter, lamps):
    return cushions(random, size, diameter, lamps, glint=0.24)


def thin_lines(random, size, diameter, lamps):
    """Flat cells of one size, told apart only by a narrow line."""
    cells = _power_cells(size, *_discs(random, size, diameter * 0.85, 0.08, 0.85))
    line = np.exp(-((_depth(cells) / 1.5) ** 2))
    return 140 - 70 * line + 100 * _glints(cells, lamps, 0.09), cells


def spheres(random, size, diameter, lamps):
    """Spheres that cut into each other over a dark floor, lit by Blinn-Phong."""
    centres, radii = _discs(random, size, diameter * 0.85, 0.3, 0.75)
    cells = _power_cells(size, centres, radii)
    slope = (_pixels(size) - centres[cells]) / (1.3 * radii[cells, None])
    up = np.sqrt(np.clip(1 - (slope**2).sum(axis=2), 0, 1))
    normal = np.dstack([slope, up])
    light = 25.0
    for x, y in LAMPS[lamps]:
        facing = np.clip(normal @ (x, y, np.sqrt(1 - x * x - y * y)), 0, 1) * (up > 0)
        light = light + 130 / lamps * facing + 120 * facing**60
    return light, cells


def pale(random, size, diameter, lamps):
    """Low contrast, soft focus and a lamp that lights one side more."""
    light, cells = cushions(random, size, diameter, lamps)
    soft = cv2.GaussianBlur(light, (0, 0), 1.2)
    return (120 + 0.3 * soft) * np.linspace(0.8, 1.15, size[0]), cells


def grainy(random, size, diameter, lamps):
    """Solids on the films, and a noisy sensor."""
    light, cells = cushions(random, size, diameter, lamps)
    solids = cv2.GaussianBlur(random.normal(size=light.shape), (0, 0), 1.5)
    return light * (1 + 0.4 * solids) + random.normal(0, 8, light.shape), cells


STYLES = voronoi, cushions, wide_spread, large_lamps, thin_lines, spheres, pale, grainy


def draw(style, diameter, lamps=1, size=(800, 600), seed=0):
    """A BGR picture, and the cell of each pixel."""
    random = np.random.default_rng([seed, round(diameter)])
    light, cells = style(random, size, diameter, lamps)
    light = cv2.GaussianBlur(light, (0, 0), 0.6) + random.normal(0, 2, light.shape)
    return np.clip(light[..., None] * (0.85, 0.97, 1.05), 0, 255).astype(np.uint8), cells

"""Finds the bubbles at a scale that suits their size, and measures them."""

from dataclasses import dataclass

import cv2
import numpy as np

from camera.frames import Image
from camera.stages.picture import Picture
from camera.stages.valleys import ValleyMaps, find_valleys
from camera.stages.watershed import FIRST_BUBBLE, OUTSIDE, UNRESOLVED, label_bubbles

_SMALLEST_AREA = 12
# Froth whose typical bubble is under this many working pixels is measured again, at a finer scale.
FINEST_DIAMETER = 11.0
_UNRESOLVED_DIAMETER = 3.0
# A picture larger than this, but too small to halve, is shrunk by a fifth.
_QUICK_PIXELS = 320_000
_MOST_PIXELS = 3840 * 2160


@dataclass(frozen=True, slots=True)
class Bubbles:
    """A segmentation at 1/`step` of the source's size.

    areas: working pixels of each label.
    whole: (n, 5) box and diameter, in source pixels, of the bubbles that no border cuts.
    froth_share: how much of the region looks like froth.
    """

    step: float
    maps: ValleyMaps
    labels: Image
    areas: Image
    whole: Image
    froth_share: float

    @property
    def typical_diameter(self) -> float:
        """Half of the froth's area lies in bubbles below this diameter, in working pixels."""
        areas = np.sort(self.areas[FIRST_BUBBLE:])
        rest = self.areas[UNRESOLVED:].sum() / 2 - self.areas[UNRESOLVED]
        if rest <= 0:
            return _UNRESOLVED_DIAMETER
        return float(_diameter(areas[np.searchsorted(np.cumsum(areas), rest)]))


def find_bubbles(picture: Picture) -> Bubbles:
    is_between = picture.working_step == 1 and picture.width * picture.height > _QUICK_PIXELS
    bubbles = _segment(picture, 1.25 if is_between else picture.working_step)
    finest = picture.step_for(_MOST_PIXELS)
    while bubbles.step > finest and bubbles.typical_diameter < FINEST_DIAMETER:
        step = int(bubbles.step * bubbles.typical_diameter / FINEST_DIAMETER)
        bubbles = _segment(picture, max(finest, step))
    return bubbles


def _segment(picture: Picture, step: float) -> Bubbles:
    mask = picture.mask(step)
    maps = find_valleys(picture.grey(step), mask)
    labels = label_bubbles(maps, mask)
    areas, boxes, is_cut = _extents(labels)
    keep = ~is_cut & (areas >= _SMALLEST_AREA)
    keep[:FIRST_BUBBLE] = False
    corner = picture.left, picture.top
    whole = np.column_stack(
        [np.rint(boxes[keep] * step) + corner * 2, _diameter(areas[keep]) * step]
    )
    froth_share = cv2.mean(maps.froth, mask)[0] / 255
    return Bubbles(step, maps, labels, areas, whole.astype(np.float32), froth_share)


def _extents(labels: Image) -> tuple[Image, Image, Image]:
    """Each label's area, its box, and whether it touches the border or what is not froth."""
    height, width = labels.shape
    flat = labels.ravel()
    is_start = np.ones(flat.size, bool)
    np.not_equal(flat[1:], flat[:-1], out=is_start[1:])
    is_start[::width] = True
    starts = np.flatnonzero(is_start)
    owners, lengths = flat[starts], np.diff(starts, append=flat.size)
    rows, columns = np.divmod(starts, width)

    areas = np.bincount(owners, lengths, minlength=FIRST_BUBBLE)
    boxes = np.zeros((4, len(areas)), np.int64)
    boxes[:2] = flat.size
    np.minimum.at(boxes[0], owners, columns)
    np.minimum.at(boxes[1], owners, rows)
    np.maximum.at(boxes[2], owners, columns + lengths)
    np.maximum.at(boxes[3], owners, rows + 1)

    is_cut = (boxes[0] == 0) | (boxes[1] == 0) | (boxes[2] == width) | (boxes[3] == height)
    if areas[OUTSIDE]:
        outside = np.equal(labels, OUTSIDE).view(np.uint8)
        is_cut[labels[cv2.dilate(outside, np.ones((3, 3), np.uint8)) > outside]] = True
    return areas, boxes.T, is_cut


def _diameter(area: Image) -> Image:
    return np.asarray(np.sqrt(4 / np.pi * area))


def size_features(diameters: Image) -> dict[str, float]:
    diameters = diameters.astype(np.float64)
    d10, d50, d90 = np.percentile(diameters, (10, 50, 90)).tolist()
    return {
        "bubble_size": float(diameters.mean()),
        "bubble_d32": float((diameters**3).sum() / (diameters**2).sum()),
        "bubble_d10": d10,
        "bubble_d50": d50,
        "bubble_d90": d90,
    }

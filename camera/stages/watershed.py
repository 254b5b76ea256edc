"""The watershed that turns the valley maps into one label for each bubble."""

import cv2
import numpy as np

from camera.frames import Image
from camera.stages.valleys import ValleyMaps

# Labels that are not bubbles: outside the froth, and gaps or froth too fine to resolve.
OUTSIDE, UNRESOLVED = 1, 2
FIRST_BUBBLE = 3

_SHARPENING = 2.0
_CORE_LEVEL = 150
_FAINT_VALLEY = 27
# As a multiple of the square root of the basin's area: about a fifth of its outline.
_WIDE_OPENING = 0.8
_BUBBLE_LEVEL = 160
_FROTH_LEVEL = 110
_WATER_LEVELS = 110, 126, 142, 160, 182, 212, 255, 255, 255
_MOST_STRIDES, _TRICKLE = 24, 0.001


def label_bubbles(maps: ValleyMaps, mask: Image | None) -> Image:
    """Flood outward from each core until basins meet, in the middle of the valley between them.

    The water rises a level at a time over the whole picture. That is several times quicker than
    OpenCV's pixel queue, which also follows steps in colour rather than altitude.
    """
    labels, count = _seeds(maps)
    is_land = _above(maps.bubble, _BUBBLE_LEVEL)
    labels = cv2.copyTo(labels, is_land)

    # Large bubbles have wide flanks with no valley on them, which the water crosses in strides.
    is_flat = cv2.bitwise_and(is_land, cv2.bitwise_not(_above(maps.valley, _FAINT_VALLEY)))
    is_open = cv2.erode(is_flat, _square(7))
    flooded = 0
    for _ in range(_MOST_STRIDES):
        _spread(labels, is_open, 9)
        before, flooded = flooded, cv2.countNonZero(labels)
        if flooded - before < _TRICKLE * labels.size:
            break
    for _ in range(3):
        _spread(labels, is_flat, 3)
    altitude = cv2.addWeighted(maps.valley, 0.5, maps.core, -0.5, 128)
    for level in _WATER_LEVELS:
        _spread(labels, cv2.subtract(is_land, _above(altitude, level)), 3)

    labels = _join_fragments(labels, count, is_flat)
    if (outside := _not_froth(maps.froth)) is not None:
        labels[outside] = OUTSIDE
    if mask is not None:
        labels[mask == 0] = OUTSIDE
    return labels


def _spread(labels: Image, allowed: Image, side: int) -> None:
    """Give each allowed pixel that has no label one from the square around it."""
    waiting = cv2.bitwise_and(allowed, np.equal(labels, 0).view(np.uint8))
    cv2.copyTo(cv2.dilate(labels, _square(side)), waiting, labels)


def _seeds(maps: ValleyMaps) -> tuple[Image, int]:
    """A label on each bubble's core, from FIRST_BUBBLE up, and 0 elsewhere; and the count."""
    # Small bubbles have lower cores than large ones. Sharpening evens that out.
    around = cv2.blur(maps.core, (7, 7))
    sharp = cv2.addWeighted(maps.core, 1 + _SHARPENING, around, -_SHARPENING, 0)
    height = cv2.addWeighted(sharp, 1, maps.valley, -0.5, 0)
    is_core = _above(height, _CORE_LEVEL)
    count, cores = _connected(is_core)
    # OpenCV dilates no 32-bit integers.
    labels: Image = cores.astype(np.uint16 if count + FIRST_BUBBLE < 2**16 else np.float32)
    labels += (is_core & (FIRST_BUBBLE - 1)).astype(labels.dtype)
    return labels, count + FIRST_BUBBLE - 1


def _join_fragments(labels: Image, count: int, is_flat: Image) -> Image:
    """A basin that lies open to a larger one, with no valley between them, is part of it."""
    flat, width = labels.ravel(), labels.shape[1]
    is_open = is_flat.ravel() > 0
    is_open[width - 1 :: width] = False
    meetings = []
    for offset in (1, width):
        where = np.flatnonzero((flat[:-offset] != flat[offset:]) & is_open[:-offset])
        meetings.append(np.stack([flat[where], flat[where + offset]]))
    pairs = np.concatenate(meetings, axis=1).astype(np.intp)

    links, lengths = np.unique(pairs[0] * count + pairs[1], return_counts=True)
    pairs = np.stack(np.divmod(links, count))
    lengths *= pairs.all(axis=0)
    areas = cv2.calcHist([labels], [0], None, [count], [0, count]).ravel()
    owners = np.arange(count, dtype=np.int32)
    while (joined := _joins(owners[pairs], lengths, np.bincount(owners, areas, count))) is not None:
        owners = joined[owners]
    owners[0] = UNRESOLVED
    if labels.dtype == np.uint16:
        return cv2.LUT(labels, np.pad(owners, (0, 2**16 - count)))
    return owners[labels.astype(np.intp)]


def _joins(pairs: Image, lengths: Image, areas: Image) -> Image | None:
    """The basin that each joins, given (2, n) neighbours and the length open between them."""
    count = len(areas)
    by_size = np.argsort(areas, kind="stable")
    is_apart = pairs[0] != pairs[1]
    first, second = np.argsort(by_size)[pairs[:, is_apart]]
    keys = np.minimum(first, second) * count + np.maximum(first, second)
    links, link_of = np.unique(keys, return_inverse=True)
    lengths = np.bincount(link_of, lengths[is_apart])
    smaller, larger = by_size[np.stack(np.divmod(links, count))]
    wide = np.flatnonzero(lengths > _WIDE_OPENING * np.sqrt(areas[smaller]))
    if not len(wide):
        return None
    # The widest opening is assigned last, and so wins.
    wide = wide[np.argsort(lengths[wide], kind="stable")]
    joined = np.arange(count, dtype=np.int32)
    joined[smaller[wide]] = larger[wide]
    while not np.array_equal(joined, further := joined[joined]):
        joined = further
    return joined


def _not_froth(froth: Image) -> Image | None:
    """Rims and launders reach in from the border. A small doubtful patch amid froth is froth."""
    is_doubtful = cv2.blur(np.ascontiguousarray(froth[::4, ::4]), (5, 5)) < _FROTH_LEVEL
    if not is_doubtful.any():
        return None
    _, parts = _connected(is_doubtful)
    shares = np.bincount(parts.ravel()) / parts.size
    is_outside = shares > 0.03
    on_border = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    is_outside[on_border] = shares[on_border] > 0.005
    is_outside[0] = False
    outside = cv2.resize(is_outside.view(np.uint8)[parts], froth.shape[::-1])
    return np.asarray(outside.view(bool))


def _above(levels: Image, level: int) -> Image:
    return cv2.threshold(levels, level, 255, cv2.THRESH_BINARY)[1]


def _square(side: int) -> Image:
    return np.ones((side, side), np.uint8)


def _connected(mask: Image) -> tuple[int, Image]:
    return cv2.connectedComponents(mask.view(np.uint8), connectivity=4, ltype=cv2.CV_32S)

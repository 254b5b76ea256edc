"""Texture from the grey-level co-occurrence matrix."""

import cv2
import numpy as np

from camera.frames import Image
from camera.stages.picture import Picture

LEVELS = 32

_ALL, _FIRST, _LAST = slice(None), slice(None, -1), slice(1, None)
# Each pixel and its neighbour to the right, below, and on both diagonals.
_NEIGHBOURS = (
    ((_ALL, _FIRST), (_ALL, _LAST)),
    ((_FIRST, _ALL), (_LAST, _ALL)),
    ((_FIRST, _FIRST), (_LAST, _LAST)),
    ((_FIRST, _LAST), (_LAST, _FIRST)),
)
_LEVEL = np.arange(LEVELS)
_GAP = np.abs(_LEVEL[:, None] - _LEVEL)


def measure_texture(picture: Picture, gain: float) -> dict[str, float]:
    """`gain` corrects the grey levels for the lamp."""
    step = picture.working_step
    grey = picture.grey(step)
    if gain != 1:
        grey = cv2.convertScaleAbs(grey, alpha=gain)
    shares = co_occurrence(grey, picture.mask(step))
    present = shares[shares > 0]
    margin = shares.sum(axis=0)
    offsets = _LEVEL - margin @ _LEVEL
    return {
        "energy": float(present @ present),
        "entropy": float(-present @ np.log2(present)),
        "inertia": float((shares * _GAP**2).sum()),
        "correlation": float(offsets @ shares @ offsets / max(margin @ offsets**2, 1e-12)),
        "homogeneity": float((shares / (1 + _GAP**2)).sum()),
        "inverse_difference": float((shares / (1 + _GAP)).sum()),
        "kurtosis": picture.moment(4) / max(picture.moment(2) ** 2, 1e-12),
    }


def co_occurrence(grey: Image, mask: Image | None) -> Image:
    """The symmetric matrix over four directions, summing to 1."""
    counts = np.zeros((LEVELS, LEVELS))
    for here, there in _NEIGHBOURS:
        both = None if mask is None else cv2.bitwise_and(mask[here], mask[there])
        counts += cv2.calcHist([grey[here], grey[there]], [0, 1], both, [LEVELS] * 2, [0, 256] * 2)
    return (counts + counts.T) / max(1.0, 2 * counts.sum())

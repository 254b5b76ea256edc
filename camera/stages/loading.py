"""Bubble loading. Where a film carries no solids it is clear, and shows as a dark window."""

import cv2
import numpy as np

from camera.frames import Image
from camera.stages.bubbles import Bubbles
from camera.stages.picture import Picture
from camera.stages.watershed import FIRST_BUBBLE

# Levels of the core map: a bubble's top is about half of its area, inside a ring of shoulder.
_SHOULDER, _TOP = 60, 105
_WINDOW_DARKNESS = 0.72
_SAMPLES = 40_000


def measure_loading(picture: Picture, bubbles: Bubbles) -> float | None:
    """The share of the bubbles' tops that is not much darker than the loaded froth near them."""
    stride = int((bubbles.labels.size / _SAMPLES) ** 0.5) or 1
    grey, core, labels = (
        np.ascontiguousarray(each[::stride, ::stride])
        for each in (picture.grey(bubbles.step), bubbles.maps.core, bubbles.labels)
    )
    is_bubble = labels >= FIRST_BUBBLE
    top = is_bubble & (core > _TOP)
    shoulder = is_bubble & (core > _SHOULDER) & ~top
    if not top.any():
        return None
    # Dividing by the light over a wide area takes out an unevenly lit view.
    reach = max(min(grey.shape) // 3, round(3 * bubbles.typical_diameter / stride))
    even = cv2.divide(grey, cv2.blur(grey, (reach, reach)), scale=80)
    on_tops, on_shoulders = (_cumulative(even, part) for part in (top, shoulder))
    # A loaded top outshines the shoulders. Solids drain to those, so they stay bright when most
    # tops are clear.
    darkest_loaded = max(
        _WINDOW_DARKNESS * np.searchsorted(on_tops, 0.5), 0.88 * np.searchsorted(on_shoulders, 0.5)
    )
    return 1 - float(np.interp(darkest_loaded, np.arange(256), on_tops))


def _cumulative(grey: Image, mask: Image) -> Image:
    counts = np.cumsum(
        cv2.calcHist([grey], [0], mask.view(np.uint8), [256], [0, 256]), dtype=np.float64
    )
    return np.asarray(counts / counts[-1] if counts[-1] else counts + 1)

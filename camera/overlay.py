"""Draws what was measured over the picture, for people to check."""

import cv2
import numpy as np

from camera.frames import Image
from camera.measurement import Measurement
from camera.view import View

_OUTLINE = (80, 255, 80)
_REGION = (255, 200, 0)
_ARROW = (0, 215, 255)
_PATCH = (255, 0, 255)
_ARROW_SECONDS = 0.5


def draw_overlay(
    image: Image, measurement: Measurement, view: View, width: int | None = None
) -> Image:
    """A BGR copy of `image`, at most `width` wide, with the region, outlines and an arrow.

    Outlines need a measurement made with `keep_labels`. The arrow is half a second's travel.
    """
    full_height, full_width = image.shape[:2]
    zoom = min(1.0, (width or full_width) / full_width)
    size = max(1, round(full_width * zoom)), max(1, round(full_height * zoom))
    canvas = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    if canvas.ndim == 2:
        canvas = cv2.cvtColor(canvas, cv2.COLOR_GRAY2BGR)
    x, y, across, down = (int(part * zoom) for part in view.region(full_width, full_height))
    line = max(1, round(size[0] / 640))
    if measurement.labels is not None and across and down:
        _draw_outlines(canvas[y : y + down, x : x + across], measurement.labels)
    if view.polygon:
        corners = np.round(np.array(view.polygon) * zoom).astype(np.int32)
        cv2.polylines(canvas, [corners], True, _REGION, line)
    elif view.roi:
        cv2.rectangle(canvas, (x, y, across, down), _REGION, line)
    if view.reference_patch:
        cv2.rectangle(canvas, [int(part * zoom) for part in view.reference_patch], _PATCH, line)
    vx, vy = (measurement.values[name].value for name in ("velocity_x", "velocity_y"))
    if vx is not None and vy is not None:
        travel = np.array([vx, vy]) * _ARROW_SECONDS * zoom
        travel /= max(1.0, float(np.hypot(*travel)) / max(1.0, 0.45 * min(across, down)))
        start = np.array([x + across // 2, y + down // 2])
        ends = start.tolist(), np.round(start + travel).astype(int).tolist()
        for colour, thickness in (((0, 0, 0), 5 * line), (_ARROW, 2 * line)):
            cv2.arrowedLine(canvas, *ends, colour, thickness, cv2.LINE_AA, tipLength=0.25)
    return canvas


def _draw_outlines(region: Image, labels: Image) -> None:
    size = region.shape[1], region.shape[0]
    labels = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    region[:, 1:][labels[:, 1:] != labels[:, :-1]] = _OUTLINE
    region[1:][labels[1:] != labels[:-1]] = _OUTLINE

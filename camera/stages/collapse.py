"""What changed between two pictures once the froth's own motion is taken out."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from camera.frames import Image
from camera.stages.bubbles import FIRST_BUBBLE, UNRESOLVED, Bubbles
from camera.stages.motion import Motion
from camera.stages.picture import Picture

# Stability is scaled to this time between frames, as if the correlation decayed exponentially.
_STABILITY_SECONDS = 0.2
# A bubble has burst if this much of its pattern is new: 0 is the same, 1 unrelated.
# Lower, and bubbles that only deform count too.
_BURST = 0.3
# Noise would burst a bubble that shows little pattern, so each is granted this much of the usual.
_PATTERN_FLOOR = 0.3
# Smaller bubbles than this alias, and so seem to change as they move.
_FINEST_DIAMETER = 7
# The flow is worked out on a grid. A finer one follows shear better, and costs more.
_FLOW_CELLS = 900


class Change(NamedTuple):
    """`similarity` is the correlation of the two pictures once they are aligned, 0 to 1.

    stability: the same, scaled to 0.2 s between them.
    collapse_rate: -ln(1 - b) a second, where b is the share of the bubbles' area that burst.
    """

    similarity: float
    stability: float
    collapse_rate: float


def measure_change(
    before: Picture, after: Picture, bubbles: Bubbles, motion: Motion, seconds: float
) -> Change | None:
    """None if too little of the froth is in both pictures."""
    diameter = bubbles.typical_diameter * bubbles.step
    step = max(1, min(after.tracking_step, int(diameter / _FINEST_DIAMETER)))
    old, new = (cv2.GaussianBlur(each.grey(step), (3, 3), 0) for each in (before, after))
    # Every other pixel is enough after the blur.
    new = np.ascontiguousarray(new[::2, ::2])
    sources = _sources(new.shape, motion.points / step, motion.moves / step)
    moved = cv2.remap(old, *sources, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    labels = cv2.resize(bubbles.labels, new.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    is_seen = _in_both(old[::2, ::2], moved, new, sources) & (labels >= UNRESOLVED)
    if is_seen.mean() < 0.05:
        return None

    reach = max(min(new.shape) // 4, round(diameter / step))
    was, now = (_pattern(grey, is_seen, reach) for grey in (moved, new))
    misfit = np.square(now - was)
    similarity = max(0.0, 1 - float(misfit.mean()) / 2)

    owners = labels[is_seen].astype(np.intp)
    areas = np.bincount(owners)
    squares, was_mean, now_mean, bubble_misfit = (
        np.bincount(owners, levels) / np.maximum(areas, 1)
        for levels in (was**2 + now**2, was, now, misfit)
    )
    has_burst = bubble_misfit > _BURST * (squares - was_mean**2 - now_mean**2 + _PATTERN_FLOOR)
    has_burst[:FIRST_BUBBLE] = False
    burst_share = areas[has_burst].sum() / (areas[FIRST_BUBBLE:].sum() + 1)
    return Change(
        similarity,
        similarity ** (_STABILITY_SECONDS / seconds),
        abs(math.log1p(-burst_share)) / seconds,
    )


def _sources(shape: tuple[int, ...], ends: Image, moves: Image) -> tuple[Image, Image]:
    """The x and y that every other pixel came from, going by the tracks nearest to it."""
    height, width = shape
    rows, columns = (max(2, int(side / math.sqrt(height * width / _FLOW_CELLS))) for side in shape)
    across = (np.arange(columns)[:, None] + 0.5) * 2 * width / columns - ends[:, 0]
    down = (np.arange(rows)[:, None, None] + 0.5) * 2 * height / rows - ends[:, 1]
    nearest = (np.square(across) + np.square(down)).argmin(axis=2)
    flow_x, flow_y = (
        cv2.resize(cv2.blur(cv2.medianBlur(part[nearest], 5), (3, 3)), (width, height))
        for part in moves.T.astype(np.float32)
    )
    x, y = (2 * np.arange(side, dtype=np.float32) for side in (width, height))
    return x - flow_x, y[:, None] - flow_y


def _in_both(old: Image, moved: Image, new: Image, sources: tuple[Image, Image]) -> Image:
    """Pixels that neither entered the view, nor lie on or came from under something still."""
    if_still, if_moving = (cv2.blur(cv2.absdiff(new, other), (5, 5)) for other in (old, moved))
    is_open = cv2.erode(cv2.addWeighted(if_still, 3, if_moving, -1, 4), np.ones((5, 5), np.uint8))
    is_open[[0, -1]] = is_open[:, [0, -1]] = 0
    was_open = cv2.remap(is_open, sources[0] / 2, sources[1] / 2, cv2.INTER_NEAREST)
    return np.asarray((is_open > 0) & (was_open > 0))


def _pattern(grey: Image, is_seen: Image, reach: int) -> Image:
    """Levels of unit spread, rid of uneven light, a flickering lamp and changes of exposure."""
    weight = is_seen.astype(np.float32)
    total, count = (cv2.blur(part, (reach, reach))[is_seen] for part in (grey * weight, weight))
    levels = (grey[is_seen] - total / count).astype(np.float64)
    return np.asarray(levels / (levels.std() + 1e-6))

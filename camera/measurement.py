"""What the analysis of one frame gives. Plain data, which can cross a process boundary."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from common.quality import Quality

# Fixed classes, three to a doubling from 4 to 1024 px, so that histograms can be added up.
HISTOGRAM_EDGES = tuple(round(4 * 2 ** (step / 3), 1) for step in range(25))


@dataclass(frozen=True, slots=True)
class Value:
    """One feature. A bad one has no value, and one that is not good has a reason."""

    value: float | None
    quality: Quality = Quality.GOOD
    reason: str = ""

    @classmethod
    def bad(cls, reason: str) -> "Value":
        return cls(None, Quality.BAD, reason)

    def capped(self, quality: Quality, reason: str) -> "Value":
        """This value, made no better than `quality`, which is good or uncertain."""
        if self.quality < quality or quality == Quality.GOOD:
            return self
        return Value(self.value, quality, reason)

    def times(self, factor: float) -> "Value":
        return self if self.value is None else Value(self.value * factor, self.quality, self.reason)


@dataclass(frozen=True, slots=True, eq=False)
class Measurement:
    """`quality` and `reason` judge the picture; no value is better than its picture.

    time: in seconds, on the clock of the frames.
    values: each of the analyzer's `features`, by name.
    bubbles: (n, 5) left, top, right, bottom and diameter of each whole bubble, in source pixels.
    labels: the bubble that each pixel of the region's box belongs to, at the working scale, or
        -1 for none. Kept only on request, for overlays.
    """

    time: float
    quality: Quality
    reason: str
    values: dict[str, Value]
    bubbles: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 5), np.float32))
    labels: NDArray[np.int32] | None = None

    @property
    def histogram(self) -> tuple[int, ...]:
        """Bubbles in each class of HISTOGRAM_EDGES. The end classes take what lies beyond."""
        diameters = np.clip(self.bubbles[:, 4], HISTOGRAM_EDGES[0], HISTOGRAM_EDGES[-1])
        return tuple(np.histogram(diameters, HISTOGRAM_EDGES)[0].tolist())

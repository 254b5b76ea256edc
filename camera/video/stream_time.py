"""When a live frame was really taken, and how long it has waited."""

import math
from collections import deque
from statistics import median_low
from typing import NamedTuple

# The camera's clock may run this much slower than ours.
_TOLERANCE = 0.001
# A camera's clock that gains this many seconds in one frame was set.
_JUMP = 1.0
_PROMPT_FRAMES = 3
_LONGEST_CATCHING_UP = 3.0


class Timing(NamedTuple):
    """captured: on the monotonic clock; in doubt, the earliest that it can have been.

    lag: how much later the frame came than the promptest one so far.
    is_catching_up: it is part of the burst of buffered frames with which a stream opens.
    """

    captured: float
    lag: float
    is_catching_up: bool = False


class StreamClock:
    """Places a stream's own frame times on the monotonic clock.

    The frame that arrived soonest after its own time sets the offset, so any frame that waited
    in a queue shows as late by just that wait. Until several frames have come as promptly, all
    so far may have waited, and times count from the moment the stream was asked for.
    """

    def __init__(self, opened: float) -> None:
        self.step = 0.0
        self.cuts_in_a_row = 0
        self._steps: deque[float] = deque(maxlen=9)
        self._opened = opened
        self._offset = math.inf
        self._last: float | None = None
        self._settles_by = math.inf
        self._prompt_frames = 0

    @property
    def is_settled(self) -> bool:
        return self._prompt_frames >= _PROMPT_FRAMES

    def place(self, stamp: float, arrival: float) -> Timing:
        last, self._last = self._last, stamp
        offset = arrival - stamp
        gain = self._offset - offset
        if last is None:
            self._offset, self._settles_by = offset, arrival + _LONGEST_CATCHING_UP
            return Timing(stamp + min(offset, self._opened), 0.0, is_catching_up=True)
        step = stamp - last
        if step <= 0 or (self.is_settled and gain > _JUMP):
            self.cuts_in_a_row += 1
            self._offset, self._prompt_frames = offset, _PROMPT_FRAMES
            return Timing(arrival, 0.0)
        self.cuts_in_a_row = 0
        self._steps.append(step)
        self.step = median_low(self._steps)
        self._offset = min(offset, self._offset + _TOLERANCE * step)
        lag, is_gaining = offset - self._offset, gain > step / 4
        if not self.is_settled:
            self._prompt_frames = 0 if is_gaining else self._prompt_frames + (lag < step / 4)
            if arrival > self._settles_by:
                self._prompt_frames = _PROMPT_FRAMES
        if self.is_settled:
            return Timing(stamp + self._offset, lag)
        return Timing(stamp + min(self._offset, self._opened), lag, is_gaining)

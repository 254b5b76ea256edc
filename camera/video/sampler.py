"""Drains a live source, and picks from it the few fresh frames that are measured."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

from camera.frames import Frame, FrameHistory, Image, Pair
from camera.video.capture import CaptureError, Source
from camera.video.stream_time import StreamClock
from camera.view import View

# A frame that lags by more than FRESH is not measured. After PATIENCE of those, the stream is
# given up. A machine too slow ever to catch up may still measure a stream's first frames.
FRESH = 0.5
PATIENCE = 1.0
OLDEST = 2.0
# A picture that has not changed for this long is measured without motion.
STILL = 1.0

_MOST_CUTS_IN_A_ROW = 50
_MOST_POSTPONED = 0.15  # of the interval


class BacklogError(CaptureError):
    """Frames are queueing up. Only a new connection gets rid of them."""


@dataclass(frozen=True, slots=True)
class Sample:
    pair: Pair
    captured: float
    frame_rate: float


class Sampler:
    """Gives a pair of neighbouring frames each `interval`, and converts almost no others.

    Its turns come `phase` after each multiple of `interval`. It lets one pass while `busy`.
    """

    def __init__(
        self,
        view: View,
        interval: float,
        phase: float,
        *,
        busy: Callable[[], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.dropped = 0
        self._view = view
        self._interval = interval
        self._phase = phase
        self._busy = busy
        self._clock = clock

    def samples(
        self, open_source: Callable[[], Source], prepare: Callable[[Image], Image | None]
    ) -> Iterator[Sample]:
        """Until the source fails. If `prepare` turns a frame down, its turn is over."""
        stream = StreamClock(self._clock())
        history = FrameHistory(self._view)
        due = -math.inf
        watched_since: float | None = None
        with closing(open_source()) as source:
            for stamp, captured, lag, is_fresh in self._frames(source, stream):
                if stream.cuts_in_a_row:
                    history, watched_since = FrameHistory(self._view), None
                if captured < due - 2.5 * stream.step:
                    watched_since = None
                    continue
                if not is_fresh or self._busy():
                    watched_since = None
                    if captured > due + self._interval:
                        self.dropped += due > -math.inf
                        due = self._turn_after(captured) - self._interval
                    continue
                next_turn = self._turn_after(max(captured, due + stream.step / 2))
                if (image := prepare(source.retrieve())) is None:
                    history, watched_since = FrameHistory(self._view), None
                    due = next_turn
                    continue
                watched_since = stamp if watched_since is None else watched_since
                pair = _measurable(history.add(Frame(image, stamp)), watched_since)
                # Behind a frame that had to wait, as after a key frame, a newer one is queued.
                is_newest = lag < stream.step or captured > due + _MOST_POSTPONED * self._interval
                if pair is not None and captured >= due - stream.step / 2 and is_newest:
                    due = next_turn
                    yield Sample(pair, captured, 1 / stream.step)

    def _frames(
        self, source: Source, stream: StreamClock
    ) -> Iterator[tuple[float, float, float, bool]]:
        """Every frame's own time, when it was taken, its lag, and whether it is fresh."""
        late_since = math.inf
        while True:
            stamp = source.grab()
            now = self._clock()
            captured, lag, is_catching_up = stream.place(stamp, now)
            if stream.cuts_in_a_row > _MOST_CUTS_IN_A_ROW:
                raise CaptureError("The frames carry no advancing time, so speed is unknown")
            late_since = math.inf if lag <= FRESH else min(late_since, now)
            if now - late_since > PATIENCE:
                self.dropped += 1
                raise BacklogError(
                    "Frames come faster than they can be received and decoded: "
                    "lower the camera's frame rate or resolution"
                )
            is_fresh = lag <= FRESH and now - captured <= OLDEST and not is_catching_up
            yield stamp, captured, lag, is_fresh

    def _turn_after(self, moment: float) -> float:
        return moment + self._interval - (moment - self._phase) % self._interval


def _measurable(pair: Pair, watched_since: float) -> Pair | None:
    if pair.unchanged_for > STILL:
        return pair._replace(earlier=None)
    # The first picture of a run may be a repeat of an unseen frame. Its time is then too late,
    # and speed measured from it would read high.
    is_timed = pair.earlier is not None and pair.earlier.time > watched_since
    return pair if is_timed and pair.unchanged_for == 0 else None

"""One order for everything that sensors are told, so that replay can repeat it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import numpy as np

from app.core.periods import last_end
from common.arrays import Floats

# The least time between two events. Float seconds resolve 0.24 microseconds.
STEP_S = 1e-6
# With the time to notice it, a stall shows in the quality within 10 s.
STALLED_AFTER_S = 8.0
_SUSPENDED_AFTER_S = 15.0


class Timeline:
    """Hands out ever later moments, and closes each period before any moment that follows it.

    `close` gets the ends of the finished periods, and the last time that the service was seen
    to run. `rewind` is called when the clock has been set back.
    """

    def __init__(
        self,
        clock: Callable[[], float],
        period: float,
        last_seen: float,
        close: Callable[[Floats, float], None],
        rewind: Callable[[float, float], Awaitable[None]],
    ) -> None:
        self.clock = clock
        self._period, self._close, self._rewind = period, close, rewind
        self._latest = max(clock(), last_seen)
        self._lock = asyncio.Lock()
        self._advanced = time.monotonic()
        self.closed_to = last_end(self._latest, period)

    @property
    def is_moving(self) -> bool:
        return time.monotonic() - self._advanced < STALLED_AFTER_S

    @asynccontextmanager
    async def moment(self, events: int = 1) -> AsyncIterator[float]:
        """The time of an event, or the first of several that lie STEP_S apart.

        The event must be stored and told to the sensors inside the block.
        """
        async with self._lock:
            now = self.clock()
            if now < self._latest - max(self._period, 2.0):
                await self._rewind(now, self._latest)
                self._latest, self.closed_to = now, last_end(now, self._period)
            now = max(now, self._latest) + STEP_S
            self._close_up_to(now)
            self._latest = now + (events - 1) * STEP_S
            self._advanced = time.monotonic()
            yield now

    def _close_up_to(self, now: float) -> None:
        newest = last_end(now, self._period)
        if newest <= self.closed_to:
            return
        # After a suspension or a step forward, nothing is known of the time in between.
        skipped = now - self._latest > max(_SUSPENDED_AFTER_S, 2 * self._period)
        count = 1 if skipped else round((newest - self.closed_to) / self._period)
        ends = self.closed_to + self._period * np.arange(1.0, count + 1)
        self.closed_to = newest
        self._close(ends, self._latest if skipped else now)

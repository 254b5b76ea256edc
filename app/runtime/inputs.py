"""Process values: into the tag table, onto the grid, and stale when they stop."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from app.config.sensors import InputConfig
from app.core.errors import InputError
from app.core.periods import Held, Means, period_means, periods_touched
from app.core.tags import LARGEST_VALUE, Reading, TagTable
from app.core.times import spoken
from app.runtime.recorder import Recorder, number_of
from app.storage import readings
from common.quality import Quality

Posted = Sequence[tuple[str, Reading]]


class Inputs:
    def __init__(
        self,
        configs: Mapping[str, InputConfig],
        tags: TagTable,
        recorder: Recorder,
        clock: Callable[[], float],
    ) -> None:
        self._configs, self._tags, self._recorder, self._clock = configs, tags, recorder, clock
        self._newest: dict[str, float] = {}
        self._deadlines: dict[str, float] = {}

    def judged(self, name: str, reading: Reading) -> Reading:
        """The reading, with the quality that its value deserves."""
        low, high = self._configs[name].range or (-LARGEST_VALUE, LARGEST_VALUE)
        if reading.quality is Quality.BAD or reading.value is None:
            return Reading.bad(reading.time, reading.reason or "Its source marks it bad")
        if not low <= reading.value <= high:
            reason = f"{reading.value:g} is outside its range, {low:g} to {high:g}"
            return Reading.bad(reading.time, reason)
        if reading.quality is Quality.UNCERTAIN and not reading.reason:
            return replace(reading, reason="Its source marks it uncertain")
        return reading

    def deliver(self, name: str, reading: Reading) -> None:
        self.take([(name, reading)])

    def take(self, posted: Posted) -> None:
        now, shown = self._clock(), {}
        for name, given in posted:
            reading = self.judged(name, replace(given, time=min(given.time, now)))
            lasts = self._configs[name].stale_after
            if reading.time + lasts > now - self._recorder.period:
                self._recorder.hold(name, reading, lasts)
            newest = self._newest.get(name, -math.inf)
            if reading.time >= newest or newest > now:  # then the clock has gone back
                self._newest[name] = reading.time
                self._deadlines[name] = time.monotonic() + reading.time + lasts - now
                shown[name] = reading
        self._tags.write(shown | self._expired(shown))

    def expire(self) -> None:
        if stale := self._expired(list(self._deadlines)):
            self._tags.write(stale)

    def _expired(self, names: Iterable[str]) -> dict[str, Reading]:
        now, ticks, stale = self._clock(), time.monotonic(), {}
        for name in names:
            lasts = self._configs[name].stale_after
            if ticks > self._deadlines[name] or now > self._newest.get(name, now) + lasts:
                del self._deadlines[name]
                stale[name] = Reading.bad(
                    now, f"No new value for {spoken(lasts)}: check its source"
                )
        return stale


def late_means(
    connection: Connection,
    configs: Mapping[str, InputConfig],
    posted: Posted,
    period: float,
    closed_to: float,
    most_periods: int,
) -> dict[str, Means]:
    """The new means of closed periods that the posted readings, now stored, reach into."""
    late = defaultdict(list)
    for name, reading in posted:
        if reading.time < closed_to:
            late[name].append(reading.time)
    found = {}
    for name, unordered in late.items():
        lasts, starts = configs[name].stale_after, np.sort(unordered)
        stored = readings.between(
            connection, name, starts[0] - period - lasts, starts[-1] + period + lasts
        )
        times = np.array([reading.time for reading in stored])
        held = Held(
            times,
            times + lasts,
            np.array([[number_of(reading)] for reading in stored]),
            np.array([[reading.quality] for reading in stored], np.uint8),
        )
        following = np.append(times, np.inf)[np.searchsorted(times, starts, side="right")]
        stops = np.minimum(np.minimum(starts + lasts, following), closed_to)
        most_periods -= int((stops - starts).sum() / period)
        if most_periods < 0:
            raise InputError(
                "these late readings reach over too many periods for one call: send fewer at a "
                "time, or load them with `gradecast import`"
            )
        means = period_means(held, periods_touched(starts, stops, period), period, [False])
        means = means.rows(~np.isnan(means.numbers[:, 0]))
        if len(means.ends):
            found[name] = means
    return found

"""What the tags showed during the open period, and its means when it closes."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.core.periods import Held, Means, period_means
from app.core.tags import Reading, Tag
from common.arrays import Floats


def number_of(reading: Reading) -> float:
    return math.nan if reading.value is None else reading.value


class _Sample(NamedTuple):
    time: float
    limit: float
    numbers: bytes
    qualities: bytes


class _Group:
    def __init__(self, tags: Sequence[Tag]) -> None:
        self.names = [tag.name for tag in tags]
        self.angles = [tag.is_angle for tag in tags]
        self.numbers = array("d", [math.nan] * len(tags))
        self.qualities = bytearray(len(tags))
        self.samples: list[_Sample] = []

    def sample(self, now: float, time: float, limit: float = math.inf) -> None:
        if self.samples and self.samples[-1].time > now:  # the clock has gone back
            self.samples = [each for each in self.samples if each.time <= time]
        self.samples.append(_Sample(time, limit, self.numbers.tobytes(), bytes(self.qualities)))

    def close(self, ends: Floats, period: float, seen_until: float) -> Means:
        if not self.samples:
            return Means.missing(ends, len(self.angles))
        self.samples.sort(key=lambda sample: sample.time)
        times, limits, numbers, qualities = zip(*self.samples, strict=True)
        held = Held(
            np.array(times),
            np.minimum(limits, seen_until),
            np.frombuffer(b"".join(numbers)).reshape(len(times), -1),
            np.frombuffer(b"".join(qualities), np.uint8).reshape(len(times), -1),
        )
        del self.samples[: max(np.searchsorted(held.times, ends[-1], side="right") - 1, 0)]
        return period_means(held, ends, period, self.angles)


class Recorder:
    def __init__(self, tags: Iterable[Tag], period: float, clock: Callable[[], float]) -> None:
        self.period, self._clock = period, clock
        grouped = defaultdict(list)
        for tag in tags:
            if tag.is_recorded:
                grouped[tag.group].append(tag)
        self._groups = {name: _Group(members) for name, members in grouped.items()}
        self._places = {
            tag.name: (self._groups[name], index)
            for name, members in grouped.items()
            for index, tag in enumerate(members)
            if tag.kind != "input"
        }

    def follow(self, readings: Mapping[str, Reading]) -> None:
        """Listens to the tag table. Process values come through `hold`, with their own times."""
        changed = set()
        for name, reading in readings.items():
            if place := self._places.get(name):
                group, index = place
                group.numbers[index], group.qualities[index] = number_of(reading), reading.quality
                changed.add(group)
        now = self._clock()
        for group in changed:
            group.sample(now, now)

    def hold(self, name: str, reading: Reading, seconds: float) -> None:
        group = self._groups[name]
        group.numbers[0], group.qualities[0] = number_of(reading), reading.quality
        group.sample(self._clock(), reading.time, reading.time + seconds)

    def close(self, ends: Floats, seen_until: float) -> list[tuple[list[str], Means]]:
        groups = self._groups.values()
        return [(group.names, group.close(ends, self.period, seen_until)) for group in groups]

    def restart(self, now: float, latest: float) -> None:
        """The clock went back from `latest`: carry each group's values over, with the life that
        they had left."""
        for group in self._groups.values():
            if group.samples:
                last = group.samples[-1]
                group.samples = [last._replace(time=now, limit=now + max(last.limit - latest, 0))]

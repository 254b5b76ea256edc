"""Seeded disturbances that are functions of time, so separate processes see the same plant."""

import zlib
from dataclasses import dataclass

import numpy as np

from common.arrays import Floats


@dataclass(frozen=True)
class Noise:
    """Each name is an independent signal with mean 0 and a standard deviation near 1."""

    seed: int

    def white(self, name: str, counts: Floats) -> Floats:
        """A normal draw for each whole number."""
        radius = np.sqrt(-2 * np.log1p(-self._uniform(name, counts)))
        return np.asarray(radius * np.cos(2 * np.pi * self._uniform(f"{name} phase", counts)))

    def drift(self, name: str, times: Floats, scale: float) -> Floats:
        """Wanders over about `scale`, with smaller, faster wiggles on top. It is bounded."""
        total = np.zeros(np.shape(times))
        for octave in range(4):
            place = times / scale * 2.3**octave
            knot = np.floor(place)
            share = (place - knot) ** 2 * (3 - 2 * (place - knot))
            before, after = (self._even(f"{name} {octave}", knot + step) for step in (0, 1))
            total += (before + share * (after - before)) * 0.5**octave
        return total

    def steps(self, name: str, times: Floats, every: float, *, group: str = "") -> Floats:
        """Jumps once in each span of `every`. Signals of one `group` jump together."""
        span = np.floor(times / every)
        jumped = times / every - span >= self._uniform(f"{group or name} moment", span)
        return self._even(name, span + jumped)

    def _even(self, name: str, counts: Floats) -> Floats:
        return (self._uniform(name, counts) - 0.5) * 12**0.5

    def _uniform(self, name: str, counts: Floats) -> Floats:
        """SplitMix64's mixing function, on the signal's name and the count."""
        stream = np.uint64(zlib.crc32(f"{self.seed} {name}".encode()) << 32)
        bits = (counts.astype(np.int64).view(np.uint64) + stream) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
        return np.asarray(((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) / 2.0**53)


@dataclass(frozen=True)
class Disturbances:
    """How a plant strays at some times, as multiples of its usual values.

    Spreads are relative standard deviations. Times and scales are hours.
    """

    noise: Noise
    hours: Floats

    def wander(self, name: str, spread: float, scale: float) -> Floats:
        return np.exp(spread * self.noise.drift(name, self.hours, scale))

    def ore(self, name: str, between: float, within: float, scale: float) -> Floats:
        """Every property of the ore jumps together, about every 40 hours."""
        jumps = np.exp(between * self.noise.steps(name, self.hours, 40, group="ore"))
        return jumps * self.wander(name, within, scale)

    def setting(self, name: str, moves: float, every: float) -> Floats:
        """A set point that an operator changes about `every` so many hours."""
        return np.exp(moves * self.noise.steps(f"{name} setting", self.hours, every))

    def instrument(self, name: str, scatter: float, drift: float = 0.0) -> Floats:
        """A new error each second, and a calibration that wanders over about 100 hours."""
        noise = 1 + scatter * self.noise.white(f"{name} reading", self.hours * 3600)
        return noise * self.wander(f"{name} calibration", drift, 100)

    def lab(self, name: str, scatter: float) -> Floats:
        return 1 + scatter * self.noise.white(f"lab {name}", np.round(self.hours * 60))

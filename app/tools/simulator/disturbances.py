"""How a plant's ore, settings and instruments stray, each as a multiple of its usual value."""

from dataclasses import dataclass

import numpy as np

from app.tools.simulator.noise import Noise
from common.arrays import Floats


@dataclass(frozen=True)
class Disturbances:
    """At some times, in hours. Spreads are relative, and scales in hours."""

    noise: Noise
    hours: Floats

    def wander(self, name: str, spread: float, scale: float) -> Floats:
        return np.exp(spread * self.noise.drift(name, self.hours, scale))

    def ore(self, name: str, between: float, within: float, scale: float) -> Floats:
        """Every property of the ore jumps together, about every 40 hours."""
        jumps = np.exp(between * self.noise.steps(name, self.hours, 40, clock="ore"))
        return jumps * self.wander(name, within, scale)

    def setting(self, name: str, moves: float, every: float) -> Floats:
        return np.exp(moves * self.noise.steps(f"{name} setting", self.hours, every))

    def instrument(self, name: str, scatter: float, drift: float = 0.0) -> Floats:
        noise = 1 + scatter * self.noise.white(f"{name} reading", self.hours * 3600)
        return noise * self.wander(f"{name} calibration", drift, 100)

    def lab(self, name: str, scatter: float) -> Floats:
        return 1 + scatter * self.noise.white(f"lab {name}", np.round(self.hours * 60))

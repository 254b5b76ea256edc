"""A magnetic separation line, with its recoveries and their indices predicted."""

from pathlib import Path

from app.tools.demo.simulation import Simulation, example_on
from app.tools.simulator.separator import Separator


def simulation(folder: Path, origin: float) -> Simulation:
    return example_on(Separator(), "magnetic.toml", "Simulated magnetic separator", lab_hours=2)

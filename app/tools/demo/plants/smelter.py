"""A copper flash furnace, with its matte grade predicted."""

from pathlib import Path

from app.tools.demo.simulation import Simulation, example_on
from app.tools.simulator.smelter import Smelter


def simulation(folder: Path, origin: float) -> Simulation:
    return example_on(Smelter(), "smelter.toml", "Simulated copper flash furnace", lab_hours=1)

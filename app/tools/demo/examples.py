"""Runs an example plant file on a simulated plant whose hours pass quickly."""

import re
from importlib.resources import files
from typing import Protocol

from app.config.fields import parse_duration
from app.tools.demo.simulation import Simulation
from common.arrays import Floats

SECONDS_PER_HOUR = 12


class Simulated(Protocol):
    def readings(self, hours: Floats) -> dict[str, Floats]: ...

    def assays(self, hours: Floats) -> dict[str, Floats]: ...


def example_on(plant: Simulated, file_name: str, title: str, lab_hours: int) -> Simulation:
    """A sample is cut every `lab_hours`, and the lab takes as long again."""

    def hastened(duration: re.Match[str]) -> str:
        return f'"{parse_duration(duration[1]) / 3600 * SECONDS_PER_HOUR:g}s"'

    text = files("config").joinpath(file_name).read_text("utf-8")
    return Simulation(
        title=title,
        description=f"An hour of the plant passes in {SECONDS_PER_HOUR} s. Its settings are those"
        f" of the example {file_name}.",
        sections=re.sub(r'"(\d+[mh])"', hastened, text[text.index("[inputs.") :]),
        readings=lambda seconds: plant.readings(seconds / SECONDS_PER_HOUR),
        assays=lambda seconds: plant.assays(seconds / SECONDS_PER_HOUR),
        assay_every=lab_hours * SECONDS_PER_HOUR,
        lab_delay=lab_hours * SECONDS_PER_HOUR,
        past_assays=120,
    )

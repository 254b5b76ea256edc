"""What the equilibrium says of a furnace besides its matte grade, as tags of that sensor."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from app.config.plant import Plant
from app.core.errors import InputError
from app.core.tags import Reading, Tag
from common.quality import Quality

if TYPE_CHECKING:
    from app.runtime.service import Service

# By the equilibrium member's name for it: description, unit and range.
_READOUTS: dict[str, tuple[str, str, tuple[float, float] | None]] = {
    "oxygen_efficiency": ("Share of the blast's oxygen that reacts", "", (0.5, 1.5)),
    "matte_rate": ("Matte made", "t/h", None),
    "slag_rate": ("Slag made", "t/h", None),
    "iron_to_silica": ("Fe/SiO2 in the slag, by mass", "", (0, 3)),
    "slag_copper": ("Copper dissolved in the slag, without entrained matte", "%", (0, 5)),
    "slag_magnetite": ("Fe3O4 in the slag", "%", (0, 40)),
    "log_po2": ("Oxygen potential, as log10 of bar", "", (-12, -5)),
    "matte_arsenic": ("Arsenic in the matte, by the configured split", "%", (0, 2)),
    "matte_zinc": ("Zinc in the matte, by the configured split", "%", (0, 5)),
}
_FROM_ASSAYS = "oxygen_efficiency"


def _furnaces(plant: Plant) -> list[str]:
    return [name for name, sensor in plant.sensors.items() if sensor.smelter]


def smelter_tags(plant: Plant) -> list[Tag]:
    for name, sensor in plant.sensors.items():
        if sensor.smelter and sensor.running in sensor.smelter.furnace().tags:
            raise InputError(
                f"sensors.{name}.running: the furnace already reads {sensor.running}; define a "
                "second input for `running`, on the same node if you like"
            )
    return [
        Tag(f"{sensor}.{key}", "sensor", *details)
        for sensor in _furnaces(plant)
        for key, details in _READOUTS.items()
    ]


def publish_smelters(service: "Service") -> None:
    """From now on, write these tags whenever their sensor's are written."""
    for sensor in _furnaces(service.plant):
        service.tags.listen(partial(_follow, service, sensor))


def _follow(service: "Service", sensor: str, written: Mapping[str, Reading]) -> None:
    if grade := written.get(sensor):
        readouts = service.sensors[sensor].publisher.estimate.readouts
        service.tags.write({f"{sensor}.{key}": _reading(key, readouts, grade) for key in _READOUTS})


def _reading(key: str, readouts: Mapping[str, float], grade: Reading) -> Reading:
    if grade.quality is Quality.BAD:
        return grade
    if key not in readouts:
        return Reading.bad(grade.time, "The equilibrium lacks an input, or its first assays")
    if key == _FROM_ASSAYS:
        return Reading(readouts[key], grade.time, grade.quality, grade.reason)
    reason = "Calculated from the feeds, and checked by no assay: use it as a trend"
    return Reading(readouts[key], grade.time, Quality.UNCERTAIN, reason)

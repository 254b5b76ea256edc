"""Sensors whose target is a recovery."""

from app.config.plant import Plant
from app.core.errors import InputError
from models.physics.separation import carried_recovery, recovery
from models.spec import DerivedTarget


def recovery_sensors(plant: Plant) -> list[str]:
    return [name for name, sensor in plant.sensors.items() if sensor.recovery]


def recovery_target(plant: Plant, name: str) -> DerivedTarget | None:
    """How the sensor's target follows from assays. The caller checks that its sources exist."""
    own = plant.sensors[name].recovery
    if own is None:
        return None
    if own.tail is not None:
        return DerivedTarget((own.feed, own.concentrate, own.tail), recovery)
    giver = plant.sensors.get(own.yield_from or "")
    other = giver.recovery if giver else None
    if other is None or other.tail is None:
        raise InputError(
            f"sensors.{name}.recovery.yield_from: {own.yield_from!r} is not a sensor whose "
            "recovery has feed, concentrate and tail"
        )
    sources = (own.feed, own.concentrate, other.feed, other.concentrate, other.tail)
    if len(set(sources)) < len(sources):
        raise InputError(f"sensors.{name}.recovery: it shares a tag with {own.yield_from}")
    return DerivedTarget(sources, carried_recovery)

"""A separator's indices and their tags."""

from dataclasses import dataclass

from app.config.plant import Plant
from app.config.recoveries import recovery_sensors
from app.config.separators import SeparatorConfig
from app.core.errors import InputError
from app.core.tags import Tag, quality_tag
from models.physics.separation import EFFICIENCY, SELECTIVITY, Index


@dataclass(frozen=True)
class Comparison:
    """One index of one separator, and the two sensors that it compares."""

    tag: Tag
    index: Index
    valuable: str
    gangue: str


def comparisons(name: str, config: SeparatorConfig) -> dict[str, Comparison]:
    efficiency = Tag(f"{name}.efficiency", "sensor", "Separation efficiency", "%", (-100, 100))
    selectivity = Tag(f"{name}.selectivity", "sensor", "Selectivity index")
    valuable = config.efficiency_valuable or config.valuable
    return {
        "efficiency": Comparison(efficiency, EFFICIENCY, valuable, config.gangue),
        "selectivity": Comparison(selectivity, SELECTIVITY, config.valuable, config.gangue),
    }


_COMPANIONS = {
    "": "predicted",
    "_lower": "lower end of the 90% interval",
    "_upper": "upper end of the 90% interval",
    "_last_assay": "of the latest sample",
}


def separator_tags(plant: Plant) -> list[Tag]:
    tags, recoveries = [], recovery_sensors(plant)
    for name, config in plant.separators.items():
        for key, sensor in config:
            if sensor is not None and sensor not in recoveries:
                known = f"; choose from {', '.join(recoveries)}" if recoveries else ""
                raise InputError(
                    f"separators.{name}.{key}: {sensor!r} is not a sensor with a recovery{known}"
                )
        tags.append(quality_tag(name, "sensor"))
        for tag in (comparison.tag for comparison in comparisons(name, config).values()):
            tags += [
                Tag(tag.name + suffix, tag.kind, f"{tag.description}, {words}", tag.unit, tag.range)
                for suffix, words in _COMPANIONS.items()
            ]
    return tags

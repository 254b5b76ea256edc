"""The alarms of a plant, and their tags. Light to import."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from app.config.alarms import AlarmConfig, Priority
from app.core.errors import InputError
from app.core.tags import Tag

if TYPE_CHECKING:
    from app.config.plant import Plant

Kind = Literal["limit", "lost", "bad_picture", "assay_overdue", "worse_than_last_assay"]

ACTIVE = Tag("service.alarms_active", "service", "Alarms that are active", data_type="int")
UNACKNOWLEDGED = Tag(
    "service.alarms_unacknowledged", "service", "Alarms to acknowledge", data_type="int"
)

# A splash or a puff of steam passes by itself.
BAD_PICTURE_DELAY_S = 10.0
# A camera that comes and goes is one alarm, and not a flood of them.
CAMERA_SETTLING_S = 10.0


@dataclass(frozen=True)
class Alarm:
    """`name` is also its tag. `subject` is the tag, camera or sensor that it watches."""

    name: str
    kind: Kind
    subject: str
    message: str
    priority: Priority = "low"
    delay: float = 0.0

    @property
    def settling(self) -> float:
        return CAMERA_SETTLING_S if self.kind in ("lost", "bad_picture") else 0.0


def alarms_of(plant: "Plant") -> list[Alarm]:
    alarms = [
        Alarm(name, "limit", each.tag, each.message or _limits(each), each.priority, each.delay)
        for name, each in plant.alarms.items()
    ]
    for camera in plant.cameras:
        alarms += [
            _built_in(camera, "lost", f"Camera {camera} is lost", "high"),
            _built_in(
                camera,
                "bad_picture",
                f"Camera {camera} has a bad picture",
                "low",
                BAD_PICTURE_DELAY_S,
            ),
        ]
    for sensor in plant.sensors:
        alarms += [
            _built_in(sensor, "assay_overdue", f"An assay of {sensor} is overdue"),
            _built_in(
                sensor,
                "worse_than_last_assay",
                f"The model of {sensor} is worse than the last assay",
            ),
        ]
    return alarms


def alarm_tags(plant: "Plant", known: Mapping[str, Tag]) -> list[Tag]:
    """Raises InputError for a limit that is on none of the known tags, or cannot be passed."""
    for name, config in plant.alarms.items():
        if config.tag not in known:
            close = difflib.get_close_matches(config.tag.lower()[:100], known, n=1)
            advice = f"; did you mean {close[0]}?" if close else ""
            raise InputError(f"alarms.{name}.tag: there is no tag {config.tag!r}{advice}")
        # These are bad, refused or held to their range when they would leave it.
        if config.tag in {*plant.inputs, *plant.sensors, *plant.assayed}:
            _check_within(name, config, known[config.tag])
    flags = (Tag(each.name, "alarm", each.message, data_type="bool") for each in alarms_of(plant))
    return [*flags, ACTIVE, UNACKNOWLEDGED]


def _check_within(name: str, config: AlarmConfig, tag: Tag) -> None:
    lowest, highest = tag.range or (-math.inf, math.inf)
    for side, limit, end, sign in (
        ("low", config.low, lowest, -1),
        ("high", config.high, highest, 1),
    ):
        if limit is not None and sign * limit >= sign * end:
            raise InputError(
                f"alarms.{name}.{side}: {tag.name} can never pass {limit:g}, since its range is "
                f"{lowest:g} to {highest:g}"
            )


def _built_in(
    subject: str, kind: Kind, message: str, priority: Priority = "low", delay: float = 0.0
) -> Alarm:
    return Alarm(f"{subject}.{kind}", kind, subject, message, priority, delay)


def _limits(config: AlarmConfig) -> str:
    sides = (("below", config.low), ("above", config.high))
    passed = (f"{side} {limit:g}" for side, limit in sides if limit is not None)
    return f"{config.tag} is {' or '.join(passed)}"

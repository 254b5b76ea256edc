"""Alarms: the plant file's limits, those of the sensors, and the watching of every part's."""

import math
from collections.abc import Iterator, Sequence

from app.config.alarms import AlarmConfig
from app.config.plant import Plant
from app.core.alarms import Alarm
from app.core.errors import InputError, nearest
from app.core.tags import Tag
from app.parts.alarms.conditions import ACTIVE, UNACKNOWLEDGED
from app.runtime.catalogue import Catalogue
from app.runtime.part import Part, PartContext, Task

# A sensor that is good for less than this has not recovered. Longer would join separate faults
# into one alarm, and keep it up after the repair.
_GOOD_AGAIN_S = 300.0


class AlarmsPart(Part):
    def tags(self, catalogue: Catalogue) -> list[Tag]:
        plant, known = self.plant, catalogue.tags
        for name, config in plant.alarms.items():
            if config.tag not in known:
                problem = f"there is no tag {config.tag!r}{nearest(config.tag, known)}"
                raise InputError(f"alarms.{name}.tag: {problem}")
            # These are bad, refused or held to their range when they would leave it.
            if config.tag in {*plant.inputs, *plant.assayed}:
                _check_reachable(name, config, known[config.tag])
            if config.quiet_while_stopped is not None:
                _check_tells_of_stops(name, config.quiet_while_stopped, plant)
        flags = (Tag(a.name, "alarm", a.message, data_type="bool") for a in self._all(catalogue))
        return [*flags, ACTIVE, UNACKNOWLEDGED]

    def start(self, context: PartContext) -> Sequence[Task]:
        from app.parts.alarms.watch import Alarms

        alarms = Alarms(
            list(self._all(context.catalogue)),
            self.plant.alarms,
            context.conditions,
            context.tags,
            context.sensors,
            context.writer,
            context.clock,
        )
        return [alarms]

    def _all(self, catalogue: Catalogue) -> Iterator[Alarm]:
        for name, limit in self.plant.alarms.items():
            message = limit.message or _limits_in_words(limit)
            yield Alarm(name, "limit", limit.tag, message, limit.priority, limit.delay)
        yield from catalogue.alarms
        for name, sensor in self.plant.sensors.items():
            yield Alarm(
                f"{name}.not_good",
                "not_good",
                name,
                f"Sensor {name} is not good",
                delay=sensor.not_good_after,
                settling=min(sensor.not_good_after, _GOOD_AGAIN_S),
            )
            yield Alarm(
                f"{name}.assay_overdue", "assay_overdue", name, f"An assay of {name} is overdue"
            )
            yield Alarm(
                f"{name}.worse_than_last_assay",
                "worse_than_last_assay",
                name,
                f"The model of {name} is worse than the last assay",
            )


def _check_reachable(name: str, config: AlarmConfig, tag: Tag) -> None:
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


def _check_tells_of_stops(name: str, source: str, plant: Plant) -> None:
    key, known = f"alarms.{name}.quiet_while_stopped", [*plant.sensors, *plant.inputs]
    if source not in known:
        raise InputError(f"{key}: there is no sensor or input {source!r}{nearest(source, known)}")
    if source in plant.sensors and plant.sensors[source].running is None:
        raise InputError(f"{key}: {source} cannot tell a stop: give sensors.{source}.running")


def _limits_in_words(config: AlarmConfig) -> str:
    sides = (("below", config.low), ("above", config.high))
    passed = (f"{side} {limit:g}" for side, limit in sides if limit is not None)
    return f"{config.tag} is {' or '.join(passed)}"

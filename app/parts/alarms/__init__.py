"""Alarms: the plant file's limits, those of the sensors, and the watching of every part's."""

import math
from collections.abc import Iterator, Sequence

from app.config.alarms import AlarmConfig
from app.core.alarms import Alarm
from app.core.errors import InputError, nearest
from app.core.tags import Tag
from app.parts.alarms.conditions import ACTIVE, UNACKNOWLEDGED
from app.runtime.catalogue import Catalogue
from app.runtime.part import Part, PartContext, Task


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
        for name in self.plant.sensors:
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


def _limits_in_words(config: AlarmConfig) -> str:
    sides = (("below", config.low), ("above", config.high))
    passed = (f"{side} {limit:g}" for side, limit in sides if limit is not None)
    return f"{config.tag} is {' or '.join(passed)}"

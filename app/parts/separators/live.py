"""Keeps each separator's tags in step with the recoveries that they are made of."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping

from app.config.separators import SeparatorConfig
from app.core.tags import Reading, TagTable
from app.parts.separators.comparisons import Comparison, comparisons
from app.runtime.sensors.group import Sensors, derived_readings
from app.storage.database import Connection, Database, StorageError
from common.quality import Quality
from models.physics.separation import FEWEST_ERRORS, Record
from models.results import Interval

_REVIEW_EVERY_S = 15.0


def predicted(comparison: Comparison, record: Record, tags: TagTable, now: float) -> list[Reading]:
    """The index and the ends of its interval. They are never better than either recovery."""
    sensors = {name: tags.read(name) for name in (comparison.valuable, comparison.gangue)}
    quality = min(reading.quality for reading in sensors.values())
    by_reason: dict[str, list[str]] = {}
    for name, reading in sensors.items():
        if reading.quality == quality < Quality.GOOD:
            by_reason.setdefault(reading.reason, []).append(name)
    reasons = [f"{' and '.join(names)}: {reason}" for reason, names in by_reason.items()]
    if quality is Quality.BAD:
        return [Reading.bad(now, "; ".join(reasons))] * 3
    valuable, gangue = (_interval(tags, name) for name in sensors)
    try:
        interval = comparison.index.predicted(valuable, gangue, record.correlation)
    except ValueError as error:
        return [Reading.bad(now, str(error))] * 3
    if comparison.index.is_ratio and (valuable.upper >= 100 or gangue.lower <= 0):
        reasons.append("A recovery's interval reaches 0 or 100 %, where the index has no bound")
    if not reasons and (scored := len(record.recent)) < FEWEST_ERRORS:
        reasons.append(f"Still learning: {scored} of {FEWEST_ERRORS} samples gave both recoveries")
    if record.worse_than_last_assay:
        reasons.append("The index's recent error is over 1.1 times that of holding the last assay")
    quality = Quality.UNCERTAIN if reasons else Quality.GOOD
    return [Reading(number, now, quality, "; ".join(reasons)) for number in interval]


def _interval(tags: TagTable, sensor: str) -> Interval:
    return Interval(*(tags.read(sensor + end).value or 0.0 for end in ("", ".lower", ".upper")))


async def record_of(sensors: Sensors, comparison: Comparison) -> Record:
    valuable, gangue = [
        await sensors[name].ask(lambda engine: engine.summary().recent) or ()
        for name in (comparison.valuable, comparison.gangue)
    ]
    return comparison.index.record(valuable, gangue)


class LiveSeparator:
    def __init__(
        self,
        name: str,
        config: SeparatorConfig,
        tags: TagTable,
        sensors: Sensors,
        database: Database,
        clock: Callable[[], float],
    ) -> None:
        self._name, self._tags, self._sensors = name, tags, sensors
        self._database, self._clock = database, clock
        self._records = dict.fromkeys(comparisons(name, config).values(), Record())
        self._assayed = {comparison: asyncio.Event() for comparison in self._records}
        self._followed = [sensor for _, sensor in config if sensor]
        self._assays_seen: list[Reading] = []

    async def run(self) -> None:
        self._tags.listen(self._follow)
        self._publish()
        async with asyncio.TaskGroup() as tasks:
            for comparison in self._records:
                tasks.create_task(self._keep_record(comparison))

    def _follow(self, readings: Mapping[str, Reading]) -> None:
        if any(sensor in readings for sensor in self._followed):
            self._publish()
            latest = (self._tags.read(f"{name}.last_assay") for name in self._followed)
            if (seen := [each for each in latest if each.value is not None]) != self._assays_seen:
                self._assays_seen = seen
                for assayed in self._assayed.values():
                    assayed.set()

    def _publish(self) -> None:
        tags, now = self._tags, self._clock()
        readings: dict[str, Reading] = {}
        for comparison, record in self._records.items():
            names = (comparison.tag.name + end for end in ("", "_lower", "_upper"))
            readings.update(zip(names, predicted(comparison, record, tags, now), strict=True))
        worst = min(reading.quality for reading in readings.values())
        tags.write({**readings, f"{self._name}.quality": Reading(int(worst), now)})

    async def _keep_record(self, comparison: Comparison) -> None:
        assayed = self._assayed[comparison]
        while True:
            assayed.clear()
            with contextlib.suppress(StorageError):
                latest = await self._database.read(self._last_assayed, comparison)
                self._tags.write({f"{comparison.tag.name}_last_assay": latest})
            # The time-out also catches a correction to an older sample.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_REVIEW_EVERY_S):
                    for sensor in (comparison.valuable, comparison.gangue):
                        await self._sensors[sensor].settled()
                    self._records[comparison] = await record_of(self._sensors, comparison)
                    self._publish()
                    await assayed.wait()

    def _last_assayed(self, connection: Connection, comparison: Comparison) -> Reading:
        valuable, gangue = (
            derived_readings(connection, self._sensors[name].spec)
            for name in (comparison.valuable, comparison.gangue)
        )
        sampled_at = max(valuable.keys() & gangue.keys(), default=None)
        if sampled_at is None:
            return Reading.bad(self._clock(), "No recent sample gives both recoveries")
        first, second = valuable[sampled_at], gangue[sampled_at]
        assert first.value is not None
        assert second.value is not None
        worse = min(first, second, key=lambda reading: reading.quality)
        try:
            value = comparison.index.of(first.value, second.value)
            return Reading(value, sampled_at, worse.quality, worse.reason)
        except ValueError as error:
            return Reading.bad(sampled_at, str(error))

"""Watches every alarm's condition, publishes its tag, and stores what happens to it."""

import asyncio
import contextlib
import logging
import time
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection

from app.core.tags import Reading
from app.parts.alarms import conditions
from app.parts.alarms.conditions import Finding
from app.parts.alarms.definitions import ACTIVE, UNACKNOWLEDGED, Alarm, alarms_of
from app.parts.alarms.latch import Latch, Occurrence
from app.parts.cameras.hub import Cameras
from app.runtime.service import Service
from app.storage import events, notes
from app.storage.database import StorageError
from app.storage.events import Record
from common.quality import Quality
from models.results import Summary

log = logging.getLogger(__name__)

_NOTE = "alarm.v1.{}"
_CHECK_EVERY_S = 0.5
_SUMMARY_EVERY_S = 30.0
# A camera that reports no fault may take this long to start, before it counts as lost.
_STARTING_S = 120.0


class Alarms:
    def __init__(self, service: Service, cameras: Cameras) -> None:
        self._service, self._cameras = service, cameras
        self.alarms = {alarm.name: alarm for alarm in alarms_of(service.plant)}
        self.latches = {}
        for name, alarm in self.alarms.items():
            stored = service.notes.get(_NOTE.format(name))
            latest = Occurrence(**stored) if stored else None
            self.latches[name] = Latch(alarm.delay, alarm.settling, latest)
        self._summaries: dict[str, Summary | None] = {}
        self._started = time.monotonic()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for sensor in self._service.sensors:
                tasks.create_task(self._follow_sensor(sensor))
            while True:
                self.check()
                await asyncio.sleep(_CHECK_EVERY_S)

    def check(self) -> None:
        now, monotonic = self._service.clock(), time.monotonic()
        for name, alarm in self.alarms.items():
            if change := self.latches[name].follow(self._finding(alarm, now), now, monotonic):
                level = logging.WARNING if change == "raised" else logging.INFO
                log.log(level, "Alarm %s: %s", change, alarm.message)
                self._record(alarm, change, now)
        self._publish(now)

    async def acknowledge(self, name: str, who: str) -> None:
        """While the database is down it still counts, and is stored when that is back."""
        now = self._service.clock()
        if self.latches[name].acknowledge(who, now):
            self._record(self.alarms[name], "acknowledged", now, who)
            self._publish(now)
            with contextlib.suppress(StorageError):
                await self._service.archive.flush(timeout=2)

    def _finding(self, alarm: Alarm, now: float) -> Finding:
        service, subject = self._service, alarm.subject
        match alarm.kind:
            case "limit":
                return conditions.limit(
                    service.plant.alarms[alarm.name],
                    service.tags.read(subject),
                    service.tags[subject].unit,
                    self.latches[alarm.name].cause,
                )
            case "lost":
                is_early = time.monotonic() - self._started < _STARTING_S
                return conditions.lost(self._cameras.state(subject), is_early)
            case "bad_picture":
                return conditions.bad_picture(self._cameras.state(subject))
            case "assay_overdue":
                spec, summary = service.sensors[subject].spec, self._summaries.get(subject)
                flag = service.tags.read(spec.running).value if spec.running else None
                is_stopped = flag is not None and flag < 0.5
                if summary and summary.last_sampled_at is None:
                    waited = time.monotonic() - self._started
                    return conditions.first_assay_overdue(waited, spec.assay_overdue, is_stopped)
                return conditions.assay_overdue(summary, now, is_stopped)
            case "worse_than_last_assay":
                return conditions.worse_than_last_assay(self._summaries.get(subject))

    async def _follow_sensor(self, name: str) -> None:
        """A summary takes the engine's time, so it is asked for when the sensor has news."""
        sensor, news, asked = self._service.sensors[name], None, 0.0
        while True:
            publisher = sensor.publisher
            latest = publisher.estimate.reason, publisher.latest_assay, sensor.is_rebuilding
            if latest != news or time.monotonic() - asked > _SUMMARY_EVERY_S:
                news, asked = latest, time.monotonic()
                try:
                    self._summaries[name] = await sensor.ask(lambda engine: engine.summary())
                except Exception:
                    log.exception("%s: the model gives no summary", name)
                    self._summaries[name] = None
            await asyncio.sleep(2 * _CHECK_EVERY_S)

    def _publish(self, now: float) -> None:
        latches, tags = self.latches.values(), self._service.tags
        readings = {
            ACTIVE.name: Reading(sum(bool(latch.cause) for latch in latches), now),
            UNACKNOWLEDGED.name: Reading(sum(each.needs_acknowledging for each in latches), now),
        }
        for name, latch in self.latches.items():
            reason = latch.doubt or (latch.latest.reason if latch.latest and latch.cause else "")
            quality = Quality.UNCERTAIN if latch.doubt else Quality.GOOD
            readings[name] = Reading(bool(latch.cause), now, quality, reason)
        changed = {n: new for n, new in readings.items() if _told(new) != _told(tags.read(n))}
        if changed:
            tags.write(changed)

    def _record(self, alarm: Alarm, change: str, now: float, who: str = Record.who) -> None:
        latest = self.latches[alarm.name].latest
        assert latest is not None
        detail = {"message": alarm.message, "priority": alarm.priority, "reason": latest.reason}
        record = Record(at=now, kind=f"alarm_{change}", subject=alarm.name, who=who, detail=detail)
        self._service.archive.later(_store, record, _NOTE.format(alarm.name), asdict(latest))


def _told(reading: Reading) -> tuple[float | None, Quality, str]:
    return reading.value, reading.quality, reading.reason


def _store(connection: Connection, record: Record, key: str, state: dict[str, Any]) -> None:
    events.add(connection, record)
    notes.keep(connection, key, state)

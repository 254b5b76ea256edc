"""Watches every alarm's condition, publishes its tag, and stores what happens to it."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from app.config.alarms import AlarmConfig
from app.core.alarms import Alarm, Condition, Finding
from app.core.tags import Reading, TagTable
from app.parts.alarms import conditions
from app.parts.alarms.conditions import ACTIVE, UNACKNOWLEDGED
from app.runtime.sensors.group import Sensors
from app.runtime.writer import Writer
from app.storage import events, notes
from app.storage.database import Connection, StorageError
from app.storage.events import StoredEvent
from common.quality import Quality
from models.results import Summary


@dataclass(frozen=True)
class Occurrence:
    """The latest time that an alarm was raised. Its fields are a stored format."""

    raised_at: float
    cause: str
    reason: str
    cleared_at: float | None = None
    acknowledged_at: float | None = None
    acknowledged_by: str | None = None


class Latch:
    """One alarm's life: raised, and then cleared and acknowledged in either order.

    A cause must last for `delay` to raise it, and stay away for `settling` to clear it.
    """

    def __init__(
        self, delay: float, settling: float = 0.0, latest: Occurrence | None = None
    ) -> None:
        self.latest, self.doubt = latest, ""
        self._delay, self._settling = delay, settling
        self.is_checked = False
        self._found: str | None = None
        self._lasted = self._followed = 0.0

    @property
    def cause(self) -> str:
        """Empty unless the alarm is active."""
        return self.latest.cause if self.latest and self.latest.cleared_at is None else ""

    @property
    def needs_acknowledging(self) -> bool:
        return self.latest is not None and self.latest.acknowledged_at is None

    def follow(self, finding: Finding, now: float, monotonic: float) -> str | None:
        """Returns "raised" or "cleared" when that happens. Without a finding, the state holds
        and so does the count of the delay: a value that flickers bad must still raise it."""
        step, self._followed = monotonic - self._followed, monotonic
        self.doubt, self.is_checked = finding.doubt, finding.cause is not None
        if finding.cause is None:
            return None
        self._lasted = self._lasted + step if finding.cause == self._found else 0.0
        self._found = finding.cause
        needed = self._delay if finding.cause else self._settling
        if finding.cause == self.cause or self._lasted < needed:
            return None
        if self.latest and not finding.cause:
            self.latest = replace(self.latest, cleared_at=now)
            return "cleared"
        self.latest = Occurrence(now, finding.cause, finding.reason)
        return "raised"

    def acknowledge(self, who: str, now: float) -> bool:
        """False if there was nothing to acknowledge. The first to do so stays on record."""
        if self.latest is None or not self.needs_acknowledging:
            return False
        self.latest = replace(self.latest, acknowledged_at=now, acknowledged_by=who)
        return True


log = logging.getLogger(__name__)

_NOTE = "alarm.v1.{}"
_CHECK_EVERY_S = 0.5
_SUMMARY_EVERY_S = 30.0


class Alarms:
    """`of_parts` has the conditions of the alarms that other parts define."""

    def __init__(
        self,
        alarms: Sequence[Alarm],
        limits: Mapping[str, AlarmConfig],
        of_parts: Mapping[str, Condition],
        tags: TagTable,
        sensors: Sensors,
        writer: Writer,
        clock: Callable[[], float],
    ) -> None:
        self.alarms, self.limits = {alarm.name: alarm for alarm in alarms}, limits
        self._of_parts, self._tags, self._sensors = of_parts, tags, sensors
        self._writer, self._clock = writer, clock
        self.latches = {}
        for name, alarm in self.alarms.items():
            stored = writer.notes.get(_NOTE.format(name))
            latest = Occurrence(**stored) if stored else None
            self.latches[name] = Latch(alarm.delay, alarm.settling, latest)
        self._summaries: dict[str, Summary | None] = {}
        self._started = time.monotonic()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for sensor in self._sensors:
                tasks.create_task(self._follow_sensor(sensor))
            while True:
                self.check()
                await asyncio.sleep(_CHECK_EVERY_S)

    def check(self) -> None:
        now, monotonic = self._clock(), time.monotonic()
        for name, alarm in self.alarms.items():
            if change := self.latches[name].follow(self._finding(alarm, now), now, monotonic):
                level = logging.WARNING if change == "raised" else logging.INFO
                log.log(level, "Alarm %s: %s", change, alarm.message)
                self._record(alarm, change, now)
        self._publish(now)

    async def acknowledge(self, name: str, who: str) -> None:
        """While the database is down it still counts, and is stored when that is back."""
        now = self._clock()
        if self.latches[name].acknowledge(who, now):
            self._record(self.alarms[name], "acknowledged", now, who)
            self._publish(now)
            with contextlib.suppress(StorageError):
                await self._writer.flush(timeout=2)

    def _finding(self, alarm: Alarm, now: float) -> Finding:
        subject = alarm.subject
        match alarm.kind:
            case "limit":
                return conditions.limit(
                    self.limits[alarm.name],
                    self._tags.read(subject),
                    self._tags[subject].unit,
                    self.latches[alarm.name].cause,
                )
            case "assay_overdue":
                spec, summary = self._sensors[subject].spec, self._summaries.get(subject)
                flag = self._tags.read(spec.running).value if spec.running else None
                is_stopped = flag is not None and flag < 0.5
                if summary and summary.last_sampled_at is None:
                    waited = time.monotonic() - self._started
                    return conditions.first_assay_overdue(waited, spec.assay_overdue, is_stopped)
                return conditions.assay_overdue(summary, now, is_stopped)
            case "worse_than_last_assay":
                return conditions.worse_than_last_assay(self._summaries.get(subject))
        return self._of_parts[alarm.name]()

    async def _follow_sensor(self, name: str) -> None:
        """A summary takes the engine's time, so it is asked for when the sensor has news."""
        sensor, news, asked = self._sensors[name], None, 0.0
        while True:
            latest = sensor.estimate.reason, sensor.latest_assay, sensor.is_rebuilding
            if latest != news or time.monotonic() - asked > _SUMMARY_EVERY_S:
                news, asked = latest, time.monotonic()
                try:
                    self._summaries[name] = await sensor.ask(lambda engine: engine.summary())
                except Exception:
                    log.exception("%s: the model gives no summary", name)
                    self._summaries[name] = None
            await asyncio.sleep(2 * _CHECK_EVERY_S)

    def _publish(self, now: float) -> None:
        latches, tags = self.latches.values(), self._tags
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

    def _record(self, alarm: Alarm, change: str, now: float, who: str = StoredEvent.who) -> None:
        latest = self.latches[alarm.name].latest
        assert latest is not None
        detail = {"message": alarm.message, "priority": alarm.priority, "reason": latest.reason}
        event = StoredEvent(
            at=now, kind=f"alarm_{change}", subject=alarm.name, who=who, detail=detail
        )
        self._writer.later(_store, event, _NOTE.format(alarm.name), asdict(latest))


def _told(reading: Reading) -> tuple[float | None, Quality, str]:
    return reading.value, reading.quality, reading.reason


def _store(connection: Connection, event: StoredEvent, key: str, state: dict[str, Any]) -> None:
    events.add(connection, event)
    notes.keep(connection, key, state)

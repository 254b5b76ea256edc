"""The service without its doors: tags, the grid, the sensors and what they store."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import Connection

from app.config.plant import Plant
from app.core.tags import Reading, TagTable
from app.core.times import iso, spoken
from app.runtime import revisions
from app.runtime.catalogue import HEARTBEAT, SIMULATED, STORING, Catalogue
from app.runtime.derived import latest_value
from app.runtime.fitting import FitPool
from app.runtime.inputs import Inputs
from app.runtime.recorder import Recorder
from app.runtime.sensor import LiveSensor
from app.runtime.timeline import Timeline
from app.runtime.workshop import Workshop
from app.runtime.writer import Archive
from app.storage import assays, events, notes, periods, readings, trends
from app.storage.database import Database, StorageError
from app.storage.events import Record
from app.storage.periods import Block, Shelves
from common.arrays import Floats
from common.quality import Quality
from models.events import Periods
from models.spec import SensorSpec

log = logging.getLogger(__name__)

_TICK_S = 0.25
_REBUILD_REASONS = {
    "amend": "an assay was amended",
    "void": "an assay was voided",
    "exclude": "a span was excluded",
    "include": "an exclusion was lifted",
    "rollback": "a rollback",
    "clock": "the clock went back",
}


class Service:
    """Made inside a running event loop, on a database that is migrated and locked."""

    def __init__(
        self,
        plant: Plant,
        database: Database,
        clock: Callable[[], float] = time.time,
        fits: FitPool | None = None,
    ) -> None:
        self.plant, self.database, self.clock = plant, database, clock
        self.catalogue = Catalogue(plant)
        self.tags = TagTable()
        self.tags.define(*self.catalogue.tags.values())
        self.archive = Archive(database)
        self.period = plant.plant.period
        self._recorder = Recorder(self.tags, self.period, clock)
        self.tags.listen(self._recorder.follow)
        self.inputs = Inputs(plant.inputs, self.tags, self._recorder, clock)

        revisions.record_settings(database, self.catalogue.specs, clock())
        self.shelves = Shelves(database, self.tags, self.period)
        with database.reading() as connection:
            self.notes: dict[str, Any] = notes.recall_all(connection)
            known = events.revisions(connection)
        self._revision = max((record.id for record in known), default=0)
        self.batch = sum(record.kind == "clock" for record in known)
        last_seen = self.notes.get("alive", 0.0)
        self.timeline = Timeline(clock, self.period, last_seen, self._close_periods, self._rewind)

        has_decoders = any(camera.worker is None for camera in plant.cameras.values())
        self._shop = Workshop(
            self.tags, self.timeline, self.archive, fits or FitPool(), has_decoders=has_decoders
        )
        self.sensors = {
            name: LiveSensor(self.catalogue.plan(name), self._shop) for name in plant.sensors
        }
        self._resume()

    async def run(self) -> None:
        """Until cancelled; then stores what is still waiting."""
        archiving = asyncio.create_task(self.archive.run())
        try:
            async with asyncio.TaskGroup() as tasks:
                if self.sensors:
                    self._shop.fits.warm_up()
                for sensor in self.sensors.values():
                    tasks.create_task(sensor.run())
                tasks.create_task(self._keep_time())
                tasks.create_task(self._note_life())
                tasks.create_task(self._follow_database())
                await self._watch_quality(archiving)
        finally:
            with contextlib.suppress(StorageError):
                await self.archive.flush(timeout=5)
            archiving.cancel()
            self._shop.close()

    def users_of(self, tags: Collection[str]) -> list[LiveSensor]:
        """The sensors that learn from assays of any of these tags."""
        return [each for each in self.sensors.values() if not each.spec.assay_tags.isdisjoint(tags)]

    def remember(self, key: str, value: Any) -> None:
        """Keep JSON data across restarts; it comes back in `notes`."""
        self.notes[key] = value
        self.archive.later(notes.keep, key, value)

    def tell_periods(self, at: float, blocks: Sequence[Block]) -> None:
        """Give the sensors their columns of these means. Call inside the moment."""
        by_layout = {layout.id: (layout, means) for layout, means in blocks}
        for sensor in self.sensors.values():
            parts = [
                periods.select_tags(*by_layout[layout_id], sensor.columns, None)
                for layout_id in self.shelves.holding(sensor.columns) & by_layout.keys()
            ]
            if parts:
                means = periods.merge(parts, len(sensor.columns))
                sensor.tell(Periods(at, means.ends, means.numbers))

    async def notice_revisions(self) -> None:
        """Rebuild the sensors whose past has been corrected, here or by `gradecast import`."""
        found = await self.database.read(events.revisions, None, self._revision)
        found = [record for record in found if record.id > self._revision]
        for record in found:
            self._revision = record.id
            subject = record.subject
            for sensor in self.users_of([subject]) if subject else self.sensors.values():
                sensor.rebuild(_rebuilding(record.kind))
        if found:
            await self.show_latest_assays(self.plant.assayed)

    async def show_latest_assays(self, tags: Collection[str]) -> None:
        self._show_assays(
            await self.database.read(_latest_assays, tags, self.catalogue.specs.values())
        )

    def _show_assays(self, latest: dict[str, Reading | None]) -> None:
        for tag, reading in latest.items():
            if tag in self.sensors:
                self.sensors[tag].publisher.latest_assay = reading
                self.sensors[tag].publisher.write()
            else:
                self.tags.write({tag: reading or Reading.bad(self.clock(), "No assay yet")})

    def _resume(self) -> None:
        now, opened = self.clock(), self.timeline.closed_to
        for name, sensor in self.sensors.items():
            sensor.publisher.resume_ramp(self.notes.get(f"ramp.{name}", ()))
        with self.database.reading() as connection:
            self._show_assays(
                _latest_assays(connection, self.plant.assayed, self.catalogue.specs.values())
            )
            for name, config in self.plant.inputs.items():
                posted = readings.between(connection, name, opened - config.stale_after, now)
                self.inputs.take([(name, reading) for reading in posted])
        self.tags.write({SIMULATED.name: Reading(self.plant.plant.simulated, now)})

    def _close_periods(self, ends: Floats, seen_until: float) -> None:
        self.inputs.expire()
        blocks = self.shelves.arrange(self._recorder.close(ends, seen_until))
        self.archive.later(periods.add, blocks, self.batch)
        self.tell_periods(float(ends[-1]), blocks)

    async def _rewind(self, now: float, latest: float) -> None:
        log.warning("The clock went back by %s, to %s", spoken(latest - now), iso(now))
        self._recorder.restart(now, latest)
        record = Record(at=now, kind="clock", revises_from=now, detail={"from": latest})
        self.batch += 1
        self.archive.later(_set_back, record)
        for sensor in self.sensors.values():
            sensor.rebuild(_rebuilding("clock"))

    async def _keep_time(self) -> None:
        while True:
            async with self.timeline.moment() as now:
                pass
            await asyncio.sleep(min(_TICK_S, max(self.timeline.closed_to + self.period - now, 0.0)))

    async def _note_life(self) -> None:
        """The note that the service is alive also shows whether the database takes writes."""
        while True:
            await asyncio.sleep(1.0)
            if not self.archive.backlog and abs(self.clock() - self.notes.get("alive", 0.0)) >= 2:
                self.remember("alive", self.clock())

    async def _follow_database(self) -> None:
        while True:
            await asyncio.sleep(1.0)
            with contextlib.suppress(StorageError):
                await self.notice_revisions()

    async def _watch_quality(self, archiving: asyncio.Task[None]) -> None:
        beats, beaten = 0, 0.0
        while not archiving.done():
            self.inputs.expire()
            for sensor in self.sensors.values():
                sensor.tick()
            if time.monotonic() - beaten > 1 - _TICK_S / 2 and self.timeline.is_moving:
                beats, beaten, now = (beats + 1) % 32768, time.monotonic(), self.clock()
                storing = Reading(not self.archive.problem, now, reason=self.archive.problem)
                self.tags.write({HEARTBEAT.name: Reading(beats, now), STORING.name: storing})
                for sensor in self.sensors.values():
                    if sensor.publisher.is_ramping:
                        sensor.publisher.write()
            await asyncio.sleep(_TICK_S)
        archiving.result()


def _rebuilding(kind: str) -> str:
    """Why the model in service is in doubt until it is rebuilt, if it is."""
    cause = _REBUILD_REASONS.get(kind)
    return f"The model is being rebuilt after {cause}" if cause else ""


def _set_back(connection: Connection, record: Record) -> None:
    assays.pull_back(connection, record.at)
    trends.reopen(connection, record.at)
    events.add(connection, record)
    notes.keep(connection, "alive", record.at)


def _latest_assays(
    connection: Connection, tags: Collection[str], specs: Collection[SensorSpec]
) -> dict[str, Reading | None]:
    latest: dict[str, Reading | None] = dict.fromkeys(tags)
    for tag in tags:
        for assay in assays.find(
            connection, assays.Search(tags=[tag], standing_only=True), limit=1
        ):
            reason = f"Reported as {assay.qualifier}{assay.value:g}" if assay.qualifier else ""
            quality = Quality.UNCERTAIN if assay.qualifier else Quality.GOOD
            latest[tag] = Reading(assay.value, assay.sampled_at, quality, reason)
    for spec in specs:
        if spec.derived and not spec.assay_tags.isdisjoint(tags):
            latest[spec.tag] = latest_value(connection, spec)
    return latest

"""Background work on the database: hourly extremes, retention, and the lock."""

import asyncio
import contextlib

from sqlalchemy import Connection

from app.core.errors import InputError
from app.runtime import revisions
from app.runtime.service import Service
from app.storage import periods, readings, trends
from app.storage.database import StorageError
from app.storage.lock import DataLock
from app.storage.periods import Layout
from app.storage.schema import periods as periods_table

_EVERY_S = 600.0
_DAY = 86400.0
# Readings that came on time are kept only so that a late one can be averaged with them.
READINGS_KEPT_S = _DAY
LOCK_EVERY_S = 2.0
LOCK_PATIENCE = 10  # tries


async def hold_lock(lock: DataLock) -> None:
    """Raises InputError if another service took the database while it was away."""
    refusals = 0
    while True:
        await asyncio.sleep(LOCK_EVERY_S)
        try:
            await asyncio.to_thread(lock.renew)
            refusals = 0
        except StorageError:
            continue
        except InputError:
            # After a network cut, our own lost session holds it until the server notices.
            refusals += 1
            if refusals > LOCK_PATIENCE:
                raise


async def tidy_regularly(service: Service) -> None:
    while True:
        with contextlib.suppress(StorageError):
            await tidy(service)
        await asyncio.sleep(_EVERY_S)


async def tidy(service: Service) -> None:
    """In small transactions, so that an assay never waits long behind it."""
    write, now = service.database.write, service.timeline.closed_to
    await service.archive.flush()
    retention = service.plant.database.retention
    for layout in await service.database.read(periods.layouts_of):
        while await write(trends.summarise_next, layout, now):
            pass
        if retention and (
            cutoff := await service.database.read(_cutoff, service, layout, retention)
        ):
            while await write(_prune_a_day, layout, cutoff):
                pass
    for name, config in service.plant.inputs.items():
        recent = now - READINGS_KEPT_S - config.stale_after - service.period
        await write(readings.prune, name, recent - 30 * _DAY, recent, late_too=False)
        if retention:
            await write(_prune_readings, name)


def _cutoff(
    connection: Connection, service: Service, layout: Layout, retention: float
) -> float | None:
    """Age is counted in time that the service recorded, and not by the clock: a clock that
    jumps ahead must not wipe the history."""
    series = periods.layouts_of(connection, [layout.series])
    cutoff = trends.start_of_latest_hours(connection, series, int(retention // trends.HOUR))
    for spec in service.catalogue.specs.values():
        if cutoff and not set(spec.columns).isdisjoint(layout.tags):
            # What a model learns from is never removed, however short the retention.
            cutoff = min(cutoff, revisions.learns_from(connection, spec, service.clock()))
    return cutoff


def _prune_a_day(connection: Connection, layout: Layout, cutoff: float) -> bool:
    oldest = periods.first_end_after(connection, periods_table, [layout], 0.0)
    if oldest is None or oldest > cutoff:
        return False
    periods.prune(connection, layout, min(cutoff, oldest // _DAY * _DAY + _DAY))
    return True


def _prune_readings(connection: Connection, name: str) -> None:
    series = periods.layouts_of(connection, [periods.INPUTS])
    if oldest := periods.first_end_after(connection, periods_table, series, 0.0):
        readings.prune(connection, name, 0.0, oldest - _DAY, late_too=True)

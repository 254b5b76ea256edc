"""Process values posted over REST."""

import numpy as np
from sqlalchemy import Connection

from app.core.errors import InputError, nearest
from app.core.periods import Means
from app.core.times import iso
from app.runtime.acceptance import CLOCK_SLACK_S
from app.runtime.inputs import Posted, late_means
from app.runtime.service import Service
from app.runtime.upkeep import READINGS_KEPT_S
from app.storage import periods, readings, trends
from app.storage.database import StorageError
from app.storage.periods import Block

MOST_LATE_PERIODS = 500_000


async def post_readings(service: Service, posted: Posted) -> Posted:
    """Store them all or none. Returns them with the quality that each was given."""
    _check(service, posted)
    judged = [(name, service.inputs.judged(name, reading)) for name, reading in posted]
    try:
        await service.archive.ready()
        async with service.timeline.moment() as now:
            late = await service.archive.now(_store, service, judged, now)
            service.inputs.take(judged)
            service.tell_periods(now, late)
    except StorageError:
        # They are the truth about the plant all the same, and older values must not stand for it.
        service.inputs.take(judged)
        # The commit may have gone through although its answer was lost.
        changed = {name for name, reading in judged if reading.time < service.timeline.closed_to}
        for sensor in service.sensors.values():
            if not changed.isdisjoint(sensor.spec.columns):
                sensor.rebuild()
        raise
    return judged


def _check(service: Service, posted: Posted) -> None:
    inputs, now = service.plant.inputs, service.clock()
    for index, (name, reading) in enumerate(posted):
        if name in service.plant.assayed:
            raise InputError(f"{index}.tag: {name} takes assays: post them to /assays")
        if name not in inputs:
            raise InputError(f"{index}.tag: there is no input {name!r}{nearest(name, inputs)}")
        if inputs[name].server:
            raise InputError(f"{index}.tag: {name} is read from the DCS, and cannot be posted too")
        if reading.time > now + CLOCK_SLACK_S:
            raise InputError(f"{index}.time: {iso(reading.time)} is in the future")


def _store(connection: Connection, service: Service, posted: Posted, now: float) -> list[Block]:
    closed_to = service.timeline.closed_to
    readings.add(connection, posted, now, closed_to)
    late = late_means(
        connection, service.plant.inputs, posted, service.period, closed_to, MOST_LATE_PERIODS
    )
    kept = {name: _spare_settled(connection, service, name, means) for name, means in late.items()}
    blocks = service.shelves.arrange(([n], means) for n, means in kept.items() if len(means.ends))
    periods.add(connection, blocks, service.batch, arrived_at=now)
    for layout, means in blocks:
        trends.summarise_again(connection, layout, means.ends)
    return blocks


def _spare_settled(connection: Connection, service: Service, name: str, means: Means) -> Means:
    """Once the readings behind a mean are gone, a late one can fill a gap but not redo it."""
    span = (means.ends[0] - service.period, service.timeline.closed_to - READINGS_KEPT_S)
    span = (span[0], min(span[1], means.ends[-1]))
    stored = periods.read(connection, [service.tags[name]], service.period, span, known_at=0.0)
    return means.rows(~np.isin(means.ends, stored.ends[~np.isnan(stored.numbers[:, 0])]))

"""Posted process values, as they came. Their means are stored with the periods."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from app.core.tags import Reading
from app.storage.database import upsert
from app.storage.schema import readings
from common.quality import Quality

# Readings that came on time are kept this long, only so that a late one can be averaged with them.
KEPT_S = 86400.0


def add(
    connection: Connection, posted: Iterable[tuple[str, Reading]], now: float, closed_to: float
) -> None:
    rows = {
        (tag, reading.time): {
            "tag": tag,
            "time": reading.time,
            "value": reading.value,
            "quality": int(reading.quality),
            "arrived_at": now,
            "late": reading.time < closed_to,
        }
        for tag, reading in posted
    }
    upsert(connection, readings, list(rows.values()))


def between(connection: Connection, tag: str, start: float, end: float) -> list[Reading]:
    query = select(readings.c.value, readings.c.time, readings.c.quality).where(
        readings.c.tag == tag, readings.c.time.between(start, end)
    )
    rows = connection.execute(query.order_by(readings.c.time))
    return [Reading(value, time, Quality(quality)) for value, time, quality in rows]


def prune(connection: Connection, tag: str, start: float, before: float, *, late_too: bool) -> None:
    old = readings.delete().where(
        readings.c.tag == tag, readings.c.time >= start, readings.c.time < before
    )
    connection.execute(old if late_too else old.where(readings.c.late.is_(False)))

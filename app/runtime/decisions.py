"""An engineer's decisions about a model: freeze, roll back, exclude a span."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from app.core.errors import InputError, NotFoundError
from app.runtime import revisions
from app.runtime.lab import ANSWER_WITHIN_S
from app.runtime.service import Service
from app.storage import assays, events
from app.storage.database import StorageError
from app.storage.events import Record


async def freeze(service: Service, sensor: str, frozen: bool, who: str, why: str) -> Record:
    return await _decide(service, "freeze" if frozen else "unfreeze", sensor, who, {"reason": why})


async def roll_back(service: Service, sensor: str, to: float, who: str, why: str) -> Record:
    """Return to the members and weights of an earlier time, and stay frozen there."""
    if to > service.clock():
        raise InputError("to: a model cannot be rolled back to the future")
    spec = service.sensors[sensor].spec
    earlier = assays.Search(tags=[revisions.lead_tag(spec)], end=to, standing_only=True)
    if not await service.database.read(assays.find, earlier, 1):
        raise InputError(f"to: {sensor} had no assay by then, so there was no model to return to")
    return await _decide(service, "rollback", sensor, who, {"to": to, "reason": why}, to)


async def exclude(
    service: Service, sensor: str, span: tuple[float, float], who: str, why: str
) -> Record:
    start, end = span
    if start >= end:
        raise InputError("from: the span must start before it ends")
    detail = {"start": start, "end": end, "reason": why}
    return await _decide(service, "exclude", sensor, who, detail, start)


async def include(service: Service, sensor: str, exclusion: int, who: str) -> Record:
    if exclusion not in {record.id for record in await exclusions(service, sensor)}:
        raise NotFoundError(f"{sensor} has no exclusion {exclusion}")
    return await _decide(service, "include", sensor, who, {"exclusion": exclusion}, 0.0)


async def exclusions(service: Service, sensor: str) -> list[Record]:
    known = await service.database.read(events.revisions, [sensor])
    return revisions.standing_exclusions(known, sensor)


async def _decide(
    service: Service,
    kind: str,
    sensor: str,
    who: str,
    detail: Mapping[str, Any],
    since: float = float("inf"),
) -> Record:
    await service.archive.ready()
    async with service.timeline.moment() as now:
        revises_from = max(min(since, now), 0.0)
        record = Record(
            at=now, kind=kind, subject=sensor, who=who, revises_from=revises_from, detail=detail
        )
        record = replace(record, id=await service.archive.now(events.add, record))
    with contextlib.suppress(StorageError, TimeoutError):
        await service.notice_revisions()
        async with asyncio.timeout(ANSWER_WITHIN_S):
            await service.sensors[sensor].settled()
    return record

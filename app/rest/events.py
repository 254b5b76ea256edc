"""Who did what, and when."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from app.core.times import iso
from app.rest.context import Parts
from app.rest.fields import Instant, Text
from app.storage import events
from app.storage.events import Record

router = APIRouter(tags=["Events"])

_TIME_KEYS = ("from", "to", "start", "end", "sampled_from")


class EventOut(BaseModel):
    id: int
    at: Instant
    kind: str
    subject: str | None
    who: str
    detail: dict[str, Any]


class EventPage(BaseModel):
    items: list[EventOut]
    next_before: int | None


def with_iso_times(data: Any, key: str = "") -> Any:
    """Plain data, with the seconds under keys such as `sampled_at` spelled out."""
    if isinstance(data, dict):
        by_input = key in ("importance", "spikes", "unused_inputs")
        return data if by_input else {k: with_iso_times(value, k) for k, value in data.items()}
    if isinstance(data, list | tuple):
        return [with_iso_times(item) for item in data]
    if isinstance(data, float) and (key.endswith("_at") or key in _TIME_KEYS):
        return iso(data) if math.isfinite(data) else None
    return data


def event_out(record: Record) -> EventOut:
    return EventOut(**vars(record) | {"detail": with_iso_times(dict(record.detail))})


@router.get("/events")
async def list_events(
    parts: Parts,
    kind: Annotated[list[Text], Query(default_factory=list, max_length=50)],
    subject: Annotated[Text | None, Query(description="A sensor, tag or alarm")] = None,
    before: Annotated[int | None, Query(ge=1, lt=2**63, description="An event's id")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> EventPage:
    """Newest first. Refits are listed only with `kind=refit`."""
    found = await parts.service.database.read(events.page, subject, kind, before, limit)
    following = found[-1].id if len(found) == limit else None
    return EventPage(items=list(map(event_out, found)), next_before=following)

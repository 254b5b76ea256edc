"""Who did what, and when."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from app.rest.context import DatabaseDep
from app.rest.fields import Instant, Text, iso_times
from app.storage import events
from app.storage.events import StoredEvent

router = APIRouter(tags=["Events"])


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


def event_out(event: StoredEvent) -> EventOut:
    times = events.TIMES_IN_DETAIL.get(event.kind, ())
    detail = {
        key: iso_times(value, *times) if isinstance(value, dict) else value
        for key, value in iso_times(event.detail, *times).items()
    }
    return EventOut(**vars(event) | {"detail": detail})


@router.get("/events")
async def list_events(
    database: DatabaseDep,
    kind: Annotated[list[Text], Query(default_factory=list, max_length=50)],
    subject: Annotated[Text | None, Query(description="A sensor, tag or alarm")] = None,
    before: Annotated[int | None, Query(ge=1, lt=2**63, description="An event's id")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> EventPage:
    """Newest first. Refits are listed only with `kind=refit`."""
    found = await database.read(events.page, subject, kind, before, limit)
    following = found[-1].id if len(found) == limit else None
    return EventPage(items=list(map(event_out, found)), next_before=following)

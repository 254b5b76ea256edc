"""Who did what, and when; and among those events the changes, which people can also record."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from app.core.errors import InputError
from app.rest.context import DatabaseDep, LabStaff, PlantDep, given
from app.rest.fields import (
    Body,
    From,
    Instant,
    RowId,
    Text,
    TimeText,
    To,
    iso_times,
    read_span,
    read_time,
)
from app.runtime.changes import Changes
from app.storage import events
from app.storage.changes import Source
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


changes_router = APIRouter(prefix="/changes", tags=["Changes"])

ChangesDep = Annotated[Changes, given(Changes)]


class ChangeIn(Body):
    tags: list[Text] = Field(
        default_factory=list,
        max_length=1000,
        description="Tags and camera ids. Without any, the whole plant",
    )
    reason: Text = Field(description="Shown with each sensor that it makes uncertain")
    at: TimeText | None = Field(None, description="When it happened, if not just now")


class ChangeOut(BaseModel):
    id: int
    at: Instant = Field(description="When it happened")
    recorded_at: Instant
    tags: list[str] = Field(description="Empty for the whole plant")
    reason: str
    who: str
    source: Source


class ChangeList(BaseModel):
    items: list[ChangeOut]


def _change_out(event: StoredEvent) -> ChangeOut:
    return ChangeOut(
        id=event.id,
        at=event.detail["since"],
        recorded_at=event.at,
        tags=event.detail["tags"],
        reason=event.detail["reason"],
        who=event.who,
        source=event.detail["source"],
    )


@changes_router.post("", status_code=201)
async def record_change(
    plant: PlantDep, changes: ChangesDep, caller: LabStaff, change: ChangeIn
) -> ChangeOut:
    """Sensors that rest on these tags are uncertain until later assays bear them out."""
    if not change.reason:
        raise InputError("reason: say what changed")
    since = None if change.at is None else read_time("at", change.at, plant.plant)
    return _change_out(await changes.record(change.tags, change.reason, since, caller.name))


@changes_router.get("")
async def list_changes(
    plant: PlantDep,
    changes: ChangesDep,
    tag: Annotated[
        Text | None, Query(description="A tag or camera; a sensor, with all that it rests on")
    ] = None,
    start: From = None,
    to: To = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> ChangeList:
    """Newest first, by when they happened. Withdrawn changes are left out."""
    found = await changes.find(tag, *read_span(start, to, plant.plant))
    return ChangeList(items=list(map(_change_out, found[:limit])))


@changes_router.delete("/{change}")
async def withdraw_change(changes: ChangesDep, caller: LabStaff, change: RowId) -> EventOut:
    """Takes back a change that a person recorded in error."""
    return event_out(await changes.withdraw(change, caller.name))


router.include_router(changes_router)

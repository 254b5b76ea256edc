"""Changes of the plant, its instruments or its settings, after which sensors must prove
themselves again."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from app.core.errors import InputError
from app.rest.context import LabStaff, PlantDep, given
from app.rest.events import EventOut, event_out
from app.rest.fields import Body, From, Instant, RowId, Text, TimeText, To, read_span, read_time
from app.runtime.changes import Changes
from app.storage.changes import Source
from app.storage.events import StoredEvent

router = APIRouter(prefix="/changes", tags=["Changes"])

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


@router.post("", status_code=201)
async def record_change(
    plant: PlantDep, changes: ChangesDep, caller: LabStaff, change: ChangeIn
) -> ChangeOut:
    """Sensors that rest on these tags are uncertain until later assays bear them out."""
    if not change.reason:
        raise InputError("reason: say what changed")
    since = None if change.at is None else read_time("at", change.at, plant.plant)
    return _change_out(await changes.record(change.tags, change.reason, since, caller.name))


@router.get("")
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


@router.delete("/{change}")
async def withdraw_change(changes: ChangesDep, caller: LabStaff, change: RowId) -> EventOut:
    """Takes back a change that a person recorded in error."""
    return event_out(await changes.withdraw(change, caller.name))

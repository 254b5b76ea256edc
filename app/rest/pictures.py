"""Stored pictures over REST."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field

from app.core.errors import NotFoundError
from app.rest.context import Parts
from app.rest.fields import Instant, TimeText, read_time, require

router = APIRouter(prefix="/cameras/{camera}/pictures", tags=["Cameras"])


class StoredPicture(BaseModel):
    taken_at: Instant
    path: str = Field(description="Of its JPEG, under /api/v1")


class Found(BaseModel):
    items: list[StoredPicture]


@router.get("")
async def find_picture(
    parts: Parts,
    camera: str,
    at: Annotated[TimeText, Query()],
    within_s: Annotated[
        float, Query(ge=0, le=1e9, description="Ten times `pictures.every`, unless this is more")
    ] = 0,
) -> Found:
    """The stored picture nearest to a time, such as an assay's `sampled_at`, if one is near."""
    require("camera", camera, parts.service.plant.cameras)
    moment, keeper = read_time("at", at, parts.service.plant.plant), parts.pictures
    seconds = keeper.store.nearest(camera, moment, max(within_s, keeper.near_s))
    if seconds is None:
        return Found(items=[])
    return Found(
        items=[StoredPicture(taken_at=seconds, path=f"/cameras/{camera}/pictures/{seconds}")]
    )


@router.get("/{seconds}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
async def read_stored_picture(
    parts: Parts, camera: str, seconds: Annotated[int, Path(ge=0, lt=10**11)]
) -> Response:
    require("camera", camera, parts.service.plant.cameras)
    jpeg = await asyncio.to_thread(parts.pictures.store.read, camera, seconds)
    if jpeg is None:
        raise NotFoundError(f"no picture of {camera} is kept for that time")
    return Response(jpeg, media_type="image/jpeg")

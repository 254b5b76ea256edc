"""Cameras: their health, and what they see."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from app.core.errors import NotFoundError
from app.rest.context import Context, Parts
from app.rest.fields import require
from camera.measurement import HISTOGRAM_EDGES

router = APIRouter(prefix="/cameras", tags=["Cameras"])


def _state(parts: Context, name: str) -> dict[str, Any]:
    state, config = parts.cameras.state(name), parts.service.plant.cameras[name]
    return {
        "id": name,
        **asdict(state),
        "health": state.health.word,
        "quality": state.health.word,
        "histogram_edges": [float(edge) for edge in HISTOGRAM_EDGES],
        "roi": config.roi,
        "mm_per_pixel": config.mm_per_pixel,
        "lip_direction": config.lip_direction,
    }


@router.get("")
async def list_cameras(parts: Parts) -> list[dict[str, Any]]:
    return [_state(parts, name) for name in parts.service.plant.cameras]


@router.get("/{camera}")
async def read_camera(parts: Parts, camera: str) -> dict[str, Any]:
    """Health, frame rate, and the bubble size distribution in pixels."""
    require("camera", camera, parts.service.plant.cameras)
    return _state(parts, camera)


@router.get(
    "/{camera}/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
async def read_picture(
    parts: Parts,
    camera: str,
    overlay: Annotated[bool, Query(description="With outlines and the velocity arrow")] = False,
    width: Annotated[int, Query(ge=16, le=8192)] = 960,
) -> Response:
    """The frame last measured."""
    require("camera", camera, parts.service.plant.cameras)
    jpeg = await parts.cameras.picture(camera, overlay=overlay, width=width)
    if jpeg is None:
        raise NotFoundError(f"{camera} has no fresh picture: {parts.cameras.state(camera).reason}")
    return Response(jpeg, media_type="image/jpeg")

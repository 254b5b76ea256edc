"""Sensors: their state, and an engineer's decisions about them."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from app.rest.context import Engineer, Parts
from app.rest.events import EventOut, event_out, with_iso_times
from app.rest.fields import Body, Remark, RowId, TimeText, read_time, require
from app.rest.tags import TagReading, tag_reading
from app.runtime import decisions
from app.runtime.service import Service
from app.storage.database import StorageError
from models.results import Summary

router = APIRouter(prefix="/sensors", tags=["Sensors"])


class Decision(Body):
    reason: Remark = Field("", description="Why, for the record")


class Rollback(Decision):
    to: TimeText


class Span(Decision):
    start: TimeText = Field(alias="from")
    to: TimeText


def _overview(service: Service, name: str) -> dict[str, Any]:
    config, sensor = service.plant.sensors[name], service.sensors[name]
    published = TagReading(**tag_reading(service, name)).model_dump(mode="json")
    companions = ("lower", "upper", "estimate", "correction", "live_share", "last_assay")
    return {
        "id": name,
        **published,
        **{key: service.tags.read(f"{name}.{key}").value for key in companions},
        "range": config.range,
        "model": sensor.spec.model,
        "cameras": config.cameras,
        "inputs": [*sensor.spec.columns, *sensor.spec.lab_inputs],
        "weights": sensor.publisher.estimate.weights,
        "fitting": sensor.refits.is_slow,
        "rebuilding": sensor.is_rebuilding,
        "simulated": service.plant.plant.simulated,
    }


@router.get("")
async def list_sensors(parts: Parts) -> list[dict[str, Any]]:
    return [_overview(parts.service, name) for name in parts.service.sensors]


@router.get("/{sensor}")
async def read_sensor(parts: Parts, sensor: str) -> dict[str, Any]:
    """The published value, the members with their weights, and accuracy beside the last assay."""
    service = parts.service
    require("sensor", sensor, service.sensors)
    live = service.sensors[sensor]
    summary = await live.ask(lambda engine: asdict(engine.summary()))
    summary = summary or asdict(Summary(live.spec.model, live.spec.preset.weights))
    for member in summary["members"]:
        member["value"] = live.publisher.estimate.members.get(member["name"])
    try:
        exclusions = [event_out(record) for record in await decisions.exclusions(service, sensor)]
    except StorageError:
        exclusions = None
    return {**with_iso_times(summary), **_overview(service, sensor), "exclusions": exclusions}


@router.get("/{sensor}/contributions")
async def read_contributions(
    parts: Parts, sensor: str, minutes: Annotated[float, Query(gt=0, le=1440)] = 60
) -> dict[str, float]:
    """How far each input has moved the estimate lately, largest first."""
    require("sensor", sensor, parts.service.sensors)
    live, now = parts.service.sensors[sensor], parts.service.clock()
    return await live.ask(lambda engine: engine.contributions(now, now - 60 * minutes)) or {}


@router.post("/{sensor}/freeze")
async def freeze(
    parts: Parts, caller: Engineer, sensor: str, why: Decision | None = None
) -> EventOut:
    """Members and weights stop learning. The correction still follows the lab."""
    return await _set_frozen(parts.service, sensor, True, caller.name, why)


@router.post("/{sensor}/unfreeze")
async def unfreeze(
    parts: Parts, caller: Engineer, sensor: str, why: Decision | None = None
) -> EventOut:
    return await _set_frozen(parts.service, sensor, False, caller.name, why)


async def _set_frozen(
    service: Service, sensor: str, frozen: bool, who: str, why: Decision | None
) -> EventOut:
    require("sensor", sensor, service.sensors)
    return event_out(
        await decisions.freeze(service, sensor, frozen, who, why.reason if why else "")
    )


@router.post("/{sensor}/rollback")
async def roll_back(parts: Parts, caller: Engineer, sensor: str, rollback: Rollback) -> EventOut:
    """Return to the members and weights of an earlier time. The sensor then stays frozen."""
    service = parts.service
    require("sensor", sensor, service.sensors)
    to = read_time("to", rollback.to, service.plant.plant)
    return event_out(await decisions.roll_back(service, sensor, to, caller.name, rollback.reason))


@router.post("/{sensor}/exclusions", status_code=201)
async def exclude(parts: Parts, caller: Engineer, sensor: str, span: Span) -> EventOut:
    """Assays sampled in the span teach the model nothing."""
    service = parts.service
    require("sensor", sensor, service.sensors)
    start = read_time("from", span.start, service.plant.plant)
    end = read_time("to", span.to, service.plant.plant)
    return event_out(
        await decisions.exclude(service, sensor, (start, end), caller.name, span.reason)
    )


@router.delete("/{sensor}/exclusions/{exclusion}")
async def include(parts: Parts, caller: Engineer, sensor: str, exclusion: RowId) -> EventOut:
    require("sensor", sensor, parts.service.sensors)
    return event_out(await decisions.include(parts.service, sensor, exclusion, caller.name))

"""Separators: their predicted indices, and how those have done."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter

from app.parts.separators.live import record_of
from app.parts.separators.tags import comparisons
from app.rest.context import Parts
from app.rest.events import with_iso_times
from app.rest.fields import require
from app.rest.tags import TagReading, tag_reading
from app.runtime.service import Service

router = APIRouter(prefix="/separators", tags=["Separators"])


def _overview(service: Service, name: str) -> dict[str, Any]:
    overview: dict[str, Any] = {"id": name, "simulated": service.plant.plant.simulated}
    for key, comparison in comparisons(name, service.plant.separators[name]).items():
        tag = comparison.tag.name
        ends = ("lower", "upper", "last_assay")
        overview[key] = {
            **TagReading(**tag_reading(service, tag)).model_dump(mode="json"),
            **{end: service.tags.read(f"{tag}_{end}").value for end in ends},
            "valuable": comparison.valuable,
            "gangue": comparison.gangue,
        }
    return overview


@router.get("")
async def list_separators(parts: Parts) -> list[dict[str, Any]]:
    return [_overview(parts.service, name) for name in parts.service.plant.separators]


@router.get("/{separator}")
async def read_separator(parts: Parts, separator: str) -> dict[str, Any]:
    """Separation efficiency and selectivity index, with accuracy beside the last assay."""
    service = parts.service
    require("separator", separator, service.plant.separators)
    overview = _overview(service, separator)
    for key, comparison in comparisons(separator, service.plant.separators[separator]).items():
        record = await record_of(service, comparison)
        overview[key] |= with_iso_times(asdict(record))
        overview[key]["worse_than_last_assay"] = record.worse_than_last_assay
    return overview

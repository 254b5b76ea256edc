"""What the lab's latest samples give for a derived target."""

from sqlalchemy import Connection

from app.core.tags import Reading
from app.runtime.replay import assay_event
from app.storage import assays
from models.events import Assay
from models.learning.derived import Deriver
from models.spec import SensorSpec

_SEARCHED = 50  # assays of each tag


def recent_values(connection: Connection, spec: SensorSpec) -> dict[float, float]:
    """By sampling time. A result posted to the sensor's own tag counts too."""
    assert spec.derived
    found = [
        assay
        for tag in (spec.tag, *spec.derived.sources)
        for assay in assays.find(
            connection, assays.Search(tags=[tag], standing_only=True), _SEARCHED
        )
    ]
    deriver, values = Deriver(), {}
    for stored in sorted(found, key=lambda assay: (assay.received_at, assay.id)):
        event = assay_event(stored)
        result = event if event.tag == spec.tag else deriver.add(spec, event)
        if isinstance(result, Assay) and result.qualifier is None:
            values[result.sampled_at] = result.value
    return values


def latest_value(connection: Connection, spec: SensorSpec) -> Reading | None:
    values = recent_values(connection, spec)
    return Reading(values[max(values)], max(values)) if values else None

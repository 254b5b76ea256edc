"""/health and /metrics. They need no token, so they hold no plant values."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from app.parts.cameras.hub import Cameras
from app.rest.context import PlantDep, SensorsDep, TagsDep, TimelineDep, given
from app.runtime.writer import Writer
from common.quality import Quality

router = APIRouter(tags=["Monitoring"])

_PROCESS = ProcessCollector(registry=None)


@dataclass(frozen=True)
class OpcUaClients:
    count: Callable[[], int]


WriterDep = Annotated[Writer, given(Writer)]


@router.get("/health")
async def health(plant: PlantDep, writer: WriterDep, timeline: TimelineDep) -> Response:
    """200 while the service works, even with a camera down; `degraded` while the database is.

    503 if its periods no longer close.
    """
    storing, working = not writer.problem, timeline.is_moving
    status = "stalled" if not working else "ok" if storing else "degraded"
    answer = {"status": status, "database": storing, "simulated": plant.plant.simulated}
    return JSONResponse(answer, 200 if working else 503)


def _labelled(
    family: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: dict[str, float],
) -> Metric:
    metric = family(f"gradecast_{name}", meaning, labels=[label])
    for key, value in values.items():
        metric.add_metric([key], value)
    return metric


@dataclass(frozen=True, eq=False)
class _Metrics(Collector):
    """FastAPI fills the fields."""

    plant: PlantDep
    tags: TagsDep
    timeline: TimelineDep
    writer: WriterDep
    sensors: SensorsDep
    cameras: Annotated[Cameras, given(Cameras)]
    opcua: Annotated[OpcUaClients, given(OpcUaClients)]

    def collect(self) -> Iterator[Metric]:
        gauge, counter = GaugeMetricFamily, CounterMetricFamily
        yield from _PROCESS.collect()
        for name, meaning, value in (
            ("database_up", "1 while the database takes writes", not self.writer.problem),
            ("writes_waiting", "Writes held in memory", self.writer.backlog),
            ("last_period_seconds", "End of the last closed period", self.timeline.closed_to),
            ("opcua_clients", "Connected OPC UA clients", self.opcua.count()),
        ):
            yield gauge(f"gradecast_{name}", meaning, value)

        counts = Counter(self.tags.read(tag.name).quality for tag in self.tags)
        by_quality = {quality.word: float(counts[quality]) for quality in Quality}
        yield _labelled(gauge, "tags", "Tags of each quality", "quality", by_quality)

        qualities = {name: float(self.tags.read(name).quality) for name in self.sensors}
        yield _labelled(gauge, "sensor_quality", "0 bad, 1 uncertain, 2 good", "sensor", qualities)
        for outcome, meaning in (
            ("refits", "Refits adopted"),
            ("failed_refits", "Refits abandoned"),
        ):
            refits = {
                name: float(each.refit_counts[outcome]) for name, each in self.sensors.items()
            }
            yield _labelled(counter, f"sensor_{outcome}", meaning, "sensor", refits)

        states = {name: self.cameras.state(name) for name in self.plant.cameras}
        for family, field, meaning in (
            (gauge, "health", "0 bad, 1 uncertain, 2 good"),
            (gauge, "frame_rate", "Frames received a second"),
            (gauge, "analysis_rate", "Frames measured a second"),
            (gauge, "overloaded", "1 while it is measured less often than set"),
            (counter, "dropped", "Measurements skipped for want of time"),
            (counter, "restarts", "Restarts of its worker"),
        ):
            values = {name: float(getattr(state, field)) for name, state in states.items()}
            yield _labelled(family, f"camera_{field}", meaning, "camera", values)


@router.get("/metrics", response_class=Response)
async def metrics(found: Annotated[_Metrics, Depends()]) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(found), media_type=CONTENT_TYPE_LATEST)

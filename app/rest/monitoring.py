"""/health and /metrics. They need no token, so they hold no plant values."""

from collections import Counter
from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from app.rest.context import Context, Parts
from common.quality import Quality

router = APIRouter(tags=["Monitoring"])

_PROCESS = ProcessCollector(registry=None)


@router.get("/health")
async def health(parts: Parts) -> Response:
    """200 while the service works, even with a camera down; `degraded` while the database is.

    503 if its periods no longer close.
    """
    service = parts.service
    storing, working = not service.archive.problem, service.timeline.is_moving
    status = "stalled" if not working else "ok" if storing else "degraded"
    answer = {"status": status, "database": storing, "simulated": service.plant.plant.simulated}
    return JSONResponse(answer, 200 if working else 503)


@router.get("/metrics", response_class=Response)
async def metrics(parts: Parts) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(_Metrics(parts)), media_type=CONTENT_TYPE_LATEST)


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


class _Metrics(Collector):
    def __init__(self, parts: Context) -> None:
        self._parts = parts

    def collect(self) -> Iterator[Metric]:
        service, gauge, counter = self._parts.service, GaugeMetricFamily, CounterMetricFamily
        yield from _PROCESS.collect()
        for name, meaning, value in (
            ("database_up", "1 while the database takes writes", not service.archive.problem),
            ("writes_waiting", "Writes held in memory", service.archive.backlog),
            ("last_period_seconds", "End of the last closed period", service.timeline.closed_to),
            ("opcua_clients", "Connected OPC UA clients", self._parts.opcua.clients),
        ):
            yield gauge(f"gradecast_{name}", meaning, value)

        counts = Counter(service.tags.read(tag.name).quality for tag in service.tags)
        by_quality = {quality.word: float(counts[quality]) for quality in Quality}
        yield _labelled(gauge, "tags", "Tags of each quality", "quality", by_quality)

        qualities = {name: float(service.tags.read(name).quality) for name in service.sensors}
        yield _labelled(gauge, "sensor_quality", "0 bad, 1 uncertain, 2 good", "sensor", qualities)
        for tally, meaning in (("refits", "Refits adopted"), ("failed_refits", "Refits abandoned")):
            tallies = {
                name: float(each.refits.tally[tally]) for name, each in service.sensors.items()
            }
            yield _labelled(counter, f"sensor_{tally}", meaning, "sensor", tallies)

        states = {name: self._parts.cameras.state(name) for name in service.plant.cameras}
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

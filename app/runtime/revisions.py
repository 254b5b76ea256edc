"""What the stored decisions mean for a sensor's replay."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

import models
from app.runtime.catalogue import SensorPlan
from app.storage import assays, events, notes
from app.storage.database import Database, StorageError
from app.storage.events import Record
from models.events import Exclusion, Freeze
from models.spec import SensorSpec

# Several times what a model's window holds, and still a replay of under a minute.
ASSAYS_REPLAYED = 4000
_LEAD_IN_S = 7 * 86400
_NEW_STARTS = ("configure", "import", "clock")


def _plain(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(value)
    if dataclasses.is_dataclass(value):
        return [type(value).__name__, {k: v for k, v in vars(value).items() if k != "froth"}]
    return getattr(value, "__qualname__", None) or repr(value)


def fingerprint(spec: SensorSpec) -> str:
    return hashlib.sha256(json.dumps(spec, default=_plain, sort_keys=True).encode()).hexdigest()


@cache
def _engine_digest() -> str:
    sources = sorted(Path(models.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def code_fingerprint(spec: SensorSpec) -> str:
    """A checkpoint holds only for the settings and the engine that made it."""
    return f"{fingerprint(spec)[:32]}-{_engine_digest()[:32]}"


def unrecorded_settings(connection: Connection, specs: Mapping[str, SensorSpec]) -> dict[str, str]:
    """The fingerprints of sensors that are new, or whose settings have changed."""
    configured = (record for record in events.revisions(connection) if record.kind == "configure")
    stored = {record.subject: record.detail["fingerprint"] for record in configured}
    current = {name: fingerprint(spec) for name, spec in specs.items()}
    return {name: mark for name, mark in current.items() if stored.get(name) != mark}


def record_settings(database: Database, specs: Mapping[str, SensorSpec], now: float) -> None:
    with database.reading() as connection:
        changed = unrecorded_settings(connection, specs)
    if not changed:
        return
    with database.writing() as connection:
        for name, mark in changed.items():
            spec = specs[name]
            detail = {"fingerprint": mark, "model": spec.model, "inputs": len(spec.columns)}
            record = Record(at=now, kind="configure", subject=name, revises_from=0.0, detail=detail)
            events.add(connection, record)


def lead_tag(spec: SensorSpec) -> str:
    """The tag of which each of the sensor's samples has an assay."""
    return spec.derived.sources[0] if spec.derived else spec.tag


def learns_from(connection: Connection, spec: SensorSpec, now: float) -> float:
    """The start of the history that a new model of this sensor would be built on."""
    first = assays.start_of_latest(connection, [lead_tag(spec)], ASSAYS_REPLAYED)
    return min(first or now, now) - _LEAD_IN_S


def origin(database: Database, plan: SensorPlan, known: Sequence[Record], now: float) -> float:
    """Where a replay without a checkpoint starts. It is remembered, so that every such replay
    gives the same numbers until the settings or the history change."""
    basis = max((record.id for record in known if record.kind in _NEW_STARTS), default=0)
    key = f"origin.{plan.spec.tag}"
    with database.reading() as connection:
        noted = notes.recall_all(connection).get(key, {})
        is_noted = noted.get("basis") == basis
        start = float(noted["at"]) if is_noted else learns_from(connection, plan.spec, now)
    with contextlib.suppress(StorageError), database.writing() as connection:
        notes.keep(connection, key, {"basis": basis, "at": start})
        assays.pass_over(connection, plan.answers_for, start)
    return min(start, now)


def freezes(known: Sequence[Record], sensor: str) -> list[Freeze]:
    """When learning stopped and resumed. A rollback is a freeze that began in the past."""
    changes: list[Freeze] = []
    for record in known:
        if record.subject == sensor and record.kind in ("freeze", "unfreeze", "rollback"):
            at = min(record.detail["to"], record.at) if record.kind == "rollback" else record.at
            changes = [change for change in changes if change.at < at]
            changes.append(Freeze(at, record.kind != "unfreeze"))
    return changes


def standing_exclusions(known: Sequence[Record], sensor: str) -> list[Record]:
    lifted = {record.detail["exclusion"] for record in known if record.kind == "include"}
    return [
        record
        for record in known
        if (record.kind, record.subject) == ("exclude", sensor) and record.id not in lifted
    ]


def exclusions(known: Sequence[Record], sensor: str, after_id: int, at: float) -> list[Exclusion]:
    """Excluded spans count from the start of a replay, whenever they were decided."""
    return [
        Exclusion(at, record.detail["start"], record.detail["end"])
        for record in standing_exclusions(known, sensor)
        if record.id > after_id
    ]

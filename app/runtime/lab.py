"""The lab's side of the service: new assays, sheets, amendments and voids."""

import asyncio
import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from app.core.errors import ConflictError, InputError, NotFoundError
from app.runtime import acceptance
from app.runtime.acceptance import CellReport
from app.runtime.replay import assay_event
from app.runtime.sensor import Effect
from app.runtime.service import Service
from app.runtime.timeline import STEP_S
from app.storage import assays, events
from app.storage.assays import Filing, StoredAssay
from app.storage.database import StorageError
from app.storage.events import Record

if TYPE_CHECKING:
    from app.tables.assays import SheetCell

# An answer waits this long for the model. The assay is safe on disk before that.
ANSWER_WITHIN_S = 20.0
# A sheet with more assays than this, or with older ones, is history to be replayed.
_LIVE_ASSAYS = 100
_LIVE_AGE_S = 2 * 86400


@dataclass(frozen=True)
class Receipt:
    assay: StoredAssay
    is_new: bool = False
    effects: Mapping[str, Effect] = field(default_factory=dict)  # by sensor


async def post(service: Service, assay: StoredAssay, who: str) -> Receipt:
    if problem := acceptance.refusal(service.plant.assayed, assay, service.clock()):
        raise InputError(problem)
    before = _estimates(service, [assay.tag])
    (filing,), told = await _file_live(service, [assay], who)
    if filing.verdict == "conflict":
        raise ConflictError(acceptance.conflict_with(filing.assay))
    if filing.verdict == "duplicate":
        return Receipt(filing.assay)
    stored = await _settle(service, filing.assay)
    effects = _effects(service, before)
    effects |= {name: effect for name, done in told if done.done() and (effect := done.result())}
    return Receipt(stored, True, effects)


async def post_sheet(
    service: Service, cells: Sequence["SheetCell"], name: str, who: str, *, preview: bool
) -> list[CellReport]:
    now = service.clock()
    accepted, reports = await asyncio.to_thread(
        acceptance.screen, service.plant.assayed, cells, now
    )
    offered = [assay for _, assay in accepted]
    filings = await service.database.read(assays.sort_out, offered)
    new = [filing.assay for filing in filings if filing.verdict == "stored"]
    if new and not preview:
        if len(new) <= _LIVE_ASSAYS and new[0].sampled_at > now - _LIVE_AGE_S:
            filings, _ = await _file_live(service, offered, who)
        else:
            filings = await _file_history(service, offered, name, who)
        await _settle(service, *new)
    reports += [acceptance.report(cell, f) for (cell, _), f in zip(accepted, filings, strict=True)]
    return sorted(reports, key=lambda report: report.cell.row)


async def amend(
    service: Service, assay_id: int, changes: Mapping[str, Any], who: str, why: str = ""
) -> Receipt:
    """`changes` are fields of the assay, `voided` and `confirmed` among them. Sensors replay as
    if it had always been so."""
    await service.archive.ready()
    before = _estimates(service, service.plant.assayed)
    async with service.timeline.moment() as now:
        amended = await service.archive.now(_amend, service, assay_id, changes, now, who, why)
    with contextlib.suppress(StorageError):
        await service.notice_revisions()
    stored = await _settle(service, amended)
    users = {sensor.spec.tag for sensor in service.users_of([amended.tag])}
    return Receipt(stored, False, _effects(service, {name: before[name] for name in users}))


def _amend(
    connection: Connection,
    service: Service,
    assay_id: int,
    changes: Mapping[str, Any],
    now: float,
    who: str,
    why: str,
) -> StoredAssay:
    old = assays.get(connection, assay_id)
    if old is None:
        raise NotFoundError(f"there is no assay {assay_id}")
    changed = {key: value for key, value in changes.items() if getattr(old, key) != value}
    if not changed:
        return old
    new = replace(old, **changed)
    if new.voided and old.voided:
        raise ConflictError(f'assay {assay_id} is voided: restore it with "voided": false')
    if new.voided:
        new = replace(new, status="voided", reason=f"Voided by {who}{': ' if why else ''}{why}")
    else:
        if problem := acceptance.refusal(service.plant.assayed, new, now):
            raise InputError(problem)
        if other := assays.rival(connection, new):
            raise ConflictError(f"assay {other} already has that tag, time and sample id")
        # A confirmation vouches for one value only.
        confirmed = changes.get("confirmed", old.confirmed and "value" not in changed)
        received_at = max(old.received_at, min(new.sampled_at, now))
        new = replace(new, confirmed=confirmed, predicted=None)
        new = acceptance.as_received(service.catalogue, new, received_at, old.entered_by)
    assays.rewrite(connection, new)
    detail = {"assay": assay_id, "was": {key: getattr(old, key) for key in changed}}
    record = Record(
        at=now,
        kind="void" if new.voided else "amend",
        subject=old.tag,
        who=who,
        revises_from=old.received_at,
        detail=detail | {"now": changed, "reason": why},
    )
    events.add(connection, record)
    return new


async def _file_live(
    service: Service, offered: Sequence[StoredAssay], who: str
) -> tuple[list[Filing], list[tuple[str, asyncio.Future[Effect | None]]]]:
    await service.archive.ready()
    async with service.timeline.moment(len(offered)) as now:
        stamped = [
            acceptance.as_received(service.catalogue, assay, now + index * STEP_S, who)
            for index, assay in enumerate(offered)
        ]
        try:
            filings = await service.archive.now(assays.file, stamped)
        except StorageError:
            # The commit may have gone through although its answer was lost.
            for sensor in service.users_of({assay.tag for assay in offered}):
                sensor.rebuild()
            raise
        told = [
            (sensor.spec.tag, sensor.tell(assay_event(filing.assay)))
            for filing in filings
            if filing.verdict == "stored"
            for sensor in service.users_of([filing.assay.tag])
        ]
    return filings, told


async def _file_history(
    service: Service, offered: Sequence[StoredAssay], name: str, who: str
) -> list[Filing]:
    await service.archive.ready()
    async with service.timeline.moment() as now:
        filings = await service.archive.now(
            acceptance.file_history,
            service.catalogue,
            offered,
            Record(at=now, kind="import", who=who),
            name,
        )
    with contextlib.suppress(StorageError):
        await service.notice_revisions()
    return filings


async def _settle(service: Service, *stored: StoredAssay) -> StoredAssay:
    """Wait for the sensors to take the assays in, and return the first as it then stands."""
    tags = {assay.tag for assay in stored}
    with contextlib.suppress(StorageError):
        await service.show_latest_assays(tags & service.plant.assayed.keys())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_WITHIN_S):
                for sensor in service.users_of(tags):
                    await sensor.settled()
        await service.archive.flush(timeout=5)
        return await service.database.read(assays.get, stored[0].id) or stored[0]
    return stored[0]


def _estimates(service: Service, tags: Collection[str]) -> dict[str, Effect]:
    return {
        sensor.spec.tag: Effect(sensor.publisher.estimate, sensor.publisher.estimate, False)
        for sensor in service.users_of(tags)
    }


def _effects(service: Service, before: Mapping[str, Effect]) -> dict[str, Effect]:
    return {
        name: replace(effect, after=service.sensors[name].publisher.estimate)
        for name, effect in before.items()
    }

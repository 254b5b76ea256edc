"""Which assays are taken in, however they arrive."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from sqlalchemy import Connection

from app.config.sensors import LabConfig
from app.core.errors import nearest
from app.core.tags import LARGEST_VALUE
from app.core.times import spoken
from app.runtime.catalogue import Catalogue
from app.storage import assays, events
from app.storage.assays import Filing, StoredAssay
from app.storage.events import Record

if TYPE_CHECKING:
    from app.tables.assays import SheetCell

# A sender's clock may be this far ahead of ours.
CLOCK_SLACK_S = 60.0
LONGEST_COMPOSITE_S = 31 * 86400
LONGEST_SAMPLE_ID = 200


@dataclass(frozen=True)
class CellReport:
    cell: "SheetCell"
    status: Literal["stored", "duplicate", "conflict", "refused"]
    reason: str = ""
    assay_id: int | None = None


def refusal(assayed: Mapping[str, LabConfig], assay: StoredAssay, now: float) -> str | None:
    """Why the assay cannot be stored, starting with the field at fault."""
    if assay.tag not in assayed:
        return f"tag: {assay.tag!r} is no sensor or lab tag{nearest(assay.tag, assayed)}"
    low, high = assayed[assay.tag].range or (-LARGEST_VALUE, LARGEST_VALUE)
    if not math.isfinite(assay.value) or not low <= assay.value <= high:
        return f"value: {assay.value:g} is outside the range of {assay.tag}, {low:g} to {high:g}"
    if assay.sampled_at > now + CLOCK_SLACK_S:
        return f"sampled_at: the time is {spoken(assay.sampled_at - now)} in the future"
    if assay.sampled_at <= 0:
        return "sampled_at: the time is before 1970"
    start = assay.sampled_from
    if start is not None and not 0 < assay.sampled_at - start <= LONGEST_COMPOSITE_S:
        return "sampled_from: a composite starts before sampled_at, and by at most 31 days"
    if len(assay.sample_id) > LONGEST_SAMPLE_ID or "\0" in assay.sample_id:
        return f"sample_id: give at most {LONGEST_SAMPLE_ID} characters of text"
    return None


def as_received(catalogue: Catalogue, assay: StoredAssay, at: float, who: str) -> StoredAssay:
    status, reason = "pending", "Stored; the model has yet to take it in"
    if assay.tag not in catalogue.targets:
        status, reason = "recorded", "Stored; no sensor predicts this tag"
    return replace(assay, received_at=at, entered_by=who, status=status, reason=reason)


def conflict_with(known: StoredAssay) -> str:
    stored = f"{known.qualifier or ''}{known.value:g}"
    if not known.id:
        return f"this sample appears twice, the first time as {stored}"
    return (
        f"this sample is already stored as {stored}; to change it, amend it with "
        f"PATCH /api/v1/assays/{known.id}"
    )


def screen(
    assayed: Mapping[str, LabConfig], cells: Iterable["SheetCell"], now: float
) -> tuple[list[tuple["SheetCell", StoredAssay]], list[CellReport]]:
    """A sheet's assays in order of sampling, each with the time that the lab would have sent
    it, and the cells that are refused."""
    accepted, refused = [], []
    for cell in cells:
        problem = cell.problem
        if cell.sampled_at is not None and cell.value is not None and not problem:
            sent = cell.received_at or cell.sampled_at + assayed[cell.tag].lab_delay
            assay = StoredAssay(
                tag=cell.tag,
                sampled_at=cell.sampled_at,
                value=cell.value,
                sample_id=cell.sample_id or "",
                qualifier=cell.qualifier,
                sampled_from=cell.sampled_from,
                received_at=min(max(sent, cell.sampled_at), now),
            )
            if not (problem := refusal(assayed, assay, now)):
                accepted.append((cell, assay))
                continue
        refused.append(CellReport(cell, "refused", problem or "it has no value"))
    return sorted(accepted, key=lambda pair: pair[1].sampled_at), refused


def report(cell: "SheetCell", filing: Filing) -> CellReport:
    reason = ""
    if filing.verdict == "conflict":
        reason = conflict_with(filing.assay)
    elif filing.verdict == "duplicate":
        reason = "already stored, and voided" if filing.assay.voided else "already stored"
    return CellReport(cell, filing.verdict, reason, filing.assay.id or None)


def file_history(
    connection: Connection,
    catalogue: Catalogue,
    offered: Sequence[StoredAssay],
    record: Record,
    file_name: str,
    means: int = 0,
) -> list[Filing]:
    """Store assays as of when the lab sent them, with the event that has sensors replay them."""
    stamped = [as_received(catalogue, assay, assay.received_at, record.who) for assay in offered]
    filings = assays.file(connection, stamped)
    new = sum(filing.verdict == "stored" for filing in filings)
    if new or means:
        detail = {"file": file_name, "assays": new, "means": means}
        events.add(connection, replace(record, revises_from=0.0, detail=detail))
    return filings

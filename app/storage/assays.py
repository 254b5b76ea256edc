"""Stored assays. None is ever deleted."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, or_, select

from app.storage import events
from app.storage.schema import assays
from models.results import AssayOutcome

_not_voided = assays.c.voided.is_(False)


@dataclass(frozen=True, kw_only=True)
class StoredAssay:
    tag: str
    sampled_at: float
    value: float
    sample_id: str = ""
    qualifier: Literal["<", ">"] | None = None
    sampled_from: float | None = None
    received_at: float = 0.0
    entered_by: str = ""
    voided: bool = False
    confirmed: bool = False
    status: str = "pending"
    reason: str = ""
    predicted: float | None = None
    id: int = 0

    @property
    def identity(self) -> tuple[str, float, str]:
        return self.tag, self.sampled_at, self.sample_id

    @property
    def result(self) -> tuple[float, str | None, float | None]:
        return self.value, self.qualifier, self.sampled_from


@dataclass(frozen=True)
class Filing:
    """What became of an offered assay, with the stored assay that stands for it."""

    status: Literal["stored", "duplicate", "conflict"]
    assay: StoredAssay


def _fetch(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[StoredAssay]:
    return [StoredAssay(**row._asdict()) for row in connection.execute(query)]


def _row(assay: StoredAssay) -> dict[str, Any]:
    return {name: value for name, value in vars(assay).items() if name != "id"}


def _former_versions(connection: Connection, tags: Collection[str]) -> dict[object, StoredAssay]:
    """Assays whose time or sample id was amended, by the identity and result that they had."""
    amendments = [event for event in events.revisions(connection, tags) if event.kind == "amend"]
    renamed = {
        event.detail["assay"]
        for event in amendments
        if event.detail["was"].keys() & {"sampled_at", "sample_id"}
    }
    current = {a.id: a for a in _fetch(connection, select(assays).where(assays.c.id.in_(renamed)))}
    versions, former = dict(current), dict[object, StoredAssay]()
    for event in reversed(amendments):
        if (assay_id := event.detail["assay"]) in versions:
            old = versions[assay_id] = replace(versions[assay_id], **event.detail["was"])
            former[old.identity, old.result] = current[assay_id]
    return former


def compare(connection: Connection, offered: Sequence[StoredAssay]) -> list[Filing]:
    """Tell new assays from repeats and conflicts, with stored ones and with each other."""
    if not offered:
        return []
    times = [assay.sampled_at for assay in offered]
    near = select(assays).where(
        assays.c.tag.in_({assay.tag for assay in offered}),
        assays.c.sampled_at.between(min(times), max(times)),
    )
    stored = _fetch(connection, near)
    current = {assay.identity: assay for assay in stored if not assay.voided}
    # A sheet uploaded again must not bring back what the lab has voided or corrected.
    voided = {(assay.identity, assay.result): assay for assay in stored if assay.voided}
    corrected = _former_versions(connection, {assay.tag for assay in offered})
    filings = []
    for assay in offered:
        known = voided.get((assay.identity, assay.result)) or current.get(assay.identity)
        if known is None and (former := corrected.get((assay.identity, assay.result))):
            filings.append(Filing("duplicate", former))
        elif known is None:
            current[assay.identity] = assay
            filings.append(Filing("stored", assay))
        else:
            filings.append(
                Filing("duplicate" if known.result == assay.result else "conflict", known)
            )
    return filings


def file(connection: Connection, offered: Sequence[StoredAssay]) -> list[Filing]:
    """Store those of the assays that are new."""
    filings = compare(connection, offered)
    new = [filing.assay for filing in filings if filing.status == "stored"]
    if not new:
        return filings
    insert = assays.insert().returning(assays.c.id, sort_by_parameter_order=True)
    ids = connection.scalars(insert, [_row(assay) for assay in new])
    numbered = {a.identity: replace(a, id=new_id) for a, new_id in zip(new, ids, strict=True)}
    return [f if f.assay.id else replace(f, assay=numbered[f.assay.identity]) for f in filings]


def get(connection: Connection, assay_id: int) -> StoredAssay | None:
    return next(iter(_fetch(connection, select(assays).where(assays.c.id == assay_id))), None)


def other_with_identity(connection: Connection, assay: StoredAssay) -> int | None:
    """The id of another assay with the same identity that is not voided."""
    found: int | None = connection.scalar(
        select(assays.c.id).where(
            assays.c.tag == assay.tag,
            assays.c.sampled_at == assay.sampled_at,
            assays.c.sample_id == assay.sample_id,
            assays.c.id != assay.id,
            _not_voided,
        )
    )
    return found


def rewrite(connection: Connection, assay: StoredAssay) -> None:
    connection.execute(assays.update().where(assays.c.id == assay.id), _row(assay))


def note_outcomes(
    connection: Connection, outcomes: Iterable[AssayOutcome], tags: Collection[str]
) -> None:
    """Outcomes for assays of other tags are left out."""
    rows = [
        {"key": each.id, "status": each.status, "reason": each.reason, "predicted": each.predicted}
        for each in outcomes
    ]
    if rows and tags:
        ours = or_(*(assays.c.tag == tag for tag in tags))
        connection.execute(
            assays.update().where(assays.c.id == bindparam("key"), _not_voided, ours), rows
        )


def settle_unreached(connection: Connection, tags: Collection[str], until: float) -> None:
    """Settle the assays that no replay will reach."""
    connection.execute(
        assays.update()
        .where(assays.c.tag.in_(tags), assays.c.received_at <= until, assays.c.status == "pending")
        .values(
            status="recorded", reason="Stored; older than the history that the model learns from"
        )
    )


def received(
    connection: Connection, tags: Collection[str], after: float, until: float
) -> list[StoredAssay]:
    """The assays that are not voided, in the order that they took effect."""
    query = select(assays).where(
        assays.c.tag.in_(tags), assays.c.received_at > after, assays.c.received_at <= until
    )
    order = assays.c.received_at, assays.c.sampled_at, assays.c.id
    return _fetch(connection, query.where(_not_voided).order_by(*order))


def first_received_after(
    connection: Connection, tags: Collection[str], after: float
) -> float | None:
    later = assays.c.received_at > after
    earliest = select(func.min(assays.c.received_at)).where(
        later, assays.c.tag.in_(tags), _not_voided
    )
    found: float | None = connection.scalar(earliest)
    return found


def pull_back(connection: Connection, now: float) -> None:
    """After the clock went back, keep assays in force whose samples still lie in the past."""
    connection.execute(
        assays.update()
        .where(assays.c.received_at > now, assays.c.sampled_at <= now)
        .values(received_at=now)
    )


def start_of_latest(connection: Connection, tags: Collection[str], count: int) -> float | None:
    """The earliest sampling time among the `count` latest assays of the tags."""
    latest = (
        select(assays.c.sampled_at)
        .where(assays.c.tag.in_(tags), _not_voided)
        .order_by(assays.c.sampled_at.desc())
        .limit(count)
        .subquery()
    )
    found: float | None = connection.scalar(select(func.min(latest.c.sampled_at)))
    return found


@dataclass(frozen=True, kw_only=True)
class Search:
    tags: Collection[str] = ()
    status: str | None = None
    start: float | None = None
    end: float | None = None
    without_voided: bool = False

    def conditions(self) -> list[ColumnElement[bool]]:
        wanted: list[ColumnElement[bool]] = [_not_voided] if self.without_voided else []
        if self.tags:
            wanted.append(assays.c.tag.in_(self.tags))
        if self.status is not None:
            wanted.append(assays.c.status == self.status)
        if self.start is not None:
            wanted.append(assays.c.sampled_at >= self.start)
        if self.end is not None:
            wanted.append(assays.c.sampled_at <= self.end)
        return wanted


def find(
    connection: Connection, search: Search, limit: int | None = None, offset: int = 0
) -> list[StoredAssay]:
    """Latest sample first."""
    query = select(assays).where(*search.conditions())
    order = assays.c.sampled_at.desc(), assays.c.id.desc()
    return _fetch(connection, query.order_by(*order).limit(limit).offset(offset))


def latest(connection: Connection, tag: str, limit: int) -> list[StoredAssay]:
    """Of those that are not voided, the latest sample first."""
    return find(connection, Search(tags=[tag], without_voided=True), limit)


def count(connection: Connection, search: Search) -> int:
    query = select(func.count()).select_from(assays).where(*search.conditions())
    return connection.execute(query).scalar_one()


def sampling_times(connection: Connection, tags: Collection[str]) -> Sequence[float]:
    query = select(assays.c.sampled_at).where(assays.c.tag.in_(tags), _not_voided)
    return connection.scalars(query).all()

"""What the lab later finds for a sample: its class, or an assay that gives one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.core.errors import ConflictError, InputError, NotFoundError
from app.core.times import spoken
from app.parts.spectra.classes import class_named, class_of_assay, folded, spelled
from app.parts.spectra.scans import SAMPLE
from app.storage import events, spectra
from app.storage.database import Connection
from app.storage.events import StoredEvent
from app.storage.spectra import StoredScan
from app.tables import names
from app.tables.export import unguarded
from app.tables.numbers import Result, shortened
from app.tables.options import TableOptions
from app.tables.reader import read_table
from common.arrays import Floats

# Scans with one id that lie further apart may be of different samples.
_ONE_SAMPLE_WITHIN_S = 3600.0
_MOST_ROWS = 5000
_CLASS = ("class", "lab class", "grade class", "label")
_ASSAY = ("assay", *names.VALUE)


@dataclass(frozen=True)
class Scale:
    """A station's classes, and the assays between them."""

    classes: tuple[str, ...]
    edges: Floats
    unit: str

    def class_of(self, name: str | None, assay: Result | None) -> str:
        named = None if name is None else class_named(name, self.classes)
        if assay is None or (named is not None and not len(self.edges)):
            if named is None:
                raise InputError("give a class or a value")
            return self.classes[named]
        if not len(self.edges):
            raise InputError("give a class: an assay needs `edges` in the station's section")
        if assay.value < 0 <= self.edges.min() or (self.unit == "%" and assay.value > 100):
            raise InputError(f"{assay.value:g} {self.unit}".strip() + " is not a possible assay")
        found = class_of_assay(*assay, self.edges)
        if named not in (None, found):
            raise InputError(f"{assay.value:g} lies in the class {self.classes[found]}, not {name}")
        return self.classes[found]


@dataclass(frozen=True, kw_only=True)
class LabResult:
    sample_id: str | None = None
    spectrum: int | None = None  # the id of one scan
    class_name: str | None = None
    assay: Result | None = None
    amend: bool = False


@dataclass(frozen=True)
class Outcome:
    status: Literal["stored", "duplicate", "conflict", "refused"]
    scans: Sequence[StoredScan] = ()
    reason: str = ""


@dataclass(frozen=True)
class Entry:
    """Who enters results for which station, and when."""

    station: str
    scale: Scale
    who: str
    at: float


def record(connection: Connection, entry: Entry, result: LabResult) -> Outcome:
    label = entry.scale.class_of(result.class_name, result.assay)
    # A limit such as <30 gives a class, but is no assay.
    value = result.assay.value if result.assay and not result.assay.qualifier else None
    scans = _scans_of(connection, entry.station, result)
    changed = [scan for scan in scans if (scan.lab_class, scan.lab_value) != (label, value)]
    if not changed:
        return Outcome("duplicate", scans)
    if replaced := [scan for scan in changed if scan.lab_class is not None]:
        if not result.amend:
            old = replaced[0]
            was = old.lab_class if old.lab_value is None else f"{old.lab_value:g} ({old.lab_class})"
            raise ConflictError(f'the lab already reported {was}; to change it, add "amend": true')
        _audit(connection, entry, replaced, {"class": label, "value": value})
    stored = spectra.set_result(
        connection, scans, lab_class=label, lab_value=value, lab_at=entry.at, lab_by=entry.who
    )
    return Outcome("stored", stored)


def record_each(
    connection: Connection, entry: Entry, results: Sequence[LabResult]
) -> list[Outcome]:
    outcomes = []
    for result in results:
        try:
            outcomes.append(record(connection, entry, result))
        except InputError as error:
            clashes = isinstance(error, ConflictError)
            outcomes.append(Outcome("conflict" if clashes else "refused", reason=str(error)))
    return outcomes


def withdraw(connection: Connection, entry: Entry, spectrum: int) -> StoredScan:
    scans = _scans_of(connection, entry.station, LabResult(spectrum=spectrum))
    if scans[0].lab_class is not None:
        _audit(connection, entry, scans, None)
    blank = dict.fromkeys(("lab_class", "lab_value", "lab_at", "lab_by"))
    return spectra.set_result(connection, scans, **blank)[0]


def _scans_of(connection: Connection, station: str, result: LabResult) -> list[StoredScan]:
    if result.spectrum is not None:
        scans = spectra.matching(connection, station, id=result.spectrum)
        if not scans:
            raise NotFoundError(f"{station} has no spectrum {result.spectrum}")
        if result.sample_id not in (None, scans[0].sample_id):
            raise InputError(f"spectrum {result.spectrum} is of the sample {scans[0].sample_id!r}")
        return scans
    if not result.sample_id:
        raise InputError("give the sample_id, or the spectrum's id as `spectrum`")
    scans = spectra.matching(connection, station, sample_id=result.sample_id)
    if not scans:
        raise NotFoundError(f"{station} has no spectrum of {shortened(result.sample_id)!r}")
    if (apart := scans[0].sampled_at - scans[-1].sampled_at) > _ONE_SAMPLE_WITHIN_S:
        raise InputError(
            f"the spectra of {result.sample_id!r} lie {spoken(apart)} apart, and may be of several"
            f" samples: give one's id as `spectrum` (the latest is {scans[0].id})"
        )
    return scans


def _audit(
    connection: Connection, entry: Entry, scans: Sequence[StoredScan], now: dict[str, object] | None
) -> None:
    was = [{"spectrum": s.id, "class": s.lab_class, "value": s.lab_value} for s in scans]
    kind = "amend_result" if now else "withdraw_result"
    detail = {"was": was, "now": now}
    events.add(
        connection,
        StoredEvent(at=entry.at, kind=kind, subject=entry.station, who=entry.who, detail=detail),
    )


def read_results(
    content: bytes, name: str, options: TableOptions, column: str | None, scale: Scale
) -> dict[int, LabResult]:
    """A lab sheet's results, by row. `column` holds classes or assays, whichever it shows."""
    wanted = [column] if column else [*_CLASS, *_ASSAY]
    table = read_table(content, name, options, expect=wanted, as_text=[*SAMPLE, *_CLASS])
    if len(table) > _MOST_ROWS:
        raise InputError(f"{name} is over the limit of {_MOST_ROWS:,} results: split it")
    ids = table.texts(table.find(*SAMPLE) or table.require("sample_id", "the samples"))
    found = table.require(column, "column") if column else table.find(*wanted)
    if found is None:
        raise InputError(f"{name} has no column 'class' or 'assay': name the right one in `column`")
    texts = [spelled(text) for text in table.texts(found)]
    known = set(map(folded, scale.classes))
    are_classes = all(folded(text) in known for text in texts if text)
    are_classes = (
        not len(scale.edges)
        or found == table.find(*_CLASS)
        or (are_classes and found != table.find(*_ASSAY))
    )
    assays = None if are_classes else table.numbers(found)
    results = {}
    for at, row in enumerate(table.rows.tolist()):
        if not texts[at]:
            continue
        sample_id = unguarded(ids[at])
        if assays is None or np.isnan(assays.values[at]):
            results[row] = LabResult(sample_id=sample_id, class_name=texts[at])
        else:
            assay = Result(float(assays.values[at]), assays.qualifiers.get(at))
            results[row] = LabResult(sample_id=sample_id, assay=assay)
    return results

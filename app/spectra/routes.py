"""The REST calls for spectra and their lab results."""

import asyncio
from collections import Counter
from dataclasses import replace
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Query, Response, UploadFile
from pydantic import Field, StrictBool, StrictInt

from app.errors import InputError, NotFoundError
from app.rest.context import LabStaff, Parts, Sampler
from app.rest.fields import (
    Body,
    From,
    Number,
    Offset,
    RowId,
    Text,
    TimeText,
    To,
    next_offset,
    read_span,
    read_time,
    require,
)
from app.rest.tags import csv_download
from app.spectra import answers, store
from app.spectra.answers import (
    Receipts,
    ScanDetail,
    ScanOut,
    ScanPage,
    ScanReceipt,
    SheetReceipt,
    StationOut,
)
from app.spectra.export import labelled_table
from app.spectra.intake import Offer, offers_in
from app.spectra.results import LabResult, read_results
from app.spectra.schema import spectra
from app.spectra.stations import Station
from app.tables.numbers import Result, parse_result
from app.tables.options import UPLOAD_LIMITS, DateOrder, DecimalMark, TableOptions
from models.spectra.examples import SpectraError
from models.spectra.spectrum import Quantity, Spectrum

router = APIRouter(prefix="/spectra", tags=["Spectra"])

_MOST_POINTS = 20_000
Wavelength = Annotated[Number, Field(gt=0, lt=1e9)]


class NewSpectrum(Body):
    values: list[Number | None] = Field(min_length=2, max_length=_MOST_POINTS, fail_fast=True)
    wavelengths: list[Wavelength] | None = Field(
        None, max_length=_MOST_POINTS, fail_fast=True, description="The model's own, unless given"
    )
    quantity: Quantity | None = Field(None, description="If not what the model was trained on")
    sample_id: Text | StrictInt | None = None
    sampled_at: TimeText | None = Field(None, description="Now, unless given")


class NewResult(Body):
    sample_id: Text | StrictInt | None = Field(None, description="Every scan of that sample")
    spectrum: int | None = Field(None, strict=True, ge=1, lt=2**63, description="Or one scan's id")
    class_name: Text | StrictInt | None = Field(None, alias="class")
    value: Number | Text | None = Field(None, description='An assay: 44.1, "44,1" or "<30"')
    amend: StrictBool = Field(False, description="Replace a result that was reported before")


async def _station(parts: Parts, station: str) -> Station:
    require("spectra station", station, parts.spectra)
    return parts.spectra[station]


async def _table_options(
    parts: Parts,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    sheet: Text | None = None,
) -> TableOptions:
    own = parts.service.plant.table_options
    return TableOptions(
        own.timezone, date_order or own.date_order, decimal or own.decimal, sheet, UPLOAD_LIMITS
    )


Named = Annotated[Station, Depends(_station)]
Reading = Annotated[TableOptions, Depends(_table_options)]


def _text(given: str | int | None) -> str | None:
    return None if given is None else str(given)


def _name_of(file: UploadFile) -> str:
    return "".join(filter(str.isprintable, file.filename or ""))[-100:] or "the file"


def _time_of(text: str | None, parts: Parts) -> float | None:
    return None if text is None else read_time("sampled_at", text, parts.service.plant.plant)


@router.get("")
async def list_stations(parts: Parts) -> list[StationOut]:
    return [await read_station(parts, station) for station in parts.spectra.values()]


@router.get("/{station}")
async def read_station(parts: Parts, found: Named) -> StationOut:
    """Its classes, its latest sample, its record against the lab, and its model."""
    return answers.station_out(found, parts.service.tags.read(found.name))


@router.post("/{station}", status_code=201, responses={200: {"model": ScanReceipt}})
async def add_spectrum(
    parts: Parts, caller: Sampler, found: Named, body: NewSpectrum, response: Response
) -> ScanReceipt:
    """It is on disk before this answers. The same one again gives 200 and adds nothing."""
    own = found.learner.current.model.wavelengths
    wavelengths = own if body.wavelengths is None else np.array(body.wavelengths)
    if len(wavelengths) != len(body.values):
        raise InputError(
            f"values: there are {len(body.values)}, for {len(wavelengths)} wavelengths"
            + (" of the model; give `wavelengths`" if body.wavelengths is None else "")
        )
    try:
        spectrum = Spectrum.measured(wavelengths, np.array(body.values, float), body.quantity)
    except SpectraError as error:
        raise InputError(f"wavelengths: {error}") from None
    offer = Offer(spectrum, _text(body.sample_id) or "", _time_of(body.sampled_at, parts))
    (filing,) = await found.post([offer], caller.name)
    response.status_code = 201 if filing.is_new else 200
    return answers.receipt(filing.scan, filing.is_new)


@router.post("/{station}/import")
async def import_spectra(
    parts: Parts,
    caller: Sampler,
    found: Named,
    options: Reading,
    file: UploadFile,
    sample_id: Annotated[Text | None, Query(description="In place of the file's own")] = None,
    sampled_at: Annotated[TimeText | None, Query(description="If the file has no times")] = None,
    quantity: Quantity | None = None,
) -> Receipts:
    """A .sig file, or a table of spectra."""
    when = _time_of(sampled_at, parts)
    offers = await asyncio.to_thread(
        offers_in, await file.read(), _name_of(file), options, quantity
    )
    offers = [
        replace(each, sample_id=sample_id or each.sample_id, sampled_at=each.sampled_at or when)
        for each in offers
    ]
    filings = await found.post(offers, caller.name)
    return Receipts(items=[answers.receipt(each.scan, each.is_new) for each in filings])


@router.get("/{station}/samples")
async def list_spectra(
    parts: Parts,
    found: Named,
    sample_id: Text | None = None,
    start: From = None,
    to: To = None,
    limit: Annotated[int, Query(ge=1, le=2000)] = 100,
    offset: Offset = 0,
) -> ScanPage:
    """Latest sample first."""
    first, last = read_span(start, to, parts.service.plant.plant)
    wanted = [spectra.c.sample_id == sample_id] if sample_id else []
    wanted += [] if first is None else [spectra.c.sampled_at >= first]
    wanted += [] if last is None else [spectra.c.sampled_at <= last]
    scans, total = await parts.service.database.read(
        lambda c: (
            store.find(c, found.name, *wanted, limit=limit, offset=offset),
            store.count(c, found.name, *wanted),
        )
    )
    following = next_offset(offset, limit, total)
    return ScanPage(items=list(map(answers.scan_out, scans)), total=total, next_offset=following)


@router.get("/{station}/samples/{spectrum:int}")
async def read_spectrum(parts: Parts, found: Named, spectrum: RowId) -> ScanDetail:
    scans, curves = await parts.service.database.read(
        lambda c: (store.matching(c, found.name, id=spectrum), store.curves(c, [spectrum]))
    )
    if not scans:
        raise NotFoundError(f"{found.name} has no spectrum {spectrum}")
    model = found.learner.current.model
    curve = await asyncio.to_thread(answers.curve_out, curves[spectrum], model)
    return ScanDetail.model_validate(answers.scan_fields(scans[0]) | {"curve": curve})


@router.get(
    "/{station}/export", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
async def export_spectra(parts: Parts, found: Named) -> Response:
    """The spectra that have a lab result, as a table to train on."""
    model = found.learner.current.model
    text = await parts.service.database.read(labelled_table, found.name, model)
    return csv_download(text, "spectra.csv")


@router.post("/{station}/results", status_code=201, responses={200: {"model": Receipts}})
async def add_result(
    parts: Parts, caller: LabStaff, found: Named, body: NewResult, response: Response
) -> Receipts:
    """The lab's class or assay. It is scored against the prediction, and trains the model."""
    assay = Result(body.value) if isinstance(body.value, float | int) else None
    if isinstance(body.value, str):
        try:
            assay = parse_result(body.value, parts.service.plant.plant.decimal)
        except InputError as error:
            raise InputError(f"value: {error}") from None
    result = LabResult(
        sample_id=_text(body.sample_id),
        spectrum=body.spectrum,
        class_name=_text(body.class_name),
        assay=assay,
        amend=body.amend,
    )
    outcome = await found.record(result, caller.name)
    is_new = outcome.status == "stored"
    response.status_code = 201 if is_new else 200
    return Receipts(items=[answers.receipt(scan, is_new) for scan in outcome.scans])


@router.post("/{station}/results/import")
async def import_results(
    caller: LabStaff,
    found: Named,
    options: Reading,
    file: UploadFile,
    column: Annotated[Text | None, Query(description="If not named class or assay")] = None,
) -> SheetReceipt:
    """A lab sheet of sample ids and results. Each row is stored or refused by itself."""
    sheet = await asyncio.to_thread(
        read_results, await file.read(), _name_of(file), options, column, found.scale
    )
    outcomes = await found.record_each(list(sheet.values()), caller.name)
    rows = [
        answers.SheetRow(
            row=row,
            sample_id=result.sample_id,
            status=outcome.status,
            reason=outcome.reason,
            agrees=answers.agrees(outcome.scans[0]) if outcome.scans else None,
        )
        for (row, result), outcome in zip(sheet.items(), outcomes, strict=True)
    ]
    counts = dict.fromkeys(("stored", "duplicate", "conflict", "refused"), 0)
    return SheetReceipt(counts=counts | Counter(str(row.status) for row in rows), rows=rows)


@router.delete("/{station}/samples/{spectrum:int}/result")
async def withdraw_result(caller: LabStaff, found: Named, spectrum: RowId) -> ScanOut:
    """The model is trained again without it. The event list keeps what it was."""
    return answers.scan_out(await found.withdraw(spectrum, caller.name))

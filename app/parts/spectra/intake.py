"""Posted spectra: which are taken, what the model says of them, and filing them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.core.errors import InputError
from app.core.times import in_future
from app.parts.spectra.model_file import ModelFile
from app.parts.spectra.scans import read_scans
from app.runtime.assays import LONGEST_SAMPLE_ID
from app.storage import spectra
from app.storage.database import Connection
from app.storage.spectra import StoredScan
from app.tables import names
from app.tables.options import TableOptions
from app.tables.table import time_columns
from common.quality import Quality
from models.spectra.spectrum import Quantity, Spectrum

MOST_AT_ONCE = 2000


@dataclass(frozen=True)
class Offer:
    spectrum: Spectrum
    sample_id: str = ""
    sampled_at: float | None = None  # None for now


@dataclass(frozen=True)
class Filing:
    scan: StoredScan
    is_new: bool


def offers_in(
    content: bytes, name: str, options: TableOptions, quantity: Quantity | None
) -> list[Offer]:
    scans = read_scans(content, name, options, quantity)
    if len(scans.spectra) > MOST_AT_ONCE:
        raise InputError(f"{name} is over the limit of {MOST_AT_ONCE:,} spectra: split it")
    times: list[float | None] = [None] * len(scans.spectra)
    if (table := scans.table) and table.find(*names.TIME, *names.DATE):
        found = table.times(*time_columns(table))
        for position in np.flatnonzero(np.isnan(found.seconds))[:1].tolist():
            problem = found.problems.get(position, "the time is empty")
            raise InputError(f"{name}, row {table.rows[position]}: {problem}")
        times = found.seconds.tolist()
    return [Offer(*each) for each in zip(scans.spectra, scans.samples, times, strict=True)]


def judge(
    offers: Sequence[Offer],
    current: ModelFile,
    min_confidence: float,
    *,
    station: str,
    now: float,
    who: str,
) -> list[StoredScan]:
    for offer in offers:
        _check(offer, now)
    verdicts = current.model.classify([offer.spectrum for offer in offers], min_confidence)
    if all(verdict.novelty is None for verdict in verdicts):
        raise InputError(verdicts[0].reason)
    return [
        StoredScan(
            station=station,
            sample_id=offer.sample_id,
            sampled_at=now if offer.sampled_at is None else offer.sampled_at,
            received_at=now,
            entered_by=who,
            digest=spectra.digest(offer.spectrum),
            model=current.fingerprint,
            predicted=verdict.label,
            confidence=verdict.confidence,
            probabilities=dict(zip(current.model.classes, verdict.probabilities, strict=False)),
            novelty=verdict.novelty,
            quality=verdict.quality,
            reason=verdict.reason,
        )
        for offer, verdict in zip(offers, verdicts, strict=True)
    ]


def _check(offer: Offer, now: float) -> None:
    if len(offer.sample_id) > LONGEST_SAMPLE_ID or "\0" in offer.sample_id:
        raise InputError(f"sample_id: give at most {LONGEST_SAMPLE_ID} characters of text")
    if offer.sampled_at is not None:
        if problem := in_future(offer.sampled_at, now):
            raise InputError(f"sampled_at: {problem}")
        if offer.sampled_at <= 0:
            raise InputError("sampled_at: the time is before 1970")


def file(
    connection: Connection, offers: Sequence[Offer], scans: Sequence[StoredScan]
) -> list[Filing]:
    """The same spectrum of the same sample is stored once, so that a sender may try again."""
    filings = []
    for offer, scan in zip(offers, scans, strict=True):
        when = {} if offer.sampled_at is None else {"sampled_at": offer.sampled_at}
        # The id is compared here: asked for "", the database would walk every unnamed spectrum.
        twins = spectra.matching(connection, scan.station, digest=scan.digest, **when)
        if repeats := [twin for twin in twins if twin.sample_id == scan.sample_id]:
            filings.append(Filing(repeats[0], False))
            continue
        if scan.quality == Quality.GOOD:
            before = spectra.latest(connection, scan.station, scan.sampled_at)
            if before and before.digest == scan.digest:
                reason = "The spectrum is a copy of the one before: the instrument may be stuck"
                scan = replace(scan, quality=int(Quality.UNCERTAIN), reason=reason)
        filings.append(Filing(spectra.add(connection, scan, offer.spectrum), True))
    return filings

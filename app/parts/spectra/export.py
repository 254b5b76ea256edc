"""A station's spectra with lab results, as a table that `gradecast spectra train` reads."""

import io
from collections.abc import Iterator
from contextlib import suppress

from app.core.times import iso
from app.parts.spectra.learning import MOST_RESULTS
from app.storage import spectra
from app.storage.database import Connection
from app.tables.export import write_csv
from models.spectra.examples import SpectraError
from models.spectra.model import SpectraModel


def labelled_table(connection: Connection, station: str, model: SpectraModel) -> str:
    scans = spectra.with_results(connection, station, MOST_RESULTS)[::-1]
    curves = spectra.curves(connection, [scan.id for scan in scans])

    def rows() -> Iterator[list[object]]:
        for scan in scans:
            values = [None] * len(model.wavelengths)
            with suppress(SpectraError):
                values = model.prepared(curves[scan.id]).tolist()
            lab = [scan.lab_class, scan.lab_value]
            yield [scan.sample_id, iso(scan.sampled_at), *lab, scan.predicted, *values]

    text = io.StringIO()
    bands = [f"{wavelength:.10g}" for wavelength in model.wavelengths]
    write_csv(text, ["sample_id", "sampled_at", "class", "assay", "predicted", *bands], rows())
    return text.getvalue()

"""The .sig files of Spectra Vista (SVC) instruments.

Lines of `key= value` end at `data=`. Each row below holds a wavelength in nm, the white
reference, the target, and their ratio in percent. A detector starts before the last one ends.
"""

import re

import numpy as np

from app.core.errors import InputError
from app.core.files import MEGABYTE, decode
from app.tables.numbers import shortened
from app.tables.options import check_bytes
from common.arrays import Floats
from models.spectra.examples import SpectraError
from models.spectra.spectrum import Spectrum

_MOST_BYTES = 4 * MEGABYTE
_DATA = re.compile(r"^[ \t]*data[ \t]*=[ \t]*$", re.IGNORECASE | re.MULTILINE)


def is_sig(content: bytes, name: str) -> bool:
    return name.lower().endswith(".sig") or b"SIG Data" in content[:100]


def read_sig(content: bytes, name: str) -> Spectrum:
    try:
        check_bytes(len(content), _MOST_BYTES, "the file")
        rows = _rows(decode(content))
        return Spectrum.measured(rows[:, 0], rows[:, 3] / 100, "reflectance")
    except (InputError, SpectraError) as error:
        raise InputError(f"{name}: {error}") from None


def _rows(text: str) -> Floats:
    start = _DATA.search(text)
    if start is None:
        raise InputError("it is not an SVC .sig file: it has no line 'data='")
    rows = []
    lines = text[start.end() :].split("\n")
    for number, line in enumerate(lines, text.count("\n", 0, start.end()) + 1):
        if not line.strip():
            continue
        try:
            # The instrument's software writes the decimal mark of the computer that it runs on.
            wavelength, reference, target, ratio = map(float, line.replace(",", ".").split())
        except ValueError:
            raise InputError(f"line {number} is not four numbers: {shortened(line)!r}") from None
        if not 0 < wavelength < np.inf:
            raise InputError(f"line {number} has no wavelength: {shortened(line)!r}")
        rows.append((wavelength, reference, target, ratio))
    if not rows:
        raise InputError("it has no rows below 'data='")
    return np.array(rows)

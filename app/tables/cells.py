"""What a CSV file and a workbook are both read into."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.core.files import DecimalMark
from app.tables.numbers import proven_marks, readings
from common.arrays import Floats

Texts = NDArray[np.object_]


@dataclass(frozen=True)
class Column:
    """A cell is a plain number, a text or empty. Most columns hold no text, and store none."""

    plain: Floats  # NaN where the cell is not a plain number
    text: Texts | None = None  # "" where the cell is not text

    def filled(self) -> NDArray[np.bool_]:
        numbers = ~np.isnan(self.plain)
        return numbers if self.text is None else numbers | (self.text != "")

    def take(self, rows: NDArray[np.intp]) -> "Column":
        return Column(self.plain[rows], None if self.text is None else self.text[rows])

    def texts(self) -> Texts:
        texts = np.full(len(self.plain), "", object) if self.text is None else self.text.copy()
        numbers = ~np.isnan(self.plain)
        texts[numbers] = [f"{number:.15g}" for number in self.plain[numbers].tolist()]
        return texts

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        plain = np.concatenate([np.empty(0), *(part.plain for part in parts)])
        if all(part.text is None for part in parts):
            return cls(plain)
        texts = [np.full(len(p.plain), "", object) if p.text is None else p.text for p in parts]
        return cls(plain, np.concatenate(texts))


@dataclass(frozen=True)
class Cells:
    names: Sequence[str]
    units: Sequence[str]
    columns: list[Column]
    first_row: int  # the number that a spreadsheet shows for the first row of data
    decimal: DecimalMark | None  # the mark that the first rows prove


def marks_in(rows: Sequence[Sequence[str]]) -> set[DecimalMark]:
    """The decimal marks that a sample of these rows proves."""
    cells = [cell for row in rows for cell in row if "." in cell or "," in cell]
    return proven_marks(map(readings, cells[:: len(cells) // 2000 + 1]))

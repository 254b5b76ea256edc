"""What a CSV file and a workbook are both read into, and where in them the header stands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.core.files import DecimalMark
from app.tables.names import NameIndex, is_unit
from app.tables.numbers import possible_numbers, proven_marks
from app.tables.times import looks_like_time
from common.arrays import Floats

Texts = NDArray[np.object_]

Row = Sequence[str]

# These bound the time spent on finding the header, and on cells that prove the decimal mark.
HEAD_ROWS = 200
_MOST_CANDIDATES = 40
_CHECKED_CELLS = 40  # at each end of a very wide row
_CELLS_FOR_THE_MARK = 2000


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
        """Every cell as text, numbers included."""
        texts = self.texts_only()
        numbers = ~np.isnan(self.plain)
        texts[numbers] = [f"{number:.15g}" for number in self.plain[numbers].tolist()]
        return texts

    def texts_only(self) -> Texts:
        """A new array, with "" for each plain number."""
        return np.full(len(self.plain), "", object) if self.text is None else self.text.copy()

    @classmethod
    def joined(cls, chunks: Sequence["Column"]) -> "Column":
        plain = np.concatenate([np.empty(0), *(chunk.plain for chunk in chunks)])
        if all(chunk.text is None for chunk in chunks):
            return cls(plain)
        return cls(plain, np.concatenate([chunk.texts_only() for chunk in chunks]))


@dataclass(frozen=True)
class Cells:
    """All that stands below the header, empty rows and totals included."""

    names: Sequence[str]
    units: Sequence[str]
    columns: list[Column]
    first_row: int  # the number that a spreadsheet shows for the first row of data
    decimal: DecimalMark | None  # the mark that the first rows prove


def marks_in(rows: Sequence[Row]) -> set[DecimalMark]:
    """The decimal marks that cells spread evenly over these rows prove."""
    cells = [cell for row in rows for cell in row if "." in cell or "," in cell]
    return proven_marks(map(possible_numbers, cells[:: len(cells) // _CELLS_FOR_THE_MARK + 1]))


@dataclass(frozen=True)
class Header:
    """Rows are counted from 0."""

    names_row: int
    first_data: int
    units: Row  # empty without a row of units
    recognised: int  # how many of the names were expected


def find_header(head: Sequence[Row], expected: NameIndex) -> Header | None:
    """The header is the row with most expected names, or else the first that spans the table.

    `head` is the file's first rows, where titles and other headings may stand too. None if it
    holds no table.
    """
    filled = [[cell for cell in row if cell] for row in head]
    widths = [len(cells) if not _is_remark(cells) else 0 for cells in filled]
    if not any(widths):
        return None
    usual = sorted(width for width in widths[-20:] if width) or [max(widths)]
    wide = [i for i, width in enumerate(widths) if width > usual[len(usual) // 2] / 2]
    # Names lie above the data, and a few lines of export details may look like data.
    candidates = wide[:_MOST_CANDIDATES]
    known = {
        i: len({expected.find(cell) for cell in _cells_to_check(filled[i])} - {None})
        for i in candidates
    }
    for i in candidates[1:]:
        if known[i] and _is_data(head[i], [head[i - 1], *head[i + 1 : i + 2]]):
            known[i] = 0
    header = max(candidates, key=lambda i: (known[i], known[i] and widths[i], -i))
    if not known[header]:
        header = _plain_header(filled, candidates)
    below = next((i for i in range(header + 1, len(head)) if filled[i]), None)
    if below is not None and _is_units(head[below], head[below + 1 :]):
        return Header(header, below + 1, head[below], known[header])
    return Header(header, header + 1, (), known[header])


def _plain_header(filled: Sequence[Row], wide: Sequence[int]) -> int:
    """Of the rows of words above the first row with values, the one with most distinct names."""
    above: list[int] = []
    for index in wide:
        if above and _has_values(filled[index]):
            return max(above, key=lambda i: len(set(filled[i])))
        above.append(index)
    return wide[0]


def _cells_to_check(cells: Row) -> Row:
    """Both ends of a very wide row, where the columns that are not bands of a spectrum stand."""
    if len(cells) <= 10 * _CHECKED_CELLS:
        return cells
    return [*cells[:_CHECKED_CELLS], *cells[-_CHECKED_CELLS:]]


def _is_remark(cells: Row) -> bool:
    return bool(cells) and cells[0].startswith(("# ", "//", "```")) and len(cells) < 3


def _has_values(cells: Row) -> bool:
    return any(possible_numbers(cell) or looks_like_time(cell) for cell in _cells_to_check(cells))


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Mostly units, standing over columns of numbers."""
    cells = [cell for cell in row if cell]
    if _has_values([cell.strip("()") for cell in cells]):
        return False
    units = sum(
        (is_unit(cell) or cell[0] in "([-")
        and any(possible_numbers(data[index]) for data in below[:20] if index < len(data))
        for index, cell in enumerate(row)
        if cell
    )
    return 2 * units >= len(cells) or (units > 0 and cells[0].lower() in ("unit", "units"))


def _is_data(row: Row, neighbours: Sequence[Row]) -> bool:
    """It has values where a neighbour has, so a cell such as `Day` in it is not a heading."""

    def values(cells: Row) -> list[bool]:
        return [_has_values([cell]) for cell in cells[:_CHECKED_CELLS]]

    return any(own := values(row)) and own in map(values, neighbours)

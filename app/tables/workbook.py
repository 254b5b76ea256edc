"""Excel workbooks."""

import io
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from app.core.errors import InputError
from app.tables.cells import Cells, Column, marks_in
from app.tables.layout import HEAD_ROWS, Layout, find_layout
from app.tables.names import NameIndex
from app.tables.options import TableOptions
from app.tables.survey import survey


class _Sheet(NamedTuple):
    name: str
    head: list[list[str]]
    layout: Layout
    height: int

    def merit(self) -> tuple[bool, int]:
        width = sum(map(bool, self.head[self.layout.header]))
        return width > 1 and self.height > self.layout.first_data, self.layout.recognised


def read_workbook(content: bytes, expected: NameIndex, options: TableOptions) -> Cells:
    percentages = survey(content, options.limits)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            sheet, rows = _chosen_sheet(book, expected, options)
    except CalamineError as error:
        raise InputError(f"the workbook is damaged: {error}") from None
    # A spreadsheet stores a typed 24.3% as 0.243. The lab meant what it sees.
    for row, column in percentages.get(sheet.name, ()):
        if (
            row < len(rows)
            and column < len(rows[row])
            and isinstance(v := rows[row][column], float)
        ):
            rows[row][column] = float(f"{v * 100:.15g}")
    layout = sheet.layout
    names, data = sheet.head[layout.header], rows[layout.first_data :]
    columns = [_column([row[index] for row in data]) for index in range(len(names))]
    marks = marks_in([[c for c in row if isinstance(c, str)] for row in data[:HEAD_ROWS]])
    mark = marks.pop() if len(marks) == 1 else None
    return Cells(names, layout.units, columns, layout.first_data + 1, mark)


def _chosen_sheet(
    book: CalamineWorkbook, expected: NameIndex, options: TableOptions
) -> tuple[_Sheet, list[list[object]]]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if options.sheet is not None:
        if (named := NameIndex(sheet.name for sheet in sheets).find(options.sheet)) is None:
            raise InputError(f"no sheet is named {options.sheet!r}; there are {_listed(names)}")
        names = [named]
    found = []
    for name in names:
        source = book.get_sheet_by_name(name, load_merged_cells=False)
        last_row, _ = source.end or (0, 0)
        first_rows = source.to_python(False, HEAD_ROWS, preserve_errors=True)
        head = [[_text(cell) for cell in row] for row in first_rows]
        if layout := find_layout(head, expected):
            found.append((_Sheet(name, head, layout, last_row + 1), source))
    if not found:
        raise InputError("the workbook holds no table")
    best, source = max(found, key=lambda pair: pair[0].merit())
    rivals = [sheet.name for sheet, _ in found if sheet.merit() == best.merit()]
    if len(rivals) > 1:
        raise InputError(
            f"the sheets {_listed(rivals)} each hold a table:"
            " set sheet (--sheet on the command line) to one of them"
        )
    return best, [list(row) for row in source.to_python(False, preserve_errors=True)]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))


def _column(cells: list[object]) -> Column:
    plain = np.array([c if type(c) in (float, int) else np.nan for c in cells], np.float64)
    plain[np.isinf(plain)] = np.nan
    others = np.flatnonzero(np.isnan(plain))
    text = np.full(len(cells), "", object)
    text[others] = [_text(cells[index]) for index in others]
    return Column(plain, text if text.any() else None)


def _text(cell: object) -> str:
    match cell:
        case float():
            return f"{cell:.15g}"
        case CellError():
            return cell.value
        case datetime():  # a day number's last digits turn 08:00:00 into 07:59:59.999
            return f"{cell + timedelta(seconds=0.5):%Y-%m-%d %H:%M:%S}"
        case time():
            return _text(datetime.combine(date(2000, 1, 1), cell))[11:]
    return str(cell).replace("\0", "").strip()

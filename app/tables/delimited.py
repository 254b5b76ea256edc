"""Text tables: commas, semicolons, tabs, bars or spaces between the cells."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.core.files import DecimalMark, decode
from app.tables.cells import HEAD_ROWS, Cells, Column, Header, find_header, marks_in
from app.tables.names import NameIndex
from app.tables.options import Limits, check_shape
from app.tables.times import looks_like_time

_SEPARATORS = "\t;|, "  # on a tie, the one that is least likely to stand inside a cell
_HEAD_CHARACTERS = 1 << 20
_CHUNK_CELLS = 2_000_000  # parsed at a time, which bounds the parser's memory
# The share of rows as wide as the header. By trial: low, since rows may omit their last cells.
_LEAST_MATCHING = 0.4
_SWAP_MARKS = str.maketrans(",.", ".,")


class _Dialect(NamedTuple):
    separator: str
    head: list[list[str]]
    ends: list[int]  # where each row of the head ends in the text
    header: Header


def read_delimited(
    content: bytes, expected: NameIndex, as_text: NameIndex, limits: Limits
) -> Cells:
    """`expected` names help to find the header, and columns in `as_text` stay text."""
    text = decode(content)
    lines = text.count("\n")
    check_shape(lines - HEAD_ROWS, 0, limits, limits.cells)
    dialects = list(_dialects(text, expected))
    if not dialects:
        raise InputError("the file holds no table")
    separator, head, ends, header = max(dialects, key=_fit)
    names, data = head[header.names_row], head[header.first_data :]
    width = max(map(len, [names, *data]))
    check_shape(lines - header.first_data, width, limits, limits.cells)
    mark = _decimal_mark(data, separator)
    verbatim = {i for i, name in enumerate(names) if mark is None or as_text.find(name)}
    verbatim |= {i for row in data[:1] for i, cell in enumerate(row) if _has_time_of_day(cell)}
    body = text[ends[header.first_data - 1] :].encode(errors="replace")
    del text
    columns = _columns(body, separator, width + 1, mark, verbatim, header.first_data)
    for extra in columns[len(names) :]:
        if len(overflowing := np.flatnonzero(extra.filled())):
            raise _too_many_cells(header.first_data + 1 + int(overflowing[0]))
    return Cells(names, header.units, columns[: len(names)], header.first_data + 1, mark)


def _dialects(text: str, expected: NameIndex) -> Iterator[_Dialect]:
    start = text[:_HEAD_CHARACTERS]
    for separator in [s for s in _SEPARATORS if s in start or s == ";"]:  # or one column
        try:
            head, ends = _head(start, separator)
        except csv.Error:
            continue
        if header := find_header(head, expected):
            yield _Dialect(separator, head, ends, header)


def _head(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    source = io.StringIO(text)
    lines = iter(source.readline, "")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    head, ends = [], []
    for row in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD_ROWS):
        head.append([cell.strip() for cell in row])
        ends.append(source.tell())
    return head, ends


def _fit(dialect: _Dialect) -> tuple[bool, bool, int, float]:
    """The right separator splits the header into known names, and the data into as many cells."""
    width = len(dialect.head[dialect.header.names_row])
    below = Counter(len(row) for row in dialect.head[dialect.header.first_data :] if any(row))
    matching = (below[width] + below[width + 1] / 2) / max(below.total(), 1)
    by_spaces = dialect.separator == " "
    splits = width > 1 and (not by_spaces or matching > _LEAST_MATCHING or not below)
    regular = splits and not by_spaces and matching > _LEAST_MATCHING
    return regular, splits, dialect.header.recognised, matching


def _has_time_of_day(cell: str) -> bool:
    return ":" in cell and looks_like_time(cell)


def _decimal_mark(data: list[list[str]], separator: str) -> DecimalMark | None:
    marks = marks_in(data)
    if separator == "," and not marks and not any("," in cell for row in data for cell in row):
        return "."
    return marks.pop() if len(marks) == 1 else None


def _columns(
    body: bytes,
    separator: str,
    width: int,
    mark: DecimalMark | None,
    verbatim: set[int],
    rows_above: int,
) -> list[Column]:
    chunks: list[list[Column]] = [[] for _ in range(width)]
    # The parser takes the table's width from its first line, so that line is made here.
    first_line = separator.join(f"c{index}" for index in range(width)).encode() + b"\n"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.ParserWarning)
            for chunk in pd.read_csv(
                io.BytesIO(first_line + body),
                sep=r"\s+" if separator == " " else separator,
                index_col=False,
                dtype={f"c{index}": object for index in verbatim},
                decimal=mark or ".",
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=max(_CHUNK_CELLS // width, 1),
            ):
                for index, (_, cells) in enumerate(chunk.items()):
                    chunks[index].append(_column(cells, None if index in verbatim else mark))
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(rows_above + int(line[1]) - 1) from None
        if row := re.search(r"inside string starting at row (\d+)", str(error)):
            raise InputError(
                f"row {rows_above + int(row[1])} opens a quote that never closes"
            ) from None
        raise InputError(f"the table is damaged: {error}") from None
    return [Column.joined(column) for column in chunks]


def _column(cells: "pd.Series[Any]", mark: DecimalMark | None) -> Column:
    """Without a mark, every cell stays text."""
    if cells.dtype.kind in "fiu" and not np.isinf(plain := cells.to_numpy(np.float64)).any():
        return Column(plain)
    codes, distinct = pd.factorize(np.asarray(cells.array, object))
    # The code of an empty cell is -1, so the last entry stands for it.
    text = np.array([*(str(cell).strip() for cell in distinct), ""], object)
    plain = np.full(len(text), np.nan)
    if mark is not None:
        pointed = text if mark == "." else "\0".join(text).translate(_SWAP_MARKS).split("\0")
        numbers = np.asarray(pd.to_numeric(pointed, errors="coerce"), np.float64)
        found = np.isfinite(numbers)
        plain[found], text[found] = numbers[found], ""
    return Column(plain[codes], text[codes])


def _too_many_cells(row: int) -> InputError:
    return InputError(
        f"row {row} has more cells than the header has names:"
        " look for a separator or a decimal comma inside a cell, and put that cell in quotes"
    )

"""What must be known of a workbook before its cells are loaded.

The loader fills a dense grid up to the farthest cell, and it does not report number formats.
"""

import io
import re
import zipfile
import zlib
from functools import lru_cache
from pathlib import PurePosixPath
from xml.etree import ElementTree

import xlrd  # type: ignore[import-untyped]

from app.core.errors import InputError
from app.tables.options import Limits, check_bytes, check_shape

_BUILT_IN_PERCENT = {"9", "10"}
_ROW_OR_CELL = re.compile(rb"<(?:\w+:)?(row|c)(?=[\s/>])([^<>]*)>")
_REFERENCE = re.compile(rb"""\br\s*=\s*["']([A-Za-z]*)(\d+)""")
_LITERAL = re.compile(r'"[^"]*"|\\.')

XLSX, XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
Percentages = dict[str, list[tuple[int, int]]]


def survey(content: bytes, limits: Limits) -> Percentages:
    """Refuse a workbook past the limits. Returns each sheet's cells that show as percentages."""
    return (_survey_xlsx if content.startswith(XLSX) else _survey_xls)(content, limits)


def _survey_xls(content: bytes, limits: Limits) -> Percentages:
    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
        formats = {
            number for number, f in book.format_map.items() if _is_percent(f.format_str or "")
        }
    except Exception:  # noqa: BLE001 - xlrd has no one error for a damaged file
        raise InputError("the workbook is damaged, or has a password") from None
    styles = {index for index, style in enumerate(book.xf_list) if style.format_key in formats}
    percentages: Percentages = {}
    for sheet in book.sheets():
        filled = [
            (row, column)
            for row in range(sheet.nrows)
            for column, kind in enumerate(sheet.row_types(row))
            if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK)
        ]
        last_row, last_column = (max((cell[axis] for cell in filled), default=0) for axis in (0, 1))
        check_shape(last_row, last_column + 1, limits, limits.workbook_cells)
        percentages[sheet.name] = [cell for cell in filled if sheet.cell_xf_index(*cell) in styles]
    return percentages


def _is_percent(number_format: str) -> bool:
    return "%" in _LITERAL.sub("", number_format)


def _survey_xlsx(content: bytes, limits: Limits) -> Percentages:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as package:
            size = sum(part.file_size for part in package.infolist())
            check_bytes(size, limits.unpacked_bytes, "unpacked, the workbook")
            if damaged := package.testzip():  # also finds a part that is larger than it says
                raise zipfile.BadZipFile(f"its part {damaged} is corrupt")
            if "xl/workbook.xml" not in package.namelist():
                raise InputError("of zipped files only .xlsx is read: save it as that, or as CSV")
            styles = _percent_styles(package)
            return {
                name: _survey_sheet(package.read(part), styles, limits)
                for name, part in _sheet_parts(package).items()
            }
    except (
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        EOFError,
        KeyError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(f"the workbook is damaged: {error}") from None


def _sheet_parts(package: zipfile.ZipFile) -> dict[str, str]:
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    sheets = ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        sheet.get("name", ""): str(PurePosixPath("xl", targets[link])).lstrip("/")
        for sheet in sheets
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _percent_styles(package: zipfile.ZipFile) -> list[int]:
    if "xl/styles.xml" not in package.namelist():
        return []
    styles = ElementTree.fromstring(package.read("xl/styles.xml"))
    formats = _BUILT_IN_PERCENT | {
        custom.get("numFmtId")
        for custom in styles.iterfind("{*}numFmts/{*}numFmt")
        if _is_percent(custom.get("formatCode", ""))
    }
    cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
    return [index for index, style in enumerate(cell_styles) if style.get("numFmtId") in formats]


def _survey_sheet(xml: bytes, percent_styles: list[int], limits: Limits) -> list[tuple[int, int]]:
    styled = re.compile(rb"""\bs=["'](%s)["']""" % "|".join(map(str, percent_styles)).encode())
    percentages = []
    row = column = height = width = 0
    for element in _ROW_OR_CELL.finditer(xml):
        kind, attributes = element.groups()
        place = _REFERENCE.search(attributes)  # without one, it follows the one before
        if kind == b"row":
            row, column = int(place[2]) if place else row + 1, 0
            continue
        row, column = (int(place[2]), _column_number(place[1])) if place else (row, column + 1)
        if attributes.endswith(b"/"):  # formatted, but empty
            continue
        if row > height or column > width:
            height, width = max(height, row), max(width, column)
            check_shape(height - 1, width, limits, limits.workbook_cells)
        if percent_styles and styled.search(attributes):
            percentages.append((row - 1, column - 1))
    return percentages


@lru_cache(maxsize=1024)
def _column_number(letters: bytes) -> int:
    return sum(
        (letter - 64) * 26**place for place, letter in enumerate(reversed(letters[:8].upper()))
    )

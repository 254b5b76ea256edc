"""CSV that opens safely in a spreadsheet, and the tag list that a DCS engineer works from."""

import csv
import math
from collections.abc import Iterable, Sequence
from typing import TextIO

from app.core.tags import Tag, node_id

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """None and NaN are empty cells. Open a file with `newline=""`."""
    writer = csv.writer(file)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def unguarded(text: str) -> str:
    """Text without the apostrophe that `write_csv` put in front of it."""
    return (
        text[1:] if text[:1] == "'" and text[1:].lstrip(" ").startswith(_FORMULA_STARTS) else text
    )


def _cell(value: object) -> object:
    if isinstance(value, str):  # the apostrophe keeps a spreadsheet from running it as a formula
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return None if isinstance(value, float) and math.isnan(value) else value


_OPC_TYPES = {"float": "Float", "int": "Int32", "bool": "Boolean"}


def write_tag_list(file: TextIO, tags: Iterable[Tag]) -> None:
    header = ("tag", "node", "type", "unit", "low", "high", "kind", "description")
    rows = (
        (
            tag.name,
            node_id(tag.name),
            _OPC_TYPES[tag.data_type],
            tag.unit,
            *(tag.range or (None, None)),
            tag.kind,
            tag.description,
        )
        for tag in tags
    )
    write_csv(file, header, rows)

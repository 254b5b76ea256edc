"""Lab sheets, wide or long -> a result or a problem for each cell."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from app.core.errors import InputError
from app.tables import names
from app.tables.export import unguarded
from app.tables.interpolation import drop_interpolated, drop_repeats
from app.tables.numbers import Qualifier, shortened
from app.tables.options import TableOptions
from app.tables.reader import read_table
from app.tables.series import Arrangement, TagRows, arrange
from app.tables.table import Table
from app.tables.times import Times
from common.arrays import Floats

_LIMITS: dict[str, Qualifier] = {"<": "<", ">": ">"}


@dataclass(frozen=True, slots=True)
class SheetCell:
    """Without a `problem`, `sampled_at` and `value` are set."""

    row: int
    tag: str
    sampled_at: float | None
    value: float | None
    qualifier: Qualifier | None = None
    sample_id: str | None = None
    sampled_from: float | None = None
    received_at: float | None = None
    problem: str | None = None


@dataclass(frozen=True)
class LabSheet:
    cells: list[SheetCell]  # by row; empty cells are left out
    unmatched: list[str]  # columns, or a long sheet's tags, that are no assayed tag
    interpolated: dict[str, int]  # by tag, the values dropped from a historian's export
    repeated: dict[str, int]


def read_assays(
    content: bytes, name: str, tags: Collection[str], options: TableOptions | None = None
) -> LabSheet:
    """`tags` are the assayed tags, or a mapping of each to its unit."""
    table = read_table(content, name, options, expect=tags)
    arranged = arrange(table, tags, assayed=tags)
    if not arranged.tags:
        raise InputError(
            f"{name} holds none of the assayed tags ({', '.join(tags) or 'there are none'});"
            f" it has {', '.join(map(repr, arranged.unmatched[:20])) or 'no results'}"
        )
    return assays_of(table, arranged)


def assays_of(table: Table, arranged: Arrangement, *, historian: bool = False) -> LabSheet:
    """With `historian`, values that only fill the gaps between real assays are dropped."""
    details = _Details(table, arranged)
    sheet = LabSheet([], arranged.unmatched, {}, {})
    for tag, rows in arranged.tags.items():
        values = rows.numbers.values
        if historian and not details.names_each_sample(rows):
            times = arranged.times.seconds[rows.positions]
            real = drop_interpolated(times, values)
            sheet.interpolated[tag] = _count(values) - _count(real)
            values = drop_repeats(times, real)
            sheet.repeated[tag] = _count(real) - _count(values)
        places = sorted([*np.flatnonzero(~np.isnan(values)).tolist(), *rows.numbers.states])
        sheet.cells.extend(details.cell(tag, rows, place) for place in places)
    sheet.cells.sort(key=lambda cell: cell.row)
    return sheet


def _count(values: Floats) -> int:
    return int(np.count_nonzero(~np.isnan(values)))


class _Details:
    """The columns that describe a row's sample."""

    def __init__(self, table: Table, arranged: Arrangement) -> None:
        taken = {rows.heading for rows in arranged.tags.values()}

        def column(role: tuple[str, ...]) -> str | None:
            return None if (name := table.find(*role)) in taken else name

        def times(role: tuple[str, ...]) -> Times | None:
            found = table.times(name) if (name := column(role)) else None
            return found if found and np.isfinite(found.seconds).any() else None

        self._rows = table.rows
        self._times = (arranged.times, times(names.SAMPLED_FROM), times(names.RECEIVED))
        self._ids = table.texts(name) if (name := column(names.SAMPLE_ID)) else None
        self._limits = table.texts(name) if (name := column(names.QUALIFIER)) else None

    def names_each_sample(self, rows: TagRows) -> bool:
        """A value with a sample id of its own was really assayed, whatever it looks like."""
        if self._ids is None:
            return False
        ids = self._ids[rows.positions[~np.isnan(rows.numbers.values)]]
        return len(set(ids) - {""}) == len(ids) and not all(map(str.isdigit, ids))

    def cell(self, tag: str, rows: TagRows, place: int) -> SheetCell:
        position = int(rows.positions[place])
        sampled_at, sampled_from, received_at = (
            None if times is None else _known(times.seconds[position]) for times in self._times
        )
        limit = "" if self._limits is None else self._limits[position]
        problems = [t.problems[position] for t in self._times if t and position in t.problems]
        if sampled_at is None:
            problems.append("the row has no sampling time")
        if place in rows.numbers.states:
            problems.append(f"{shortened(rows.numbers.states[place])!r} has no value")
        if limit not in ("", "=", *_LIMITS):
            problems.append(f"the qualifier {shortened(limit)!r} is neither < nor >")
        return SheetCell(
            row=int(self._rows[position]),
            tag=tag,
            sampled_at=sampled_at,
            value=_known(rows.numbers.values[place]),
            qualifier=rows.numbers.qualifiers.get(place) or _LIMITS.get(limit),
            sample_id=None if self._ids is None else unguarded(self._ids[position]) or None,
            sampled_from=sampled_from,
            received_at=received_at,
            problem=problems[0] if problems else None,
        )


def _known(number: float) -> float | None:
    return None if math.isnan(number) else float(number)

"""Lab sheets, wide or long -> a result or a problem for each cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.core.errors import InputError
from app.tables import names
from app.tables.export import unguarded
from app.tables.numbers import Qualifier, shortened
from app.tables.options import TableOptions
from app.tables.reader import read_table
from app.tables.table import Table, TagRows, TagSplit, split_by_tag
from app.tables.times import Times
from common.arrays import Mask

_LIMITS: dict[str, Qualifier] = {"<": "<", ">": ">"}


@dataclass(frozen=True, slots=True)
class SheetCell:
    """One tag's result for one sample. Without a `problem`, `sampled_at` and `value` are set."""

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
    content: bytes, name: str, tags: Mapping[str, str], options: TableOptions | None = None
) -> LabSheet:
    """`tags` maps each assayed tag to its unit. A bad cell is kept, with its problem."""
    table = read_table(content, name, options, expect=tags)
    split = split_by_tag(table, tags, assayed=tags)
    if not split.tags:
        raise InputError(
            f"{name} holds none of the assayed tags ({', '.join(tags) or 'there are none'});"
            f" it has {names.quoted(split.unmatched[:20]) or 'no results'}"
        )
    samples = SampleColumns(table, split)
    return LabSheet(samples.cells(split.tags), split.unmatched, {}, {})


class SampleColumns:
    """The columns that describe a row's sample."""

    def __init__(self, table: Table, split: TagSplit) -> None:
        taken = {rows.heading for rows in split.tags.values()}

        def column(role: tuple[str, ...]) -> str | None:
            return None if (name := table.find(*role)) in taken else name

        def times(role: tuple[str, ...]) -> Times | None:
            found = table.times(name) if (name := column(role)) else None
            return found if found and np.isfinite(found.seconds).any() else None

        self._rows = table.rows
        self._times = (split.times, times(names.SAMPLED_FROM), times(names.RECEIVED))
        self._ids = table.texts(name) if (name := column(names.SAMPLE_ID)) else None
        self._limits = table.texts(name) if (name := column(names.QUALIFIER)) else None

    def names_each_sample(self, rows: TagRows) -> bool:
        """A value with a sample id of its own was really assayed, whatever it looks like."""
        if self._ids is None:
            return False
        ids = self._ids[rows.positions[~np.isnan(rows.numbers.values)]]
        return len(set(ids) - {""}) == len(ids) and not all(map(str.isdigit, ids))

    def first_of_each_sample(self, rows: TagRows) -> Mask:
        """The values that are the first under their sample id. Bare numbers may only count rows."""
        first = np.zeros(len(rows.positions), bool)
        if self._ids is not None:
            places = np.flatnonzero(~np.isnan(rows.numbers.values))
            ids, firsts = np.unique(self._ids[rows.positions[places]], return_index=True)
            first[places[firsts]] = [bool(each) and not each.isdigit() for each in ids]
        return first

    def cells(self, tags: Mapping[str, TagRows]) -> list[SheetCell]:
        """A cell for each number or state of these tags, by row."""
        cells: list[SheetCell] = []
        for tag, rows in tags.items():
            places = [*np.flatnonzero(~np.isnan(rows.numbers.values)), *rows.numbers.states]
            cells.extend(self._cell(tag, rows, int(place)) for place in sorted(places))
        return sorted(cells, key=lambda cell: cell.row)

    def _cell(self, tag: str, rows: TagRows, place: int) -> SheetCell:
        position = int(rows.positions[place])
        sampled_at, sampled_from, received_at = (
            None if times is None else _none_if_nan(times.seconds[position])
            for times in self._times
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
            value=_none_if_nan(rows.numbers.values[place]),
            qualifier=rows.numbers.qualifiers.get(place) or _LIMITS.get(limit),
            sample_id=None if self._ids is None else unguarded(self._ids[position]) or None,
            sampled_from=sampled_from,
            received_at=received_at,
            problem=problems[0] if problems else None,
        )


def _none_if_nan(number: float) -> float | None:
    return None if math.isnan(number) else float(number)

"""Wide and long tables -> the rows of each tag."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.errors import InputError
from app.tables import names
from app.tables.names import NameIndex
from app.tables.numbers import shortened
from app.tables.table import Numbers, Table
from app.tables.times import Times

_PARTS_PER_MILLION = {"%": 1e4, "wt%": 1e4, "pct": 1e4, "ppm": 1, "g/t": 1, "mg/kg": 1, "ppb": 1e-3}


@dataclass(frozen=True)
class TagRows:
    heading: str  # the tag as the file spells it
    positions: NDArray[np.intp]  # in the table
    numbers: Numbers  # by place in `positions`


@dataclass(frozen=True)
class TagSplit:
    times: Times  # by position in the table
    tags: dict[str, TagRows]
    unmatched: list[str]  # columns, or a long table's tags, that mean nothing here
    is_long: bool = False


def time_columns(table: Table, name: str | None = None) -> tuple[str, str | None]:
    """The column of times, or those of the date and the time of day."""
    date, time = table.find(*names.DATE), table.find(*names.TIME)
    if name is not None and name not in (date, time):
        return name, None
    if date and time and table.holds_times_of_day(time):
        return date, time
    if found := name or time or date:
        return found, None
    # No heading tells, so try the first columns of text. Any order of day and month does for that.
    options = replace(table.options, date_order=table.options.date_order or "dmy")
    first_rows = replace(table.take(np.arange(min(len(table), 20))), options=options)
    for column in [name for name in table.names if table.columns[name].text is not None][:3]:
        if np.isfinite(first_rows.times(column).seconds).mean() > 0.5:
            return column, None
    raise InputError(f"{table.source} has no column of times: name one 'sampled_at' or 'time'")


def long_columns(table: Table) -> tuple[str, str] | None:
    """The columns of tags and of values, if the table has a row for each value."""
    tag, value = table.find(*names.TAG), table.find(*names.VALUE)
    return (tag, value) if tag and value else None


def split_by_tag(
    table: Table,
    tags: Mapping[str, str] | None,
    *,
    time: str | None = None,
    assayed: Collection[str] = (),
) -> TagSplit:
    """`tags` maps each wanted tag to its unit. With None, every tag of the file is taken.

    A column in another unit of concentration is refused. Tags not in `assayed` are process values.
    """
    timing = time_columns(table, time)
    is_wide = tags is not None and any(map(NameIndex(tags).find, table.names))
    if long := None if is_wide else long_columns(table):
        codes, headings = pd.factorize(table.texts(long[0]))
        times = table.times(*timing, series=codes)
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        sources = {str(h): (long[1], rows) for h, rows in zip(headings, groups, strict=True)}
    else:
        times = table.times(*timing)
        every_row = np.arange(len(table))
        sources = {name: (name, every_row) for name in table.names if name not in timing}
    known, roles = NameIndex(sources if tags is None else tags), NameIndex(names.ROLES)
    unit_column = table.find(*names.UNIT) if long else None
    found: dict[str, TagRows] = {}
    unmatched = []
    for heading, (column, positions) in sources.items():
        tag = known.find(heading if tags is None else table.repeated_names.get(heading, heading))
        if tag is None:
            if long or not roles.find(heading):
                unmatched.append(shortened(heading) or "(no tag)")
            continue
        if tag in found and not long:
            raise InputError(
                f"{table.source}: the columns {found[tag].heading!r} and {heading!r} are both {tag}"
            )
        if tag in found:  # one tag in two spellings
            positions = np.union1d(found[tag].positions, positions)
        own_rows = replace(table, columns={column: table.columns[column]}).take(positions)
        found[tag] = TagRows(
            heading, positions, own_rows.numbers(column, process=tag not in assayed)
        )
        if tags is not None:
            units = {names.split_unit(heading)[1], table.units[column], found[tag].numbers.unit}
            if unit_column:
                units |= set(table.columns[unit_column].take(positions).texts())
            _check_units(table.source, tag, tags[tag], units)
    return TagSplit(times, found, unmatched, bool(long))


def _check_units(source: str, tag: str, own: str, given: set[str]) -> None:
    scale = _PARTS_PER_MILLION.get(own.lower().replace(" ", ""))
    for unit in given:
        if scale and _PARTS_PER_MILLION.get(unit.lower().replace(" ", ""), scale) != scale:
            raise InputError(f"{source} gives {tag} in {unit}, but its unit is {own}: convert it")

"""A table with named columns, whose cells are read as numbers, times or text on request."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.errors import InputError
from app.core.files import DecimalMark
from app.core.tags import LARGEST_VALUE
from app.tables import names
from app.tables.cells import Column, Texts
from app.tables.names import NameIndex, bare_name
from app.tables.numbers import (
    Qualifier,
    choose,
    possible_numbers,
    proven_marks,
    shortened,
    with_leading_minus,
    without_unit,
)
from app.tables.options import TableOptions
from app.tables.times import Times, numbers_as_times, parse_times
from common.arrays import Floats

_SWITCH = dict.fromkeys(("true", "on", "yes", "running", "run", "open"), 1.0)
_SWITCH |= dict.fromkeys(("false", "off", "no", "stopped", "stop", "closed"), 0.0)
_MIDNIGHT = re.compile(r"[T ]0?0:00(:00)?$")
_TIME_OF_DAY = re.compile(r"\d{1,2}([:.h]\d\d){1,2}(?![-/.]\d{4})([.,]\d+)?\s*\D{0,6}([-+][\d:]+)?")


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers. A state is text in place of one, such as `Bad Input`."""

    values: Floats  # NaN where the cell is empty or holds a state
    qualifiers: dict[int, Qualifier]  # by position; the value is then the limit
    states: dict[int, str]  # by position: the text that stood in place of a number
    unit: str = ""  # if the cells carry one

    def state_counts(self) -> Counter[str]:
        return Counter(self.states.values())


@dataclass(frozen=True)
class Table:
    source: str  # the file's name, for messages
    columns: dict[str, Column]
    units: dict[str, str]  # from a row of units, or from brackets in the name
    rows: NDArray[np.intp]  # the number that a spreadsheet shows for each row
    repeated_names: dict[str, str]  # the name given to a later column -> the name in the file
    decimal: DecimalMark | None  # the mark that the file's first rows prove
    options: TableOptions

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self.columns)

    def find(self, *spellings: str) -> str | None:
        """The column of the first spelling that fits, whatever its case, spacing and unit."""
        return next(filter(None, map(self._index.find, spellings)), None)

    def require(self, spelling: str, wanted_by: str) -> str:
        """As `find`, with an error that starts with the option or field `wanted_by`."""
        name = self.find(spelling)
        if name in self.repeated_names.values():
            raise InputError(f"{wanted_by}: {self.source} has several columns named {name!r}")
        if name is None:
            close = get_close_matches(spelling, self.names, 3, 0.7)
            listed = ", ".join(repr(shortened(name)) for name in close or self.names[:30])
            hint = f"Did you mean {listed}?" if close else f"Its columns are {listed}"
            raise InputError(f"{wanted_by}: {self.source} has no column {spelling!r}. {hint}")
        return name

    def take(self, positions: NDArray[np.intp]) -> "Table":
        columns = {name: column.take(positions) for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[positions])

    def texts(self, name: str) -> Texts:
        """Cells as text, "" where empty. Name the column in `as_text` to keep `007` as it is."""
        return self.columns[name].texts()

    def numbers(self, name: str, *, process: bool = False) -> Numbers:
        """With `process`, a column of On and Off is 1 and 0, and `(1.5)` is negative.

        A lab's brackets mean a doubtful result, so they are no number by default.
        """
        column = self.columns[name]
        # Some historians write the largest 32-bit number in place of a bad value.
        huge = np.abs(column.plain) > LARGEST_VALUE
        values = np.where(huge, np.nan, column.plain)
        states = {int(position): f"{column.plain[position]:g}" for position in np.flatnonzero(huge)}
        if column.text is None:
            return Numbers(values, {}, states)
        positions = np.flatnonzero(column.text != "")
        codes, distinct = pd.factorize(column.text[positions])
        spelled = [with_leading_minus(text) for text in distinct] if process else list(distinct)
        spelled, unit = self._without_shared_unit(name, spelled)
        meanings = [possible_numbers(text) for text in spelled]
        proven = proven_marks(meanings)
        mark = proven.pop() if len(proven) == 1 else self.decimal or self.options.decimal
        parsed = np.full(len(distinct), np.nan)
        limits = np.full(len(distinct), None, object)
        for code, text in enumerate(distinct):
            if meanings[code]:
                try:
                    parsed[code], limits[code] = choose(text, meanings[code], mark)
                except InputError as error:
                    row = self.rows[positions[np.argmax(codes == code)]]
                    raise InputError(f"{self.source}, row {row}, {name}: {error}") from None
        if process and np.isnan(values).all() and np.isnan(parsed).all():
            parsed = np.array([_SWITCH.get(bare_name(text), np.nan) for text in distinct])
        values[positions] = parsed[codes]
        limited, unread = pd.notna(limits)[codes], np.isnan(parsed)[codes]
        return Numbers(
            values,
            dict(zip(positions[limited].tolist(), limits[codes[limited]], strict=True)),
            states | dict(zip(positions[unread].tolist(), distinct[codes[unread]], strict=True)),
            unit,
        )

    def _without_shared_unit(self, name: str, texts: list[str]) -> tuple[list[str], str]:
        """A unit that only some numbers carry may differ from the others', so those stay text."""
        split = [without_unit(text) for text in texts]
        units = {unit for _, unit in split if unit}
        if len(units) != 1:
            return texts, ""
        has_bare = np.isfinite(self.columns[name].plain).any() or any(map(possible_numbers, texts))
        if has_bare and units != {self.units[name]}:
            return texts, ""
        return [number for number, _ in split], units.pop()

    def matrix(self, names: Sequence[str]) -> Floats:
        """(rows, names) of numbers, NaN where a cell holds none."""
        return np.array([self.numbers(name).values for name in names]).reshape(-1, len(self)).T

    def times(
        self, name: str, time_of_day: str | None = None, series: NDArray[np.intp] | None = None
    ) -> Times:
        """Times from one column, or from a column of dates and one of times of day."""
        texts = self._time_texts(name)
        if time_of_day is not None:
            days = [_MIDNIGHT.sub("", text) for text in texts]
            pairs = zip(days, self._time_texts(time_of_day), strict=True)
            # A date without its time of day must not pass for midnight.
            texts = np.array(
                [f"{d} {t or '(no time)'}" if d or t else "" for d, t in pairs], object
            )
        try:
            return parse_times(texts, self.options.timezone, self.options.date_order, series)
        except InputError as error:
            raise InputError(f"{self.source}, column {name!r}: {error}") from None

    def holds_times_of_day(self, name: str) -> bool:
        """Whether most of its first filled cells are times without a date."""
        filled = self.columns[name].take(np.flatnonzero(self.columns[name].filled())[:50])
        texts = replace(self, columns={name: filled})._time_texts(name)
        matches = [_TIME_OF_DAY.fullmatch(text) and text.count(".") < 2 for text in texts]
        return 2 * sum(map(bool, matches)) > len(texts)

    def _time_texts(self, name: str) -> Texts:
        column = self.columns[name]
        numbers, texts = column.plain, column.texts_only()
        first = next(filter(None, texts), "")
        if possible_numbers(first):  # day numbers that were kept as text
            numbers = replace(self, decimal=self.decimal or ".").numbers(name).values
        known = ~np.isnan(numbers)
        texts[known] = numbers_as_times(numbers[known])
        return texts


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

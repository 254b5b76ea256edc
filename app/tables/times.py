"""Dates and times as text -> seconds since 1970 UTC, for a whole column at once.

A column has few shapes (`99-Mar-99 99:99`), however long it is. Each shape is matched once, and
its digits are then cut out of all its cells as an array. The column as a whole then decides the
order of day and month, and which pass of a repeated hour a time is in.
"""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.errors import InputError
from app.core.times import DateOrder, zone_named
from app.tables.names import bare_name
from app.tables.numbers import shortened
from app.tables.options import DATE_ORDER_SETTING
from common.arrays import Floats, Mask

Integers = NDArray[np.int64]

_LONGEST_CELL = 64
_SHAPE = str.maketrans("012345678", "999999999")
_DATE = (
    r"(?:[^\W\d]{3,9}\.?,?\s+)??"  # a weekday
    r"(?:(?P<first>9{1,4}|[^\W\d]{3,10})(?:st|nd|rd|th)?(?:\sde\s|[-/.,\s年]{1,2})"
    r"(?P<second>9{1,2}|[^\W\d]{3,10})(?:st|nd|rd|th)?(?:\sde\s|[-/.,\s月]{1,2})(?P<third>9{1,4})日?"
    r"|(?P<packed>9{8})|(?P<day>99)(?P<month>[a-z]{3})(?P<year>9999|99))"
)
_TIME_OF_DAY = (
    r"(?P<hour>9{1,2})(?:[:.h]?(?P<minute>99)(?:[:.]?(?P<seconds>99)(?:[.,](?P<fraction>9{1,9}))?)?)?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?|h|hrs)?"
)
_ZONE = r"(?:\s*(?P<zone>[a-z]{1,5}))?(?:\s*(?P<sign>[-+])(?P<ahead>9{1,2})(?::?(?P<more>99))?)?"
_TIME = re.compile(
    rf"'?{_DATE}(?:(?:[T_:,\s-]{{1,3}}|(?=9{{4}})){_TIME_OF_DAY}{_ZONE})?", re.IGNORECASE
)
# English, Spanish, Portuguese, German and French. A word may be cut after three letters.
_MONTHS = (
    "january enero janeiro januar janvier",
    "february febrero fevereiro februar fevrier",
    "march marzo marco marz mrz mars",
    "april abril avril",
    "may mayo maio mai",
    "june junio junho juni juin",
    "july julio julho juli juillet",
    "august agosto aout",
    "september septiembre setiembre setembro septembre",
    "october octubre outubro oktober octobre",
    "november noviembre novembro novembre",
    "december diciembre dezembro dezember decembre",
)

_YEAR_MONTH_DAY: dict[DateOrder, list[int]] = {"dmy": [2, 1, 0], "mdy": [2, 0, 1], "ymd": [0, 1, 2]}
_YEARS = (1950, 2200)  # a date outside them is a placeholder or a slip
_DAY = 86400
_SERIAL_OF_1970 = 25569  # a spreadsheet's day number


@dataclass(frozen=True)
class _Fields:
    """The fields of each cell. Where `in_order` is false, `date` is as the cell wrote it."""

    readable: Mask
    date: Integers  # (3, n): year, month, day
    in_order: Mask
    time_of_day: Floats  # seconds since midnight
    offset: Floats  # seconds ahead of UTC, or NaN
    zone: NDArray[np.object_]  # an abbreviation such as CEST, or None


@dataclass(frozen=True)
class Times:
    seconds: Floats  # NaN where the cell is empty or has a problem
    problems: dict[int, str]  # by position


def looks_like_time(text: str) -> bool:
    return len(text) <= _LONGEST_CELL and bool(_TIME.fullmatch(text.strip().translate(_SHAPE)))


def parse_time(text: str, zone: str | ZoneInfo, date_order: DateOrder | None = None) -> float:
    """One typed time. Without an offset, it is local time in `zone`."""
    times = parse_times(np.array([text.replace("\0", "").strip()], object), str(zone), date_order)
    if np.isnan(times.seconds[0]):
        raise InputError(times.problems.get(0, "the time is empty"))
    return float(times.seconds[0])


def parse_times(
    texts: NDArray[np.object_],
    timezone: str,
    date_order: DateOrder | None,
    series: NDArray[np.intp] | None = None,
) -> Times:
    """Rows with the same number in `series` are one sequence in time, such as one tag's.

    A bad cell is a problem in the result. Only an undecided order of day and month is an error.
    """
    zone = zone_named(timezone)
    codes, distinct = pd.factorize(texts)
    fields = _read_fields(distinct)
    wall = _days(fields, distinct, date_order) * _DAY + fields.time_of_day
    # The two differ only in the hour that is repeated when the clocks go back.
    early, late = (_localized(wall, zone, first) for first in (True, False))
    has_offset = ~np.isnan(fields.offset)
    early[has_offset] = late[has_offset] = (wall - fields.offset)[has_offset]
    causes = np.full(len(distinct), "is not a date and time", object)
    causes[~np.isnan(wall)] = f"does not exist in {timezone}: the clocks went forward"
    for index in np.flatnonzero(pd.notna(fields.zone) & ~np.isnan(early)):
        named = [
            candidate
            for candidate in (early[index], late[index])
            if datetime.fromtimestamp(candidate, zone).tzname() == fields.zone[index]
        ]
        early[index] = late[index] = named[0] if named else np.nan
        causes[index] = f"names a zone other than {timezone}: give an offset, as in +02:00"
    causes[early < late] = (
        f"occurs twice in {timezone}, as the clocks went back: add its offset, as in +02:00"
    )
    seconds = _resolve_repeated_hour(
        early[codes], late[codes], np.zeros(len(codes), np.intp) if series is None else series
    )
    failed = np.flatnonzero(np.isnan(seconds) & (texts != ""))
    return Times(seconds, {int(i): f"{shortened(texts[i])!r} {causes[codes[i]]}" for i in failed})


def numbers_as_times(numbers: Floats) -> NDArray[np.object_]:
    """Spell out spreadsheet day numbers, times of day and Unix times. Others keep their digits."""
    texts = np.empty(len(numbers), object)
    # The ranges do not overlap: the years 1954 to 2201 as days, and 1979 to 2096 as Unix time.
    is_time_of_day = (numbers >= 0) & (numbers < 1)
    is_serial = (numbers > 20_000) & (numbers < 110_000)
    is_unix = (numbers > 3e8) & (numbers < 4e9)
    is_unix_ms = (numbers > 3e11) & (numbers < 4e12)
    for rows, seconds, unit, kept in (
        (is_serial, (numbers - _SERIAL_OF_1970) * _DAY, "s", slice(None)),
        (is_time_of_day, numbers * _DAY, "s", slice(11, None)),
        (is_unix, numbers, "ms", None),
        (is_unix_ms, numbers / 1000, "ms", None),
    ):
        ticks = np.round(seconds[rows] * (1000 if unit == "ms" else 1)).astype(f"M8[{unit}]")
        written = np.datetime_as_string(ticks).tolist()
        texts[rows] = [text[kept] if kept else text + "Z" for text in written]
    others = ~(is_time_of_day | is_serial | is_unix | is_unix_ms)
    texts[others] = [f"{number:.15g}" for number in numbers[others]]
    return texts


def _days(fields: _Fields, texts: NDArray[np.object_], order: DateOrder | None) -> Floats:
    """Days since 1970. Between dmy and mdy, what the column proves outranks `order`."""
    days = np.where(fields.readable, _calendar_days(fields.date), np.nan)
    unordered = fields.readable & ~fields.in_order
    by_order = {
        name: _calendar_days(fields.date[:, unordered][at]) for name, at in _YEAR_MONTH_DAY.items()
    }
    written = texts[unordered]
    dmy, mdy = by_order["dmy"], by_order["mdy"]
    either = ~np.isnan(dmy) & ~np.isnan(mdy) & (dmy != mdy)
    only_dmy, only_mdy = np.isnan(mdy) & ~np.isnan(dmy), np.isnan(dmy) & ~np.isnan(mdy)
    if order == "ymd" or (order and (either.any() or (only_dmy.any() and only_mdy.any()))):
        days[unordered] = by_order[order]
    elif only_dmy.any() and only_mdy.any():
        raise InputError(
            f"{written[only_dmy][0]!r} has the day first and"
            f" {written[only_mdy][0]!r} the month: correct one, or set {DATE_ORDER_SETTING}"
        )
    elif either.any() and not (only_dmy.any() or only_mdy.any()):
        raise InputError(
            f"day and month are ambiguous in {written[either][0]!r}: set {DATE_ORDER_SETTING}"
        )
    else:
        days[unordered] = mdy if only_mdy.any() else dmy
    return days


def _calendar_days(date: Integers) -> Floats:
    """Days since 1970 of (year, month, day), or NaN where there is no such date."""
    year, month, day = date
    year = np.where(year < 100, year + np.where(year < 70, 2000, 1900), year)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    first, next_first = (m.astype("M8[D]").astype(np.int64) for m in (months, months + 1))
    exists = (year >= _YEARS[0]) & (year < _YEARS[1]) & (month >= 1) & (month <= 12)
    exists &= (day >= 1) & (first + day <= next_first)
    return np.where(exists, first + day - 1, np.nan)


def _localized(wall: Floats, zone: ZoneInfo, first_pass: bool) -> Floats:
    seconds = np.full(len(wall), np.nan)
    known = ~np.isnan(wall)
    whole = np.floor(wall[known])
    local = pd.DatetimeIndex(whole.astype("M8[s]")).tz_localize(
        zone, ambiguous=np.full(len(whole), first_pass), nonexistent="NaT"
    )
    utc = local.tz_convert(None).to_numpy("M8[s]")
    seconds[known] = np.where(np.isnat(utc), np.nan, utc.astype(np.int64)) + wall[known] - whole
    return seconds


def _resolve_repeated_hour(early: Floats, late: Floats, series: NDArray[np.intp]) -> Floats:
    """Place the times of a repeated hour by the order of the rows, where that shows it."""
    early, late = np.minimum(early, late), np.maximum(early, late)
    seconds = np.where(early == late, early, np.nan)
    repeated = early < late
    for number in np.unique(series[repeated]):
        rows = np.flatnonzero((series == number) & ~np.isnan(early))
        if early[rows[0]] > early[rows[-1]]:  # newest first
            rows = rows[::-1]
        within = np.flatnonzero(repeated[rows])
        for run in np.split(within, np.flatnonzero(np.diff(within) > 1) + 1):
            around = rows[max(run[0] - 1, 0) : run[-1] + 2]
            hour = rows[run]
            steps = np.diff(early[hour])
            back = np.flatnonzero(steps < 0)
            if not len(back) and len(hour) == 2 and _is_hourly(early[around]):
                back = np.flatnonzero(steps == 0)
            if len(back) == 1:
                seconds[hour] = np.where(np.arange(len(hour)) <= back[0], early[hour], late[hour])
    return seconds


def _is_hourly(first_pass: Floats) -> bool:
    """Tells 01:00, 02:00, 02:00, 03:00 from two samples that were both taken at 02:00."""
    return np.array_equal(np.diff(first_pass), [3600, 0, 7200])


def _read_fields(texts: NDArray[np.object_]) -> _Fields:
    count = len(texts)
    fields = _Fields(
        np.zeros(count, bool),
        np.ones((3, count), np.int64),
        np.ones(count, bool),
        np.zeros(count),
        np.full(count, np.nan),
        np.full(count, None, object),
    )
    if not count:
        return fields
    joined = unicodedata.normalize("NFKC", "\0".join(texts))
    cells = np.array(joined.split("\0"), object)
    codes, shapes = pd.factorize(np.array(joined.translate(_SHAPE).split("\0"), object))
    by_shape = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for shape, rows in zip(shapes, by_shape, strict=True):
        if len(shape) <= _LONGEST_CELL and (found := _TIME.fullmatch(shape)):
            characters = cells[rows].astype(f"U{len(shape)}").view(np.uint32)
            _fill(fields, rows, _SameShape(found, characters.reshape(len(rows), -1)))
    return fields


@dataclass(frozen=True)
class _SameShape:
    """Cells whose fields all stand at the places that `found` gives."""

    found: re.Match[str]
    characters: NDArray[np.uint32]  # (cells, length of the shape)

    def text(self, name: str) -> str:
        return self.found[name] or ""

    def number(self, name: str) -> Integers:
        start, end = self.found.span(name)
        digits = self.characters[:, max(start, 0) : max(end, 0)].astype(np.int64) - ord("0")
        return digits @ 10 ** np.arange(end - start - 1, -1, -1)

    def year(self, name: str) -> Integers:
        """The year 0001 is a placeholder, and must not pass for the two-digit 01."""
        number = self.number(name)
        return np.maximum(number, 100) if len(self.text(name)) > 2 else number

    def month(self, name: str) -> Integers:
        """The month that a word names, or 0."""
        word = bare_name(self.text(name))
        named = [n for n, words in enumerate(_MONTHS, 1) if f" {word}" in f" {words}"]
        return np.full(len(self.characters), named[0] if len(named) == 1 else 0)


def _fill(fields: _Fields, rows: NDArray[np.intp], cells: _SameShape) -> None:
    date, in_order = _date(cells)
    hour, minute, seconds = (cells.number(name) for name in ("hour", "minute", "seconds"))
    valid = (minute < 60) & (seconds < 60) & (hour * 3600 + minute * 60 + seconds <= 86400)
    if half := cells.text("half").lower():
        valid &= hour <= 12
        hour = hour % 12 + 12 * (half == "p")
    fraction = cells.number("fraction") / 10 ** len(cells.text("fraction"))
    zone = cells.text("zone").upper()
    if cells.text("sign") or zone in ("Z", "UTC", "GMT"):
        ahead = cells.number("ahead") * 3600 + cells.number("more") * 60
        valid &= ahead <= 18 * 3600
        fields.offset[rows] = -ahead if cells.text("sign") == "-" else ahead
    elif zone:
        fields.zone[rows] = zone
    fields.readable[rows] = valid
    fields.date[:, rows] = date
    fields.in_order[rows] = in_order
    fields.time_of_day[rows] = hour * 3600 + minute * 60 + seconds + fraction


def _date(cells: _SameShape) -> tuple[list[Integers], bool]:
    if cells.text("packed"):
        packed = cells.number("packed")
        return [np.maximum(packed // 10000, 100), packed // 100 % 100, packed % 100], True
    if cells.text("month"):
        return [cells.year("year"), cells.month("month"), cells.number("day")], True
    third = cells.year("third")
    if not cells.text("first").isdigit():
        return [third, cells.month("first"), cells.number("second")], True
    first, year_first = cells.year("first"), len(cells.text("first")) == 4
    if cells.text("second").isdigit():
        return [first, cells.number("second"), third], year_first
    month = cells.month("second")
    return ([first, month, third] if year_first else [third, month, first]), True

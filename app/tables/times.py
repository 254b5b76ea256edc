"""A column of times -> seconds since 1970 UTC: the order of day and month, and clock changes."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.errors import InputError
from app.core.times import DateOrder, zone_named
from app.tables.numbers import shortened
from app.tables.options import DATE_ORDER_SETTING
from app.tables.spellings import Integers, Spelled, read_spellings
from common.arrays import Floats

_FIELDS: dict[DateOrder, list[int]] = {"dmy": [2, 1, 0], "mdy": [2, 0, 1], "ymd": [0, 1, 2]}
_YEARS = (1950, 2200)
_DAY = 86400
_SERIAL_OF_1970 = 25569


@dataclass(frozen=True)
class Times:
    seconds: Floats  # NaN where the cell is empty or has a problem
    problems: dict[int, str]  # by position


def parse_time(text: str, zone: str | ZoneInfo, date_order: DateOrder | None = None) -> float:
    """One typed time. Without an offset, it is on the clock of `zone`."""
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
    """Rows with the same number in `series` are one sequence in time, such as one tag's."""
    zone = zone_named(timezone)
    codes, distinct = pd.factorize(texts)
    spelled = read_spellings(distinct)
    wall = _days(spelled, distinct, date_order) * _DAY + spelled.clock
    early, late = (_localized(wall, zone, first) for first in (True, False))
    has_offset = ~np.isnan(spelled.offset)
    early[has_offset] = late[has_offset] = (wall - spelled.offset)[has_offset]
    causes = np.full(len(distinct), "is not a date and time", object)
    causes[~np.isnan(wall)] = f"does not exist in {timezone}: the clocks went forward"
    for index in np.flatnonzero(pd.notna(spelled.zone) & ~np.isnan(early)):
        named = [
            moment
            for moment in (early[index], late[index])
            if datetime.fromtimestamp(moment, zone).tzname() == spelled.zone[index]
        ]
        early[index] = late[index] = named[0] if named else np.nan
        causes[index] = f"names a zone other than {timezone}: give an offset, as in +02:00"
    causes[early < late] = (
        f"occurs twice in {timezone}, as the clocks went back: add its offset, as in +02:00"
    )
    seconds = _resolve_doubled(
        early[codes], late[codes], np.zeros(len(codes), np.intp) if series is None else series
    )
    failed = np.flatnonzero(np.isnan(seconds) & (texts != ""))
    return Times(seconds, {int(i): f"{shortened(texts[i])!r} {causes[codes[i]]}" for i in failed})


def numbers_as_times(numbers: Floats) -> NDArray[np.object_]:
    """Spell out spreadsheet day numbers, times of day and Unix times. Others keep their digits."""
    texts = np.empty(len(numbers), object)
    is_clock = (numbers >= 0) & (numbers < 1)
    is_serial = (numbers > 20_000) & (numbers < 110_000)
    is_unix = (numbers > 3e8) & (numbers < 4e9)
    is_unix_ms = (numbers > 3e11) & (numbers < 4e12)
    for rows, seconds, unit, part in (
        (is_serial, (numbers - _SERIAL_OF_1970) * _DAY, "s", slice(None)),
        (is_clock, numbers * _DAY, "s", slice(11, None)),
        (is_unix, numbers, "ms", None),
        (is_unix_ms, numbers / 1000, "ms", None),
    ):
        ticks = np.round(seconds[rows] * (1000 if unit == "ms" else 1)).astype(f"M8[{unit}]")
        spelled = np.datetime_as_string(ticks).tolist()
        texts[rows] = [text[part] if part else text + "Z" for text in spelled]
    others = ~(is_clock | is_serial | is_unix | is_unix_ms)
    texts[others] = [f"{number:.15g}" for number in numbers[others]]
    return texts


def _days(spelled: Spelled, texts: NDArray[np.object_], order: DateOrder | None) -> Floats:
    days = np.where(spelled.readable, _calendar_days(spelled.date), np.nan)
    is_open = spelled.readable & ~spelled.in_order
    by_order = {name: _calendar_days(spelled.date[:, is_open][at]) for name, at in _FIELDS.items()}
    dmy, mdy = by_order["dmy"], by_order["mdy"]
    either = ~np.isnan(dmy) & ~np.isnan(mdy) & (dmy != mdy)
    only_dmy, only_mdy = np.isnan(mdy) & ~np.isnan(dmy), np.isnan(dmy) & ~np.isnan(mdy)
    if order == "ymd" or (order and (either.any() or (only_dmy.any() and only_mdy.any()))):
        days[is_open] = by_order[order]
    elif only_dmy.any() and only_mdy.any():
        raise InputError(
            f"{texts[is_open][only_dmy][0]!r} has the day first and"
            f" {texts[is_open][only_mdy][0]!r} the month: correct one, or set {DATE_ORDER_SETTING}"
        )
    elif either.any() and not (only_dmy.any() or only_mdy.any()):
        raise InputError(
            f"day and month are ambiguous in {texts[is_open][either][0]!r}:"
            f" set {DATE_ORDER_SETTING}"
        )
    else:
        days[is_open] = mdy if only_mdy.any() else dmy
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


def _resolve_doubled(early: Floats, late: Floats, series: NDArray[np.intp]) -> Floats:
    """Place the times of a repeated hour by the order of the rows, where that shows it."""
    early, late = np.minimum(early, late), np.maximum(early, late)
    seconds = np.where(early == late, early, np.nan)
    doubled = early < late
    for number in np.unique(series[doubled]):
        rows = np.flatnonzero((series == number) & ~np.isnan(early))
        if early[rows[0]] > early[rows[-1]]:  # newest first
            rows = rows[::-1]
        within = np.flatnonzero(doubled[rows])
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

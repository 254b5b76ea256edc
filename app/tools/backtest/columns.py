"""A table, wide or long -> its rows in time order, and the role of each column.

A column from the target's own lab sample is stamped with the sampling time but known only with
the assay, so it must be delayed. It changes, repeats and goes missing in the target's rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from app.core.errors import InputError
from app.tables.history import drop_interpolated
from app.tables.names import NameIndex, quoted
from app.tables.table import Table, TagRows, TagSplit, long_columns, split_by_tag, time_columns
from app.tables.times import Times
from app.tools.backtest.request import Request
from common.arrays import Floats, Mask

_Steps = NDArray[np.int8]  # a `_Step` for each row

# By trial. Lower values delay live inputs that agree by chance; higher ones let a leak through.
_LEAST_OCCASIONS = 4
_LEAST_KAPPA = 0.6


@dataclass(frozen=True)
class Rows:
    """A wide table keeps its rows. A long one gets a row for each distinct time."""

    split: TagSplit
    times: Floats  # ascending
    row_of: NDArray[np.intp]  # for each position in the table; -1 without a time

    def column(self, name: str) -> Floats:
        tag = self.split.tags[name]
        column = np.full(len(self.times) + 1, np.nan)
        column[self.row_of[tag.positions]] = tag.numbers.values
        return column[:-1]


@dataclass(frozen=True)
class ColumnRoles:
    target: str
    inputs: list[str]
    running: str | None
    feed: str | None
    tail: str | None
    delayed: dict[str, str]  # column -> why it arrives with the assay
    kept_live: dict[str, str]  # column -> why it would have been delayed
    unused: dict[str, str]  # column -> why


def rows_in_time_order(table: Table, request: Request) -> Rows:
    """Rows without a usable time are left out. Fails if they are half or more."""
    time = None if request.time is None else table.require(request.time, "--time")
    is_long = time is not None and long_columns(table) and not table.find(request.target)
    split = split_by_tag(table, None, time=time) if is_long else _wide(table, request)
    seconds = split.times.seconds
    timed = np.flatnonzero(~np.isnan(seconds))
    if 2 * len(timed) <= len(seconds):
        position, problem = min(split.times.problems.items(), default=(0, "it is empty"))
        if time and table.columns[time].text is None:
            problem = "a plain number is no date. Leave --time out to go by rows"
        raise InputError(
            f"--time: most rows of {time!r} hold no time. Row {table.rows[position]}: {problem}"
        )
    row_of = np.full(len(seconds), -1)
    if is_long:
        times, row_of[timed] = np.unique(seconds[timed], return_inverse=True)
    else:
        order = timed[np.argsort(seconds[timed], kind="stable")]
        times, row_of[order] = seconds[order], np.arange(len(order))
    return Rows(split, times, row_of)


def _wide(table: Table, request: Request) -> TagSplit:
    if long_columns(table) and not table.find(request.target):
        raise InputError(f"{table.source} has a row for each value: name its times with --time")
    target = table.require(request.target, "--target")
    if request.time is None:
        timing: tuple[str | None, ...] = ()
        times = Times(np.arange(len(table), dtype=np.float64), {})
    else:
        timing = date, time_of_day = time_columns(table, table.find(request.time))
        times = table.times(date, time_of_day)
    left_out = {*timing, *map(table.find, request.exclude)}
    every_row = np.arange(len(table))
    tags = {
        name: TagRows(name, every_row, table.numbers(name, process=name != target))
        for name in table.names
        if name not in left_out
    }
    return TagSplit(times, tags, [name for name in table.names if name in left_out])


def column_roles(rows: Rows, request: Request, source: str) -> ColumnRoles:
    """Fails if an option names no column of the file `source`, or contradicts another."""
    names = [*rows.split.tags, *rows.split.unmatched]
    index = NameIndex(names)

    def named(spelling: str, option: str) -> str:
        if (name := index.find(spelling)) is None:
            close = quoted(get_close_matches(spelling, names, 3, 0.6) or names[:30])
            raise InputError(f"{option}: {source} has no column {spelling!r}; it has {close}")
        if option != "--exclude" and (name in excluded or name not in rows.split.tags):
            raise InputError(f"{option}: {name!r} is also named by --exclude or --time")
        return name

    excluded = {named(spelling, "--exclude") for spelling in request.exclude}
    target = named(request.target, "--target")
    running = None if request.running is None else named(request.running, "--running")
    feed = None if request.feed is None else named(request.feed, "--feed")
    tail = None if request.tail is None else named(request.tail, "--tail")
    live = {named(spelling, "--live") for spelling in request.live} | {running}
    late = {named(spelling, "--late") for spelling in request.late} | ({tail} if tail else set())
    if target in live:
        raise InputError(f"the target {target!r} cannot be live: its assays are what comes late")
    if both := live & late:
        raise InputError(f"{both.pop()!r} cannot be both live and late")

    unused, candidates = dict.fromkeys(sorted(excluded), "excluded"), {}
    for name in rows.split.tags.keys() - excluded - {target}:
        column = rows.column(name)
        if name not in live and (why := _why_unused(column)):
            unused[name] = why
        else:
            candidates[name] = column
    suspects = _same_sample_columns(rows.times, rows.column(target), candidates)
    suspects |= dict.fromkeys(late & candidates.keys(), "--late or --tail names it")
    delayed = {name: suspects[name] for name in names if name in suspects and name not in live}
    return ColumnRoles(
        target,
        [name for name in names if name in candidates and name not in delayed],
        running,
        feed,
        tail,
        delayed,
        {name: suspects[name] for name in names if name in suspects and name in live - {running}},
        {name: unused[name] for name in names if name in unused},
    )


def _why_unused(column: Floats) -> str:
    known = column[~np.isnan(column)]
    if not len(known):
        return "it holds no numbers"
    steps = np.diff(known)
    if not steps.any():
        return "it never changes"
    return "it counts the rows" if len(steps) > 10 and (steps == 1).all() else ""


class _Step(IntEnum):
    """A row's value, beside the one before it."""

    CHANGED = 0
    REPEATED = 1
    MISSING = 2
    INTERPOLATED = 3


_EVIDENCE = {
    _Step.REPEATED: "it repeats in the same rows as the target",
    _Step.MISSING: "it is missing in the same rows as the target",
    _Step.INTERPOLATED: "it is interpolated in the same rows as the target",
}


def _same_sample_columns(
    times: Floats, target: Floats, columns: Mapping[str, Floats]
) -> dict[str, str]:
    """The evidence against each suspect. All arrays are by row, in time order."""
    own = _steps(times, target, interpolation=True)
    interpolated = bool((own == _Step.INTERPOLATED).any())
    steps_of = {name: _steps(times, column, interpolated) for name, column in columns.items()}
    # When every column stands still, the historian did, and not the lab. One or two columns
    # prove no such thing, unless the row's time stands still too.
    rows = np.any([steps == _Step.CHANGED for steps in (own, *steps_of.values())], axis=0)
    if len(steps_of) < 3:
        rows |= np.diff(times, prepend=-np.inf) > 0
    found = {name: _evidence(own[rows], steps[rows]) for name, steps in steps_of.items()}
    return {name: evidence for name, evidence in found.items() if evidence}


def _steps(times: Floats, values: Floats, interpolation: bool) -> _Steps:
    steps = np.full(len(values), _Step.MISSING, np.int8)
    known = ~np.isnan(values)
    steps[known] = np.where(
        np.diff(values[known], prepend=np.nan) == 0, _Step.REPEATED, _Step.CHANGED
    )
    if interpolation:
        drawn = np.isnan(drop_interpolated(times, values))
        steps[drawn & (steps == _Step.CHANGED)] = _Step.INTERPOLATED
    return steps


def _evidence(target: _Steps, column: _Steps) -> str:
    for what, evidence in _EVIDENCE.items():
        if _coincide(target == what, column == what):
            return evidence
    # A slower analysis of the same samples, or a coarser one, moves in only some of the rows.
    moves, target_moves = column == _Step.CHANGED, target == _Step.CHANGED
    if (
        moves.sum() >= 3 * _LEAST_OCCASIONS
        and target_moves.mean() <= 0.6
        and target_moves[moves].mean() > 0.95
    ):
        occasions = _occasions(moves & target_moves)
        return "it moves only when the target does" if occasions >= 3 * _LEAST_OCCASIONS else ""
    return ""


def _coincide(first: Mask, second: Mask) -> bool:
    """Far more often than by chance (Cohen's kappa), and on several separate occasions."""
    both = first & second
    if _occasions(both) < _LEAST_OCCASIONS:
        return False
    # One long outage must not outweigh the rest, so its start counts, not its length.
    rows = ~(both & np.append(False, both[:-1]))
    first, second = first[rows], second[rows]
    by_chance = first.mean() * second.mean() + (1 - first.mean()) * (1 - second.mean())
    return bool(np.mean(first == second) - by_chance > _LEAST_KAPPA * (1 - by_chance))


def _occasions(rows: Mask) -> int:
    return int(np.count_nonzero(rows & ~np.append(False, rows[:-1])))

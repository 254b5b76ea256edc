"""A table, wide or long -> its rows in time order, and the part that each column plays."""

from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from app.core.errors import InputError
from app.tables.names import NameIndex
from app.tables.series import Arrangement, TagRows, arrange, long_columns, time_columns
from app.tables.table import Table
from app.tables.times import Times
from app.tools.backtest.leaks import same_sample_columns
from app.tools.backtest.request import Request
from common.arrays import Floats


@dataclass(frozen=True)
class Rows:
    """A wide table keeps its rows. A long one gets a row for each distinct time."""

    arranged: Arrangement
    times: Floats  # ascending
    row_of: NDArray[np.intp]  # for each position in the table; -1 without a time

    def column(self, name: str) -> Floats:
        tag = self.arranged.tags[name]
        column = np.full(len(self.times) + 1, np.nan)
        column[self.row_of[tag.positions]] = tag.numbers.values
        return column[:-1]


@dataclass(frozen=True)
class Parts:
    target: str
    inputs: list[str]
    running: str | None
    feed: str | None
    tail: str | None
    delayed: dict[str, str]  # column -> why it arrives with the assay
    kept_live: dict[str, str]  # column -> why it would have been delayed
    unused: dict[str, str]  # column -> why


def rows_of(table: Table, request: Request) -> Rows:
    time = None if request.time is None else table.require(request.time, "--time")
    is_long = time is not None and long_columns(table) and not table.find(request.target)
    arranged = arrange(table, None, time=time) if is_long else _wide(table, request)
    seconds = arranged.times.seconds
    timed = np.flatnonzero(~np.isnan(seconds))
    if 2 * len(timed) <= len(seconds):
        position, problem = min(arranged.times.problems.items(), default=(0, "it is empty"))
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
    return Rows(arranged, times, row_of)


def _wide(table: Table, request: Request) -> Arrangement:
    if long_columns(table) and not table.find(request.target):
        raise InputError(f"{table.source} has a row for each value: name its times with --time")
    target = table.require(request.target, "--target")
    if request.time is None:
        timing: tuple[str | None, ...] = ()
        times = Times(np.arange(len(table), dtype=np.float64), {})
    else:
        timing = date, clock = time_columns(table, table.find(request.time))
        times = table.times(date, clock)
    left_out = {*timing, *map(table.find, request.exclude)}
    every_row = np.arange(len(table))
    tags = {
        name: TagRows(name, every_row, table.numbers(name, process=name != target))
        for name in table.names
        if name not in left_out
    }
    return Arrangement(times, tags, [name for name in table.names if name in left_out])


def parts_of(rows: Rows, request: Request, source: str) -> Parts:
    names = [*rows.arranged.tags, *rows.arranged.unmatched]
    index = NameIndex(names)

    def named(spelling: str, option: str) -> str:
        if (name := index.find(spelling)) is None:
            close = ", ".join(map(repr, get_close_matches(spelling, names, 3, 0.6) or names[:30]))
            raise InputError(f"{option}: {source} has no column {spelling!r}; it has {close}")
        if option != "--exclude" and (name in excluded or name not in rows.arranged.tags):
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
    for name in rows.arranged.tags.keys() - excluded - {target}:
        column = rows.column(name)
        if name not in live and (why := _why_useless(column)):
            unused[name] = why
        else:
            candidates[name] = column
    suspects = same_sample_columns(rows.times, rows.column(target), candidates)
    suspects |= dict.fromkeys(late & candidates.keys(), "--late or --tail names it")
    delayed = {name: suspects[name] for name in names if name in suspects and name not in live}
    return Parts(
        target,
        [name for name in names if name in candidates and name not in delayed],
        running,
        feed,
        tail,
        delayed,
        {name: suspects[name] for name in names if name in suspects and name in live - {running}},
        {name: unused[name] for name in names if name in unused},
    )


def _why_useless(column: Floats) -> str:
    known = column[~np.isnan(column)]
    if not len(known):
        return "it holds no numbers"
    steps = np.diff(known)
    if not steps.any():
        return "it never changes"
    return "it counts the rows" if len(steps) > 10 and (steps == 1).all() else ""

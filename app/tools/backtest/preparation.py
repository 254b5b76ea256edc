"""A table -> what the engine is told in a backtest, and when."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from app.config.cameras import froth_inputs
from app.config.sensors import InputConfig
from app.core.errors import InputError
from app.core.periods import Means
from app.tables.assays import SheetCell
from app.tables.grid import period_ends, table_means
from app.tables.history import History, history_of
from app.tables.names import bare_name
from app.tables.table import Table
from app.tools.backtest.columns import ColumnRoles, Rows, column_roles, rows_in_time_order
from app.tools.backtest.request import Request
from camera.features import FEATURES
from common.arrays import Floats
from models.events import Assay
from models.spec import SensorSpec, SpecError

_ROUND_SECONDS = [1, 2, 5, 10, 15, 20, 30]
_ROUND_MINUTES = [1, 2, 3, 5, 6, 10, 12, 15, 20, 30]
_ROUND_HOURS = [1, 2, 3, 4, 6, 8, 12, 24]
_ROUND_PERIODS = np.concatenate(
    [_ROUND_SECONDS, np.multiply(_ROUND_MINUTES, 60.0), np.multiply(_ROUND_HOURS, 3600.0)]
)
_ANGLES = {feature.name for feature in FEATURES if feature.is_angle}
_MOST_PERIODS_A_WINDOW = 100_000  # bounds the engine's memory


@dataclass(frozen=True)
class Grid:
    """The engine's time is the table's time less `phase`, which puts most rows on the grid."""

    period: float
    phase: float = 0.0
    hold: float = 0.0  # how long a row's inputs stand in for the periods until the next row

    def ends(self, times: Floats) -> Floats:
        return period_ends(times - self.phase, self.period)


@dataclass(frozen=True)
class Cleaning:
    """What was done to the table before the engine saw it."""

    interpolated: dict[str, int]  # by column
    repeated: dict[str, int]
    states: dict[str, Counter[str]]  # by column, the texts that stood in place of numbers
    skipped_rows: dict[int, str]
    was_unsorted: bool


@dataclass(frozen=True)
class PreparedTable:
    """All that a backtest needs. `means` and `assays` are in the engine's time: see `Grid`."""

    source: str
    request: Request
    roles: ColumnRoles
    cleaning: Cleaning
    spec: SensorSpec
    grid: Grid
    means: Means
    assays: list[Assay]  # in the order received
    times: Floats  # of each row, ascending; without times, the row's number from 0
    actual: Floats  # the row's assay of the target, or NaN


def prepare(table: Table, request: Request) -> PreparedTable:
    """Fails, naming the option, if the request does not fit the table."""
    rows = rows_in_time_order(table, request)
    roles = column_roles(rows, request, table.source)
    timed = request.time is not None
    assayed = [roles.target, *roles.delayed]
    used = {name: rows.split.tags[name] for name in (*roles.inputs, *assayed)}
    history = history_of(table, replace(rows.split, tags=used), assayed)
    results = [c for c in history.assays.cells if c.sampled_at is not None and c.value is not None]
    grid = _grid_for(rows.times, request.period) if timed else Grid(1.0)
    longest = min(float(np.ptp(rows.times)), _MOST_PERIODS_A_WINDOW * grid.period)
    if request.sample_window + request.dead_time > longest:
        raise InputError(
            "--sample-window and --dead-time must together be shorter than the table,"
            f" and than {_MOST_PERIODS_A_WINDOW:,} periods"
        )
    spec = _spec(request, roles, grid)
    seconds = rows.split.times.seconds
    cleaning = Cleaning(
        {name: count for name, count in history.assays.interpolated.items() if count},
        {name: count for name, count in history.assays.repeated.items() if count},
        {name: tag.numbers.state_counts() for name, tag in used.items() if tag.numbers.states},
        history.skipped_rows,
        len(rows.times) == len(table) and bool((np.diff(seconds) < 0).any()),
    )
    return PreparedTable(
        table.source,
        request,
        roles,
        cleaning,
        spec,
        grid,
        _means(history, rows, spec, grid),
        _assays(results, grid, request.delay, roles.target),
        rows.times,
        _actual(results, rows, table, roles.target),
    )


def _grid_for(times: Floats, period: float | None) -> Grid:
    """A grid that suits these times, however irregular they are.

    The shares were set by trial. A finer grid gives more rows a period of their own, and is slower.
    """
    distinct = np.unique(times)
    steps = np.diff(distinct)
    if not len(steps):
        return Grid(period or 60.0)
    usual, hold = float(np.median(steps)), 0.0
    if np.mean(steps < 0.9 * usual) > 0.1:  # irregular: most rows should get a period to themselves
        hold = 3 * usual
        fine = max(float(np.quantile(steps, 0.05)), usual / 12)
        period = period or float(max(_ROUND_PERIODS[fine >= _ROUND_PERIODS], default=fine))
    elif period is None:
        near = np.abs(_ROUND_PERIODS / usual - 1) < 0.03
        period = float(_ROUND_PERIODS[near][0]) if near.any() else round(usual, 3) or usual
    # End each period where the longest stretch without rows begins, so that jitter splits nothing.
    places = np.unique(np.round(distinct % period, 4) % period)
    return Grid(period, float(places[np.diff(places, append=places[0] + period).argmax()]), hold)


def _spec(request: Request, roles: ColumnRoles, grid: Grid) -> SensorSpec:
    try:
        return SensorSpec(
            tag=roles.target,
            period=grid.period,
            columns=tuple(roles.inputs),
            angles=frozenset(n for n in roles.inputs if bare_name(n.rpartition(".")[2]) in _ANGLES),
            froth=froth_inputs(roles.inputs),
            assay_inputs=tuple(roles.delayed),
            sample_window=request.sample_window,
            dead_time=request.dead_time,
            running=roles.running,
            feed_tag=roles.feed,
            tail_tag=roles.tail,
            model=request.model,
            timed=request.time is not None,
        )
    except SpecError as error:
        raise InputError(str(error)) from None


def _means(history: History, rows: Rows, spec: SensorSpec, grid: Grid) -> Means:
    if not spec.columns:
        return Means.missing(np.unique(grid.ends(rows.times)), 0)
    series = [history.inputs[name] for name in spec.columns]
    hold = max(grid.hold, InputConfig.model_fields["stale_after"].default) if spec.timed else 0.0
    return table_means(
        [replace(one, times=one.times - grid.phase) for one in series],
        grid.period,
        [hold] * len(series),
        [name in spec.angles for name in spec.columns],
    )


def _assays(results: list[SheetCell], grid: Grid, delay: float, target: str) -> list[Assay]:
    """Each belongs to the period of its row. Of one sample, the target's assay comes last."""
    ordered = sorted(results, key=lambda cell: (cell.sampled_at, cell.tag == target))
    sampled = np.array([cell.sampled_at for cell in ordered], np.float64)
    assays: list[Assay] = []
    for cell, time, end in zip(ordered, sampled.tolist(), grid.ends(sampled).tolist(), strict=True):
        assert cell.value is not None
        start = None if cell.sampled_from is None else cell.sampled_from - grid.phase
        received = time - grid.phase + delay
        assays.append(
            Assay(received, len(assays) + 1, cell.tag, end, cell.value, cell.qualifier, start)
        )
    return assays


def _actual(results: list[SheetCell], rows: Rows, table: Table, target: str) -> Floats:
    scored = [cell for cell in results if cell.tag == target and cell.qualifier is None]
    if len(scored) < 2:
        states = rows.split.tags[target].numbers.states.values()
        example = f", but text such as {next(iter(states))[:40]!r}" if states else ""
        raise InputError(f"--target: {target!r} holds fewer than two assays{example}")
    actual = np.full(len(rows.times), np.nan)
    positions = np.searchsorted(table.rows, [cell.row for cell in scored])
    actual[rows.row_of[positions]] = [cell.value for cell in scored]
    return actual

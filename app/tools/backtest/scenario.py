"""A table -> what the engine is told, and when."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from app.config.cameras import froth_inputs
from app.config.sensors import InputConfig
from app.core.errors import InputError
from app.core.periods import Means
from app.tables.assays import SheetCell
from app.tables.grid import table_means
from app.tables.history import History, history_of
from app.tables.names import key
from app.tables.table import Table
from app.tools.backtest.clock import Clock, clock_for
from app.tools.backtest.columns import Parts, Rows, parts_of, rows_of
from app.tools.backtest.request import Request
from camera.features import FEATURES
from common.arrays import Floats
from models.events import Assay
from models.spec import SensorSpec, SpecError

_ANGLES = {feature.name for feature in FEATURES if feature.is_angle}
_MOST_PERIODS_A_WINDOW = 100_000


@dataclass(frozen=True)
class Cleaned:
    """What was done to the table before the engine saw it."""

    interpolated: dict[str, int]  # by column
    repeated: dict[str, int]
    states: dict[str, Counter[str]]  # by column, the texts that stood in place of numbers
    skipped_rows: dict[int, str]
    was_unsorted: bool


@dataclass(frozen=True)
class Scenario:
    source: str
    request: Request
    parts: Parts
    cleaned: Cleaned
    spec: SensorSpec
    clock: Clock
    means: Means
    assays: list[Assay]  # in the order received
    times: Floats  # of each row, ascending; without times, the row's number from 0
    actual: Floats  # the row's assay of the target, or NaN


def scenario_of(table: Table, request: Request) -> Scenario:
    rows = rows_of(table, request)
    parts = parts_of(rows, request, table.source)
    timed = request.time is not None
    assayed = [parts.target, *parts.delayed]
    used = {name: rows.arranged.tags[name] for name in (*parts.inputs, *assayed)}
    history = history_of(table, replace(rows.arranged, tags=used), assayed)
    results = [c for c in history.assays.cells if c.sampled_at is not None and c.value is not None]
    clock = clock_for(rows.times, request.period) if timed else Clock(1.0)
    longest = min(float(np.ptp(rows.times)), _MOST_PERIODS_A_WINDOW * clock.period)
    if request.sample_window + request.dead_time > longest:
        raise InputError(
            "--sample-window and --dead-time must together be shorter than the table,"
            f" and than {_MOST_PERIODS_A_WINDOW:,} periods"
        )
    spec = _spec(request, parts, clock)
    seconds = rows.arranged.times.seconds
    cleaned = Cleaned(
        {name: count for name, count in history.assays.interpolated.items() if count},
        {name: count for name, count in history.assays.repeated.items() if count},
        {name: tag.numbers.state_counts() for name, tag in used.items() if tag.numbers.states},
        history.skipped_rows,
        len(rows.times) == len(table) and bool((np.diff(seconds) < 0).any()),
    )
    return Scenario(
        table.source,
        request,
        parts,
        cleaned,
        spec,
        clock,
        _means(history, rows, spec, clock),
        _assays(results, clock, request.delay, parts.target),
        rows.times,
        _actual(results, rows, table, parts.target),
    )


def _spec(request: Request, parts: Parts, clock: Clock) -> SensorSpec:
    try:
        return SensorSpec(
            tag=parts.target,
            period=clock.period,
            columns=tuple(parts.inputs),
            angles=frozenset(n for n in parts.inputs if key(n.rpartition(".")[2]) in _ANGLES),
            froth=froth_inputs(parts.inputs),
            assay_inputs=tuple(parts.delayed),
            sample_window=request.sample_window,
            dead_time=request.dead_time,
            running=parts.running,
            feed_tag=parts.feed,
            tail_tag=parts.tail,
            model=request.model,
            timed=request.time is not None,
        )
    except SpecError as error:
        raise InputError(str(error)) from None


def _means(history: History, rows: Rows, spec: SensorSpec, clock: Clock) -> Means:
    if not spec.columns:
        return Means.missing(np.unique(clock.ends(rows.times)), 0)
    series = [history.inputs[name] for name in spec.columns]
    hold = max(clock.hold, InputConfig.model_fields["stale_after"].default) if spec.timed else 0.0
    return table_means(
        [replace(one, times=one.times - clock.phase) for one in series],
        clock.period,
        [hold] * len(series),
        [name in spec.angles for name in spec.columns],
    )


def _assays(results: list[SheetCell], clock: Clock, delay: float, target: str) -> list[Assay]:
    """Each belongs to the period of its row. Of one sample, the target's assay comes last."""
    ordered = sorted(results, key=lambda cell: (cell.sampled_at, cell.tag == target))
    sampled = np.array([cell.sampled_at for cell in ordered], np.float64)
    assays: list[Assay] = []
    for cell, time, end in zip(
        ordered, sampled.tolist(), clock.ends(sampled).tolist(), strict=True
    ):
        assert cell.value is not None
        start = None if cell.sampled_from is None else cell.sampled_from - clock.phase
        received = time - clock.phase + delay
        assays.append(
            Assay(received, len(assays) + 1, cell.tag, end, cell.value, cell.qualifier, start)
        )
    return assays


def _actual(results: list[SheetCell], rows: Rows, table: Table, target: str) -> Floats:
    scored = [cell for cell in results if cell.tag == target and cell.qualifier is None]
    if len(scored) < 2:
        states = rows.arranged.tags[target].numbers.states.values()
        example = f", but text such as {next(iter(states))[:40]!r}" if states else ""
        raise InputError(f"--target: {target!r} holds fewer than two assays{example}")
    actual = np.full(len(rows.times), np.nan)
    positions = np.searchsorted(table.rows, [cell.row for cell in scored])
    actual[rows.row_of[positions]] = [cell.value for cell in scored]
    return actual

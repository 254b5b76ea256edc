"""Predicts a table's rows in time order, and scores that against holding the last assay."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from app.core.errors import InputError
from app.tools.backtest.playback import Playback
from app.tools.backtest.preparation import PreparedTable
from app.tools.backtest.request import span_text
from common.arrays import Floats
from models.metrics import Accuracy, accuracy, coverage, error_ratio
from models.results import Status, Summary

# Enough for the report's charts. Each point costs an estimate.
_WEIGHT_POINTS = 600
_TREND_POINTS = 4000

_FEWEST_TO_JUDGE = 30  # assays: the bootstrap then has five blocks to draw from
_BOOTSTRAP_DRAWS = 2000
_MOST_BLOCKS = 100  # beyond it the blocks grow, and cover longer runs of like errors
_WORTHWHILE_RATIO = 0.98  # a gain under 2% is not called one, however sure it is


@dataclass(frozen=True)
class Predictions:
    """Arrays are by row, and NaN until the first assay arrives."""

    predicted: Floats
    lower: Floats
    upper: Floats
    last_assay: Floats
    quality: NDArray[np.int8]  # `Quality` codes
    reasons: list[str]  # why it was not good
    weights: dict[int, dict[str, float]]  # at evenly spaced rows
    members: dict[int, dict[str, float]]  # each member's value at the rows that have an assay
    statuses: Counter[Status]  # of the target's assays, in the end
    summary: Summary


def walk_forward(
    prepared: PreparedTable, advance: Callable[[], None] = lambda: None, *, every_row: bool = True
) -> Predictions:
    """Row t is predicted from the inputs up to t and the assays received by t.

    Asking for an estimate changes nothing. So without `every_row` the scores are the same, though
    of the rows that have no assay only enough for a chart are predicted.
    """
    playback = Playback(prepared.spec, prepared.means, prepared.assays)
    count = len(prepared.times)
    numbers, quality = np.full((4, count), np.nan), np.zeros(count, np.int8)
    weights, members, reasons = {}, {}, [""] * count
    row_times = prepared.times - prepared.grid.phase
    ends = prepared.grid.ends(prepared.times)
    # A period's mean is known at its last row, even if that is a little before its end.
    latest = row_times[np.searchsorted(ends, ends, side="right") - 1]
    nows = np.where(row_times == latest, ends, row_times)
    weights_step = count // _WEIGHT_POINTS + 1
    wanted = ~np.isnan(prepared.actual) | every_row
    wanted[::weights_step] = wanted[:: count // _TREND_POINTS + 1] = wanted[-1] = True
    with threadpool_limits(1):
        for row, (row_time, now) in enumerate(zip(row_times.tolist(), nows.tolist(), strict=True)):
            advance()
            if not wanted[row]:
                continue
            playback.catch_up(row_time, now)
            estimate = playback.sensor.estimate(now)
            quality[row], reasons[row] = estimate.quality, estimate.reason
            if estimate.guess:
                numbers[:, row] = (*estimate.guess, estimate.last_assay)
            if row % weights_step == 0:
                weights[row] = estimate.weights
            if not np.isnan(prepared.actual[row]):
                members[row] = estimate.members
    predicted, lower, upper, last_assay = numbers
    statuses = Counter(playback.statuses.values())
    summary = playback.sensor.summary()
    return Predictions(
        predicted, lower, upper, last_assay, quality, reasons, weights, members, statuses, summary
    )


@dataclass(frozen=True)
class Conclusion:
    """Whether the model beat the last assay, in plain words."""

    kind: Literal["better", "same", "worse", "unknown"]
    headline: str
    detail: str


@dataclass(frozen=True)
class Scores:
    rows: NDArray[np.intp]  # those that were scored
    model: Accuracy
    last_assay: Accuracy
    ratio: float | None  # the model's RMSE over the last assay's
    coverage: float | None  # of the 90% interval
    conclusion: Conclusion

    def table(self) -> list[tuple[str, str, str]]:
        """Each measure, for the model and for holding the last assay."""
        own, held = self.model, self.last_assay
        return [
            ("RMSE", shown(own.rmse, ".4g"), shown(held.rmse, ".4g")),
            ("MAE", shown(own.mae, ".4g"), shown(held.mae, ".4g")),
            ("Mean relative error", shown(own.mre, ".1%"), shown(held.mre, ".1%")),
            ("Bias", shown(own.bias, "+.3g"), shown(held.bias, "+.3g")),
            ("R2", shown(own.r2, ".3f"), shown(held.r2, ".3f")),
            ("90% interval coverage", shown(self.coverage, ".1%"), ""),
            ("RMSE over the last assay's", shown(self.ratio, ".3f"), "1"),
        ]


def shown(number: float | None, form: str) -> str:
    return "n/a" if number is None else format(number, form)


def score(prepared: PreparedTable, predictions: Predictions) -> Scores:
    """Over the rows past the warm-up that have an assay and an estimate. Fails if none has."""
    request = prepared.request
    known = ~np.isnan(prepared.actual + predictions.predicted + predictions.last_assay)
    if not known.any():
        delay = span_text(request.delay, timed=prepared.spec.timed)
        raise InputError(
            f"--delay: no assay is as much as {delay} after the first, so none is scored"
        )
    known[: request.warm_up] = False
    if not known.any():
        raise InputError(f"--warm-up: no assay is left to score after {request.warm_up} rows")
    actual, predicted, held = (
        a[known] for a in (prepared.actual, predictions.predicted, predictions.last_assay)
    )
    model, last_assay = accuracy(actual, predicted), accuracy(actual, held)
    ratio = error_ratio(model, last_assay)
    return Scores(
        np.flatnonzero(known),
        model,
        last_assay,
        ratio,
        coverage(actual, predictions.lower[known], predictions.upper[known]),
        conclude(predicted - actual, held - actual, ratio),
    )


def conclude(errors: Floats, held_errors: Floats, ratio: float | None) -> Conclusion:
    """Better or worse only if the whole 90% range of the RMSE `ratio` is on that side of 1."""
    same = "No better than the last assay"
    if len(errors) < _FEWEST_TO_JUDGE:
        detail = f"{len(errors)} were scored, and a verdict takes {_FEWEST_TO_JUDGE}."
        return Conclusion("unknown", "Too few assays to judge.", detail)
    if ratio is None:
        return Conclusion(
            "same", f"{same}.", "The assays never change, so the last one is never wrong."
        )
    low, high = _ratio_range(errors, held_errors)
    detail = (
        f"Over {len(errors):,} assays the RMSE is {ratio:.2f} times that of holding the last"
        f" assay (90% range {low:.2f} to {high:.2f})."
    )
    if high < 1 and ratio <= _WORTHWHILE_RATIO:
        return Conclusion(
            "better", f"Better than the last assay: {1 - ratio:.0%} less error.", detail
        )
    if low > 1 and ratio >= 1 / _WORTHWHILE_RATIO:
        return Conclusion("worse", f"{same}: {ratio - 1:.0%} more error.", detail)
    return Conclusion("same", f"{same}.", detail)


def _ratio_range(errors: Floats, held_errors: Floats) -> tuple[float, float]:
    """A bootstrap of whole blocks, because neighbouring errors are alike."""
    blocks = min(int(len(errors) ** 0.5), _MOST_BLOCKS)
    starts = np.linspace(0, len(errors), blocks, endpoint=False).astype(np.intp)
    drawn = np.random.default_rng(0).integers(blocks, size=(_BOOTSTRAP_DRAWS, blocks))
    own, held = (np.add.reduceat(e**2, starts)[drawn].sum(axis=1) for e in (errors, held_errors))
    ratios = np.sqrt(own[held > 0] / held[held > 0])
    return float(np.quantile(ratios, 0.05)), float(np.quantile(ratios, 0.95))

"""How the estimates did beside the last assay, and what that means in plain words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from app.core.errors import InputError
from app.tools.backtest.request import span_text
from app.tools.backtest.scenario import Scenario
from app.tools.backtest.walk import Walk
from common.arrays import Floats
from models.metrics import Accuracy, accuracy, coverage, error_ratio

_FEWEST_FOR_A_VERDICT = 30
_RESAMPLES = 2000
_MOST_BLOCKS = 100
_WORTHWHILE = 0.98


@dataclass(frozen=True)
class Verdict:
    kind: Literal["better", "same", "worse", "unknown"]
    headline: str
    detail: str


@dataclass(frozen=True)
class Scores:
    rows: NDArray[np.intp]  # those that were scored
    model: Accuracy
    last_assay: Accuracy
    ratio: float | None
    coverage: float | None
    verdict: Verdict

    def table(self) -> list[tuple[str, str, str]]:
        """Each measure, for the model and for holding the last assay."""
        measures = (
            ("RMSE", "rmse", ".4g"),
            ("MAE", "mae", ".4g"),
            ("Mean relative error", "mre", ".1%"),
            ("Bias", "bias", "+.3g"),
            ("R2", "r2", ".3f"),
        )
        return [
            *(
                (
                    label,
                    shown(getattr(self.model, key), form),
                    shown(getattr(self.last_assay, key), form),
                )
                for label, key, form in measures
            ),
            ("90% interval coverage", shown(self.coverage, ".1%"), ""),
            ("RMSE over the last assay's", shown(self.ratio, ".3f"), "1"),
        ]


def shown(number: float | None, form: str) -> str:
    return "n/a" if number is None else format(number, form)


def score(scenario: Scenario, walked: Walk) -> Scores:
    request = scenario.request
    known = ~np.isnan(scenario.actual + walked.predicted + walked.last_assay)
    if not known.any():
        delay = span_text(request.delay, timed=scenario.spec.timed)
        raise InputError(
            f"--delay: no assay is as much as {delay} after the first, so none is scored"
        )
    known[: request.warm_up] = False
    if not known.any():
        raise InputError(f"--warm-up: no assay is left to score after {request.warm_up} rows")
    actual, predicted, held = (
        a[known] for a in (scenario.actual, walked.predicted, walked.last_assay)
    )
    model, last_assay = accuracy(actual, predicted), accuracy(actual, held)
    ratio = error_ratio(model, last_assay)
    return Scores(
        np.flatnonzero(known),
        model,
        last_assay,
        ratio,
        coverage(actual, walked.lower[known], walked.upper[known]),
        verdict(predicted - actual, held - actual, ratio),
    )


def verdict(errors: Floats, held_errors: Floats, ratio: float | None) -> Verdict:
    same = "No better than the last assay."
    if len(errors) < _FEWEST_FOR_A_VERDICT:
        detail = f"{len(errors)} were scored, and a verdict takes {_FEWEST_FOR_A_VERDICT}."
        return Verdict("unknown", "Too few assays to judge.", detail)
    if ratio is None:
        return Verdict("same", same, "The assays never change, so the last one is never wrong.")
    low, high = _ratio_range(errors, held_errors)
    detail = (
        f"Over {len(errors):,} assays the RMSE is {ratio:.2f} times that of holding the last"
        f" assay (90% range {low:.2f} to {high:.2f})."
    )
    if high < 1 and ratio <= _WORTHWHILE:
        return Verdict("better", f"Better than the last assay: {1 - ratio:.0%} less error.", detail)
    if low > 1 and ratio >= 1 / _WORTHWHILE:
        return Verdict("worse", f"{same[:-1]}: {ratio - 1:.0%} more error.", detail)
    return Verdict("same", same, detail)


def _ratio_range(errors: Floats, held_errors: Floats) -> tuple[float, float]:
    """A bootstrap of whole blocks, because neighbouring errors are alike."""
    blocks = min(int(len(errors) ** 0.5), _MOST_BLOCKS)
    starts = np.linspace(0, len(errors), blocks, endpoint=False).astype(np.intp)
    drawn = np.random.default_rng(0).integers(blocks, size=(_RESAMPLES, blocks))
    own, held = (np.add.reduceat(e**2, starts)[drawn].sum(axis=1) for e in (errors, held_errors))
    ratios = np.sqrt(own[held > 0] / held[held > 0])
    return float(np.quantile(ratios, 0.05)), float(np.quantile(ratios, 0.95))

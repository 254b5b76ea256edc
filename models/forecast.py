"""One prediction: the members' numbers, corrected by earlier assays and blended."""

import math
from dataclasses import dataclass

import numpy as np

from common.arrays import Floats, Mask
from models import compensation
from models.blend import Blend
from models.layout import Layout, Moment
from models.ledger import Ledger, Sample
from models.memo import remember
from models.model import Model, Opinions, Prepared
from models.rows import PAST_ASSAYS, PAST_SIGNALS, values_at

REMEMBERED = 128
# For leaving uncorrected a member that has the last assays among its own columns.
ANCHORED_ODDS = 300.0
FIRST_RADIUS = 0.2  # of the value, until an error has been seen


@dataclass(frozen=True)
class Forecast:
    """Arrays run over the members, with the last assay first."""

    value: float
    radius: float
    correction: float
    weights: Floats
    usual_weights: Floats  # what they would be if every fitted member gave a number
    values: Floats  # corrected; NaN where a member gives none
    by_setting: Floats  # (compensation setting, member)
    wait: float  # since the anchor was sampled
    opinions: Opinions | None


@dataclass(frozen=True)
class Forecaster:
    layout: Layout
    ledger: Ledger
    lab: list[Ledger]

    def for_sample(self, model: Model | None, blend: Blend, sample: Sample) -> Forecast | None:
        """What could be said of a sample when it was taken, if any assay was known by then."""
        anchor = self.ledger.anchor(sample.sampled_at)
        if anchor is None:
            return None
        past = self.ledger.past(anchor, PAST_ASSAYS)
        opinions = None
        if model:
            opinions = self._opinions(model, self._prepared(model, sample), past)
            remember(model.residuals, sample, sample.value - opinions.values, REMEMBERED)
        return self._blended(model, blend, opinions, past, sample.sampled_at)

    def for_moment(
        self, model: Model | None, blend: Blend, moment: Moment, time: float, bad: Mask | None
    ) -> Forecast | None:
        anchor = self.ledger.anchor()
        if anchor is None:
            return None
        past = self.ledger.past(anchor, PAST_ASSAYS)
        opinions = None
        if model:
            now = model.prepare(values_at(self.layout, self.lab, moment, time), time)
            opinions = self._opinions(model, now, past, bad)
        return self._blended(model, blend, opinions, past, time)

    def _prepared(self, model: Model, sample: Sample) -> Prepared:
        if sample not in model.prepared:
            values = values_at(self.layout, self.lab, sample.moment, sample.sampled_at)
            remember(model.prepared, sample, model.prepare(values, sample.sampled_at), REMEMBERED)
        return model.prepared[sample]

    def _opinions(
        self, model: Model, now: Prepared, past: list[Sample], bad: Mask | None = None
    ) -> Opinions:
        known = model.prepared.get
        before = [known(sample) or self._prepared(model, sample) for sample in past[:PAST_SIGNALS]]
        return model.opinions(now, before, [sample.value for sample in past], bad)

    def _residual(self, model: Model, sample: Sample) -> Floats:
        """Always this model's own, so that a refit leaves the estimate at its level."""
        if sample not in model.residuals:
            anchor = self.ledger.anchor(sample.sampled_at)
            past = self.ledger.past(anchor, PAST_ASSAYS) if anchor else []
            opinions = self._opinions(model, self._prepared(model, sample), past)
            remember(model.residuals, sample, sample.value - opinions.values, REMEMBERED)
        return model.residuals[sample]

    def _blended(
        self,
        model: Model | None,
        blend: Blend,
        opinions: Opinions | None,
        past: list[Sample],
        time: float,
    ) -> Forecast:
        standing = blend.standing
        raw = np.full(len(standing.scored), np.nan)
        raw[0] = past[0].value
        fitted = ~np.isnan(raw)
        by_setting, beliefs = np.zeros(standing.beliefs.shape), standing.beliefs.copy()
        if model and opinions:
            raw[1:] = opinions.values
            fitted[1:] = model.fit.fitted
            by_setting[:, 1:] = self._corrections(model, blend, past, time)
            beliefs[0, 1:][model.fit.anchored] *= ANCHORED_ODDS
        corrections = (by_setting * beliefs).sum(axis=0) / beliefs.sum(axis=0)
        values, available = raw + corrections, ~np.isnan(raw)
        weights, usual_weights = standing.weights(available), standing.weights(fitted)
        value = float(weights[available] @ values[available])
        wait = time - past[0].sampled_at

        radius = FIRST_RADIUS * abs(value) if blend.radius is None else blend.radius
        if weights is not usual_weights and (usual := standing.rms(usual_weights)):
            radius *= max(1.0, standing.rms(weights) / usual)
        if blend.usual_wait:  # drift grows with the root of the time without an assay
            radius *= min(math.sqrt(max(1.0, wait / (1.5 * blend.usual_wait))), 4.0)
        return Forecast(
            *(value, radius, float(weights @ corrections), weights, usual_weights, values),
            by_setting=raw + by_setting,
            wait=wait,
            opinions=opinions,
        )

    def _corrections(self, model: Model, blend: Blend, past: list[Sample], time: float) -> Floats:
        paired = [sample for sample in past if sample.status == "used"][: compensation.RESIDUALS]
        if not paired:
            return np.zeros((len(compensation.SETTINGS), len(model.fit.members)))
        residuals = np.array([self._residual(model, sample) for sample in paired])
        wait = max(time - paired[0].sampled_at, 0.0)
        usual = blend.usual_wait or wait or 1.0
        spacing = paired[0].sampled_at - paired[1].sampled_at if len(paired) > 1 else 0.0
        ahead = min(wait, usual) / max(spacing, blend.usual_interval or usual)
        return compensation.corrections(residuals, wait / usual, ahead)

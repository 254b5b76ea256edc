"""Each recent assay beside what was predicted for it, and the blend that follows from them."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.special import stdtrit

from common.arrays import Floats, Mask
from models import compensation
from models.blend import Blend, Standing
from models.cleaning import middle
from models.regression import recency
from models.spec import HOLD, Preset
from models.weighting import error_entropy

CAPACITY = 600
WEIGHT_HALF_LIFE = 200  # assays
SETTING_HALF_LIFE = 150
RECENT = 100
MISS_RATE = 0.1
INTERVAL_STEP = 0.04
BLENDS_KEPT = 256

# The columns of `Scorebook.table`.
TIME, ACTUAL, PREDICTED, LOWER, UPPER, LAST_ASSAY, WAIT, UNREST = range(8)


_discounts = lru_cache(8)(recency)


@dataclass
class Scorebook:
    table: Floats  # (assay, column)
    errors: Floats  # (assay, member); NaN where the member gave no number
    setting_errors: Floats  # (assay, compensation setting * member), squared
    blends: list[Blend] = field(default_factory=list)  # those that assays under way may need
    total: int = 0
    widening: float = 0.0  # ln of the factor that keeps the interval's coverage on target

    @classmethod
    def empty(cls, preset: Preset) -> Self:
        count = len({HOLD, *preset.members})
        settings = len(compensation.SETTINGS)
        standing = Standing(
            weighting=preset.weights,
            holds_last_assay=HOLD in preset.members,
            moments=np.zeros((count, count)),
            entropy=np.ones(count),
            scored=np.zeros(count),
            assays=0.0,
            beliefs=np.full((settings, count), 1 / settings),
        )
        empty = (np.empty((0, width)) for width in (UNREST + 1, count, settings * count))
        return cls(next(empty), next(empty), next(empty), [Blend(-math.inf, standing)])

    def blend_at(self, time: float) -> Blend:
        return next((b for b in reversed(self.blends) if b.known_at <= time), self.blends[0])

    def add(self, row: Floats, errors: Floats, setting_errors: Floats) -> None:
        def appended(rows: Floats, new: Floats) -> Floats:
            return np.concatenate([rows[1 - CAPACITY :], new.reshape(1, -1)])

        typical = float(middle(errors[~np.isnan(errors)] ** 2))
        unrest = 0.8 * self.table[-1, UNREST] + 0.2 * typical if len(self.table) else typical
        row = np.append(row, unrest)
        self.table, self.errors = appended(self.table, row), appended(self.errors, errors)
        self.setting_errors = appended(self.setting_errors, np.nan_to_num(setting_errors) ** 2)
        self.total += 1
        # Adaptive conformal inference: each miss widens the interval and each hit narrows it.
        missed = not row[LOWER] <= row[ACTUAL] <= row[UPPER]
        self.widening = min(max(self.widening + INTERVAL_STEP * (missed - MISS_RATE), -1.5), 1.5)
        needed = sum(blend.known_at > row[TIME] for blend in self.blends) + 8
        del self.blends[: -min(needed, BLENDS_KEPT)]

    def remove(self, unwanted: Mask) -> None:
        self.table, self.errors = self.table[~unwanted], self.errors[~unwanted]
        self.setting_errors = self.setting_errors[~unwanted]
        self.total -= int(unwanted.sum())

    def update(self, known_at: float, usual_interval: float | None, *, frozen: bool) -> None:
        """Draw up the blend that applies from then on."""
        latest = self.blends[-1]
        known_at = max(known_at, latest.known_at)
        if not len(self.table):
            blank = replace(latest.standing, scored=np.zeros_like(latest.standing.scored))
            self.blends.append(Blend(known_at, latest.standing if frozen else blank))
            return
        wait = float(middle(self.table[-25:, WAIT]))
        overlap = max(1.0, wait / usual_interval) if usual_interval else 1.0
        standing = self._standing(latest.standing, overlap)
        if frozen:  # the weights stay, but the correction must still find how to follow the lab
            standing = replace(latest.standing, beliefs=standing.beliefs)
        self.blends.append(Blend(known_at, standing, self._radius(), wait, usual_interval))

    def _standing(self, earlier: Standing, overlap: float) -> Standing:
        table, absent = self.table, np.isnan(self.errors)
        # Where a member gave no number, the others stood in for it.
        errors = np.where(absent, (table[:, ACTUAL] - table[:, PREDICTED])[:, None], self.errors)
        discounts = _discounts(len(table), WEIGHT_HALF_LIFE)
        settings = _discounts(len(table), SETTING_HALF_LIFE)
        # A young model's errors say little about the grown one, and one upset must not decide all.
        maturity = np.arange(self.total - len(table) + 1, self.total + 1) / self.total
        calm = 1 / np.sqrt(table[:, UNREST] + 0.1 * table[:, UNREST].mean() + 1e-300)
        shares = discounts * maturity * calm
        # Forecasts that overlap in time share their errors, and are worth fewer assays.
        worth = 1 / math.sqrt(overlap)
        return replace(
            earlier,
            moments=(errors.T * (shares / shares.sum())) @ errors,
            entropy=error_entropy(table[-150:, ACTUAL], errors[-150:]),
            scored=len(table) - absent.sum(axis=0, dtype=float),
            assays=worth * float(discounts.sum()),
            beliefs=compensation.beliefs(
                ((settings * maturity) @ self.setting_errors).reshape(earlier.beliefs.shape),
                worth * (settings @ ~absent),
            ),
            start=earlier.weights(~absent[-1]),
        )

    def _radius(self) -> float:
        misses = np.abs(self.table[-RECENT:, ACTUAL] - self.table[-RECENT:, PREDICTED])
        scale = sum(
            float(discounts @ misses / discounts.sum()) / 2
            for discounts in (_discounts(len(misses), 8), _discounts(len(misses), 40))
        )
        quantile = float(stdtrit(len(misses), 1 - MISS_RATE / 2)) * math.sqrt(math.pi / 2)
        return scale * quantile * math.exp(self.widening)

    def worse_than_last_assay(self) -> bool:
        recent = self.table[-RECENT:]
        own, held = np.linalg.norm(recent[:, [PREDICTED, LAST_ASSAY]].T - recent[:, ACTUAL], axis=1)
        return bool(len(recent) >= 10 and own > 1.1 * held + 1e-9 * np.abs(recent[:, ACTUAL]).max())

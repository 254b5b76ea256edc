"""Deviation compensation (equation 58), from assays that had arrived, for several settings."""

import numpy as np

from common.arrays import Floats
from models.inputs.cleaning import fill_forward

RESIDUALS = 24  # at the smallest lambda, older ones would carry under 5% of E

# Each setting is lambda, the share of E that is left after the usual wait for an assay, and the
# share of the residuals' latest slope that is carried on. The first corrects nothing.
SETTINGS = np.array(
    [(0.0, 1.0, 0.0)]
    + [(rate, kept, 0.0) for rate in (1.0, 0.7, 0.45, 0.25, 0.12) for kept in (1.0, 0.8, 0.5)]
    + [(1.0, kept, slope) for kept in (1.0, 0.8) for slope in (0.3, 0.6)]
)
_RATES, _KEPT, _SLOPES = SETTINGS.T
# In usual waits. Fading sooner forgets a real offset, and later trusts a stale one.
FADES_AFTER, FADES_OVER = 3.0, 10.0


def smoothed(residuals: Floats, rates: Floats) -> Floats:
    """E = lambda r + (1 - lambda) E, from 0, over (assay, member) residuals, the newest first."""
    ages = np.arange(len(residuals))
    return np.asarray((rates[:, None] * (1 - rates[:, None]) ** ages) @ residuals)


def fading(waits: float) -> float:
    """What is left of a correction after so many usual waits without an assay."""
    return float(np.exp(-max(waits - FADES_AFTER, 0) / FADES_OVER))


def corrections(residuals: Floats, waits: float, assays_ahead: float) -> Floats:
    """(setting, member). A member that gave no number for an assay keeps its previous residual."""
    if np.isnan(residuals).any():
        residuals = np.nan_to_num(fill_forward(residuals[::-1])[::-1])
    levels = smoothed(residuals, _RATES)
    if len(residuals) > 1:
        levels += np.outer(_SLOPES * assays_ahead, residuals[0] - residuals[1])
    return np.asarray(levels * (_KEPT ** max(waits, 0.5) * fading(waits))[:, None])


def setting_shares(squared_errors: Floats, assays: Floats) -> Floats:
    """(setting, member) shares by the likelihood of past errors. Averaging avoids jumps."""
    loss = squared_errors + 1e-300
    odds = (loss.min(axis=0) / loss) ** (assays / 2)
    return np.asarray(odds / odds.sum(axis=0))


def offsets(residuals: Floats) -> Floats:
    """Each member's mean residual, shrunk to nothing where chance explains it (James and Stein)."""
    known = ~np.isnan(residuals)
    count = np.maximum(known.sum(axis=0), 1)
    mean = np.where(known, residuals, 0).sum(axis=0) / count
    chance = np.where(known, (residuals - mean) ** 2, 0).sum(axis=0) / count**2
    return np.asarray(mean * np.maximum(1 - chance / (mean**2 + 1e-300), 0))

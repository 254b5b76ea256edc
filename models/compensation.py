"""Deviation compensation (equation 58), from assays that had arrived, for several settings."""

import numpy as np

from common.arrays import Floats
from models.cleaning import fill_forward

RESIDUALS = 24

# Each setting is lambda, the share of E that is left after the usual wait for an assay, and the
# share of the residuals' latest slope that is carried on.
SETTINGS = np.array(
    [(0.0, 1.0, 0.0)]
    + [(rate, kept, 0.0) for rate in (1.0, 0.7, 0.45, 0.25, 0.12) for kept in (1.0, 0.8, 0.5)]
    + [(1.0, kept, slope) for kept in (1.0, 0.8) for slope in (0.3, 0.6)]
)
_RATES, _KEPT, _SLOPES = SETTINGS.T
PATIENCE, FADING = 3.0, 10.0  # in usual waits


def smoothed(residuals: Floats, rates: Floats) -> Floats:
    """E = lambda r + (1 - lambda) E, from 0, over (assay, member) residuals, the newest first."""
    ages = np.arange(len(residuals))
    return np.asarray((rates[:, None] * (1 - rates[:, None]) ** ages) @ residuals)


def fading(waits: float) -> float:
    """What is left of a correction after so many usual waits without an assay."""
    return float(np.exp(-max(waits - PATIENCE, 0) / FADING))


def corrections(residuals: Floats, waits: float, assays_ahead: float) -> Floats:
    """(setting, member). A member that gave no number for an assay keeps its previous residual."""
    if np.isnan(residuals).any():
        residuals = np.nan_to_num(fill_forward(residuals[::-1])[::-1])
    levels = smoothed(residuals, _RATES)
    if len(residuals) > 1:
        levels += np.outer(_SLOPES * assays_ahead, residuals[0] - residuals[1])
    return np.asarray(levels * (_KEPT ** max(waits, 0.5) * fading(waits))[:, None])


def beliefs(squared_errors: Floats, assays: Floats) -> Floats:
    """(setting, member) shares from each setting's past errors. Averaging avoids jumps."""
    loss = squared_errors + 1e-300
    belief = (loss.min(axis=0) / loss) ** (assays / 2)
    return np.asarray(belief / belief.sum(axis=0))

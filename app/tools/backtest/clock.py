"""A period grid that suits a table's times, however irregular they are."""

from dataclasses import dataclass

import numpy as np

from app.tables.grid import period_ends
from common.arrays import Floats

_ROUND_PERIODS = np.array(
    [
        *(1, 2, 5, 10, 15, 20, 30),
        *(60 * minutes for minutes in (1, 2, 3, 5, 6, 10, 12, 15, 20, 30)),
        *(3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24)),
    ],
    np.float64,
)


@dataclass(frozen=True)
class Clock:
    """The engine's time is the table's time less `phase`, which puts most rows on the grid."""

    period: float
    phase: float = 0.0
    hold: float = 0.0  # how long a row's inputs stand in for the periods until the next row

    def ends(self, times: Floats) -> Floats:
        return period_ends(times - self.phase, self.period)


def clock_for(times: Floats, period: float | None = None) -> Clock:
    distinct = np.unique(times)
    steps = np.diff(distinct)
    if not len(steps):
        return Clock(period or 60.0)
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
    return Clock(period, float(places[np.diff(places, append=places[0] + period).argmax()]), hold)

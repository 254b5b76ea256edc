"""The recent input means of one sensor."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from common.arrays import Floats, Indices
from models.events import Periods
from models.grid import Grid
from models.layout import Layout, Moment
from models.memo import remember

HELD_SECONDS = 3 * 86400
HELD_NUMBERS = 1_000_000
HELD_ROWS = 10_000
REMEMBERED_MOMENTS = 64


class Span(NamedTuple):
    """The periods of a sample: `window` of them up to `last`, then `after` of dead time."""

    last: int
    window: int
    after: int


def span_of(layout: Layout, sampled_at: float, sampled_from: float | None = None) -> Span:
    dead_time = layout.spec.dead_time
    last = layout.period_at(sampled_at - dead_time)
    window = layout.window
    if sampled_from is not None:
        window = max(1, last - layout.period_at(sampled_from - dead_time))
        # A mistyped year must not ask for a year of periods.
        window = min(window, max(HELD_ROWS, 8 * HELD_NUMBERS // max(1, layout.width)))
    return Span(last, window, layout.period_at(sampled_at) - last)


@dataclass
class InputHistory:
    layout: Layout
    recent: Grid
    # The end of the latest batch that was too old for `recent`: the next may continue it.
    stragglers: Grid
    complete_from: float = -math.inf  # the period before which rows have been dropped
    last_live: float = -math.inf  # the end of the newest period with any input
    _moments: dict[Span, Moment] = field(default_factory=dict, init=False)

    def add(self, periods: Periods) -> tuple[int, int]:
        """Returns the first and last period added. Call `trim` once they have been paired."""
        numbers, rows = self._numbered(periods)
        first = int(numbers[0])
        for span in [span for span in self._moments if span.last + span.after >= first]:
            del self._moments[span]
        too_old = int(np.searchsorted(numbers, self.complete_from))
        self.stragglers.merge(numbers[:too_old], rows[:too_old])
        self.recent.merge(numbers[too_old:], rows[too_old:])
        live = numbers[np.isfinite(rows[:, : self.layout.gridded]).any(axis=1)]
        if len(live):
            self.last_live = max(self.last_live, float(live[-1]) * self.layout.spec.period)
        return first, int(numbers[-1])

    def trim(self, first_added: int, last_added: int) -> None:
        layout, recent = self.layout, self.recent
        wanted = HELD_SECONDS / layout.spec.period if layout.spec.timed else math.inf
        affordable = min(HELD_ROWS, HELD_NUMBERS // max(1, layout.width))
        needed = layout.reach + math.ceil(layout.spec.dead_time / layout.spec.period)
        capacity = needed + int(max(min(wanted, affordable), layout.reach))
        if first_added < self.complete_from:
            last = int(min(last_added, self.complete_from))
            self.stragglers.keep_between(last - capacity, last)
        if len(recent) > capacity:
            recent.keep_between(int(recent.numbers[recent.stop - capacity]), recent.newest)
            self.complete_from = recent.oldest

    def holds(self, span: Span) -> bool:
        return self.first_needed(span) >= self.complete_from

    def first_needed(self, span: Span) -> int:
        return span.last - self.layout.periods_needed(span.window) + 1

    def moment(self, span: Span, recalled: Periods | None = None) -> Moment:
        reusable = self.holds(span) and recalled is None
        if reusable and span in self._moments:
            return self._moments[span]
        first, last = self.first_needed(span), span.last + span.after
        dense = np.full((last - first + 1, self.layout.width), np.nan)
        if not reusable:
            older = Grid.empty(self.layout.width)
            older.merge(*self.stragglers.between(first, last))
            if recalled is not None:
                older.merge(*self._numbered(recalled))
            numbers, rows = older.between(first, last)
            dense[numbers - first] = rows
        numbers, rows = self.recent.between(first, last)
        dense[numbers - first] = rows
        moment = self.layout.moment(dense, span.window, span.after)
        if reusable:
            remember(self._moments, span, moment, REMEMBERED_MOMENTS)
        return moment

    def newest_closed(self, now: float) -> float:
        """The end of the period that speaks for now: the newest, unless periods have stopped."""
        spec = self.layout.spec
        due = self.layout.period_at(now)
        grace = 1 + math.ceil(5 / spec.period) if spec.timed else 0
        if len(self.recent) and due - grace <= self.recent.newest < due:
            due = self.recent.newest
        return due * spec.period

    def running_at(self, time: float) -> bool | None:
        number = self.layout.period_at(time)
        _, rows = self.recent.between(number, number)
        return None if not len(rows) or np.isnan(rows[0, -1]) else bool(rows[0, -1] >= 0.5)

    def _numbered(self, periods: Periods) -> tuple[Indices, Floats]:
        numbers = np.rint(np.asarray(periods.ends) / self.layout.spec.period).astype(np.int64)
        if np.shape(periods.means) != (len(numbers), len(self.layout.spec.columns)):
            raise ValueError("means must have a row for each period and a column for each input")
        if len(numbers) > 1 and (np.diff(numbers) <= 0).any():
            raise ValueError("periods must be in ascending order, each once")
        return numbers, self.layout.to_channels(periods.means)

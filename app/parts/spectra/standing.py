"""What a station publishes: its latest sample, in the light of its recent record."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.core.tags import Reading
from app.core.times import CLOCK_SLACK_S, spoken
from app.parts.spectra.classes import class_numbers
from app.parts.spectra.tags import COUNT_WRAPS_AT
from app.storage import spectra
from app.storage.database import Connection
from app.storage.spectra import StoredScan
from common.quality import Quality
from models.spectra.scores import Confusion, wilson_interval

RECENT_RESULTS = 30
_FEWEST_RESULTS = 4
# A model that is as good as it says seldom falls this far short by chance alone.
_SHORTFALL = 0.05


@dataclass(frozen=True)
class Standing:
    classes: tuple[str, ...]
    latest: StoredScan | None
    count: int
    scored: Sequence[StoredScan]  # the recent ones with both a prediction and a lab result

    @cached_property
    def confusion(self) -> Confusion:
        actual = np.array([self.classes.index(scan.lab_class or "") for scan in self.scored])
        predicted = np.array([self.classes.index(scan.predicted or "") for scan in self.scored])
        return Confusion.of(actual, predicted, len(self.classes))

    @property
    def doubt(self) -> str:
        """Set against the stated confidence, since the lab is often sent the doubtful samples."""
        total, correct = self.confusion.total, self.confusion.correct
        if total < _FEWEST_RESULTS:
            return ""
        expected = sum(scan.confidence or 0.0 for scan in self.scored) / total
        if wilson_interval(correct, total)[1] + _SHORTFALL >= expected:
            return ""
        return (
            f"The lab agreed with only {correct} of the last {total} classes:"
            " check the instrument, or train a new model"
        )

    def readings(self, name: str, now: float, stale_after: float) -> dict[str, Reading]:
        scan = self.latest
        ore = self._class(now, stale_after)
        confidence = novelty = Reading.bad(ore.time, ore.reason)
        if scan and ore.value is not None:
            sure = 1.0 if scan.lab_class else scan.confidence
            confidence = Reading(sure, ore.time, ore.quality, ore.reason)
        if scan and scan.novelty is not None and not self._staleness(now, stale_after):
            novelty = Reading(scan.novelty, scan.sampled_at)
        return {
            name: ore,
            f"{name}.confidence": confidence,
            f"{name}.quality": Reading(int(ore.quality), now),
            f"{name}.novelty": novelty,
            f"{name}.accuracy": self._accuracy(now),
            f"{name}.count": Reading(self.count % COUNT_WRAPS_AT, now),
        }

    def _staleness(self, now: float, stale_after: float) -> str:
        age = now - self.latest.sampled_at if self.latest else 0.0
        if age < -CLOCK_SLACK_S:
            return "The clock went back, so the age of the latest spectrum is unknown"
        return f"No spectrum for {spoken(stale_after)}" if age > stale_after else ""

    def _class(self, now: float, stale_after: float) -> Reading:
        scan = self.latest
        if scan is None:
            return Reading.bad(now, "No spectrum yet")
        if stale := self._staleness(now, stale_after):
            return Reading.bad(now, stale)
        label = scan.lab_class or scan.predicted
        if label is None:
            return Reading.bad(scan.sampled_at, scan.reason)
        if label not in self.classes:
            return Reading.bad(now, "The model's classes changed: waiting for a new spectrum")
        number = class_numbers(self.classes)[self.classes.index(label)]
        if scan.lab_class:
            return Reading(number, scan.sampled_at, Quality.GOOD, "As the lab reported")
        reason = "; ".join(filter(None, [scan.reason, self.doubt]))
        quality = Quality.UNCERTAIN if reason else Quality.GOOD
        return Reading(number, scan.sampled_at, quality, reason)

    def _accuracy(self, now: float) -> Reading:
        if not self.scored:
            return Reading.bad(now, "No lab result yet")
        if len(self.scored) < RECENT_RESULTS:
            few = f"From {len(self.scored)} of the {RECENT_RESULTS} lab results that it needs"
            return Reading(self.confusion.accuracy, now, Quality.UNCERTAIN, few)
        return Reading(self.confusion.accuracy, now)


def read_standing(
    connection: Connection, station: str, classes: tuple[str, ...], now: float
) -> Standing:
    scored: dict[tuple[str | int, float | None], StoredScan] = {}
    for scan in spectra.with_results(connection, station, 10 * RECENT_RESULTS):
        if scan.predicted in classes and scan.lab_class in classes:
            # One result for several scans of a sample counts once.
            scored.setdefault((scan.sample_id or scan.id, scan.lab_at), scan)
    return Standing(
        classes,
        spectra.latest(connection, station, now + CLOCK_SLACK_S),
        spectra.count(connection, spectra.Search(station)),
        list(scored.values())[:RECENT_RESULTS],
    )

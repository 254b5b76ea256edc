"""A station's tags, and their readings: its latest scan, judged by its record with the lab."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from app.core.tags import Reading, Tag, quality_tag
from app.core.times import CLOCK_SLACK_S, spoken
from app.parts.spectra.classes import class_numbers
from common.quality import Quality
from models.spectra.examples import Confusion, wilson_interval

if TYPE_CHECKING:  # listing the tags needs no database
    from app.storage.spectra import StoredScan

_COUNT_WRAPS_AT = 32768  # it fits the 16-bit integer of any controller
# Set by trial. Larger values raise fewer false doubts about a model, and notice a bad one later.
RECENT_RESULTS = 30
_FEWEST_RESULTS = 4
_SHORTFALL = 0.05  # how far the accuracy's whole interval may lie below the stated confidence


def spectra_tags(name: str) -> list[Tag]:
    return [
        Tag(name, "spectra", "Number of the latest sample's class", data_type="int"),
        Tag(f"{name}.confidence", "spectra", "Chance that the class is right", "", (0, 1)),
        quality_tag(name, "spectra"),
        Tag(f"{name}.novelty", "spectra", "Over 1, the spectrum is unlike training", "", (0, 3)),
        Tag(f"{name}.accuracy", "spectra", "Share of recent lab results matched", "", (0, 1)),
        Tag(
            f"{name}.count",
            "spectra",
            "Counts up with each spectrum",
            range=(0, _COUNT_WRAPS_AT - 1),
            data_type="int",
        ),
    ]


@dataclass(frozen=True)
class StationState:
    """What the database holds of a station, as far as its tags depend on it."""

    classes: tuple[str, ...]
    latest: "StoredScan | None"
    count: int
    scored: Sequence["StoredScan"]  # the recent ones with both a prediction and a lab result

    @cached_property
    def confusion(self) -> Confusion:
        actual = np.array([self.classes.index(scan.lab_class or "") for scan in self.scored])
        predicted = np.array([self.classes.index(scan.predicted or "") for scan in self.scored])
        return Confusion.of(actual, predicted, len(self.classes))

    @property
    def _disagreement(self) -> str:
        """Why the lab's results cast doubt on the model, if they do.

        Accuracy is set against the stated confidence, as the lab often gets the doubtful samples.
        """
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
        """By tag, for the station with this id. Times are in seconds."""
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
            f"{name}.count": Reading(self.count % _COUNT_WRAPS_AT, now),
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
        reason = "; ".join(filter(None, [scan.reason, self._disagreement]))
        quality = Quality.UNCERTAIN if reason else Quality.GOOD
        return Reading(number, scan.sampled_at, quality, reason)

    def _accuracy(self, now: float) -> Reading:
        if not self.scored:
            return Reading.bad(now, "No lab result yet")
        if len(self.scored) < RECENT_RESULTS:
            few = f"From {len(self.scored)} of the {RECENT_RESULTS} lab results that it needs"
            return Reading(self.confusion.accuracy, now, Quality.UNCERTAIN, few)
        return Reading(self.confusion.accuracy, now)

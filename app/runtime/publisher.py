"""A sensor's estimate, as the tags that a control loop reads."""

import math
from collections.abc import Callable, Sequence
from time import monotonic

from app.core.tags import Reading, TagTable
from app.runtime.catalogue import weight_tag
from app.runtime.ramp import Ramp
from common.quality import Quality
from models.results import Estimate
from models.spec import SensorSpec


class Publisher:
    def __init__(
        self, spec: SensorSpec, ramp: float, tags: TagTable, clock: Callable[[], float]
    ) -> None:
        self._spec, self._tags, self._clock = spec, tags, clock
        self._ramp = Ramp(ramp)
        self.estimate = Estimate(Quality.BAD, "Starting: the model is being loaded")
        self.latest_assay: Reading | None = None
        self._doubts: Sequence[str] = ()

    @property
    def is_ramping(self) -> bool:
        return bool(self._ramp.steps)

    def ramp_state(self) -> list[tuple[float, float]]:
        """The steps still being spread, by wall-clock time, to carry over a restart."""
        shift = self._clock() - monotonic()
        return [(when + shift, size) for when, size in self._ramp.steps]

    def resume_ramp(self, steps: Sequence[Sequence[float]]) -> None:
        now, shift = self._clock(), monotonic() - self._clock()
        self._ramp.steps = [(when + shift, size) for when, size in steps if when <= now]

    def show(
        self, estimate: Estimate, doubts: Sequence[str] = (), *, is_step: bool = False
    ) -> bool:
        """Publish an estimate. True if its change is spread over the ramp: that of a step, or
        of a change of members."""
        if estimate.quality != Quality.BAD and not all(
            map(math.isfinite, estimate.guess or [math.nan])
        ):
            estimate = Estimate(Quality.BAD, "The model gave no number: see the log")
        before, after = self.estimate.value, estimate.value
        is_step = is_step or _members(estimate) != _members(self.estimate)
        ramped = False
        if after is None:
            self._ramp.steps.clear()
        elif before is not None and is_step and after != before:
            self._ramp.step(monotonic(), after - before)
            ramped = True
        self.estimate, self._doubts = estimate, doubts
        self.write()
        return ramped

    def add_doubt(self, doubt: str) -> None:
        self._doubts = list(dict.fromkeys([doubt, *self._doubts]))
        self.write()

    def write(self) -> None:
        name, estimate, now = self._spec.tag, self.estimate, self._clock()
        quality = Quality(estimate.quality)
        reasons = [estimate.reason]
        if quality is not Quality.BAD and self._doubts:
            quality = Quality.UNCERTAIN
            reasons += self._doubts
        numbers = self._numbers()
        reason = "; ".join(filter(None, reasons))
        readings = {tag: Reading(number, now, quality, reason) for tag, number in numbers.items()}
        readings[f"{name}.quality"] = Reading(int(quality), now)
        assay = self.latest_assay or Reading.bad(now, "No assay yet")
        readings[f"{name}.last_assay"] = assay
        age = Reading(max(now - assay.time, 0.0) / 3600, now) if self.latest_assay else assay
        readings[f"{name}.assay_age"] = age
        self._tags.write(readings)

    def _numbers(self) -> dict[str, float]:
        name, estimate = self._spec.tag, self.estimate
        value, lower, upper = estimate.guess or (math.nan, math.nan, math.nan)
        low, high = self._spec.range or (-math.inf, math.inf)
        published = min(max(value - self._ramp.withheld(monotonic()), low), high)
        return {
            name: published,
            f"{name}.lower": min(lower, published),
            f"{name}.upper": max(upper, published),
            f"{name}.correction": estimate.correction,
            f"{name}.estimate": value,
            f"{name}.live_share": estimate.live_share,
            **{
                weight_tag(name, member): estimate.weights.get(member, 0.0)
                for member in self._spec.preset.members
            },
        }


def _members(estimate: Estimate) -> set[str]:
    return {member for member, weight in estimate.weights.items() if weight > 0}

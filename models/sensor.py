"""The soft sensor: events in, estimates out."""

import math
from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import NDArray

from models import checkpoint, influence, quality, reporting
from models.events import Assay, Event, Exclusion, Freeze, Periods
from models.fitting import Fit, FitJob, build_members
from models.grid import Grid
from models.input_history import InputHistory
from models.intake import Intake
from models.layout import LARGEST, Layout
from models.learner import Learner
from models.learning.derived import Deriver
from models.ledger import Ledger
from models.results import AssayOutcome, Estimate, Summary
from models.scorebook import Scorebook
from models.spec import SensorSpec

__all__ = ["Fit", "FitJob", "SoftSensor"]


class SoftSensor:
    """Deterministic and of bounded size: the same events in the same order give the same sensor."""

    def __init__(self, spec: SensorSpec, told_after: float | None = None) -> None:
        """Periods that ended by `told_after` will not be sent, and must be recalled."""
        self.spec = spec
        build_members(spec)  # a wrong setting is refused now, not at the first refit
        self._layout = layout = Layout(spec)
        inputs = InputHistory(layout, Grid.empty(layout.width), Grid.empty(layout.width))
        if told_after is not None:
            inputs.complete_from = layout.period_at(told_after) + 1
        lab = [Ledger() for _ in layout.lab_tags]
        self._intake = Intake(inputs, Learner(layout, Ledger(), lab, Scorebook.empty(spec.preset)))
        self._deriver = Deriver()
        self._started_at = math.inf

    @property
    def fit_job(self) -> FitJob | None:
        """The refit that is due. Run it anywhere, then `adopt` it or `abandon_fit`."""
        return self._intake.learner.job

    def apply(self, event: Event) -> list[AssayOutcome]:
        """Take in an event, without fitting. Answers for each assay whose status it settles."""
        intake = self._intake
        self._started_at = min(self._started_at, event.at)
        intake.settle_ripening(event.at)
        outcomes = []
        match event:
            case Periods():
                intake.add_periods(event)
            case Assay():
                outcomes = self._apply_assay(event)
            case Exclusion():
                intake.exclude(event)
            case Freeze():
                intake.learner.freeze(event.frozen, event.at)
        return outcomes + self._outcomes()

    def _apply_assay(self, assay: Assay) -> list[AssayOutcome]:
        spec, intake = self.spec, self._intake
        is_source = spec.derived is not None and assay.tag in spec.derived.sources
        if not abs(assay.value) < LARGEST:
            refusal = AssayOutcome(assay.id, "rejected", "It is not a usable number")
            return [refusal] if is_source or assay.tag == spec.tag else []
        if assay.tag in self._layout.lab_tags:
            intake.add_lab_assay(intake.learner.lab[self._layout.lab_tags.index(assay.tag)], assay)
        if is_source:
            derived = self._deriver.add(spec, assay)
            if not isinstance(derived, Assay):
                return derived
            assay = derived
        if assay.tag == spec.tag:
            intake.add_assay(assay)
        return []

    def held_outcomes(self) -> list[AssayOutcome]:
        """The assays that wait as outliers, whose status a later assay will settle."""
        learner = self._intake.learner
        learner.changed = dict.fromkeys(held for held in learner.held if held.status == "held")
        return self._outcomes()

    def _outcomes(self) -> list[AssayOutcome]:
        learner = self._intake.learner
        changed, learner.changed = learner.changed, {}
        outcomes = []
        for sample in changed:
            reason = reporting.explain(sample, frozen=learner.frozen)
            if sources := self._deriver.source_ids(sample.sampled_at, sample.id):
                reason = f"{self.spec.tag} of {sample.value:.4g}: {reason}"
                outcomes += [AssayOutcome(source, sample.status, reason) for source in sources]
            else:
                outcomes.append(AssayOutcome(sample.id, sample.status, reason, sample.predicted))
        return outcomes

    def apply_now(self, event: Event) -> list[AssayOutcome]:
        """Apply, then run and adopt each refit that falls due. Each assay is answered once."""
        outcomes = self.apply(event)
        while self.fit_job:
            outcomes += self.adopt(self.fit_job.run(), event.at)
        return list({outcome.id: outcome for outcome in outcomes}.values())

    def span_to_recall(self, assay: Assay) -> tuple[float, float] | None:
        """The stored periods, ending in (start, end], that `Assay.recalled` must bring."""
        spec, intake = self.spec, self._intake
        sources = spec.derived.sources if spec.derived else ()
        span = intake.span(assay)
        if assay.tag not in (spec.tag, *sources) or not spec.columns or intake.inputs.holds(span):
            return None
        first, last = intake.inputs.first_needed(span), span.last + span.after
        return (first - 1) * spec.period, last * spec.period

    def adopt(self, fit: Fit, at: float) -> list[AssayOutcome]:
        self._intake.learner.finish_job(fit, "", at)
        return self._outcomes()

    def abandon_fit(self, reason: str, at: float) -> list[AssayOutcome]:
        """Keep the model in service; the next refit falls due as usual."""
        self._intake.learner.finish_job(None, reason, at)
        return self._outcomes()

    def estimate(
        self,
        now: float,
        bad_inputs: frozenset[str] = frozenset(),
        running: bool | None = None,
        inputs_lost_at: float | None = None,
    ) -> Estimate:
        """From the newest closed period. It changes nothing.

        The caller may know this moment better than the grid does: which inputs are bad, what
        `running` says, and since when every input has been bad.
        """
        if inputs_lost_at is None:
            last_live = self._intake.inputs.last_live
            inputs_lost_at = last_live if math.isfinite(last_live) else self._started_at
        conditions = quality.Conditions(now, frozenset(bad_inputs), running, inputs_lost_at)
        return quality.estimate(self._intake, conditions)

    def summary(self) -> Summary:
        return reporting.summarise(self._intake)

    def contributions(self, now: float, since: float) -> dict[str, float]:
        """How far each input moved the estimate between two times, the largest first."""
        model, recent = self._intake.learner.model, self._intake.inputs.recent
        if len(recent):
            since = max(since, recent.oldest * self.spec.period + self.spec.dead_time)
        later, earlier = (quality.forecast_at(self._intake, time) for time in (now, since))
        if model is None or later is None or earlier is None:
            return {}
        return influence.contributions(model.fit, later, earlier)

    def state(self) -> dict[str, NDArray[Any]]:
        """A checkpoint for `np.savez`."""
        if self.fit_job:
            raise checkpoint.CheckpointError("a refit is under way")
        inputs = self._intake.inputs
        inputs.recent.compact()
        inputs.stragglers.compact()
        return checkpoint.pack(self._layout, [self._intake, self._deriver, self._started_at])

    @classmethod
    def restore(cls, spec: SensorSpec, state: Mapping[str, NDArray[Any]]) -> Self:
        """Refits the members from their stored rows. Raises CheckpointError."""
        sensor = cls(spec)
        stored = checkpoint.unpack(sensor._layout, state)
        sensor._intake, sensor._deriver, sensor._started_at = stored
        for model in sensor._intake.learner.models:
            model.fit = FitJob(model.adopted_at, spec, model.training).run()
        return sensor

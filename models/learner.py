"""The order of learning: judge an assay, then learn from it, and refit when that falls due."""

import math
from bisect import insort
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from models import outliers
from models.fitting import Absence, Fit, FitJob
from models.forecast import Forecast, Forecaster
from models.layout import Layout
from models.ledger import Ledger, Sample
from models.model import Model
from models.results import Status
from models.rows import PAST_ASSAYS, TrainingSet
from models.scorebook import TIME, Scorebook
from models.spec import HOLD

FIRST_FIT = 6  # assays
GROWTH = 0.1  # a young model is refitted each time its assays have grown by this share
RELEARN_SHARE = 0.25


@dataclass
class Learner:
    """Live assays are judged on arrival. History that comes in a burst waits in `queue` while a
    refit runs, so that it is judged and learned just as if it had come at the lab's pace."""

    layout: Layout
    ledger: Ledger
    lab: list[Ledger]
    scorebook: Scorebook
    models: list[Model] = field(default_factory=list)  # the one in service is last
    queue: list[Sample] = field(default_factory=list)
    held: list[Sample] = field(default_factory=list)
    first_model_at: float = math.inf
    frozen: bool = False
    learned: int = 0
    unfitted: int = 0  # assays learned since a refit was last asked for
    urgent: bool = False
    disordered: int = 0  # assays that were learned out of order, or whose inputs came afterwards
    learned_until: float = -math.inf  # a sampling time
    fitted_until: float = -math.inf  # when the newest assay of the latest refit was known
    fit_problem: str = ""
    failures: dict[str, str] = field(default_factory=dict)  # of members, at the last assay judged
    job: FitJob | None = field(default=None, init=False)
    changed: dict[Sample, None] = field(default_factory=dict, init=False)  # not yet reported

    @property
    def model(self) -> Model | None:
        return self.models[-1] if self.models else None

    @property
    def forecaster(self) -> Forecaster:
        return Forecaster(self.layout, self.ledger, self.lab)

    def set_status(self, sample: Sample, status: Status) -> None:
        sample.status = status
        self.changed[sample] = None
        self.forget_from(sample.sampled_at)
        if status != "used":
            self.urgent |= sample.learned
            self.learned -= sample.learned
            sample.learned = False

    def forget_from(self, time: float) -> None:
        for model in self.models:
            model.forget_from(time)

    def enqueue(self, sample: Sample) -> None:
        if sample not in self.queue:
            insort(self.queue, sample, key=attrgetter("sampled_at"))

    def advance(self, at: float, *, history: bool = False) -> None:
        """Work through the queue. With `history`, stop whenever a refit is under way."""
        self._relearn_if_disordered()
        while self.queue:
            if self.job and (history or self.queue[0].backfill or len(self.queue) > 1):
                break
            sample = self.queue.pop(0)
            if sample.usable and not sample.learned:
                self._take(sample)
                self._relearn_if_disordered()
                self._ask_for_fit(at, sample)
        if self.urgent and not self.queue:
            self._ask_for_fit(at, None)

    def freeze(self, frozen: bool, at: float) -> None:
        if self.frozen and not frozen and self.unfitted:
            self.urgent = True
        self.frozen = frozen
        self.advance(at)

    def finish_job(self, fit: Fit | None, problem: str, at: float) -> None:
        if self.job is None:
            raise ValueError("no refit is under way")
        job, self.job = self.job, None
        self.fit_problem = problem
        # A fit is dropped if learning was frozen, or begun again, while it ran.
        if fit and not self.frozen and self.fitted_until > -math.inf:
            model = Model(job.training, self.fitted_until, at)
            model.fit = fit
            self.first_model_at = min(self.first_model_at, model.known_at)
            self.models = [*self.models[-1:], model]
        self.advance(at, history=True)

    def predict(self, sample: Sample) -> tuple[Forecast | None, bool]:
        """The forecast for a sample, and whether it used nothing that was learned after it."""
        time = sample.sampled_at
        model = next((m for m in reversed(self.models) if m.known_at <= time), None)
        fair = model is not None or time < self.first_model_at
        model = model if fair else self.models[0]
        forecast = self.forecaster.for_sample(model, self.scorebook.blend_at(time), sample)
        if forecast:
            sample.predicted = self.clamped(forecast.value)
        return forecast, fair

    def clamped(self, value: float) -> float:
        low, high = self.layout.spec.range or (-math.inf, math.inf)
        return min(max(value, low), high)

    def unscore(self, samples: list[Sample], at: float) -> None:
        unwanted = np.isin(self.scorebook.table[:, TIME], [s.sampled_at for s in samples])
        if unwanted.any():
            self.scorebook.remove(unwanted)
            self.scorebook.update(at, self.ledger.usual_interval(), frozen=self.frozen)

    def _take(self, sample: Sample) -> None:
        forecast, fair = self.predict(sample)
        if self._settle_held(sample):
            forecast, fair = self.predict(sample)
        if outliers.is_outlier(sample, self.ledger, self.scorebook):
            self.set_status(sample, "held")
            self.held.append(sample)
        else:
            self._learn(sample, forecast, fair)

    def _settle_held(self, arrived: Sample) -> bool:
        """Confirm or reject the outliers sampled before this assay. True if any was confirmed."""
        waiting = [held for held in self.held if held.status == "held"]
        self.held = [held for held in waiting if held.sampled_at > arrived.sampled_at]
        confirmed = False
        for held in waiting:
            if held in self.held:
                continue
            later = self.ledger.between(held.sampled_at, arrived.sampled_at)
            following = next((s for s in later if s.usable and s.id != held.id), arrived)
            if outliers.confirms(following, held):
                held.confirmed = confirmed = True
                self.set_status(held, pairing_status(held, self.layout))
                self._learn(held, *self.predict(held))
            else:
                self.set_status(held, "rejected")
        return confirmed

    def _learn(self, sample: Sample, forecast: Forecast | None, fair: bool) -> None:
        if sample.status != "used":
            return
        if not fair or (sample.backfill and sample.sampled_at < self.learned_until):
            self.disordered += 1
        elif forecast:
            self._score(sample, forecast)
        self.learned_until = max(self.learned_until, sample.sampled_at)
        sample.learned = True
        self.learned += 1
        self.unfitted += 1

    def _score(self, sample: Sample, forecast: Forecast) -> None:
        value, radius, actual = forecast.value, forecast.radius, sample.value
        interval = [self.clamped(value + offset) for offset in (0, -radius, radius)]
        row = np.array([sample.sampled_at, actual, *interval, forecast.values[0], forecast.wait])
        self.scorebook.add(row, actual - forecast.values, actual - forecast.by_setting)
        self.scorebook.update(sample.known_at, self.ledger.usual_interval(), frozen=self.frozen)
        absences: dict[str, Absence] = forecast.opinions.absences if forecast.opinions else {}
        self.failures = {name: why.reason for name, why in absences.items() if why.failed}
        limit = self.layout.spec.preset.refit_error
        if limit is not None and abs(actual - value) > limit * abs(actual):
            self.unfitted = max(self.unfitted, self.layout.spec.preset.slide)

    def _ask_for_fit(self, at: float, latest: Sample | None) -> None:
        preset = self.layout.spec.preset
        if self.job or self.frozen or preset.members == (HOLD,):
            return
        if self.learned < FIRST_FIT:
            if self.urgent:  # too few assays are left of those that the models learned from
                self.models, self.first_model_at, self.urgent = [], math.inf, False
            return
        slide = min(max(2, int(GROWTH * self.learned)), preset.slide)
        # Only two models are kept, so the older must have judged its last sample.
        free = latest is not None and latest.sampled_at >= self.fitted_until
        if not (self.urgent or (self.unfitted >= slide and free)):
            return
        usable = [sample for sample in self.ledger.samples if sample.usable]
        learned = [index for index, sample in enumerate(usable) if sample.learned]
        self.unfitted, self.urgent = 0, False
        if len(learned) >= FIRST_FIT:
            first = max(0, learned[-preset.window :][0] - PAST_ASSAYS)
            training = TrainingSet.of(usable[first : learned[-1] + 1], self.lab)
            self.fitted_until = float(training.assays.known_at[training.trains].max())
            self.job = FitJob(at, self.layout.spec, training)

    def _relearn_if_disordered(self) -> None:
        """Start again in order of sampling once much of the history has come out of order."""
        remembered = min(self.learned, len(self.ledger.samples))
        if self.frozen or self.disordered < max(FIRST_FIT, RELEARN_SHARE * remembered):
            return
        for sample in self.ledger.samples:
            sample.learned = False
            if sample.status in ("held", "rejected"):
                self.set_status(sample, pairing_status(sample, self.layout))
        self.queue = [sample for sample in self.ledger.samples if sample.usable]
        self.scorebook = Scorebook.empty(self.layout.spec.preset)
        self.models, self.held = [], []
        self.first_model_at = math.inf
        self.learned_until = self.fitted_until = -math.inf
        self.learned = self.unfitted = self.disordered = 0
        self.urgent = False


def pairing_status(sample: Sample, layout: Layout) -> Status:
    if sample.moment and sample.moment.stopped:
        return "stopped"
    paired = not layout.gridded or (sample.moment is not None and sample.moment.present.any())
    return "used" if paired else "unpaired"

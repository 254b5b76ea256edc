"""Builds a soft sensor from the stored facts, as they stand after every correction."""

import contextlib
import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from app.runtime.catalogue import SensorPlan
from app.runtime.fitting import FitFailedError
from app.runtime.sensors import revisions
from app.storage import assays, checkpoints, events, periods
from app.storage.assays import StoredAssay
from app.storage.checkpoints import Checkpoint
from app.storage.database import Connection, Database, StorageError
from app.storage.events import StoredEvent
from models.events import Assay, Event, Periods
from models.results import AssayOutcome
from models.sensor import SoftSensor
from models.spec import SensorSpec

log = logging.getLogger(__name__)

T = TypeVar("T")
Fitter = Callable[[Callable[[], Any]], Any]

_PERIODS_AT_ONCE = 20_000


def _fit_here(job: Callable[[], T]) -> T:
    return job()


def assay_event(stored: StoredAssay) -> Assay:
    # A lab's clock may run a little ahead of ours.
    sampled_at = min(stored.sampled_at, stored.received_at)
    return Assay(
        at=stored.received_at,
        id=stored.id,
        tag=stored.tag,
        sampled_at=sampled_at,
        value=stored.value,
        qualifier=stored.qualifier,
        sampled_from=stored.sampled_from and min(stored.sampled_from, sampled_at),
        confirmed=stored.confirmed,
        sample_id=stored.sample_id,
        stated_at=stored.sampled_at if stored.sampled_at > sampled_at else None,
    )


def with_recalled(
    connection: Connection, plan: SensorPlan, assay: Assay, span: tuple[float, float]
) -> Assay:
    """The assay, with the stored means of a span that the engine no longer holds."""
    period, (start, end) = plan.spec.period, span
    means = periods.read(connection, plan.columns, period, (start - period, end), known_at=assay.at)
    return replace(assay, recalled=Periods(assay.at, means.ends, means.good_numbers))


def checkpoint_of(plan: SensorPlan, sensor: SoftSensor, at: float, revision: int) -> Checkpoint:
    state = checkpoints.pack(sensor.state())
    return Checkpoint(sensor.spec.tag, at, revision, revisions.checkpoint_fingerprint(plan), state)


class Replay:
    """Starts from the latest checkpoint that still holds. `watch` is told of each step, and may
    raise to stop."""

    def __init__(
        self,
        database: Database,
        plan: SensorPlan,
        now: float,
        fit: Fitter = _fit_here,
        watch: Callable[["Replay"], None] = lambda _: None,
    ) -> None:
        self._database, self._plan, self._columns = database, plan, plan.columns
        self._spec = spec = plan.spec
        self._fit, self._watch = fit, watch
        self._outcomes: dict[int, AssayOutcome] = {}
        self._refits: dict[float, deque[StoredEvent]] = defaultdict(deque)
        with database.reading() as connection:
            known = [e for e in events.revisions(connection) if revisions.concerns(e, plan)]
            fingerprint = revisions.checkpoint_fingerprint(plan)
            saved = checkpoints.newest_valid(connection, spec.tag, fingerprint, known, now)
            self._predicted = _predicted_before_rollback(connection, plan, known)
        self.revision = max((event.id for event in known), default=0)
        decided = revisions.freezes(known, spec.tag)
        # After the clock went back, the latest decision holds from now until its own time comes.
        ahead = [freeze for freeze in decided if freeze.at > now]
        self._freezes = [freeze for freeze in decided if freeze.at <= now]
        self._freezes += [replace(freeze, at=now) for freeze in ahead[-1:]]
        self._changes, changes_hold_until = revisions.changes_told(known, plan, now)
        self.valid_until = min([changes_hold_until, *(freeze.at for freeze in ahead)])
        if saved and (restored := self._restore(saved)):
            self.sensor, self.position, applied = restored, saved.at, saved.revision
            self._note(restored.held_outcomes())
        else:
            self.position, applied = revisions.origin(database, plan, known, now), 0
            self.sensor = SoftSensor(spec, told_after=self.position)
            for freeze in [each for each in self._freezes if each.at <= self.position][-1:]:
                self._apply(replace(freeze, at=self.position))
        self.started_at = self.position
        for exclusion in revisions.exclusions(known, spec.tag, applied, self.position):
            self._apply(exclusion)

    def advance(self, until: float) -> None:
        """Apply everything up to `until`, leaving checkpoints for amendments to start from."""
        marks = [until - age for age in reversed(checkpoints.KEPT_AGES_S)]
        for mark in (mark for mark in marks if mark > self.position + checkpoints.KEPT_AGES_S[0]):
            self._advance(mark)
            self.save()
        self._advance(until)

    def save(self) -> None:
        """Store what became of each assay, with a checkpoint. A full disk only costs time."""
        with contextlib.suppress(StorageError):
            settled = self.sensor.fit_job is None and self.valid_until == math.inf
            saved = (
                checkpoint_of(self._plan, self.sensor, self.position, self.revision)
                if settled
                else None
            )
            with self._database.writing() as connection:
                assays.note_outcomes(connection, self.outcomes, self._plan.answers_for)
                if saved:
                    checkpoints.save(connection, saved)

    @property
    def outcomes(self) -> list[AssayOutcome]:
        return list(self._outcomes.values())

    def _restore(self, saved: Checkpoint) -> SoftSensor | None:
        try:
            restored: SoftSensor = self._fit(partial(_restored, self._spec, saved))
        except FitFailedError as error:
            log.warning("%s: replaying without its checkpoint (%s)", self._spec.tag, error)
            return None
        return restored

    def _advance(self, until: float) -> None:
        while self.position < until:
            with self._database.reading() as connection:
                stop = self._end_of_stretch(connection, until)
                span = (self.position, stop)
                on_time = periods.read(connection, self._columns, self._spec.period, span, 0.0)
                others = sorted(self._other_events(connection, span), key=lambda event: event.at)
            taken, numbers = 0, on_time.good_numbers
            for event in [*others, None]:
                due = int(np.searchsorted(on_time.ends, event.at if event else stop, side="right"))
                if due > taken:
                    ends = on_time.ends[taken:due]
                    self._apply(Periods(float(ends[-1]), ends, numbers[taken:due]))
                    taken = due
                if isinstance(event, StoredEvent):
                    self._take_over(event)
                elif event:
                    self._apply(event)
                self.position = event.at if event else stop
                self._watch(self)

    def _end_of_stretch(self, connection: Connection, until: float) -> float:
        stored = periods.layouts_holding(connection, self._columns)
        first = periods.first_end_after(connection, stored, self.position)
        return min(until, (first or math.inf) + _PERIODS_AT_ONCE * self._spec.period)

    def _other_events(
        self, connection: Connection, span: tuple[float, float]
    ) -> Iterator[Event | StoredEvent]:
        after, until = span
        yield from (freeze for freeze in self._freezes if after < freeze.at <= until)
        yield from (change for change in self._changes if after < change.at <= until)
        for at, late in periods.read_late(connection, self._columns, self._spec.period, span):
            yield Periods(at, late.ends, late.good_numbers)
        yield from map(
            assay_event, assays.received(connection, self._spec.assay_tags, after, until)
        )
        # A refit that was slow or failed in the service does the same here.
        refits = events.refits(connection, self._spec.tag, after)
        self._refits.clear()
        for event in refits:  # one event can lead to several refits, one after another
            self._refits[event.detail["asked_at"]].append(event)
        yield from (event for event in refits if event.detail["asked_at"] < event.at <= until)

    def _apply(self, event: Event) -> None:
        if isinstance(event, Assay) and (span := self.sensor.span_to_recall(event)):
            with self._database.reading() as connection:
                event = with_recalled(connection, self._plan, event, span)
        self._note(self.sensor.apply(event))
        self._refit_at_once(event.at)

    def _take_over(self, refit: StoredEvent) -> None:
        if self.sensor.fit_job and self.sensor.fit_job.asked_at == refit.detail["asked_at"]:
            self._finish(refit.detail["problem"], refit.at)
            self._refit_at_once(refit.at)

    def _refit_at_once(self, at: float) -> None:
        while job := self.sensor.fit_job:
            recorded = self._refits.get(job.asked_at)
            if recorded and recorded[0].at > job.asked_at:
                return
            self._finish(recorded.popleft().detail["problem"] if recorded else "", at)

    def _finish(self, problem: str, at: float) -> None:
        if self.sensor.fit_job and not problem:
            try:
                self._note(self.sensor.adopt(self._fit(self.sensor.fit_job.run), at))
                return
            except FitFailedError as error:
                problem = str(error)
        self._note(self.sensor.abandon_fit(problem, at))

    def _note(self, outcomes: Sequence[AssayOutcome]) -> None:
        for outcome in outcomes:
            predicted = self._predicted.get(outcome.id, outcome.predicted)
            self._outcomes[outcome.id] = replace(outcome, predicted=predicted)


def _predicted_before_rollback(
    connection: Connection, plan: SensorPlan, known: Sequence[StoredEvent]
) -> dict[int, float]:
    """By assay. A model that is rolled back did not make these estimates, and leaves them be."""
    rollback = revisions.rollback_in_force(known, plan.spec.tag)
    earlier = assays.received(connection, plan.answers_for, 0.0, rollback.at) if rollback else []
    return {assay.id: assay.predicted for assay in earlier if assay.predicted is not None}


def _restored(spec: SensorSpec, saved: Checkpoint) -> SoftSensor:
    try:
        return SoftSensor.restore(spec, saved.arrays())
    except Exception as error:
        raise FitFailedError(f"it is damaged: {error!r}") from error

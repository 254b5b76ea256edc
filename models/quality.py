"""The estimate for now, and the rules that say how far to trust it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from models import influence
from models.fitting import Absence, FittedMember
from models.forecast import FIRST_RADIUS, Forecast
from models.input_history import span_of
from models.intake import Intake
from models.results import BAD, GOOD, UNCERTAIN, Estimate, Interval
from models.spec import HOLD

ENOUGH_SCORED = 30
LEAST_LIVE_SHARE = 0.25
BLIND_SECONDS = 15 * 60
BLIND_ROWS = 15
TELLING_WEIGHT = 0.25  # from which a member's own doubts are the sensor's
BACKLOG = 10  # assays


@dataclass(frozen=True)
class Conditions:
    """What the caller knows of this very moment."""

    now: float
    bad_inputs: frozenset[str]
    running: bool | None
    inputs_lost_at: float


def member_names(intake: Intake) -> list[str]:
    return [HOLD, *(name for name in intake.inputs.layout.spec.preset.members if name != HOLD)]


def forecast_at(intake: Intake, now: float, bad: frozenset[str] = frozenset()) -> Forecast | None:
    inputs, learner = intake.inputs, intake.learner
    moment = inputs.moment(span_of(inputs.layout, inputs.newest_closed(now)))
    mask = np.array([name in bad for name in inputs.layout.channels], bool) if bad else None
    blend = learner.scorebook.blends[-1]
    return learner.forecaster.for_moment(learner.model, blend, moment, now, mask)


def estimate(intake: Intake, conditions: Conditions) -> Estimate:
    learner, now = intake.learner, conditions.now
    forecast = forecast_at(intake, now, conditions.bad_inputs)
    fault = _fault(intake, conditions)
    if forecast is None:
        return _without_assay(intake, fault)
    shift = intake.shift(now)
    value, radius = forecast.value + shift, forecast.radius
    live_share = 0.0
    matter: tuple[str, ...] = ()
    if learner.model:
        fit, standing = learner.model.fit, learner.scorebook.blends[-1].standing
        live_share = influence.live_share(fit, standing, forecast)
        shares = influence.importance(fit, standing, forecast.usual_weights)
        matter = influence.inputs_that_matter(influence.by_input(fit.preparation.channels, shares))
    member_doubts, readouts = _from_members(intake, forecast)
    fault = fault or _impossibility(forecast)
    doubts = [
        *_input_doubts(intake, conditions, forecast, matter),
        *member_doubts,
        *_lab_doubts(intake, now),
    ]
    if learner.clamped(value) != value:
        doubts.append(f"The estimate, {value:.4g}, was clamped to the sensor's range")
    if live_share < LEAST_LIVE_SHARE:
        doubts.append(f"Only {live_share:.0%} of it rests on live inputs, the rest on past assays")
    names = member_names(intake)
    given = np.flatnonzero(~np.isnan(forecast.values)).tolist()
    newest = (
        s for s in reversed(learner.ledger.samples) if s.status not in ("excluded", "stopped")
    )
    return Estimate(
        quality=BAD if fault else UNCERTAIN if doubts else GOOD,
        reason=fault or "; ".join([*doubts[:1], *map(_continued, doubts[1:])]),
        guess=Interval(*(learner.clamped(value + offset) for offset in (0, -radius, radius))),
        correction=forecast.correction + shift,
        live_share=live_share,
        weights={names[i]: float(forecast.weights[i]) for i in given if forecast.weights[i]},
        members={names[i]: float(forecast.values[i]) for i in given},
        readouts=readouts,
        inputs_that_matter=matter,
        last_assay=next(newest).value,
    )


def _continued(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:] if sentence[1:2].islower() else sentence


def _without_assay(intake: Intake, fault: str) -> Estimate:
    if intake.limit is None:
        usable = "usable " if intake.learner.ledger.samples else ""
        return Estimate(BAD, f"No {usable}assay yet: post one to start the estimate")
    limit = intake.limit.limit
    spread = (limit + share * abs(limit) for share in (0, -FIRST_RADIUS, FIRST_RADIUS))
    guess = Interval(*map(intake.learner.clamped, spread))
    reason = fault or "The lab has reported only a limit so far"
    return Estimate(BAD if fault else UNCERTAIN, reason, guess, last_assay=limit)


def _running(intake: Intake, conditions: Conditions) -> bool | None:
    """None if the input that says so is bad."""
    name = intake.inputs.layout.spec.running
    if name is None:
        return True
    if name in conditions.bad_inputs:
        return None
    if conditions.running is not None:
        return conditions.running
    return intake.inputs.running_at(intake.inputs.newest_closed(conditions.now))


def _fault(intake: Intake, conditions: Conditions) -> str:
    inputs, now = intake.inputs, conditions.now
    layout, spec = inputs.layout, inputs.layout.spec
    if _running(intake, conditions) is False:
        return f"The plant is stopped, says {spec.running}"
    patience = BLIND_SECONDS if spec.timed else BLIND_ROWS
    if layout.inputs and now - conditions.inputs_lost_at >= patience:
        nothing_stored = inputs.last_live < inputs.newest_closed(now)
        if nothing_stored or conditions.bad_inputs.issuperset(layout.inputs):
            unit = "minutes" if spec.timed else "rows"
            return f"All inputs have been bad for 15 {unit}: check {_listed(layout.inputs)}"
    return ""


def _input_doubts(
    intake: Intake, conditions: Conditions, forecast: Forecast, matter: Sequence[str]
) -> Iterator[str]:
    layout, model = intake.inputs.layout, intake.learner.model
    if _running(intake, conditions) is None:
        yield f"Input {layout.spec.running} is bad, so the plant may be stopped"
    if model is None or forecast.opinions is None:
        return
    missing = {layout.channels[c] for c in np.flatnonzero(forecast.opinions.missing)}
    if bad := [name for name in matter if name in missing]:
        yield f"An input that matters is bad: {_listed(bad)}"
    beyond = model.fit.preparation.outside_range(forecast.opinions.features.raw[0])
    outside = {layout.channels[c] for c in np.flatnonzero(beyond)} - missing
    if strange := [name for name in matter if name in outside]:
        yield f"An input that matters is outside the training range: {_listed(strange)}"


def _impossibility(forecast: Forecast) -> str:
    absences = forecast.opinions.absences.values() if forecast.opinions else ()
    return next((absence.reason for absence in absences if absence.impossible), "")


def _from_members(intake: Intake, forecast: Forecast) -> tuple[list[str], dict[str, float]]:
    """The members' own doubts and readouts."""
    model, opinions = intake.learner.model, forecast.opinions
    doubts: list[str] = []
    readouts: dict[str, float] = {}
    if model is None or opinions is None:
        return doubts, readouts
    for index, (name, fitted) in enumerate(model.fit.members.items(), start=1):
        if not isinstance(fitted, FittedMember):
            continue
        member, absence = fitted.member, opinions.absences.get(name)
        telling = member.always_cautions or forecast.usual_weights[index] >= TELLING_WEIGHT
        if not np.isnan(forecast.values[index]):
            try:
                if member.caution and telling:
                    doubts.append(member.caution(fitted.estimator, member.view(opinions.features)))
                if member.readouts:
                    readouts |= member.readouts(fitted.estimator, member.view(opinions.features))
            except Exception as error:  # noqa: BLE001 - one member must not stop the others
                absence = Absence.of(error)
        if absence and telling:
            doubts.append(f"Member {name}: {_continued(absence.reason)}")
    finite = {name: float(value) for name, value in readouts.items() if np.isfinite(value)}
    return [doubt for doubt in dict.fromkeys(doubts) if doubt], finite


def _lab_doubts(intake: Intake, now: float) -> Iterator[str]:
    learner, spec = intake.learner, intake.inputs.layout.spec
    for sample in learner.held:
        if sample.status == "held":
            yield f"An assay of {sample.value:.4g} is held as an outlier: confirm it or resample"
    overdue_at = learner.ledger.overdue_at(spec)
    if overdue_at is not None and now > overdue_at:
        yield "An assay is overdue: take a sample"
    if (scored := learner.scorebook.total) < ENOUGH_SCORED:
        yield f"Still learning: {scored} of {ENOUGH_SCORED} assays scored"
    elif len(learner.queue) > BACKLOG:
        yield f"Still learning from history: {len(learner.queue)} assays to go"
    if learner.scorebook.worse_than_last_assay():
        yield "Its recent error is over 1.1 times that of holding the last assay"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more

"""The estimate for now, and the rules that say how far to trust it.

A fault makes it bad. A doubt about the inputs, a member or the lab makes it uncertain.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from common.quality import Quality
from models.learning.fitting import FittedMember, NoOutput
from models.learning.forecast import FIRST_RADIUS, Forecast
from models.learning.learner import Learner
from models.reporting import influence
from models.results import Estimate

# Stricter limits call fewer wrong numbers good, and more right ones uncertain.
ENOUGH_SCORED = 30  # assays, before the accuracy and the interval are trusted
LEAST_LIVE_SHARE = 0.25  # of the weight, below which the estimate is mostly a held assay
DOUBTING_WEIGHT = 0.25  # from which a member's own doubts are the sensor's
LONGEST_QUEUE = 10  # assays that may wait to be learned
# How long the last estimate may stand once every input is bad.
NO_INPUT_SECONDS, NO_INPUT_ROWS = 15 * 60, 15


@dataclass(frozen=True)
class Conditions:
    """What the caller knows of the present, beyond what the periods show."""

    now: float
    bad_inputs: frozenset[str]
    running: bool | None
    inputs_lost_at: float | None


def estimate(learner: Learner, conditions: Conditions) -> Estimate:
    now = conditions.now
    forecast = learner.forecast(now, conditions.bad_inputs)
    fault = _fault(learner, conditions)
    if forecast is None:
        return _without_assay(learner, fault)
    shift = learner.limit_shift(now)
    value = forecast.value + shift
    live_share = 0.0
    matter: tuple[str, ...] = ()
    if learner.model:
        fit, members = learner.model.fit, learner.scores.blend.members
        live_share = influence.live_share(fit, members, forecast)
        shares = influence.importance(fit, members, forecast.usual_weights)
        matter = influence.inputs_that_matter(influence.by_input(fit.preparation.channels, shares))
    member_doubts, readouts = _from_members(learner, forecast)
    fault = fault or _impossibility(forecast)
    doubts = [
        *_input_doubts(learner, conditions, forecast, matter),
        *member_doubts,
        *_lab_doubts(learner, now),
    ]
    if learner.spec.clamped(value) != value:
        doubts.append(f"The estimate, {value:.4g}, was clamped to the sensor's range")
    if live_share < LEAST_LIVE_SHARE:
        doubts.append(f"Only {live_share:.0%} of it rests on live inputs, the rest on past assays")
    names = learner.spec.preset.names
    given = np.flatnonzero(~np.isnan(forecast.values)).tolist()
    newest = (
        s for s in reversed(learner.assays.samples) if s.status not in ("excluded", "stopped")
    )
    return Estimate(
        quality=Quality.BAD if fault else Quality.UNCERTAIN if doubts else Quality.GOOD,
        reason=fault or "; ".join([*doubts[:1], *map(_continued, doubts[1:])]),
        guess=learner.interval(value, forecast.radius),
        correction=forecast.correction + shift,
        live_share=live_share,
        weights={names[i]: float(forecast.weights[i]) for i in given if forecast.weights[i]},
        members={names[i]: float(forecast.values[i]) for i in given},
        readouts=readouts,
        inputs_that_matter=matter,
        last_assay=next(newest).value,
        stopped=_running(learner, conditions) is False,
    )


def _continued(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:] if sentence[1:2].islower() else sentence


def _without_assay(learner: Learner, fault: str) -> Estimate:
    if learner.limit is None:
        usable = "usable " if learner.assays.samples else ""
        return Estimate(Quality.BAD, f"No {usable}assay yet: post one to start the estimate")
    limit = learner.limit.limit
    guess = learner.interval(limit, FIRST_RADIUS * abs(limit))
    reason = fault or "The lab has reported only a limit so far"
    return Estimate(Quality.BAD if fault else Quality.UNCERTAIN, reason, guess, last_assay=limit)


def _running(learner: Learner, conditions: Conditions) -> bool | None:
    """None if the input that says so is bad."""
    name = learner.spec.running
    if name is None:
        return True
    if name in conditions.bad_inputs:
        return None
    if conditions.running is not None:
        return conditions.running
    return learner.inputs.running_at(learner.inputs.newest_closed(conditions.now))


def _fault(learner: Learner, conditions: Conditions) -> str:
    inputs, now = learner.inputs, conditions.now
    channels, spec = learner.channels, learner.spec
    if _running(learner, conditions) is False:
        return f"The plant is stopped, says {spec.running}"
    lost_at = conditions.inputs_lost_at
    if lost_at is None:
        lost_at = inputs.last_live if math.isfinite(inputs.last_live) else learner.started_at
    allowed = NO_INPUT_SECONDS if spec.timed else NO_INPUT_ROWS
    if channels.inputs and now - lost_at >= allowed:
        nothing_stored = inputs.last_live < inputs.newest_closed(now)
        if nothing_stored or conditions.bad_inputs.issuperset(channels.inputs):
            unit = "minutes" if spec.timed else "rows"
            return f"All inputs have been bad for 15 {unit}: check {_listed(channels.inputs)}"
    return ""


def _input_doubts(
    learner: Learner, conditions: Conditions, forecast: Forecast, matter: Sequence[str]
) -> Iterator[str]:
    channels, model = learner.channels, learner.model
    if _running(learner, conditions) is None:
        yield f"Input {channels.spec.running} is bad, so the plant may be stopped"
    if model is None or forecast.outputs is None:
        return
    missing = {channels.names[c] for c in np.flatnonzero(forecast.outputs.missing)}
    if bad := [name for name in matter if name in missing]:
        yield f"An input that matters is bad: {_listed(bad)}"
    beyond = model.fit.preparation.outside_range(forecast.outputs.features.raw[0])
    outside = {channels.names[c] for c in np.flatnonzero(beyond)} - missing
    if strange := [name for name in matter if name in outside]:
        yield f"An input that matters is outside the training range: {_listed(strange)}"


def _impossibility(forecast: Forecast) -> str:
    reasons = forecast.outputs.no_output.values() if forecast.outputs else ()
    return next((why.reason for why in reasons if why.impossible), "")


def _from_members(learner: Learner, forecast: Forecast) -> tuple[list[str], dict[str, float]]:
    """The members' own doubts and readouts."""
    model, outputs = learner.model, forecast.outputs
    doubts: list[str] = []
    readouts: dict[str, float] = {}
    if model is None or outputs is None:
        return doubts, readouts
    for index, (name, fitted) in enumerate(model.fit.members.items(), start=1):
        if not isinstance(fitted, FittedMember):
            continue
        member, why = fitted.member, outputs.no_output.get(name)
        counts = member.always_cautions or forecast.usual_weights[index] >= DOUBTING_WEIGHT
        if not np.isnan(forecast.values[index]):
            try:
                if member.caution and counts:
                    doubts.append(member.caution(fitted.estimator, member.view(outputs.features)))
                if member.readouts:
                    readouts |= member.readouts(fitted.estimator, member.view(outputs.features))
            except Exception as error:  # noqa: BLE001 - one member must not stop the others
                why = NoOutput.of(error)
        if why and counts:
            doubts.append(f"Member {name}: {_continued(why.reason)}")
    finite = {name: float(value) for name, value in readouts.items() if np.isfinite(value)}
    return [doubt for doubt in dict.fromkeys(doubts) if doubt], finite


def _lab_doubts(learner: Learner, now: float) -> Iterator[str]:
    spec = learner.spec
    for sample in learner.held:
        yield f"An assay of {sample.value:.4g} is held as an outlier: confirm it or resample"
    overdue_at = learner.assays.overdue_at(spec)
    if overdue_at is not None and now > overdue_at:
        yield "An assay is overdue: take a sample"
    if (scored := learner.scores.total) < ENOUGH_SCORED:
        yield f"Still learning: {scored} of {ENOUGH_SCORED} assays scored"
    elif len(learner.queue) > LONGEST_QUEUE:
        yield f"Still learning from history: {len(learner.queue)} assays to go"
    if learner.scores.worse_than_last_assay():
        yield "Its recent error is over 1.1 times that of holding the last assay"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more

"""One prediction: a fitted model's numbers, corrected by earlier assays and blended."""

import math
import operator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from common.arrays import Floats, Mask
from models.blending import compensation
from models.blending.scores import Blend
from models.inputs.features import PAST_ASSAYS, PAST_SIGNALS, Features
from models.inputs.windows import LEVEL, Channels, InputWindow
from models.learning.assays import AssayLog, AssaySeries, Sample, channel_values
from models.learning.fitting import Fit, FitJob, FittedMember, NoOutput, TrainingSet
from models.members.base import Unavailable
from models.memo import remember
from models.spec import SensorSpec

# A member gives no number when over this share of its movement would come from missing inputs.
# Less would drop it for any small input, and more would let it run on filled-in values.
LOST_RELIANCE = 0.3
# The prior odds for not correcting a member that has the last assays among its own columns.
ANCHORED_ODDS = 300.0
WHOLE_WEIGHT = 0.6  # of the usual weight. More would let one absent member hold up every check
FIRST_RADIUS = 0.2  # of the value, until an error has been seen
CACHED_SAMPLES = 128  # more than the PAST_ASSAYS that one prediction looks back on


class MemberOutputs(NamedTuple):
    """Uncorrected numbers of the members other than the last assay."""

    values: Floats  # NaN where a member gives none
    no_output: dict[str, NoOutput]  # the members that refused or failed this time
    features: Features
    missing: Mask  # channels


class _Prepared(NamedTuple):
    """The inputs at one time, as one fit sees them."""

    columns: Floats
    levels: Floats
    signal: float
    time: float


class _Call(NamedTuple):
    now: _Prepared
    before: list[_Prepared]
    past: list[float]
    outputs: MemberOutputs


@dataclass
class Model:
    """A fit in service. It reads the learner's assays, and changes only its own caches."""

    channels: Channels
    assays: AssayLog
    lab: dict[str, AssayLog]
    training: TrainingSet  # kept so that a checkpoint can rebuild the fit
    known_at: float  # it judges only samples taken from then on
    adopted_at: float
    fit: Fit = field(init=False)
    # Pure results for samples, kept until something at or before their time changes.
    _prepared: dict[Sample, _Prepared] = field(default_factory=dict, init=False)
    _residuals: dict[Sample, Floats] = field(default_factory=dict, init=False)
    # An estimate made at a sample's time is asked for again when its assay is judged.
    _calls: dict[float, _Call] = field(default_factory=dict, init=False)

    def adopt(self, fit: Fit) -> None:
        self.fit = fit

    def fit_again(self) -> None:
        self.adopt(FitJob(self.adopted_at, self.channels.spec, self.training).run())

    def drop_cached_from(self, time: float) -> None:
        for cache in (self._prepared, self._residuals):
            for sample in [sample for sample in cache if sample.sampled_at >= time]:
                del cache[sample]

    def outputs_at(
        self, time: float, window: InputWindow, past: list[Sample], bad_inputs: frozenset[str]
    ) -> MemberOutputs:
        bad = np.array([name in bad_inputs for name in self.channels.names], bool)
        return self._outputs(self._prepare(window, time), past, bad if bad_inputs else None)

    def outputs_for(self, sample: Sample, past: list[Sample]) -> MemberOutputs:
        outputs = self._outputs(self._prepared_for(sample), past, None)
        remember(self._residuals, sample, sample.value - outputs.values, CACHED_SAMPLES)
        return outputs

    def levels_for(self, sample: Sample) -> Floats:
        """(1, channel): its inputs, in plant units."""
        return self._prepared_for(sample).levels

    def residual(self, sample: Sample) -> Floats:
        """By member. Always this model's own, so that a refit leaves the estimate at its level."""
        if sample not in self._residuals:
            self.outputs_for(sample, self.assays.past(sample.sampled_at))
        return self._residuals[sample]

    def _prepare(self, window: InputWindow | None, time: float) -> _Prepared:
        lab = [AssaySeries.of(log.past(time)[::-1]) for log in self.lab.values()]
        values = channel_values(self.channels, [window], np.array([time]), lab)
        preparation = self.fit.preparation
        columns = preparation(values)
        signal = float(columns[0, preparation.responses] @ preparation.signal_weights[:, -1])
        return _Prepared(columns, values[:, :, LEVEL].astype(float), signal, time)

    def _prepared_for(self, sample: Sample) -> _Prepared:
        if (prepared := self._prepared.get(sample)) is None:
            prepared = self._prepare(sample.inputs, sample.sampled_at)
            remember(self._prepared, sample, prepared, CACHED_SAMPLES)
        return prepared

    def _outputs(self, now: _Prepared, past: list[Sample], bad: Mask | None) -> MemberOutputs:
        before = [self._prepared_for(sample) for sample in past[:PAST_SIGNALS]]
        values = [sample.value for sample in past]
        if bad is not None:
            return _run_members(self.fit, now, before, values, bad)
        call = self._calls.get(now.time)
        if (
            call is None
            or call.past != values
            or not all(map(operator.is_, call.before, before))
            or call.now.columns.tobytes() != now.columns.tobytes()
            or call.now.levels.tobytes() != now.levels.tobytes()
        ):
            call = _Call(now, before, values, _run_members(self.fit, now, before, values, None))
            remember(self._calls, now.time, call, 64)
        return call.outputs


def _run_members(
    fit: Fit, now: _Prepared, before: list[_Prepared], past: list[float], bad: Mask | None
) -> MemberOutputs:
    preparation = fit.preparation
    anchor = before[0] if before else now
    features = Features(
        preparation,
        now=now.columns,
        at_anchor=anchor.columns,
        raw=now.levels,
        past=_padded(past, PAST_ASSAYS),
        signal_weights=preparation.signal_weights.T[-1:],
        past_signal=_padded([earlier.signal for earlier in before], PAST_SIGNALS),
        wait=np.array([(now.time - anchor.time) / fit.usual_wait]),
        same_sample=np.full((1, len(preparation.lab_tags)), np.nan),
    )
    missing = np.isnan(now.levels[0]) if bad is None else np.isnan(now.levels[0]) | bad
    lost = fit.reliance @ missing
    lost_with_anchor = fit.reliance @ (missing | np.isnan(anchor.levels[0]))
    missing_names = {preparation.channels[channel] for channel in missing.nonzero()[0]}
    values, no_output = np.full(len(fit.members), np.nan), {}
    for index, (name, fitted) in enumerate(fit.members.items()):
        if not isinstance(fitted, FittedMember):
            continue
        member = fitted.member
        if (
            (lost_with_anchor if member.anchored else lost)[index] > LOST_RELIANCE
            or (member.anchored and not before)
            or not missing_names.isdisjoint(member.required)
        ):
            continue
        try:
            value = fitted.predict(features)[0]
            if past and abs(value - past[0]) > preparation.plausible_move:
                raise Unavailable(f"Its number, {value:.4g}, is far from any assay")
            values[index] = value
        except Exception as error:  # noqa: BLE001 - one member must not stop the others
            no_output[name] = NoOutput.of(error)
    return MemberOutputs(values, no_output, features, missing)


def _padded(newest_first: list[float], length: int) -> Floats:
    oldest = newest_first[-1:] or [np.nan]
    return np.array([newest_first + oldest * (length - len(newest_first))])


@dataclass(frozen=True)
class Forecast:
    """Arrays run over the members, with the last assay first."""

    value: float
    radius: float  # of the 90% interval
    correction: float
    weights: Floats
    usual_weights: Floats  # what they would be if every fitted member gave a number
    values: Floats  # corrected; NaN where a member gives none
    by_setting: Floats  # (compensation setting, member)
    wait: float  # since the anchor was sampled
    outputs: MemberOutputs | None

    @property
    def is_whole(self) -> bool:
        """Whether the members that usually carry it gave a number."""
        return bool(self.usual_weights @ ~np.isnan(self.values) >= WHOLE_WEIGHT)

    @property
    def spread(self) -> float:
        """The weighted RMS distance of the members from their blend."""
        return float(np.sqrt(self.weights @ np.nan_to_num(self.values - self.value) ** 2))

    def miss(self, actual: float, spec: SensorSpec) -> float:
        """An assay's error, in radii of the interval. A lab's fourth digit is never a miss."""
        return (actual - spec.clamped(self.value)) / max(self.radius, 1e-3 * abs(actual), 1e-300)


def blended(
    model: Model | None,
    blend: Blend,
    outputs: MemberOutputs | None,
    past: list[Sample],
    time: float,
) -> Forecast:
    """Correct each member by its residuals at the `past` samples, and weight the members."""
    members = blend.members
    raw = np.full(len(members.scored), np.nan)
    raw[0] = past[0].value
    fitted = ~np.isnan(raw)
    by_setting, shares = np.zeros(members.setting_shares.shape), members.setting_shares.copy()
    if model and outputs:
        raw[1:] = outputs.values
        fitted[1:] = model.fit.fitted
        by_setting[:, 1:] = _corrections(model, blend, past, time)
        shares[0, 1:][model.fit.anchored] *= ANCHORED_ODDS
    corrections = (by_setting * shares).sum(axis=0) / shares.sum(axis=0)
    values, available = raw + corrections, ~np.isnan(raw)
    weights, usual_weights = members.weights(available), members.weights(fitted)
    value = float(weights[available] @ values[available])
    wait = time - past[0].sampled_at

    radius = FIRST_RADIUS * abs(value) if blend.radius is None else blend.radius
    if weights is not usual_weights and (usual := members.rms(usual_weights)):
        radius *= max(1.0, members.rms(weights) / usual)
    if blend.usual_wait:  # drift grows with the root of the time without an assay, up to a cap
        radius *= min(math.sqrt(max(1.0, wait / (1.5 * blend.usual_wait))), 4.0)
    return Forecast(
        value=value,
        radius=radius,
        correction=float(weights @ corrections),
        weights=weights,
        usual_weights=usual_weights,
        values=values,
        by_setting=raw + by_setting,
        wait=wait,
        outputs=outputs,
    )


def _corrections(model: Model, blend: Blend, past: list[Sample], time: float) -> Floats:
    paired = [sample for sample in past if sample.status == "used"][: compensation.RESIDUALS]
    if not paired:
        return np.zeros((len(compensation.SETTINGS), len(model.fit.members)))
    residuals = np.array([model.residual(sample) for sample in paired])
    wait = max(time - paired[0].sampled_at, 0.0)
    usual = blend.usual_wait or wait or 1.0
    spacing = paired[0].sampled_at - paired[1].sampled_at if len(paired) > 1 else 0.0
    ahead = min(wait, usual) / max(spacing, blend.usual_interval or usual)
    offsets = np.zeros(len(model.fit.members))
    if (since := model.assays.level_from(past[0])) > -math.inf:
        # A member that starts from the last assay has followed the step, but for the assay that
        # showed it. The others were fitted to the old level, and are moved to the new one.
        anchored = model.fit.anchored
        offsets[~anchored] = compensation.offsets(residuals[:, ~anchored])
        if paired[-1].sampled_at == since:
            residuals[-1, anchored] = 0
    return compensation.corrections(residuals - offsets, wait / usual, ahead) + offsets

"""A refit, as a pure job that can run in another process, and the fitted members it gives."""

import pkgutil
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from common.arrays import Floats, Mask
from models.inputs.features import PAST_ASSAYS, PAST_SIGNALS, Features, Preparation
from models.inputs.windows import LEVEL, Channels, InputWindow
from models.learning.assays import AssayLog, AssaySeries, Sample, channel_values
from models.members.base import Impossible, Member, Unavailable
from models.regression import fold_of
from models.spec import HOLD, MEMBERS, SensorSpec

# A member's reliance on its inputs is measured on the latest rows. More is steadier, and slower.
PROBED_ASSAYS = 300
PROBE_BUDGET = 1200  # rows predicted, over all the inputs


@dataclass(frozen=True)
class NoOutput:
    """Why a member gives no number."""

    reason: str
    failed: bool = False  # it raised an error, rather than not applying here
    impossible: bool = False  # it says that the target does not exist in this state

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, Unavailable):
            return cls(str(error), impossible=isinstance(error, Impossible))
        return cls(f"{type(error).__name__}: {error}", failed=True)


def build_members(spec: SensorSpec) -> dict[str, Member | NoOutput]:
    """The preset's members, but for holding the last assay. A wrong setting raises SpecError."""
    members: dict[str, Member | NoOutput] = {}
    for name in spec.preset.members:
        if name != HOLD:
            try:
                members[name] = pkgutil.resolve_name(MEMBERS[name])(spec)
            except Unavailable as error:
                members[name] = NoOutput.of(error)
    return members


@dataclass(frozen=True)
class FittedMember:
    member: Member
    estimator: Any
    # How far its number moves when one channel, or all of them, are taken from another time.
    effects: Floats
    joint_effect: float = 0.0

    def predict(self, features: Features) -> Floats:
        values = np.asarray(self.estimator.predict(self.member.view(features)), float).ravel()
        if not np.isfinite(values).all():
            raise FloatingPointError("its prediction is not a number")
        return values + features.last_assay if self.member.anchored else values


class Fit:
    """The members by name, and what is asked of them at every estimate as arrays in that order."""

    def __init__(
        self,
        preparation: Preparation,
        members: dict[str, FittedMember | NoOutput],
        usual_wait: float,
    ) -> None:
        self.preparation, self.members, self.usual_wait = preparation, members, usual_wait
        self.fitted, self.anchored = np.zeros((2, len(members)), bool)
        self.joint_effects = np.zeros(len(members))
        # The share of each member's movement that each channel causes.
        self.reliance = np.zeros((len(members), len(preparation.channels)))
        # How far it moves for one standard deviation. Two rows differ by the root of two of those.
        self.gains = np.zeros_like(self.reliance)
        for index, member in enumerate(members.values()):
            if isinstance(member, FittedMember):
                self.fitted[index], self.anchored[index] = True, member.member.anchored
                self.joint_effects[index] = member.joint_effect
                self.reliance[index] = member.effects**2 / (np.sum(member.effects**2) or 1.0)
                self.gains[index] = member.effects / np.sqrt(2)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@dataclass(frozen=True)
class TrainingSet:
    """A snapshot of usable samples, oldest first. It shares their windows, which never change."""

    assays: AssaySeries
    windows: list[InputWindow | None]
    trains: Mask  # the others only serve as earlier assays
    lab: list[AssaySeries]

    @classmethod
    def of(cls, samples: Sequence[Sample], lab: Iterable[AssayLog]) -> Self:
        return cls(
            AssaySeries.of(samples),
            [sample.inputs if sample.learned else None for sample in samples],
            np.array([sample.learned for sample in samples], bool),
            [AssaySeries.of(log.samples) for log in lab],
        )

    def same_sample(self) -> Floats:
        """(row, lab input): the other results of each sample."""
        columns = [series.of_samples(self.assays.sampled_at) for series in self.lab]
        return np.array(columns).reshape(len(self.lab), len(self.trains)).T


@dataclass(frozen=True)
class FitJob:
    """Each row that it trains on holds only what was known at that row's time."""

    asked_at: float
    spec: SensorSpec
    training: TrainingSet

    def run(self) -> Fit:
        # One thread is quicker at these sizes, and gives the same sums in every process.
        with (
            _thread_pools().limit(limits=1),
            config_context(skip_parameter_validation=True),  # it costs as much as a small tree
            warnings.catch_warnings(action="ignore"),
        ):
            return self._fit()

    def _fit(self) -> Fit:
        channels, training = Channels(self.spec), self.training
        times, assays = training.assays.sampled_at, training.assays.values
        values = channel_values(channels, training.windows, times, training.lab)
        anchors = training.assays.newest_known(times)
        rows = np.flatnonzero(training.trains)[-self.spec.preset.window :]
        target, anchors = assays[rows], anchors[rows]
        preparation = Preparation(channels, values[rows], target)
        prepared = preparation(values)
        past = np.maximum(anchors[:, None] - np.arange(PAST_ASSAYS), 0)
        folds = fold_of(len(rows))
        waits = times[rows] - times[anchors]
        usual_wait = float(np.median(waits[anchors >= 0])) if anchors.max() >= 0 else np.inf
        signals = prepared[:, preparation.responses] @ preparation.signal_weights
        features = Features(
            preparation,
            now=prepared[rows],
            at_anchor=prepared[anchors],
            raw=values[rows, :, LEVEL].astype(float),
            past=assays[past],
            signal_weights=preparation.signal_weights.T[folds],
            past_signal=signals[past[:, :PAST_SIGNALS], folds[:, None]],
            wait=waits / usual_wait,
            same_sample=training.same_sample()[rows],
        )
        present = np.isfinite(values[:, preparation.kept, LEVEL])
        # A row trains only if at least half of the inputs were there.
        informed = 2 * present.sum(axis=1) >= len(preparation.kept)
        anchored = (anchors >= 0) & informed[anchors]
        members = build_members(self.spec)
        fitted: dict[str, FittedMember | NoOutput] = {}
        for name, member in members.items():
            if isinstance(member, NoOutput):
                fitted[name] = member
                continue
            usable = informed[rows] & anchored if member.anchored else informed[rows]
            try:
                fitted[name] = _fit_member(member, features, target, usable)
            except Exception as error:  # noqa: BLE001 - one member must not stop the others
                fitted[name] = NoOutput.of(error)
        return Fit(preparation, fitted, usual_wait)


def _fit_member(member: Member, features: Features, target: Floats, usable: Mask) -> FittedMember:
    if member.required:
        usable = np.asarray(np.isfinite(features.named(member.required)).all(axis=1))
    rows = np.flatnonzero(usable)[-(member.window or len(target)) :]
    if len(rows) < member.min_assays:
        raise Unavailable(f"It has {len(rows)} of the {member.min_assays} assays it needs")
    if len(rows) < len(target):
        features, target = features.take(rows), target[rows]
    columns = member.view(features)
    if not columns.shape[1]:
        raise Unavailable("No input varies in a way that it can use")
    aim = target - features.last_assay if member.anchored else target
    fitted = FittedMember(member, clone(member.estimator).fit(columns, aim), np.empty(0))
    return _with_effects(fitted, features)


def _with_effects(fitted: FittedMember, features: Features) -> FittedMember:
    """Measure what each input does to the member by swapping it between rows."""
    member, preparation = fitted.member, features.preparation
    channels = np.arange(len(preparation.channels))
    required = np.isin(preparation.channels, member.required)
    probed = required.copy()
    probed[preparation.kept] = True
    count = len(features.raw)
    probes = min(count, member.probe_rows, max(8, PROBE_BUDGET // max(1, probed.sum())))
    rows = np.linspace(max(0, count - PROBED_ASSAYS), count - 1, probes).astype(np.int64)
    own = features.take(rows)
    other = features.take(np.roll(rows, probes // 3 + 1))
    masks = np.vstack([np.zeros_like(probed), probed, channels[probed, None] == channels])
    effects = np.zeros(len(channels))
    try:
        moved = fitted.predict(own.swapped(other, masks)).reshape(len(masks), probes)
    except Unavailable:  # a mixture of rows can be a case that it does not describe
        effects[required if required.any() else probed] = 1.0
        return replace(fitted, effects=effects, joint_effect=np.inf)
    sizes = np.sqrt(np.mean((moved[1:] - moved[0]) ** 2, axis=1))
    sizes[sizes < 1e-9 * np.abs(moved[0]).max()] = 0
    effects[probed] = sizes[1:]
    return replace(fitted, effects=effects, joint_effect=float(sizes[0]))

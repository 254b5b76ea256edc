"""A fit in service: the members' numbers for one moment."""

import operator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from common.arrays import Floats, Mask
from models.features import Features
from models.fitting import Absence, Fit, FittedMember
from models.layout import LEVEL
from models.ledger import Sample
from models.members.base import Unavailable
from models.memo import remember
from models.rows import PAST_ASSAYS, PAST_SIGNALS, TrainingSet, Values

# A member stands down when this much of its movement would come from inputs that are missing.
LOST_RELIANCE = 0.3


class Opinions(NamedTuple):
    """Uncorrected numbers of the members other than the last assay."""

    values: Floats  # NaN where a member gives none
    absences: dict[str, Absence]  # the members that refused or failed this time
    features: Features
    missing: Mask  # channels


class Prepared(NamedTuple):
    columns: Floats
    levels: Floats
    signal: float
    time: float


class _Question(NamedTuple):
    now: Prepared
    before: list[Prepared]
    past: list[float]
    answer: Opinions


@dataclass
class Model:
    training: TrainingSet  # kept so that a checkpoint can rebuild the fit
    known_at: float  # it judges only samples taken from then on
    adopted_at: float
    fit: Fit = field(init=False)
    # Pure results for samples, kept until something at or before their time changes.
    prepared: dict[Sample, Prepared] = field(default_factory=dict, init=False)
    residuals: dict[Sample, Floats] = field(default_factory=dict, init=False)

    # An estimate made at a sample's time is asked for again when its assay is judged.
    _given: dict[float, _Question] = field(default_factory=dict, init=False)

    def forget_from(self, time: float) -> None:
        for remembered in (self.prepared, self.residuals):
            for sample in [sample for sample in remembered if sample.sampled_at >= time]:
                del remembered[sample]

    def prepare(self, values: Values, time: float) -> Prepared:
        preparation = self.fit.preparation
        columns = preparation(values)
        signal = float(columns[0, preparation.responses] @ preparation.signal_weights[:, -1])
        return Prepared(columns, values[:, :, LEVEL].astype(float), signal, time)

    def opinions(
        self, now: Prepared, before: list[Prepared], past: list[float], bad: Mask | None = None
    ) -> Opinions:
        if bad is not None:
            return self._ask(now, before, past, bad)
        given = self._given.get(now.time)
        if (
            given is None
            or given.past != past
            or len(given.before) != len(before)
            or not all(map(operator.is_, given.before, before))
            or given.now.columns.tobytes() != now.columns.tobytes()
            or given.now.levels.tobytes() != now.levels.tobytes()
        ):
            given = _Question(now, before, past, self._ask(now, before, past, None))
            remember(self._given, now.time, given, 64)
        return given.answer

    def _ask(
        self, now: Prepared, before: list[Prepared], past: list[float], bad: Mask | None
    ) -> Opinions:
        fit = self.fit
        preparation = fit.preparation
        anchor = before[0] if before else None
        features = Features(
            preparation,
            now=now.columns,
            at_anchor=(anchor or now).columns,
            raw=now.levels,
            past=_padded(past, PAST_ASSAYS),
            signal_weights=preparation.signal_weights.T[-1:],
            past_signal=_padded([earlier.signal for earlier in before], PAST_SIGNALS),
            wait=np.array([(now.time - (anchor or now).time) / fit.usual_wait]),
            same_sample=np.full((1, len(preparation.lab_tags)), np.nan),
        )
        missing = np.isnan(now.levels[0]) if bad is None else np.isnan(now.levels[0]) | bad
        lost = fit.reliance @ missing
        lost_with_anchor = fit.reliance @ (missing | np.isnan((anchor or now).levels[0]))
        missing_names = {preparation.channels[channel] for channel in missing.nonzero()[0]}
        values, absences = np.full(len(fit.members), np.nan), {}
        for index, (name, fitted) in enumerate(fit.members.items()):
            if not isinstance(fitted, FittedMember):
                continue
            member = fitted.member
            if (
                (lost_with_anchor if member.anchored else lost)[index] > LOST_RELIANCE
                or (member.anchored and anchor is None)
                or not missing_names.isdisjoint(member.required)
            ):
                continue
            try:
                value = fitted.predict(features)[0]
                if past and abs(value - past[0]) > preparation.plausible_move:
                    raise Unavailable(f"Its number, {value:.4g}, is far from any assay")
                values[index] = value
            except Exception as error:  # noqa: BLE001 - one member must not stop the others
                absences[name] = Absence.of(error)
        return Opinions(values, absences, features, missing)


def _padded(newest_first: list[float], length: int) -> Floats:
    oldest = newest_first[-1:] or [np.nan]
    return np.array([newest_first + oldest * (length - len(newest_first))])

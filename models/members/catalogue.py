"""The members of the flotation presets: for each, an estimator and what it looks at."""

from collections.abc import Callable
from functools import partial

import numpy as np

from common.arrays import Floats
from models.features import HISTORY_TERMS, Features
from models.members.base import Member, Unavailable
from models.members.bspls import BSplinePLS
from models.members.kpca_wrelm import KpcaWrelm
from models.members.mechanism import FlotationMechanism
from models.members.nonlinear import KernelRidge, RidgeAndTrees
from models.members.ridge import Departure, DriftingRidge, ValidatedRidge
from models.spec import SensorSpec

LEADING_INPUTS = 24


def denoised_view(features: Features) -> Floats:
    return features.denoised


def bspls(spec: SensorSpec) -> Member:
    return Member(BSplinePLS(), denoised_view, window=150)


def _mechanism_view(
    froth: tuple[str, ...], feed: str | None, tail: str | None, features: Features
) -> Floats:
    columns = np.full((len(features.raw), 6), np.nan)
    columns[:, : 4 if feed else 3] = features.named((*froth, feed) if feed else froth)
    lab_tags = features.preparation.lab_tags
    for column, tag in ((4, feed), (5, tail)):
        if tag in lab_tags:
            columns[:, column] = features.same_sample[:, lab_tags.index(tag)]
    return columns


def mechanism(spec: SensorSpec) -> Member:
    froth = _mechanism_inputs(spec)
    if froth is None:
        raise Unavailable("It needs a camera's velocity, bubble size and loading")
    return Member(
        FlotationMechanism(spec.flotation),
        partial(_mechanism_view, froth, spec.feed_tag, spec.tail_tag),
        min_assays=8,
        window=150,
        required=froth,
        caution=FlotationMechanism.caution,
    )


def _subset_view(names: frozenset[str], features: Features) -> Floats:
    preparation = features.preparation
    return features.levels[:, [preparation.channels[kept] in names for kept in preparation.kept]]


def _kpca(names: frozenset[str], kind: str) -> Member:
    if not names:
        raise Unavailable(f"The sensor has no {kind} inputs")
    return Member(KpcaWrelm(), partial(_subset_view, names), caution=KpcaWrelm.caution)


def kpca_feed(spec: SensorSpec) -> Member:
    others = frozenset((*spec.columns, *spec.lab_inputs)) - {spec.running or ""}
    return _kpca(others - frozenset(spec.froth), "process or feed")


def kpca_froth(spec: SensorSpec) -> Member:
    return _kpca(frozenset(spec.froth), "camera")


def _joined(*parts: Floats) -> Floats:
    return np.concatenate(parts, axis=1)


def _on_last_assay(estimator: object, view: Callable[[Features], Floats], assays: int) -> Member:
    return Member(estimator, view, min_assays=assays, anchored=True)


def _history_view(features: Features) -> Floats:
    return _joined(features.history, features.past[:, :1])


def history(spec: SensorSpec) -> Member:
    return _on_last_assay(ValidatedRidge(), _history_view, 20)


def _cycles_view(features: Features) -> Floats:
    return _joined(_history_view(features), features.past[:, 4:50] - features.past[:, :1])


def cycles(spec: SensorSpec) -> Member:
    return _on_last_assay(ValidatedRidge(favoured=HISTORY_TERMS + 1), _cycles_view, 100)


def _patterns_view(features: Features) -> Floats:
    """How firmly assays return to their averages depends on the state of the lab and the plant."""
    spread, pulls = features.preparation.target_spread, features.history[:, 4::2]
    repeats, restlessness, waits = features.lab_state.T
    level = features.last_assay - features.preparation.target_centre
    states = np.tanh([3 * repeats, repeats / 4, waits - 1, restlessness / spread, level / spread])
    gated = (pulls[:, None] * states.T[:, :, None]).reshape(len(pulls), -1)
    return _joined(_history_view(features), gated)


def patterns(spec: SensorSpec) -> Member:
    return _on_last_assay(ValidatedRidge(favoured=HISTORY_TERMS + 1), _patterns_view, 100)


def _levels_view(features: Features) -> Floats:
    return _joined(features.levels, features.denoised)


def levels(spec: SensorSpec) -> Member:
    return Member(DriftingRidge(half_life=80), _levels_view, min_assays=6, window=400)


def _drivers_view(features: Features) -> Floats:
    return features.drivers


def response(spec: SensorSpec) -> Member:
    return Member(DriftingRidge(), _drivers_view, min_assays=8)


def _changes_view(features: Features) -> Floats:
    axes = features.change[:, features.preparation.axes]
    if not axes.size:
        return axes
    return _joined(features.history, axes)


def changes(spec: SensorSpec) -> Member:
    estimator = ValidatedRidge(favoured=HISTORY_TERMS, standardise=False, centre=False)
    return _on_last_assay(estimator, _changes_view, 30)


def _regression_view(features: Features) -> Floats:
    leading = features.preparation.ranked[:LEADING_INPUTS]
    if not len(leading):
        return features.levels
    inputs = (features.levels[:, leading], features.change[:, leading], features.drivers)
    return _joined(features.history, features.past[:, :1], *inputs)


def regression(spec: SensorSpec) -> Member:
    return _on_last_assay(ValidatedRidge(favoured=HISTORY_TERMS + 1), _regression_view, 30)


def _dynamic_view(features: Features) -> Floats:
    if not features.levels.size:
        return features.levels
    drift = features.past[:, :1] - features.past_signal[:, :1]
    signal = (features.signal, features.signal_history[:, [0, 2, 4]])
    return _joined(features.signal[:, 1:], features.drift_history, drift, *signal)


def dynamic(spec: SensorSpec) -> Member:
    return _on_last_assay(Departure(ValidatedRidge(favoured=HISTORY_TERMS + 1)), _dynamic_view, 30)


def _scheduled_view(features: Features) -> Floats:
    """The inputs' effect grows or shrinks with the level, as an impurity's does near zero."""
    if not features.levels.size:
        return features.levels
    preparation = features.preparation
    signal, change = features.signal.T
    level = features.last_assay - preparation.target_centre
    # Bounded, so that a level beyond any seen does not multiply the effect without end.
    gains = np.tanh(
        np.array([level, signal - change / 2, change]) / (2 * preparation.target_spread)
    )
    return _joined(_dynamic_view(features), (gains * change).T)


def scheduled(spec: SensorSpec) -> Member:
    return _on_last_assay(Departure(ValidatedRidge()), _scheduled_view, 60)


def _trees_view(features: Features) -> Floats:
    if not features.levels.size:
        return features.levels
    leading = features.levels[:, features.preparation.ranked[:LEADING_INPUTS]]
    own = (features.history, features.past[:, :1], features.signal[:, 1:])
    inputs = (features.signal_history[:, [0, 4]], features.drivers[:, :6], leading)
    return _joined(*own, features.signal[:, :1], features.lab_state, *inputs)


def trees(spec: SensorSpec) -> Member:
    return _on_last_assay(RidgeAndTrees(favoured=HISTORY_TERMS + 2), _trees_view, 60)


def _kernel_view(features: Features) -> Floats:
    leading = features.levels[:, features.preparation.ranked[:8]]
    return _joined(features.drivers[:, :5], leading, features.drivers[:, 5:])


def kernel(spec: SensorSpec) -> Member:
    return Member(KernelRidge(curved=10), _kernel_view, min_assays=30)


def _mechanism_inputs(spec: SensorSpec) -> tuple[str, ...] | None:
    """Froth speed, bubble size and loading of the first camera that gives all three."""
    column_of = {(f.camera, f.feature, f.in_mm): name for name, f in spec.froth.items()}
    for camera in dict.fromkeys(each.camera for each in spec.froth.values()):
        found = [
            [
                column_of[key]
                for in_mm in (False, True)
                for feature in features
                if (key := (camera, feature, in_mm)) in column_of
            ]
            for features in (["velocity"], ["bubble_size", "bubble_d32"], ["loading"])
        ]
        if all(found):
            return tuple(names[0] for names in found)
    return None

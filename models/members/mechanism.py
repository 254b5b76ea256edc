"""The flotation mechanism as a member: grade from froth speed, bubble size and loading."""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from scipy.optimize import least_squares, minimize_scalar

from common.arrays import Floats
from models.inputs.features import Features
from models.members.base import Member, Regressor, Unavailable
from models.physics import flotation
from models.spec import FlotationConstants, SensorSpec

# The columns of X. The last two are results of the sample itself, and only calibrate.
SPEED, SIZE, LOADING, FEED, SAMPLE_FEED, SAMPLE_TAIL = range(6)

FULL_BALANCES = 8  # samples with feed and tailings assays that calibration by recovery needs
STILL = 0.02  # of the usual speed: slower froth is taken not to overflow
HIGHEST_LOADING = 0.99  # at 1, equation 15 no longer depends on the froth


class FlotationMechanism(Regressor):
    """With feed and tailings assays, a and b are fitted to the grades and beta to the recovery.

    Without them beta is fitted to the grade, with a scale and an offset.
    """

    def __init__(self, constants: FlotationConstants) -> None:
        self.constants = constants

    def fit(self, X: Floats, y: Floats) -> Self:
        given = self.constants
        self.collection_ = given.collection_recovery or flotation.collection_recovery(
            given.ultimate_recovery, given.rate_per_minute, given.residence_minutes
        )
        self.still_ = STILL * max(float(np.median(X[:, SPEED])), 0.0)
        flowing = (X[:, SPEED] > self.still_) & (X[:, SIZE] > 0)
        if flowing.sum() < FULL_BALANCES:
            raise Unavailable("No overflow: the froth was still at most samples")
        X, y = X[flowing], y[flowing]
        fed = X[:, FEED] > 0
        self.usual_feed_ = float(np.median(X[fed, FEED])) if fed.any() else given.feed_grade
        if fed.any() and np.median(y) <= self.usual_feed_:
            raise Unavailable("It describes only a concentrate that is richer than its feed")
        self.a_, self.b_, self.scale_, self.offset_ = given.a, given.b, 1.0, 0.0
        feed = np.where(np.isnan(X[:, SAMPLE_FEED]), X[:, FEED], X[:, SAMPLE_FEED])
        tail = X[:, SAMPLE_TAIL]
        balanced = (tail >= 0) & (tail < feed) & (feed < y)
        if balanced.sum() >= FULL_BALANCES:
            self._fit_to_recovery(X[balanced], y[balanced], feed[balanced], tail[balanced])
        else:
            self._fit_to_grade(X, y)
        return self

    def _fit_to_recovery(self, X: Floats, y: Floats, feed: Floats, tail: Floats) -> None:
        recovery = flotation.assayed_recovery(feed, y, tail)

        def misfit(curve: Floats) -> Floats:
            a, b = curve[0], curve[1] * self.usual_feed_
            return np.asarray((flotation.grades(recovery, feed, a, b)[0] - y) / y.mean())

        curve = least_squares(misfit, (self.a_, 1.0), bounds=((1, 1e-6), (200, 1000))).x
        self.a_, self.b_ = float(curve[0]), float(curve[1]) * self.usual_feed_
        self.beta_ = self._best_beta(
            X,
            float(recovery.mean()),
            lambda beta: float(np.sum((self._recovery(X, beta) - recovery) ** 2)),
        )

    def _fit_to_grade(self, X: Floats, y: Floats) -> None:
        def line(beta: float) -> tuple[float, float, float]:
            grade = self._grade(X, beta)
            centred = grade - grade.mean()
            scale = max(float(centred @ y / (centred @ centred + 1e-12)), 0.0)
            offset = float(y.mean() - scale * grade.mean())
            return float(np.sum((scale * grade + offset - y) ** 2)), scale, offset

        self.beta_ = self._best_beta(X, 0.8 * self.collection_, lambda beta: line(beta)[0])
        _, self.scale_, self.offset_ = line(self.beta_)
        if not self.scale_:
            raise Unavailable("The assays do not fall as recovery rises, as a concentrate's would")

    def _best_beta(self, X: Floats, recovery: float, loss: Callable[[float], float]) -> float:
        """Invert at the window's means, as the paper does, then search ln beta around that."""
        speed, size, loading = X[:, :FEED].mean(axis=0)
        start = flotation.beta_for(
            min(recovery, 0.99 * self.collection_),
            self.collection_,
            speed,
            size / 2,
            min(max(loading, 0), 0.9),
            self.constants.speed_exponent,
        )
        found = minimize_scalar(
            lambda shift: loss(start * math.exp(shift)), bounds=(-6, 3), options={"xatol": 1e-4}
        )
        return start * math.exp(found.x)

    def _froth_recovery(self, X: Floats, beta: float) -> Floats:
        loading = np.clip(X[:, LOADING], 0, HIGHEST_LOADING)
        exponent = self.constants.speed_exponent
        return flotation.froth_recovery(X[:, SPEED], X[:, SIZE] / 2, loading, beta, exponent)

    def _recovery(self, X: Floats, beta: float) -> Floats:
        return flotation.overall_recovery(self.collection_, self._froth_recovery(X, beta))

    def _grade(self, X: Floats, beta: float) -> Floats:
        feed = np.where(X[:, FEED] > 0, X[:, FEED], self.usual_feed_)
        return flotation.grades(self._recovery(X, beta), feed, self.a_, self.b_)[0]

    def predict(self, X: Floats) -> Floats:
        if (X[:, SPEED] <= self.still_).any() or (X[:, SIZE] <= 0).any():
            raise Unavailable("No overflow: the froth is not moving")
        return self.scale_ * self._grade(X, self.beta_) + self.offset_

    def parameters(self) -> dict[str, float]:
        return {"beta": self.beta_}

    def caution(self, X: Floats) -> str:
        if (self._froth_recovery(X, self.beta_) > 1).any():
            return "The froth is faster or finer than the mechanism can describe"
        return ""


def _froth_inputs(spec: SensorSpec) -> tuple[str, ...] | None:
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


def _view(froth: tuple[str, ...], feed: str | None, tail: str | None, features: Features) -> Floats:
    columns = np.full((len(features.raw), 6), np.nan)
    columns[:, : FEED + bool(feed)] = features.named((*froth, feed) if feed else froth)
    lab_tags = features.preparation.lab_tags
    for column, tag in ((SAMPLE_FEED, feed), (SAMPLE_TAIL, tail)):
        if tag in lab_tags:
            columns[:, column] = features.same_sample[:, lab_tags.index(tag)]
    return columns


def member(spec: SensorSpec) -> Member:
    froth = _froth_inputs(spec)
    if froth is None:
        raise Unavailable("It needs a camera's velocity, bubble size and loading")
    return Member(
        FlotationMechanism(spec.flotation),
        partial(_view, froth, spec.feed_tag, spec.tail_tag),
        min_assays=8,
        window=150,
        required=froth,
        caution=FlotationMechanism.caution,
        parameters=FlotationMechanism.parameters,
    )

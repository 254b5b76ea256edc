"""What the engine knows of a member. It never asks which kind one is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from common.arrays import Floats
from models.inputs.features import Features

if TYPE_CHECKING:

    class Regressor:
        """scikit-learn ships no types, so its base classes are hidden from the checker."""

else:
    from sklearn.base import BaseEstimator, RegressorMixin

    class Regressor(RegressorMixin, BaseEstimator):
        """The base of our estimators. They skip input validation, which costs more than they do."""


class Unavailable(ValueError):
    """The member does not apply here, for a reason that an operator can read.

    A factory, `fit` or `predict` may raise it. Any other exception is reported as a failure.
    """


class Impossible(Unavailable):
    """From `predict`: the target does not exist in this state, so the whole sensor is bad."""


@dataclass(frozen=True)
class Member:
    """All of it must pickle, so views are module-level functions or partials of them."""

    estimator: Any  # unfitted and seeded; rows reach `fit` oldest first
    view: Callable[[Features], Floats]  # a view without columns makes the member wait
    min_assays: int = 12
    window: int | None = None  # assays to learn from, if fewer than the preset's
    required: tuple[str, ...] = ()  # inputs read by name; it sees no row that lacks one
    anchored: bool = False  # it predicts the change since the last assay
    probe_rows: int = 24  # rows predicted for each input, to learn how far it relies on it
    # Given the fitted estimator and one row of the view: why to doubt its number, or "".
    caution: Callable[[Any, Floats], str] | None = None
    always_cautions: bool = False  # otherwise only while it carries much of the weight
    # Given the same: further figures of its model, to publish beside the estimate.
    readouts: Callable[[Any, Floats], dict[str, float]] | None = None
    # Given the fitted estimator: its constants by name, for the sensor's summary.
    parameters: Callable[[Any], dict[str, float]] | None = None

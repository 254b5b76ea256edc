"""The pretreatments that cross-validation chooses from."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from common.arrays import Floats
from models.spectra.geometry import principal_axes
from models.spectra.kernel_elm import pretreated

_FEWEST_POINTS_FOR_SHAPE = 12


@dataclass(frozen=True)
class View:
    name: str
    logarithm: bool = False
    normalised: bool = False  # standard normal variate
    derivative: int = 0
    smoothing: float = 0.0  # the derivative's Gaussian width, as a share of the range
    whitening: float = 0.5  # 0 leaves the principal axes their spreads, and 1 levels them
    by_band: bool = True  # each band is scaled to the same spread
    axes: int = 100
    region: tuple[float, float] = (0, 1)  # as shares of the range

    def floor(self, points: Floats) -> float:
        return float(0.01 * np.median(np.abs(points))) if self.logarithm else 0.0

    def fit(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The projection of pretreated rows, its origin, and these rows as it places them."""
        treated = pretreated(points, self.floor(points), self.normalised)
        mean, count = treated.mean(axis=0), points.shape[1]
        operator = np.eye(count)
        if self.derivative:
            width = max(self.smoothing * count, 0.7)
            operator = gaussian_filter1d(operator, width, axis=1, mode="nearest")
            operator = np.diff(operator, self.derivative, axis=1)
        start, end = (round(share * operator.shape[1]) for share in self.region)
        operator = operator[:, start:end]
        filtered = (treated - mean) @ operator
        spread = filtered.std(axis=0)
        rounding = 1e-9 * treated.std() + 1e-150  # so that constant bands stay constant
        scale = (spread if self.by_band else 0) + 1e-3 * spread.mean() + rounding
        sizes, axes = principal_axes(filtered / scale, self.axes)
        sizes, axes = sizes[sizes > 1e-5], axes[:, sizes > 1e-5]
        projection = operator / scale @ (axes / sizes**self.whitening)
        projection /= np.linalg.norm(sizes ** (1 - self.whitening)) + 1e-150
        return projection, mean @ projection, (treated - mean) @ projection


VIEWS = (
    View("level"),
    View("plain level", whitening=0.25, by_band=False),
    View("SNV", normalised=True),
    View("slope", derivative=1, smoothing=0.003),
    View("SNV slope", normalised=True, derivative=1, smoothing=0.003),
    View("SNV curvature", normalised=True, derivative=2, smoothing=0.006, whitening=0.25),
    View("log SNV", logarithm=True, normalised=True),
    View("log broad slope", logarithm=True, derivative=1, smoothing=0.008, whitening=0.25),
    View("whitened SNV", normalised=True, whitening=0.8, axes=40),
    View("whitened slope", derivative=1, smoothing=0.003, whitening=0.8, axes=40),
    *(
        View(f"SNV slope, {name} third", normalised=True, derivative=1, axes=40, region=region)
        for name, region in (("first", (0, 0.36)), ("middle", (0.32, 0.68)), ("last", (0.64, 1)))
    ),
)


def views_for(points: Floats) -> list[View]:
    has_shape = points.shape[1] >= _FEWEST_POINTS_FOR_SHAPE
    is_positive = np.mean(points > 0) > 0.98
    return [
        view
        for view in VIEWS
        if (has_shape or not view.derivative)
        and (points.shape[1] > 2 or not view.normalised)
        and (is_positive or not view.logarithm)
    ]

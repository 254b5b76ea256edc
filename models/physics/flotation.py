"""The flotation paper's recovery and grade equations. Recoveries are fractions."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import boxcox

from common.arrays import Floats


def collection_recovery(ultimate: float, rate: float, residence: float) -> float:
    """Rc, equation 18."""
    return ultimate * (1 + math.expm1(-rate * residence) / (rate * residence))


def froth_recovery(
    speed: ArrayLike, radius: ArrayLike, loading: ArrayLike, beta: float, exponent: float = 1.0
) -> Floats:
    """Rf, equation 15, before it is capped at 1."""
    ratio = np.power(speed, exponent) * math.sqrt(beta) / np.asarray(radius)
    return np.asarray(ratio ** (1 - np.asarray(loading)))


def overall_recovery(collection: float, froth: ArrayLike) -> Floats:
    """R, equation 11."""
    floated = collection * np.minimum(froth, 1)
    return np.asarray(floated / (floated + 1 - collection))


def beta_for(
    recovery: float,
    collection: float,
    speed: float,
    radius: float,
    loading: float,
    exponent: float = 1.0,
) -> float:
    """Equation 61, as the exact inverse of equations 11 and 15."""
    if not (0 < recovery < collection and loading < 1):
        raise ValueError("beta needs a recovery between 0 and Rc, and a loading below 1")
    froth = (1 - collection) * recovery / (collection * (1 - recovery))
    return float((froth ** (1 / (1 - loading)) * radius / speed**exponent) ** 2)


def assayed_recovery(feed: Floats, concentrate: Floats, tail: Floats) -> Floats:
    """The two-product formula."""
    return concentrate * (feed - tail) / (feed * (concentrate - tail))


def grades(recovery: ArrayLike, feed: ArrayLike, a: float, b: float) -> tuple[Floats, Floats]:
    """Concentrate and tailings grade: equations 22, 28 and 59 solved in closed form.

    With u the share of the mass left in the tailings, T(u) = F u^(a-1) + b (u^(a-1) - 1)/(a - 1)
    and u T = F (1 - R). `feed` and `b` share their unit.
    """
    R, F = np.broadcast_arrays(np.asarray(recovery, float), np.asarray(feed, float))
    if not ((R >= 0) & (R <= 1)).all():
        raise ValueError("recovery is a fraction between 0 and 1")
    u = np.ones(R.shape)
    # u T is convex and rising, so Newton's steps from u = 1 never overshoot.
    for _ in range(60):
        tail = F + (F * (a - 1) + b) * boxcox(u, a - 1)
        step = (u * tail - F * (1 - R)) / (a * tail + b)
        if np.abs(step).max() < 1e-12:
            break
        u = u - step
    pulled = u < 1 - 1e-9
    return np.where(pulled, F * R / np.where(pulled, 1 - u, 1), a * F + b), tail

"""What a soft sensor is told. Times are seconds; `at` is when the sensor learns of the event."""

from dataclasses import dataclass
from typing import Literal

from common.arrays import Floats


@dataclass(frozen=True)
class Periods:
    """Input means on the period grid. One batch or row by row gives the same sensor.

    A row whose period the sensor has already closed is late: its numbers fill in or replace
    the stored ones for later training, and its NaNs change nothing.
    """

    at: float
    ends: Floats  # (n,), ascending multiples of the period; there may be gaps
    means: Floats  # (n, len(spec.columns)); NaN is missing


@dataclass(frozen=True)
class Assay:
    """A lab result, of the sensor's own tag or of another that it uses."""

    at: float
    id: int
    tag: str
    sampled_at: float
    value: float
    qualifier: Literal["<", ">"] | None = None
    sampled_from: float | None = None  # a composite's start
    confirmed: bool = False  # a person vouches for it, so it is never held as an outlier
    sample_id: str = ""
    # The sampling time as the lab gave it, if that lay a little ahead of `at`.
    stated_at: float | None = None
    # Stored means for a sample older than those that the sensor still holds.
    recalled: Periods | None = None


@dataclass(frozen=True)
class Exclusion:
    """From now on, an assay whose sample overlaps the span teaches nothing."""

    at: float
    start: float
    end: float


@dataclass(frozen=True)
class Freeze:
    """Stop or resume the learning of members and weights. The correction still follows the lab."""

    at: float
    frozen: bool


@dataclass(frozen=True)
class Change:
    """From `at` on, these tags no longer mean what they did, or no longer relate as they did.

    They are inputs, assayed inputs, or the target itself. The sensor passes over other tags.
    """

    at: float
    tags: tuple[str, ...]
    reason: str


Event = Periods | Assay | Change | Exclusion | Freeze

"""The furnace's equilibrium as a member, with its oxygen efficiency calibrated from assays."""

import contextlib
import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Self

import numpy as np

from common.arrays import Floats
from models.inputs.features import Features
from models.members.base import Impossible, Member, Regressor, Unavailable
from models.physics.chemistry import FITTED_CELSIUS
from models.physics.equilibrium import Melt, NoTwoLiquids, efficiency_for, solve
from models.physics.furnace import Charge, Furnace
from models.spec import SensorSpec

CALIBRATION_ASSAYS = 40  # more steadies the efficiency, and fewer follows its drift
CREDIBLE_EFFICIENCY = (0.5, 1.5)  # beyond it, a wrong unit is likelier than a poor furnace
LEAST_IRON_TO_SILICA = 0.6

# An estimate asks for the grade, the caution and the readouts of one charge.
_solved = lru_cache(maxsize=64)(solve)


class MatteEquilibrium(Regressor):
    """The columns of X are the furnace's tags."""

    def __init__(self, furnace: Furnace) -> None:
        self.furnace = furnace

    def _charges(self, X: Floats) -> Iterator[Charge]:
        tags = self.furnace.tags
        return (self.furnace.charge(dict(zip(tags, row, strict=True))) for row in X.tolist())

    def fit(self, X: Floats, y: Floats) -> Self:
        """Each assay implies an efficiency. Their median shrugs off a wrong assay or an upset."""
        implied = []
        for charge, grade in zip(self._charges(X), y.tolist(), strict=True):
            with contextlib.suppress(NoTwoLiquids):
                implied.append(efficiency_for(charge, self.furnace.activities, grade))
        self.implied_ = float(np.median(implied)) if 2 * len(implied) > len(y) else None
        self.efficiency_ = self.furnace.oxygen_efficiency or float(
            np.clip(self.implied_ or 1.0, *CREDIBLE_EFFICIENCY)
        )
        return self

    def _melts(self, X: Floats) -> list[Melt]:
        try:
            return [_solved(c, self.furnace.activities, self.efficiency_) for c in self._charges(X)]
        except NoTwoLiquids as error:
            raise Impossible(
                f"The feeds and blast give no matte under a slag ({error}): "
                "check their meters, units and assays"
            ) from None

    def predict(self, X: Floats) -> Floats:
        return np.array([melt.grade for melt in self._melts(X)])

    def caution(self, X: Floats) -> str:
        melt = self._melts(X)[0]
        low, high = CREDIBLE_EFFICIENCY
        if self.implied_ is None or not low <= self.implied_ <= high:
            return (
                "No credible oxygen efficiency explains the matte assays: check the units of the "
                "feeds (t/h, %) and the blast (Nm3/h)"
            )
        if melt.magnetite_activity >= 1:
            return "The slag is saturated with magnetite: add silica, raise the heat or cut oxygen"
        if melt.iron_to_silica < LEAST_IRON_TO_SILICA:
            return (
                f"With Fe/SiO2 at {melt.iron_to_silica:.2f} the slag cannot melt all its silica: "
                "check the flux and the oxygen"
            )
        if not FITTED_CELSIUS[0] <= melt.charge.celsius <= FITTED_CELSIUS[1]:
            return f"At {melt.charge.celsius:.0f} °C the furnace is outside the equilibrium's data"
        return ""

    def readouts(self, X: Floats) -> dict[str, float]:
        melt = self._melts(X)[0]
        return {
            "oxygen_efficiency": self.efficiency_,
            "matte_rate": melt.matte_mass / 1000,
            "slag_rate": melt.slag_mass / 1000,
            "iron_to_silica": melt.iron_to_silica,
            "slag_copper": melt.slag_copper,
            "slag_magnetite": melt.slag_magnetite,
            "log_po2": math.log10(melt.gas.o2),
            "matte_arsenic": 100 * melt.charge.matte_arsenic / melt.matte_mass,
            "matte_zinc": 100 * melt.charge.matte_zinc / melt.matte_mass,
        }


def _view(tags: tuple[str, ...], features: Features) -> Floats:
    return features.named(tags)


def member(spec: SensorSpec) -> Member:
    furnace: Furnace | None = spec.options.get("equilibrium")
    if furnace is None:
        raise Unavailable("It needs the furnace's feeds and blast, in the sensor's smelter section")
    return Member(
        MatteEquilibrium(furnace),
        partial(_view, furnace.tags),
        min_assays=3,
        window=CALIBRATION_ASSAYS,
        required=furnace.tags,
        probe_rows=4,
        caution=MatteEquilibrium.caution,
        always_cautions=True,
        readouts=MatteEquilibrium.readouts,
    )

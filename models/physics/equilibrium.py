"""Matte, slag and gas at equilibrium.

Ten mass-action and balance equations reduce to two nested searches, each inside a bracket, so
there is no starting guess to go wrong. The matte's composition fixes the liquids' activities and
so the oxygen that they need; the slag's FeO is then what makes its magnetite agree with the gas.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from scipy.optimize import brentq

from models.physics import chemistry as chem
from models.physics.chemistry import Activities
from models.physics.furnace import Charge

# Iron oxide, in kmol for each of silica and other oxides, below which these do not melt.
LEAST_SLAG_IRON = 0.25
LEAST_MATTE_FES = 1e-4  # mole fraction
MOLTEN_CELSIUS = (1100.0, 1450.0)


class NoTwoLiquids(ValueError):
    """The charge does not come to a matte under a slag. The message says why."""


class Slag(NamedTuple):
    feo: float
    fe3o4: float
    cu2o: float
    fes: float
    cu2s: float


class Gas(NamedTuple):
    """In bar."""

    so2: float
    s2: float
    o2: float


@dataclass(frozen=True)
class Melt:
    """Amounts are in kmol, and masses in kg."""

    charge: Charge
    matte_cu2s: float
    matte_fes: float
    slag: Slag
    gas: Gas
    gas_amount: float
    magnetite_activity: float
    copper_activity: float

    @property
    def oxygen(self) -> float:
        """The O2 that it holds, apart from that of silica and other oxides."""
        slag, gas = self.slag, self.gas
        in_gas = self.gas_amount * (gas.so2 + gas.o2) / self.charge.bar
        return (slag.feo + slag.cu2o) / 2 + 2 * slag.fe3o4 + in_gas

    @property
    def matte_mass(self) -> float:
        minors = self.charge.matte_arsenic + self.charge.matte_zinc * chem.ZNS / chem.ZN
        return self.matte_cu2s * chem.CU2S + self.matte_fes * chem.FES + minors

    @property
    def slag_mass(self) -> float:
        masses = (chem.FEO, chem.FE3O4, chem.CU2O, chem.FES, chem.CU2S)
        charge = self.charge
        gangue = charge.silica * chem.SIO2 + charge.other_oxides * chem.OTHER_OXIDES
        reacted = sum(amount * mass for amount, mass in zip(self.slag, masses, strict=True))
        return reacted + gangue + charge.slag_minors

    @property
    def grade(self) -> float:
        """Equation 1, in percent."""
        return 200 * self.matte_cu2s * chem.CU / self.matte_mass

    @property
    def slag_copper(self) -> float:
        return 200 * (self.slag.cu2o + self.slag.cu2s) * chem.CU / self.slag_mass

    @property
    def slag_magnetite(self) -> float:
        return 100 * self.slag.fe3o4 * chem.FE3O4 / self.slag_mass

    @property
    def iron_to_silica(self) -> float:
        iron = (self.slag.feo + 3 * self.slag.fe3o4 + self.slag.fes) * chem.FE
        return iron / (self.charge.silica * chem.SIO2) if self.charge.silica else math.inf


def solve(charge: Charge, activities: Activities, efficiency: float = 1.0) -> Melt:
    """`efficiency` is the share of the blast's oxygen that reacts. Raises NoTwoLiquids."""
    oxygen = charge.oxygen(efficiency)
    return _System(charge, activities).search(
        lambda melt: melt.oxygen - oxygen,
        "too little oxygen: it burns too little iron to melt the flux into a slag",
        "too much oxygen: it burns all the iron, and then the matte to metallic copper",
    )


def efficiency_for(charge: Charge, activities: Activities, grade: float) -> float:
    """The oxygen efficiency at which the charge gives this grade. Raises NoTwoLiquids."""
    melt = _System(charge, activities).search(
        lambda melt: melt.grade - grade if melt.matte_cu2s > 0 else math.inf,
        "the grade is too low for this feed",
        "the grade is too high for this feed",
    )
    if charge.blast_oxygen <= 0:
        raise NoTwoLiquids("there is no blast")
    return (melt.oxygen - charge.other_oxygen) / charge.blast_oxygen


def _root_of(square: float, linear: float, value: float) -> float:
    """The N, not negative, at which square N^2 + linear N = value."""
    return 2 * value / (linear + math.sqrt(linear * linear + 4 * square * value))


class _System:
    def __init__(self, charge: Charge, activities: Activities) -> None:
        if min(charge.copper, charge.iron, charge.sulphur) <= 0:
            raise NoTwoLiquids("no copper, iron and sulphur are being fed")
        if not MOLTEN_CELSIUS[0] <= charge.celsius <= MOLTEN_CELSIUS[1]:
            raise NoTwoLiquids(f"{charge.celsius:.0f} °C is no smelting temperature")
        self.charge, self.activities = charge, activities
        self.gangue = charge.silica + charge.other_oxides
        self.k_sulphur = chem.BURN_SULPHUR.constant(charge.celsius)
        self.k_fes = chem.BURN_FES.constant(charge.celsius)
        self.k_magnetite = chem.FORM_MAGNETITE.constant(charge.celsius)
        self.k_cu2s = chem.BURN_CU2S.constant(charge.celsius)
        self.k_copper = chem.FORM_COPPER.constant(charge.celsius)

    def search(self, excess: Callable[[Melt], float], if_low: str, if_high: str) -> Melt:
        """The melt at which `excess`, which rises with the matte's grade, is zero."""
        charge = self.charge
        most_fes = 0.99 * charge.iron - LEAST_SLAG_IRON * self.gangue
        leanest = most_fes / (most_fes + charge.copper / 2) if most_fes > 0 else 0.0
        if leanest <= LEAST_MATTE_FES:
            raise NoTwoLiquids("too little iron to melt the flux into a slag")

        def miss(log_fes: float) -> float:
            return excess(self.melt(math.exp(log_fes)))

        ends = math.log(leanest), math.log(LEAST_MATTE_FES)
        try:
            if miss(ends[0]) > 0:
                raise NoTwoLiquids(if_low)
            if miss(ends[1]) < 0:
                raise NoTwoLiquids(if_high)
            melt = self.melt(math.exp(brentq(miss, *ends, xtol=1e-10)))
        except NoTwoLiquids:
            raise
        except (ValueError, ArithmeticError):
            raise NoTwoLiquids("the activity coefficients allow no slag for this feed") from None
        if melt.matte_cu2s <= 0:
            raise NoTwoLiquids("too little copper: the slag dissolves all of it")
        if melt.copper_activity >= 1:
            raise NoTwoLiquids("too much oxygen for the sulphur: metallic copper forms")
        return melt

    def melt(self, fes_share: float) -> Melt:
        """With this mole fraction of FeS in the matte, and whatever oxygen that takes."""
        charge, gamma, gangue = self.charge, self.activities, self.gangue
        x = 1 - fes_share
        a_cu2s, a_fes = gamma.matte_cu2s * x, gamma.matte_fes * fes_share / (1 + x)
        cu2s = a_cu2s / math.exp(gamma.slag_cu2s[0] + gamma.slag_cu2s[1] * x)
        fes = a_fes / gamma.slag_fes
        slope, offset = gamma.slag_feo
        plain, by_itself, by_silica = gamma.slag_fe3o4
        # The iron that the slag would take if the matte held all the copper.
        spare_iron = charge.iron - charge.copper / 2 * fes_share / x

        def phases(feo: float) -> tuple[float, Slag, float, float, Gas, float, float]:
            a_feo = max(feo * (slope * feo + offset), 1e-30)
            burning = a_feo / (self.k_fes * a_fes)  # pO2^1.5 / pSO2
            cu2o = math.sqrt(self.k_cu2s * a_cu2s * burning / gamma.slag_cu2o)
            # The iron and copper balances leave one amount of slag, and of magnetite in it.
            rest = 1 - feo - cu2o - cu2s - fes
            iron_in_each = feo + fes + 3 * rest - (cu2o + cu2s) * fes_share / x
            slag = (spare_iron + 3 * gangue) / iron_in_each
            fe3o4 = rest - gangue / slag
            matte = (charge.copper / 2 - slag * (cu2o + cu2s)) / x
            gas, gas_amount = self._gas(charge.sulphur - matte - slag * (fes + cu2s), burning)
            a_fe3o4 = self.k_magnetite * a_feo**3 * math.sqrt(gas.o2)
            wanted = _root_of(by_itself, plain + by_silica * charge.silica / slag, a_fe3o4)
            shares = Slag(feo, fe3o4, cu2o, fes, cu2s)
            return fe3o4 - wanted, shares, slag, matte, gas, gas_amount, a_fe3o4

        feo = brentq(lambda feo: phases(feo)[0], max(-offset / slope, 0.0), 1.0, xtol=1e-13)
        _, shares, slag, matte, gas, gas_amount, a_fe3o4 = phases(feo)
        a_copper = math.sqrt(self.k_copper * a_cu2s * gas.o2 / gas.so2) if gas.so2 else math.inf
        amounts = Slag(*(share * slag for share in shares))
        return Melt(
            charge, matte * x, matte * fes_share, amounts, gas, gas_amount, a_fe3o4, a_copper
        )

    def _gas(self, sulphur: float, burning: float) -> tuple[Gas, float]:
        """The gas that carries off this sulphur. In t = pSO2^(1/3) its pressure is a cubic."""
        inert, bar = self.charge.inert_gas, self.charge.bar
        if sulphur <= 0:
            return Gas(0.0, 0.0, 0.0), inert
        o2 = burning ** (2 / 3)  # pO2 / t^2
        s2 = (self.k_sulphur * o2) ** -2  # pS2 / t^2
        dilution = inert / sulphur
        cubic, square = 1 + dilution, s2 * (1 + 2 * dilution) + o2
        # Newton's method from above, where the curve is convex, cannot overshoot.
        t = min((bar / cubic) ** (1 / 3), math.sqrt(bar / square))
        for _ in range(6):
            t -= ((cubic * t + square) * t * t - bar) / ((3 * cubic * t + 2 * square) * t)
        gas = Gas(t**3, s2 * t * t, o2 * t * t)
        return gas, sulphur * bar / (gas.so2 + 2 * gas.s2)

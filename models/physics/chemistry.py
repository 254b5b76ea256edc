"""Masses, reactions and activity coefficients of the Cu-Fe-S-O-SiO2 system."""

import math
from dataclasses import dataclass

# kg/kmol
CU, FE, S, OXYGEN_ATOM, SI, AS, ZN = 63.546, 55.845, 32.06, 15.999, 28.085, 74.922, 65.38
CU2S, FES, ZNS = 2 * CU + S, FE + S, ZN + S
FEO, FE3O4, CU2O = FE + OXYGEN_ATOM, 3 * FE + 4 * OXYGEN_ATOM, 2 * CU + OXYGEN_ATOM
SIO2, ZNO, ASO1_5 = SI + 2 * OXYGEN_ATOM, ZN + OXYGEN_ATOM, AS + 1.5 * OXYGEN_ATOM
OTHER_OXIDES = 65.0  # a mixture of CaO, MgO and Al2O3

NM3_PER_KMOL = 22.414
GAS_CONSTANT = 8.314462618
KELVIN = 273.15
FITTED_CELSIUS = (1200.0, 1350.0)  # where the reactions' straight lines were fitted


@dataclass(frozen=True)
class Reaction:
    """Its standard Gibbs energy at 1 bar is a + b T, in J/mol."""

    a: float
    b: float

    def constant(self, celsius: float) -> float:
        kelvin = celsius + KELVIN
        return math.exp(-(self.a + self.b * kelvin) / (GAS_CONSTANT * kelvin))


BURN_SULPHUR = Reaction(-361210, 72.77)  # 0.5 S2 + O2 = SO2
BURN_FES = Reaction(-483430, 84.59)  # FeS(l) + 1.5 O2 = FeO(l) + SO2
FORM_MAGNETITE = Reaction(-356810, 156.71)  # 3 FeO(l) + 0.5 O2 = Fe3O4(s)
BURN_CU2S = Reaction(-350050, 77.87)  # Cu2S(l) + 1.5 O2 = Cu2O(l) + SO2
FORM_COPPER = Reaction(-225420, 32.61)  # Cu2S(l) + O2 = 2 Cu(l) + SO2


@dataclass(frozen=True, kw_only=True)
class Activities:
    """Activity coefficients. x is the mole fraction of Cu2S in the matte, N one in the slag."""

    matte_cu2s: float = 1.0
    matte_fes: float = 0.925  # / (1 + x)
    slag_feo: tuple[float, float] = (1.42, -0.044)  # a N_FeO + b
    slag_fe3o4: tuple[float, float, float] = (0.69, 56.8, 5.45)  # a + b N_Fe3O4 + c N_SiO2
    slag_cu2o: float = 57.14  # * N_Cu2O
    slag_fes: float = 70.0
    slag_cu2s: tuple[float, float] = (2.46, 6.22)  # exp(a + b x)

"""The furnace's ten equations, solved all at once from a fixed start.

The product reduces them to two searches. This form shares only its constants with it, so it is
both the baseline for speed and the check on that reduction.
"""

import numpy as np
from scipy.optimize import least_squares

from models.physics import chemistry as chem

# kmol for a tonne of concentrate. Matte: Cu2S, FeS. Slag: FeO, Fe3O4, Cu2O, FeS, Cu2S.
# Gas: SO2, S2, O2.
START = np.array([2.3, 1.5, 3, 0.2, 0.01, 0.01, 0.01, 6, 0.05, 1e-7])


def residuals(amounts, charge, gamma):
    cu2s, fes, feo, fe3o4, cu2o, slag_fes, slag_cu2s, so2, s2, o2 = amounts
    x = cu2s / (cu2s + fes)
    slag = amounts[2:7].sum() + charge.silica + charge.other_oxides
    p_so2, p_s2, p_o2 = charge.bar * amounts[7:] / (amounts[7:].sum() + charge.inert_gas)
    a_cu2s, a_fes = gamma.matte_cu2s * x, gamma.matte_fes * (1 - x) / (1 + x)
    a_feo = feo / slag * max(np.dot(gamma.slag_feo, (feo / slag, 1)), 1e-9)
    a_fe3o4 = fe3o4 / slag * np.dot(gamma.slag_fe3o4, (1, fe3o4 / slag, charge.silica / slag))
    a_cu2o = gamma.slag_cu2o * (cu2o / slag) ** 2
    return np.log(
        [
            p_so2 / (p_s2**0.5 * p_o2) / chem.BURN_SULPHUR.constant(charge.celsius),
            a_feo * p_so2 / (a_fes * p_o2**1.5) / chem.BURN_FES.constant(charge.celsius),
            a_fe3o4 / (a_feo**3 * p_o2**0.5) / chem.FORM_MAGNETITE.constant(charge.celsius),
            a_cu2o * p_so2 / (a_cu2s * p_o2**1.5) / chem.BURN_CU2S.constant(charge.celsius),
            gamma.slag_fes * slag_fes / slag / a_fes,
            np.exp(np.dot(gamma.slag_cu2s, (1, x))) * slag_cu2s / slag / a_cu2s,
            2 * (cu2s + cu2o + slag_cu2s) / charge.copper,
            (fes + feo + 3 * fe3o4 + slag_fes) / charge.iron,
            (cu2s + fes + slag_fes + slag_cu2s + so2 + 2 * s2) / charge.sulphur,
            (feo / 2 + 2 * fe3o4 + cu2o / 2 + so2 + o2) / charge.oxygen(1.0),
        ]
    )


def solve_at_once(charge, gamma):
    """The ten amounts, or None if Levenberg-Marquardt does not get there."""

    def in_logs(logs):
        return np.nan_to_num(
            residuals(np.exp(logs), charge, gamma), nan=1e3, posinf=1e3, neginf=-1e3
        )

    with np.errstate(all="ignore"):
        found = least_squares(in_logs, np.log(START), method="lm")
    return np.exp(found.x) if np.abs(found.fun).max() < 1e-7 else None

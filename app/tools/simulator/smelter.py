"""A simulated copper flash furnace. Times are hours.

Nothing in it comes to equilibrium. Particles burn at a rate that depends on their size, the
enrichment and the load, and some oxygen slips past them. Iron oxide splits by an empirical rule,
the matte is short of sulphur, and a settler mixes the last hours' make. The grind, leaking air and
the drift of the feed scale move the grade but reach no instrument.
"""

import numpy as np

from app.tools.simulator.noise import Disturbances, Noise
from common.arrays import Floats

# Percent Cu, Fe, S and reactive O, of the streams that are not assayed.
_RETURNS = {
    "slag_concentrate_rate": (22.0, 30.0, 9.0, 8.0),
    "dust_rate": (26.0, 16.0, 10.0, 24.0),
}
_KMOL_PER_PERCENT_TONNE = 10 / np.array([63.55, 55.85, 32.06, 32.0])
_BLAST, _FLUX = 205.0, 0.085  # Nm3 of O2 and tonnes, for each tonne of concentrate
# The settler mixes what was made over the last four hours.
_AGES = np.linspace(0.0, 4.0, 17)
_AGE_SHARES = np.exp(-_AGES / 0.9) / np.exp(-_AGES / 0.9).sum()


class Smelter:
    def __init__(self, seed: int = 0) -> None:
        self._noise = Noise(seed)

    def readings(self, hours: Floats) -> dict[str, Floats]:
        disturbances = Disturbances(self._noise, hours)
        return {
            name: flow * disturbances.instrument(name, 0.006, 0.004)
            for name, flow in _flows(disturbances).items()
        }

    def assays(self, hours: Floats) -> dict[str, Floats]:
        """What the lab reports for samples cut at these times."""
        disturbances = Disturbances(self._noise, hours)
        truths = {**_concentrate(disturbances), "matte_grade": self.grade(hours)}
        return {
            name: (truth * disturbances.lab(name, 0.004)).round(2) for name, truth in truths.items()
        }

    def grade(self, hours: Floats) -> Floats:
        """The true percent of copper in the matte."""
        copper, matte = _made(Disturbances(self._noise, hours[:, None] - _AGES))
        return np.asarray(100 * (copper @ _AGE_SHARES) / (matte @ _AGE_SHARES))


def _concentrate(disturbances: Disturbances) -> dict[str, Floats]:
    chalcopyrite = 0.70 * disturbances.ore("chalcopyrite", 0.015, 0.012, 14)
    bornite = 0.05 * disturbances.ore("bornite", 0.12, 0.08, 18)
    pyrite = 0.13 * disturbances.ore("pyrite", 0.06, 0.05, 12)
    return {
        "concentrate_cu": 34.6 * chalcopyrite + 63.3 * bornite,
        "concentrate_fe": 30.4 * chalcopyrite + 11.1 * bornite + 46.5 * pyrite,
        "concentrate_s": 34.9 * chalcopyrite + 25.6 * bornite + 53.5 * pyrite,
    }


def _flows(disturbances: Disturbances) -> dict[str, Floats]:
    """Operators set the blast and flux in proportion to the concentrate."""
    rate = 150 * disturbances.setting("rate", 0.06, 14) * disturbances.wander("rate", 0.01, 2)
    blast = (
        _BLAST
        * rate
        * disturbances.setting("blast", 0.022, 4)
        * disturbances.wander("blast", 0.012, 2)
    )
    enrichment = 0.66 * disturbances.setting("enrichment", 0.05, 9)
    oxygen = blast * (1 - 0.2095 / enrichment) / (0.95 - 0.2095)
    return {
        "concentrate_rate": rate,
        "slag_concentrate_rate": 8 * disturbances.setting("slag concentrate", 0.25, 8),
        "dust_rate": 10 * disturbances.setting("dust", 0.15, 6),
        "flux_rate": _FLUX * rate * disturbances.setting("flux", 0.08, 10),
        "air": blast / enrichment - oxygen,
        "oxygen": oxygen,
    }


def _made(disturbances: Disturbances) -> tuple[Floats, Floats]:
    """The kg/h of copper that reach the matte, and of the matte itself."""
    flows = _flows(disturbances)
    rate = flows["concentrate_rate"]
    contents = np.stack([*_concentrate(disturbances).values(), np.zeros_like(rate)], axis=-1)
    fed = rate[..., None] * contents
    for name, content in _RETURNS.items():
        fed = fed + flows[name][..., None] * np.array(content)
    copper, iron, sulphur, bound_oxygen = np.moveaxis(fed * _KMOL_PER_PERCENT_TONNE, -1, 0)

    blown = 0.2095 * flows["air"] + 0.95 * flows["oxygen"]
    enrichment = blown / (flows["air"] + flows["oxygen"])
    burning = 3.3 * (enrichment / 0.66) ** 0.8 * (150 / rate) ** 0.7
    reacted = 1 - np.exp(-burning / disturbances.ore("particle size", 0.04, 0.04, 10))
    leak = 500 * disturbances.wander("leak", 0.2, 30)
    oxygen = (reacted * blown + leak) / 22.414 + bound_oxygen

    # Each kmol of iron that burns frees its sulphur, and some of it goes on to magnetite.
    sulphur_per_metal = 0.95
    to_sulphur = sulphur - sulphur_per_metal * (copper / 2 + iron)
    magnetite = 0.2 * (_FLUX * rate / flows["flux_rate"]) ** 0.6 * (blown / (_BLAST * rate)) ** 3
    burned = (oxygen - to_sulphur) / (sulphur_per_metal + 0.5 + magnetite / 6)
    matte_iron = np.clip(iron - burned, 0.02 * iron, iron)
    matte_copper = copper * (0.99 - 0.05 * magnetite)
    matte_sulphur = sulphur_per_metal * (matte_copper / 2 + matte_iron)
    matte = 1.02 * (63.55 * matte_copper + 55.85 * matte_iron + 32.06 * matte_sulphur)
    return 63.55 * matte_copper, matte

"""A simulated iron-ore line: a ball mill, then wet magnetic drums. Times are hours.

Each mineral has a chance of being held by the drums, which falls with the load on them and at
both ends of the grind. Grinding also frees pyrite and gangue from magnetite. The share of
magnetic pyrrhotite, the grain size and the drums' wear reach no instrument.
"""

import numpy as np

from app.tools.simulator.noise import Disturbances, Noise
from common.arrays import Floats

_COMPONENTS = ("fe", "feo", "s")
# Percent of each component in magnetite, hematite, pyrite, pyrrhotite and gangue.
_MINERALS = np.array(
    [[72.4, 31.0, 0.0], [69.9, 0.0, 0.0], [46.5, 0.0, 53.5], [61.0, 0.0, 39.0], [4.0, 2.5, 0.0]]
)
_LAB_SCATTER = {
    "fe_feed": 0.003,
    "fe_concentrate": 0.002,
    "fe_tail": 0.012,
    "feo_feed": 0.004,
    "feo_concentrate": 0.004,
    "s_feed": 0.015,
    "s_concentrate": 0.025,
}
_MILL_HOURS = 0.25  # from the mill's feed to the drums


class Separator:
    def __init__(self, seed: int = 0) -> None:
        self._noise = Noise(seed)

    def readings(self, hours: Floats) -> dict[str, Floats]:
        """A belt scale, and two analysers that also measure size."""
        disturbances = Disturbances(self._noise, hours)
        milled = Disturbances(self._noise, hours - _MILL_HOURS)
        truths = {
            "throughput": _throughput(disturbances),
            "mill_p80": 3200 * _hardness(disturbances) ** 0.8,
            "cobber_p80": _grind(milled),
        }
        for place, ore in (("mill", _ore(disturbances)), ("cobber", _ore(milled))):
            truths |= {f"{place}_{name}": grade for name, grade in _grades(ore).items()}
        return {
            name: truth * disturbances.instrument(name, 0.01, 0.003)
            for name, truth in truths.items()
        }

    def assays(self, hours: Floats) -> dict[str, Floats]:
        """What the lab reports for samples cut at these times."""
        disturbances = Disturbances(self._noise, hours)
        truths = {
            f"{name}_{stream}": grade
            for stream, minerals in self._streams(hours).items()
            for name, grade in _grades(minerals).items()
        }
        return {
            name: np.round(truths[name] * disturbances.lab(name, scatter), 3)
            for name, scatter in _LAB_SCATTER.items()
        }

    def _streams(self, hours: Floats) -> dict[str, Floats]:
        """(time, mineral) masses in the feed, concentrate and tail, for each unit of feed."""
        disturbances = Disturbances(self._noise, hours - _MILL_HOURS)
        feed, grind = _ore(disturbances), _grind(disturbances)
        load = _throughput(disturbances) / 600 * feed[:, 0] / 0.55
        grip = disturbances.wander("wear", 0.04, 120) / load**0.8
        lost_fines = 0.02 * (120 / grind) ** 2
        magnetite = (1 - lost_fines) * (1 - np.exp(-3.2 * grip**1.5))
        locked = 1 - np.exp(-((grind / (330 * disturbances.ore("grain", 0.03, 0.02, 12))) ** 2))
        trapped = 0.04 * load**2  # in the flocs of a crowded drum
        held = [
            magnetite,
            0.3 * grip + locked,
            locked + trapped,
            0.7 * magnetite**3,
            locked + trapped,
        ]
        concentrate = feed * np.minimum(np.column_stack(held), 1)
        return {"feed": feed, "concentrate": concentrate, "tail": feed - concentrate}


def _grades(minerals: Floats) -> dict[str, Floats]:
    grades = minerals @ _MINERALS / minerals.sum(axis=1, keepdims=True)
    return dict(zip(_COMPONENTS, grades.T, strict=True))


def _ore(disturbances: Disturbances) -> Floats:
    oxides = 0.65 * disturbances.ore("oxides", 0.03, 0.03, 5)
    weathered = 0.15 * disturbances.ore("weathering", 0.2, 0.2, 6)
    sulphides = 0.03 * disturbances.ore("sulphides", 0.15, 0.15, 4)
    pyrrhotite = 0.12 * disturbances.ore("pyrrhotite", 0.1, 0.08, 16)
    iron = (oxides * (1 - weathered), oxides * weathered)
    sulphur = (sulphides * (1 - pyrrhotite), sulphides * pyrrhotite)
    return np.column_stack([*iron, *sulphur, 1 - oxides - sulphides])


def _throughput(disturbances: Disturbances) -> Floats:
    return (
        600
        * disturbances.setting("throughput", 0.08, 6)
        * disturbances.wander("throughput", 0.03, 2)
    )


def _hardness(disturbances: Disturbances) -> Floats:
    return disturbances.ore("hardness", 0.05, 0.06, 4)


def _grind(disturbances: Disturbances) -> Floats:
    """The product's P80 in microns, at a fixed mill power."""
    return np.asarray(120 * (_hardness(disturbances) * _throughput(disturbances) / 600) ** 1.3)

"""Simulated reflectance spectra of a magnesite ore, with its MgO assay.

A rock is a mixture of five minerals, each a few absorption bands at about their textbook
wavelengths. Grain size, moisture, iron stain, lighting and detector noise hide the grade.
"""

from dataclasses import dataclass

import numpy as np

from common.arrays import Floats

GRADES = ("waste", "fourth", "third", "second", "first", "top")
GRADE_EDGES = (36.0, 39.0, 41.5, 43.5, 45.5)  # % MgO
WAVELENGTHS = np.linspace(350, 2500, 431)

# % MgO, and absorption bands as (centre nm, width nm, depth).
_MINERALS = {
    "magnesite": (47.8, ((2300, 28, 0.55), (2495, 35, 0.7), (2130, 25, 0.06), (1950, 30, 0.08))),
    "dolomite": (21.9, ((2320, 28, 0.55), (2515, 35, 0.7), (2145, 25, 0.06), (1975, 30, 0.08))),
    "calcite": (0.0, ((2338, 28, 0.55), (2535, 35, 0.7), (2160, 25, 0.06), (1995, 30, 0.08))),
    "talc": (31.7, ((1392, 9, 0.6), (2290, 10, 0.4), (2312, 10, 0.7), (2388, 12, 0.45))),
    "quartz": (0.0, ((2210, 45, 0.04),)),
}
MINERALS = tuple(_MINERALS)
_GANGUE_SHARES = (4.0, 1.0, 1.5, 1.0)
_WATER = ((1440, 45, 0.5), (1930, 50, 1.0))
_IRON_STAIN = ((380, 170, 1.6), (660, 60, 0.15), (920, 120, 0.35))

Bands = tuple[tuple[float, float, float], ...]


@dataclass(frozen=True)
class Rocks:
    minerals: Floats  # (rocks, MINERALS), as shares by mass
    assay: Floats  # % MgO, with the lab's error
    grain: Floats  # scales the path of the light
    moisture: Floats
    stain: Floats


def rocks(random: np.random.Generator, count: int, gangue: Floats | None = None) -> Rocks:
    """`gangue` is each rock's share of other minerals than magnesite; by default all grades."""
    share = random.uniform(0.01, 0.45, count) if gangue is None else gangue
    others = share[:, None] * random.dirichlet(_GANGUE_SHARES, count)
    minerals = np.column_stack([1 - share, others])
    oxide = minerals @ [content for content, _ in _MINERALS.values()]
    return Rocks(
        minerals,
        oxide + random.normal(0, 0.15, count),
        random.lognormal(0, 0.2, count),
        random.gamma(2, 0.04, count),
        random.gamma(2, 0.1, count),
    )


def scan(random: np.random.Generator, ore: Rocks, wavelengths: Floats = WAVELENGTHS) -> Floats:
    """(rocks, wavelengths) of reflectance from 0 to 1. Each call scans the rocks anew."""

    def absorption(bands: Bands) -> Floats:
        centres, widths, depths = np.array(bands).T
        return np.asarray(np.exp(-0.5 * ((wavelengths[:, None] - centres) / widths) ** 2) @ depths)

    count = len(ore.assay)
    absorbed = 0.2 + ore.minerals @ [absorption(bands) for _, bands in _MINERALS.values()]
    absorbed += np.outer(ore.moisture, absorption(_WATER))
    absorbed += np.outer(ore.stain, absorption(_IRON_STAIN))
    place = (wavelengths - 1425) / 1075
    lighting = random.normal(1, 0.05, (count, 1)) + random.normal(0, 0.02, (count, 1)) * place
    noise = 0.001 * (1 + 3 * place**8)  # detectors are weakest at the ends of their range
    reflectance = lighting * np.exp(-ore.grain[:, None] * absorbed)
    return np.asarray(reflectance + noise * random.normal(size=reflectance.shape))

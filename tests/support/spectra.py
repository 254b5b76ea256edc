"""Simulated ore spectra as tests need them."""

from functools import cache

import numpy as np
import pandas as pd

from app.tools.simulator import ore
from models.spectra.examples import Examples
from models.spectra.spectrum import Spectrum
from models.spectra.training import train

BANDS = np.linspace(1300, 2500, 121)


def graded(count, seed=1, bands=BANDS, gangue=None):
    random = np.random.default_rng(seed)
    rocks = ore.rocks(random, count, None if gangue is None else np.full(count, gangue))
    labels = np.digitize(rocks.assay, ore.GRADE_EDGES)
    return Examples(
        bands, ore.scan(random, rocks, bands), labels, np.arange(count), ore.GRADES, True
    )


@cache
def ore_model():
    return train(graded(200, seed=0), edges=np.array(ore.GRADE_EDGES)).model


def spectra_of(values, bands=BANDS, quantity=None):
    return [Spectrum(bands, row, quantity) for row in values]


def top_grade(count, seed):
    """Spectra that leave no doubt."""
    return graded(count, seed, gangue=0.01).values


def waste(count, seed):
    return graded(count, seed, gangue=0.5).values


def other_ore(values):
    """With a band that no training spectrum has."""
    return values * (1 - 0.3 * np.exp(-0.5 * ((BANDS - 1700) / 40) ** 2))


def frame_of(examples, **columns):
    bands = pd.DataFrame(examples.values.round(5), columns=[f"{w:g}" for w in examples.wavelengths])
    names = [examples.classes[label] for label in examples.labels]
    return pd.concat([pd.DataFrame({"grade": names, **columns}), bands], axis=1)


def sig_text(reflectance_at, silicon_gain=1.0, time=None):
    """An SVC file of three overlapping detectors."""
    lines = ["/*** Spectra Vista SIG Data ***/", "name= rock.sig", "scan time= 2, 2", "data= "]
    if time is not None:
        lines.insert(-1, f"time= {time}")
    for start, end, step in ((340, 1012, 1.5), (972, 1912, 3.8), (1898, 2516, 2.5)):
        wavelengths = np.arange(start, end, step)
        values = reflectance_at(wavelengths)
        if start == 340:
            values = values * (1 + (silicon_gain - 1) * (wavelengths - 340) / 650)
        lines += [
            f"{w:.1f}  5000.00  {5000 * v:.2f}  {100 * v:.3f}"
            for w, v in zip(wavelengths, values, strict=True)
        ]
    return "\r\n".join([*lines, ""])

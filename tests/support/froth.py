"""Short runs of rendered froth."""

import numpy as np

from app.tools.simulator.froth import Froth, FrothRenderer
from benchmarks.support.footage import column


def rendered(count=2, size=(320, 240), seed=0, **froth):
    renderer = FrothRenderer(*size, seed=seed)
    settings = Froth(**{"d32": 28, "velocity": (50, 100), "burst_rate": 0} | froth)
    return [renderer.render(settings) for _ in range(count)]


def mean(measurements, name):
    return float(np.nanmean(column(measurements, name)))

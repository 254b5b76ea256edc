"""Take the drift out of a regression, so that slow coincidences do not pass for causes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.signal import lfilter

from common.arrays import Floats

_MEMORY = 0.8


@dataclass(frozen=True)
class Whitener:
    """Subtracts from a series what its last two values and its moving average foretell."""

    numerator: Floats

    @classmethod
    def of(cls, series: Floats) -> Self:
        """The filter that leaves the least of this series."""
        lag, average = np.array([0.0, 1.0]), np.array([1.0, -_MEMORY])
        terms = np.zeros((3, 4))
        terms[0, :3] = np.convolve(lag, average)
        terms[1, 1:] = terms[0, :3]
        terms[2, 1] = 1 - _MEMORY
        start = series - series[0]
        past = np.column_stack([lfilter(term, average, start) for term in terms])
        past -= past.mean(axis=0)
        gram = past.T @ past
        ridge = (np.trace(gram) * 1e-3 / len(series) + 1e-300) * np.eye(3)
        shares = np.linalg.solve(gram + ridge, past.T @ start)
        return cls(np.pad(average, (0, 2)) - shares @ terms)

    def trust(self, drift: Floats) -> Floats:
        """Factors for whitened rows that keep a few wild ones from deciding a fit (Huber)."""
        surprises = np.abs(self(drift))
        usual = 2.5 * float(np.mean(surprises)) + 1e-300
        return np.asarray(np.sqrt(usual / np.maximum(surprises, usual)))

    def __call__(self, values: Floats) -> Floats:
        """Filter down axis 0, and centre."""
        start = values - values[0]
        white = self.numerator[0] * start
        for lag in range(1, len(self.numerator)):
            white[lag:] += self.numerator[lag] * start[:-lag]
        if white[0].size < 200:
            white = lfilter([1.0], [1.0, -_MEMORY], white, axis=0)
        else:  # lfilter strides down each column in turn, which is slow on wide arrays
            for row in range(1, len(white)):
                white[row] += _MEMORY * white[row - 1]
        return np.asarray(white - white.mean(axis=0))

"""How members are corrected, weighted and given an interval, as it stood at one time."""

from dataclasses import dataclass, field

import numpy as np

from common.arrays import Floats, Mask
from models.memo import remember
from models.weighting import corrected_entropy_weights, entropy_weights, least_squares_weights

PROBATION = 3  # scored assays before a member has a say


@dataclass(frozen=True)
class Standing:
    """The members' record. Position 0 is always the last assay."""

    weighting: str
    holds_last_assay: bool  # as a member; otherwise only when nothing else gives a number
    moments: Floats  # (member, member) mean products of recent errors
    entropy: Floats
    scored: Floats
    assays: float  # how many independent assays the moments are worth
    beliefs: Floats  # (compensation setting, member)
    start: Floats | None = None  # earlier weights, to search from
    _weights: dict[bytes, Floats] = field(default_factory=dict, init=False)

    def weights(self, available: Mask) -> Floats:
        """Solved among the available members alone, so the rest's weight goes where it serves."""
        key = available.tobytes()
        if key not in self._weights:
            remember(self._weights, key, self._solve(available), 32)
        return self._weights[key]

    def _solve(self, available: Mask) -> Floats:
        candidates = available.copy()
        candidates[0] = self.holds_last_assay or not available[1:].any()
        proven = candidates & (self.scored >= PROBATION)
        proven[0] = candidates[0]
        weights = np.zeros(len(available))
        if proven.sum() <= 1:
            chosen = proven if proven.any() else candidates
            return np.asarray(chosen / chosen.sum())
        moments, entropy = self.moments[proven][:, proven], self.entropy[proven]
        if self.weighting == "entropy":
            weights[proven] = entropy_weights(entropy)
        elif self.weighting == "least-squares":
            weights[proven] = least_squares_weights(moments)
        else:
            start = None if self.start is None else self.start[proven] + 1e-4
            weights[proven] = corrected_entropy_weights(entropy, moments, self.assays, start)
        return weights

    def rms(self, weights: Floats) -> float:
        return float(np.sqrt(abs(weights @ self.moments @ weights)))


@dataclass(frozen=True)
class Blend:
    known_at: float
    standing: Standing
    radius: float | None = None  # of the 90% interval
    usual_wait: float | None = None  # from the last known sample to the one predicted
    usual_interval: float | None = None  # between samples

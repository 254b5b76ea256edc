"""Finding columns that come from the target's own lab sample.

Such a column is stamped with the sampling time but known only with the assay. It gives itself
away by its rhythm: it moves, repeats and goes missing in the same rows as the target.
"""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from app.tables.interpolation import drop_interpolated
from common.arrays import Floats, Mask

Rhythm = NDArray[np.int8]

_LEAST_OCCASIONS = 4
_AGREEMENT = 0.6


class _Does(IntEnum):
    MOVE = 0
    REPEAT = 1
    GO_MISSING = 2
    INTERPOLATE = 3


_EVIDENCE = {
    _Does.REPEAT: "it repeats in the same rows as the target",
    _Does.GO_MISSING: "it is missing in the same rows as the target",
    _Does.INTERPOLATE: "it is interpolated in the same rows as the target",
}


def same_sample_columns(
    times: Floats, target: Floats, columns: Mapping[str, Floats]
) -> dict[str, str]:
    """The evidence against each suspect. All arrays are by row, in time order."""
    own = _rhythm(times, target, interpolation=True)
    interpolated = bool((own == _Does.INTERPOLATE).any())
    rhythms = {name: _rhythm(times, column, interpolated) for name, column in columns.items()}
    # When every column stands still, the historian did, and not the lab. One or two columns
    # prove no such thing, unless the row's time stands still too.
    rows = np.any([rhythm == _Does.MOVE for rhythm in (own, *rhythms.values())], axis=0)
    if len(rhythms) < 3:
        rows |= np.diff(times, prepend=-np.inf) > 0
    found = {name: _evidence(own[rows], rhythm[rows]) for name, rhythm in rhythms.items()}
    return {name: evidence for name, evidence in found.items() if evidence}


def _rhythm(times: Floats, values: Floats, interpolation: bool) -> Rhythm:
    rhythm = np.full(len(values), _Does.GO_MISSING, np.int8)
    known = ~np.isnan(values)
    rhythm[known] = np.where(np.diff(values[known], prepend=np.nan) == 0, _Does.REPEAT, _Does.MOVE)
    if interpolation:
        drawn = np.isnan(drop_interpolated(times, values))
        rhythm[drawn & (rhythm == _Does.MOVE)] = _Does.INTERPOLATE
    return rhythm


def _evidence(target: Rhythm, column: Rhythm) -> str:
    for what, evidence in _EVIDENCE.items():
        if _coincide(target == what, column == what):
            return evidence
    # A slower analysis of the same samples, or a coarser one, moves in only some of the rows.
    moves, chances = column == _Does.MOVE, target == _Does.MOVE
    if (
        moves.sum() >= 3 * _LEAST_OCCASIONS
        and chances.mean() <= 0.6
        and chances[moves].mean() > 0.95
    ):
        occasions = _occasions(moves & chances)
        return "it moves only when the target does" if occasions >= 3 * _LEAST_OCCASIONS else ""
    return ""


def _coincide(first: Mask, second: Mask) -> bool:
    """Far more often than by chance (Cohen's kappa), and on several separate occasions."""
    both = first & second
    if _occasions(both) < _LEAST_OCCASIONS:
        return False
    # One long outage must not outvote the rest, so its start counts, not its length.
    rows = ~(both & np.append(False, both[:-1]))
    first, second = first[rows], second[rows]
    by_chance = first.mean() * second.mean() + (1 - first.mean()) * (1 - second.mean())
    return bool(np.mean(first == second) - by_chance > _AGREEMENT * (1 - by_chance))


def _occasions(rows: Mask) -> int:
    return int(np.count_nonzero(rows & ~np.append(False, rows[:-1])))

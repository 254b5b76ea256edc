"""The separators' part of a demo's history."""

import contextlib
from collections.abc import Mapping

import numpy as np

from app.config.plant import Plant
from app.parts.separators.tags import comparisons
from common.arrays import Floats


def past_indices(plant: Plant, published: Mapping[str, Floats]) -> dict[str, Floats]:
    """Each index, from what the recovery sensors published."""
    columns = {}
    for name, config in plant.separators.items():
        for each in comparisons(name, config).values():
            recoveries = np.column_stack([published[each.valuable], published[each.gangue]])
            values = columns[each.tag.name] = np.full(len(recoveries), np.nan)
            for row, pair in enumerate(recoveries.tolist()):
                with contextlib.suppress(ValueError):
                    values[row] = each.index.of(*pair)
    return columns

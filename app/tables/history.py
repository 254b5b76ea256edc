"""A historian's export, wide or long -> process values by tag, and the assays among them."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.errors import InputError
from app.tables import names
from app.tables.assays import LabSheet, assays_of
from app.tables.options import TableOptions
from app.tables.reader import read_table
from app.tables.series import Arrangement, arrange
from app.tables.table import Table
from common.arrays import Floats


@dataclass(frozen=True)
class Series:
    times: Floats  # ascending; one may repeat
    values: Floats  # NaN where the historian wrote a state; empty cells are left out
    states: Counter[str]


@dataclass(frozen=True)
class History:
    inputs: dict[str, Series]
    assays: LabSheet
    unmatched: list[str]
    skipped_rows: dict[int, str]  # by row number, why its time could not be read
    rows: int


def read_history(
    content: bytes,
    name: str,
    inputs: Collection[str],
    assayed: Collection[str] = (),
    options: TableOptions | None = None,
) -> History:
    """`assayed` may map each tag to its unit. Interpolated and held assays are dropped."""
    units = dict.fromkeys([*inputs, *assayed], "")
    units |= assayed if isinstance(assayed, Mapping) else {}
    table = read_table(content, name, options, expect=units)
    arranged = arrange(table, units, assayed=assayed)
    if not arranged.tags:
        raise InputError(
            f"{name} holds none of the plant's tags; it has"
            f" {', '.join(map(repr, arranged.unmatched[:20])) or 'no values'}"
        )
    return history_of(table, arranged, assayed)


def history_of(table: Table, arranged: Arrangement, assayed: Collection[str]) -> History:
    times, bad = arranged.times, _marked_bad(table, arranged)
    inputs = {}
    for tag, rows in arranged.tags.items():
        if tag not in assayed:
            values, moments = rows.numbers.values, times.seconds[rows.positions]
            filled = ~np.isnan(values)
            filled[list(rows.numbers.states)] = True
            order = np.flatnonzero(filled & ~np.isnan(moments))
            order = order[np.argsort(moments[order], kind="stable")]
            values = np.where(bad[rows.positions], np.nan, values)
            inputs[tag] = Series(moments[order], values[order], rows.numbers.state_counts())
    lab = replace(arranged, tags={t: rows for t, rows in arranged.tags.items() if t in assayed})
    skipped = {
        int(table.rows[position]): times.problems.get(int(position), "the row has no time")
        for position in np.flatnonzero(np.isnan(times.seconds))
    }
    assays = assays_of(table, lab, historian=True)
    return History(inputs, assays, arranged.unmatched, skipped, len(table))


def _marked_bad(table: Table, arranged: Arrangement) -> NDArray[np.bool_]:
    """Rows of a long table whose quality column condemns the value."""
    name = table.find(*names.QUALITY) if arranged.is_long else None
    if name is None:
        return np.zeros(len(table), bool)
    codes, words = pd.factorize(table.texts(name))
    # 0 is bad in OPC DA, where good is 192, but good in OPC UA and in PI.
    zero_is_bad = "192" in words
    bad = [
        w.lower().startswith("bad") or (zero_is_bad and w.isdigit() and int(w) < 64) for w in words
    ]
    return np.array(bad)[codes]

"""Stored period means as CSV that can be imported again."""

import math
from collections.abc import Iterator, Sequence
from typing import TextIO

from app.core.tags import Tag
from app.core.times import iso
from app.storage import periods
from app.storage.database import Connection
from app.tables.export import write_csv

_PERIODS_AT_ONCE = 10_000


def write_history(
    connection: Connection,
    file: TextIO,
    tags: Sequence[Tag],
    period: float,
    span: tuple[float, float],
) -> int:
    """A row for each period, named by its end, and a column for each tag."""
    layouts, count = periods.layouts_holding(connection, tags), 0

    def rows() -> Iterator[tuple[object, ...]]:
        nonlocal count
        after, until = span
        longest = max((layout.period for layout in layouts), default=period)
        while after < until:
            first = periods.first_end_after(connection, layouts, after)
            if first is None:
                return
            stop = min(until, max(after, first - longest) + max(_PERIODS_AT_ONCE * period, longest))
            means = periods.read(connection, tags, period, (after, stop))
            count += len(means.ends)
            for end, numbers in zip(means.ends.tolist(), means.numbers.tolist(), strict=True):
                # An empty cell would read as "no change" when the file is imported.
                yield iso(end), *("NaN" if math.isnan(number) else number for number in numbers)
            after = stop

    write_csv(file, ("time", *(tag.name for tag in tags)), rows())
    return count

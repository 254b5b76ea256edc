import io
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.arrays import Floats
from models.arrays import from_arrays, to_arrays


@dataclass
class Result:
    value: float
    qualifier: Literal["<", ">"] | None
    counts: tuple[int, ...]
    flags: dict[str, bool]


@dataclass
class Batch:
    results: list[Result]
    best: Result | None


@dataclass(eq=False)
class Scan:
    values: Floats


class Instrument:
    pass


@dataclass
class Bench:
    instrument: Instrument
    scans: list[Scan | None]
    newest: Scan
    cache: dict = field(default_factory=dict, init=False)


def saved(record, given=()):
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **to_arrays("it", record, given))
    file.seek(0)
    return dict(np.load(file, allow_pickle=False))


RESULTS = st.builds(
    Result,
    st.floats(allow_nan=False),
    st.sampled_from([None, "<", ">"]),
    st.lists(st.integers(-9, 9), max_size=3).map(tuple),
    st.dictionaries(st.text("aé.", max_size=2), st.booleans(), max_size=3),
)


@given(st.builds(Batch, st.lists(RESULTS, max_size=4), st.none() | RESULTS))
def test_nested_records_come_back_equal(batch):
    assert from_arrays("it", Batch, saved(batch)) == batch


def test_a_long_list_needs_no_more_arrays_than_a_short_one():
    result = Result(1.0, "<", (1,), {"a": True})
    assert set(saved(Batch([result] * 2, None))) == set(saved(Batch([result] * 500, None)))


def test_shared_records_are_stored_once_and_given_ones_not_at_all():
    wide, tall, instrument = Scan(np.ones((1, 3))), Scan(np.zeros((2, 1))), Instrument()
    arrays = saved(Bench(Instrument(), [wide, None, tall, wide], tall), [instrument])
    assert sum(array.size for array in arrays.values() if array.dtype == float) == 5
    bench = from_arrays("it", Bench, arrays, [instrument])
    assert bench.instrument is instrument
    assert bench.scans == [bench.scans[3], None, bench.newest, bench.scans[0]]
    np.testing.assert_equal(
        [bench.scans[0].values, bench.newest.values], [wide.values, tall.values]
    )


def test_a_renamed_field_keeps_its_stored_name():
    @dataclass(eq=False)
    class Renamed:
        reflectance: Floats = field(metadata={"stored_as": "values"})

    arrays = saved(Scan(np.arange(3.0)))
    renamed = from_arrays("it", Renamed, arrays)
    assert renamed.reflectance.tolist() == [0, 1, 2]
    np.testing.assert_equal(saved(renamed), arrays)


@pytest.mark.parametrize(
    ("name", "array"),
    [("it.value", "nan"), ("it.value", [1.0, 2.0]), ("it.counts", 10**12), ("it.flags", 2)],
)
def test_damaged_arrays_are_refused(name, array):
    arrays = saved(Result(1.0, None, (4,), {"a": True})) | {name: np.array(array)}
    with pytest.raises((KeyError, TypeError, ValueError)):
        from_arrays("it", Result, arrays)

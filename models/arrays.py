"""Dataclasses as named plain arrays, and back, with nothing pickled.

An array's name is the path of fields that leads to it, and type hints say how to read it. Where
the names are a stored format, a field that is renamed declares the name that it keeps:

    weights: Floats = field(metadata={"stored_as": "votes"})

The items of a list are stored together, one array for each of their fields, so that thousands of
records cost a few arrays. Each item of a tuple has a path of its own. Fields that `__init__` does
not take are not stored. A record that compares by identity (`eq=False`) is stored once, and is
shared again when it is read.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from itertools import accumulate, chain, islice
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Arrays = Mapping[str, NDArray[Any]]


def to_arrays(name: str, record: object, given: Iterable[object] = ()) -> dict[str, NDArray[Any]]:
    """Fields of the same type as something in `given` are left out, for the reader to supply."""
    writer = _Writer(given)
    writer.write(name, type(record), [record])
    return writer.arrays


def from_arrays(name: str, kind: type[T], arrays: Arrays, given: Iterable[object] = ()) -> T:
    """Damaged arrays raise KeyError, IndexError, TypeError or ValueError."""
    record: T = _Reader(arrays, given).read(name, kind, 1)[0]
    return record


class _Writer:
    """Writes all the values at one path at once. A lone value is stored without an added axis."""

    def __init__(self, given: Iterable[object]) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._given = {type(item) for item in given}
        self._numbers: dict[type, dict[object, int]] = defaultdict(dict)  # of shared records

    def write(self, path: str, kind: Any, values: list[Any]) -> None:
        if not values or kind in self._given:
            return
        origin, inner = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType) and NoneType in inner:
            self.write(f"{path}.present", bool, [value is not None for value in values])
            self.write(path, inner[0], [value for value in values if value is not None])
        elif origin is UnionType:
            self.write(path, type(values[0]), values)
        elif origin is tuple:
            self.write(path, int, [len(value) for value in values])
            for i in range(max(map(len, values))):
                self.write(f"{path}.{i}", inner[0], [v[i] for v in values if i < len(v)])
        elif origin in (list, dict):
            self.write(path, int, [len(value) for value in values])
            self.write(f"{path}.items", inner[0], list(chain(*values)))
            if origin is dict:
                self.write(f"{path}.values", inner[1], [x for v in values for x in v.values()])
        elif is_dataclass(kind):
            self._write_records(path, kind, values)
        elif len(values) == 1:
            self.arrays[path] = np.array(values[0])
        elif _scalar(kind):
            self.arrays[path] = np.array(values)
        else:
            self.arrays[path] = np.concatenate([value.ravel() for value in values])
            self.arrays[f"{path}.shapes"] = np.array([value.shape for value in values])

    def _write_records(self, path: str, kind: Any, records: list[Any]) -> None:
        if _is_shared(kind):
            numbers = self._numbers[kind]
            new = [record for record in dict.fromkeys(records) if record not in numbers]
            numbers |= {record: number for number, record in enumerate(new, len(numbers))}
            self.write(path, int, [numbers[record] for record in records])
            records = new
        for name, (key, hint) in _stored_fields(kind).items():
            self.write(f"{path}.{key}", hint, [getattr(record, name) for record in records])


class _Reader:
    """Reads the paths in the order in which they were written, as shared records require."""

    def __init__(self, arrays: Arrays, given: Iterable[object]) -> None:
        self._arrays = arrays
        self._given = {type(item): item for item in given}
        self._shared: dict[type, list[Any]] = defaultdict(list)

    def read(self, path: str, kind: Any, count: int) -> list[Any]:
        if not count or kind in self._given:
            return [self._given.get(kind)] * count
        origin, inner = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType) and NoneType in inner:
            present = self.read(f"{path}.present", bool, count)
            values = iter(self.read(path, inner[0], sum(present)))
            return [next(values) if is_present else None for is_present in present]
        if origin is UnionType:
            return self.read(path, max(inner, key=lambda k: self._fields_found(path, k)), count)
        if origin is tuple:
            lengths = self.read(path, int, count)
            places = [
                iter(self.read(f"{path}.{i}", inner[0], sum(i < length for length in lengths)))
                for i in range(max(lengths))
            ]
            return [tuple(map(next, places[:length])) for length in lengths]
        if origin in (list, dict):
            lengths = self.read(path, int, count)
            items = iter(self.read(f"{path}.items", inner[0], sum(lengths)))
            if origin is dict:
                items = zip(items, self.read(f"{path}.values", inner[1], sum(lengths)), strict=True)
            return [origin(islice(items, length)) for length in lengths]
        if is_dataclass(kind):
            return self._read_records(path, kind, count)
        return self._read_plain(path, _scalar(kind), count)

    def _fields_found(self, path: str, kind: type) -> int:
        return sum(f"{path}.{key}" in self._arrays for key, _ in _stored_fields(kind).values())

    def _read_records(self, path: str, kind: Any, count: int) -> list[Any]:
        known = self._shared[kind] if _is_shared(kind) else []
        numbers = self.read(path, int, count) if _is_shared(kind) else range(count)
        new = max(max(numbers) + 1 - len(known), 0)
        stored = _stored_fields(kind)
        columns = [self.read(f"{path}.{key}", hint, new) for key, hint in stored.values()]
        known += [kind(**dict(zip(stored, row, strict=True))) for row in zip(*columns, strict=True)]
        return [known[number] for number in numbers]

    def _read_plain(self, path: str, scalar: type | None, count: int) -> list[Any]:
        array = self._arrays[path]
        if array.dtype.kind not in ("U" if scalar is str else "biuf"):
            raise TypeError(f"{path} holds the wrong kind of value")
        if scalar:
            return [scalar(value) for value in array.reshape(count).tolist()]
        if count == 1:
            return [np.array(array)]
        shapes = self._arrays[f"{path}.shapes"].reshape(count, -1).tolist()
        parts = np.split(array, list(accumulate(map(math.prod, shapes[:-1]))))
        return [part.reshape(shape).copy() for part, shape in zip(parts, shapes, strict=True)]


def _stored_fields(kind: Any) -> dict[str, tuple[str, Any]]:
    """Each field's stored name and type."""
    hints = get_type_hints(kind)
    return {
        f.name: (f.metadata.get("stored_as", f.name), hints[f.name]) for f in fields(kind) if f.init
    }


def _is_shared(kind: Any) -> bool:
    return bool(kind.__eq__ is object.__eq__)


def _scalar(kind: Any) -> type | None:
    """The Python type of a single value, or None for an array."""
    if get_origin(kind) is Literal:
        return type(get_args(kind)[0])
    return kind if kind in (str, int, float, bool) else None

"""A sensor's state as plain arrays: a JSON outline, and the numbers that it points into."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.blend import Blend, Standing
from models.grid import Grid
from models.input_history import InputHistory
from models.intake import Intake, LimitShift
from models.layout import Layout, Moment
from models.learner import Learner
from models.learning.derived import Deriver, Parts
from models.ledger import Ledger, Sample
from models.model import Model
from models.rows import LabSeries, TrainingSet
from models.scorebook import Scorebook
from models.spec import SensorSpec

# Raise it whenever a stored field, or the meaning of one, changes.
VERSION = 1

# Only these can be built from a checkpoint. Fields that `__init__` does not take are derived.
_RECORDS = {
    record.__name__: record
    for record in (
        *(Blend, Deriver, Grid, InputHistory, Intake, LabSeries, Learner, Ledger, LimitShift),
        *(Model, Moment, Parts, Sample, Scorebook, Standing, TrainingSet),
    )
}


class CheckpointError(ValueError):
    """The checkpoint does not fit this release or this sensor. Replay the events instead."""


def _fingerprint(spec: SensorSpec) -> str:
    """The settings that shaped the state."""
    shaping = (
        *(spec.tag, float(spec.period), spec.columns, sorted(spec.angles), spec.lab_inputs),
        *(spec.running, float(spec.sample_window), float(spec.dead_time), spec.preset),
        spec.derived and spec.derived.sources,
    )
    return repr(shaping)


def pack(layout: Layout, root: list[Any]) -> dict[str, NDArray[Any]]:
    pools: dict[str, list[NDArray[Any]]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    records: list[Any] = []
    numbers: dict[int, int] = {}  # records are shared, so each is stored once

    def outline(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            kind = item.dtype.name
            pools[kind].append(item.ravel())
            sizes[kind] += item.size
            return {"array": [kind, sizes[kind] - item.size, sizes[kind], item.shape]}
        if isinstance(item, list):
            return [outline(part) for part in item]
        if isinstance(item, dict):
            return {"map": {key: outline(part) for key, part in item.items()}}
        if item is layout:
            return {"layout": None}
        if dataclasses.is_dataclass(item):
            if id(item) not in numbers:
                stored = [getattr(item, f.name) for f in dataclasses.fields(item) if f.init]
                records.append([type(item).__name__, outline(stored)])
                numbers[id(item)] = len(records) - 1
            return {"record": numbers[id(item)]}
        return item.item() if isinstance(item, np.generic) else item

    document = {"root": outline(root), "records": records, "spec": _fingerprint(layout.spec)}
    return {
        "version": np.array(VERSION),
        "outline": np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), np.uint8),
        **{kind: np.concatenate(arrays) for kind, arrays in pools.items()},
    }


def unpack(layout: Layout, state: Mapping[str, NDArray[Any]]) -> list[Any]:
    pools = dict(state)  # an .npz file would be read again at each look-up
    records: list[Any] = []

    def build(item: Any) -> Any:
        match item:
            case list():
                return [build(part) for part in item]
            case {"array": [kind, start, stop, shape]}:
                return pools[kind][start:stop].reshape(shape).copy()
            case {"map": parts}:
                return {key: build(part) for key, part in parts.items()}
            case {"record": number}:
                return records[number]
            case {"layout": _}:
                return layout
        return item

    if "version" not in pools or pools["version"].tolist() != VERSION:
        raise CheckpointError("the checkpoint is from another release")
    try:
        document = json.loads(pools["outline"].tobytes())
        fits = document["spec"] == _fingerprint(layout.spec)
        for name, stored in document["records"]:
            records.append(_RECORDS[name](*build(stored)))
        root: list[Any] = build(document["root"])
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise CheckpointError(f"the checkpoint is damaged: {error!r}") from error
    if not fits:
        raise CheckpointError("the checkpoint is of a sensor with other settings")
    return root

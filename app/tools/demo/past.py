"""The history that a demo starts with: inputs, assays, and what its sensors made of them."""

import contextlib
import time
from collections.abc import Mapping

import numpy as np

from app.config.plant import Plant
from app.core.periods import Means, last_end
from app.parts.cameras.pictures import PictureStore
from app.parts.separators.comparisons import comparisons
from app.runtime.catalogue import Catalogue
from app.runtime.sensors.publishing import estimate_readings
from app.storage.database import Database
from app.tables.assays import SheetCell
from app.tools.backtest.playback import Playback
from app.tools.demo.simulation import Simulation
from app.tools.history import import_history, train
from common.arrays import Floats
from models.events import Assay
from models.spec import SensorSpec

# Preparing takes a while, so the history runs this far ahead, and is cut off when it is stored.
_AHEAD_S = 60
_PICTURED_SAMPLES = 10
_PERIODS_AN_ESTIMATE = 3  # enough for a trend, and the demo starts sooner


def sample_id(seconds: float, simulation: Simulation) -> str:
    return f"SIM-{round(seconds / simulation.assay_every) + simulation.past_assays:05}"


def store_past(
    database: Database, catalogue: Catalogue, simulation: Simulation, origin: float
) -> None:
    plant = catalogue.plant
    period, every = simulation.period, simulation.assay_every
    start, end = origin - simulation.past_assays * every, time.time() + _AHEAD_S
    ends = np.arange(last_end(start, period), end, period)
    middles = ends - period / 2 - origin
    columns = {**simulation.readings(middles), **simulation.past_features(middles)}
    cuts = np.arange(start + every, end, every)
    results = simulation.assays(cuts - origin)
    cells = [
        SheetCell(
            row,
            tag,
            cut,
            float(values[row]),
            sample_id=sample_id(cut - origin, simulation),
            received_at=cut + simulation.lab_delay,
        )
        for row, cut in enumerate(cuts.tolist())
        for tag, values in results.items()
    ]
    for spec in catalogue.specs.values():
        columns |= _published(spec, _means(ends, [columns[c] for c in spec.columns]), cells)
    columns |= _indices(plant, columns)
    pictures = PictureStore(plant.plant.data_dir / "pictures")
    for cut in cuts[cuts < time.time()][-_PICTURED_SAMPLES:].tolist():
        for camera, jpeg in simulation.past_pictures(cut - origin).items():
            pictures.add(camera, cut, jpeg)
    now = time.time()
    received = [cell for cell in cells if (cell.received_at or 0) <= now]
    means = _means(ends, list(columns.values()))
    import_history(
        database, catalogue, list(columns), means, received, name="simulated history", who="demo"
    )
    for plan in catalogue.plans.values():
        train(database, plan)


def _means(ends: Floats, columns: list[Floats]) -> Means:
    return Means.good(ends, np.array(columns, np.float64).reshape(-1, len(ends)).T)


def _published(spec: SensorSpec, means: Means, cells: list[SheetCell]) -> dict[str, Floats]:
    """The sensor's tags, as a service that had run all along would have written them."""
    assays = [
        Assay(cell.received_at or 0, number, cell.tag, cell.sampled_at or 0, cell.value or 0)
        for number, cell in enumerate(cells, 1)
        if cell.tag in spec.assay_tags
    ]
    playback, rows = Playback(spec, means, assays), []
    for end in means.ends[::_PERIODS_AN_ESTIMATE].tolist():
        playback.catch_up(end, end)
        readings = estimate_readings(spec, playback.sensor.estimate(end), end)
        rows.append([each.value if each.quality else None for each in readings.values()])
    held = np.repeat(np.array(rows, np.float64), _PERIODS_AN_ESTIMATE, axis=0)[: len(means.ends)]
    return dict(zip(readings, held.T, strict=True))


def _indices(plant: Plant, published: Mapping[str, Floats]) -> dict[str, Floats]:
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

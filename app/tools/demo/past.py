"""The history that a demo starts with: inputs, assays, and what its sensors made of them."""

import time

import numpy as np

from app.config.plant import Plant
from app.core.periods import Means, last_end
from app.core.tags import TagTable
from app.parts.cameras.pictures import PictureStore
from app.runtime.catalogue import Catalogue
from app.runtime.publisher import Publisher
from app.storage.database import Database
from app.tables.assays import SheetCell
from app.tools.backtest.driver import Driver
from app.tools.demo.past_indices import past_indices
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


def store_past(database: Database, plant: Plant, simulation: Simulation, origin: float) -> None:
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
    catalogue = Catalogue(plant)
    for spec in catalogue.specs.values():
        columns |= _published(
            spec, catalogue, _means(ends, [columns[c] for c in spec.columns]), cells
        )
    columns |= past_indices(plant, columns)
    pictures = PictureStore(plant.plant.data_dir / "pictures")
    for cut in cuts[cuts < time.time()][-_PICTURED_SAMPLES:].tolist():
        for camera, jpeg in simulation.past_pictures(cut - origin).items():
            pictures.add(camera, cut, jpeg)
    now = time.time()
    received = [cell for cell in cells if (cell.received_at or 0) <= now]
    means = _means(ends, list(columns.values()))
    import_history(
        database, plant, list(columns), means, received, name="simulated history", who="demo"
    )
    for sensor in plant.sensors:
        train(database, plant, sensor)


def _means(ends: Floats, columns: list[Floats]) -> Means:
    return Means.good(ends, np.array(columns, np.float64).reshape(-1, len(ends)).T)


def _published(
    spec: SensorSpec, catalogue: Catalogue, means: Means, cells: list[SheetCell]
) -> dict[str, Floats]:
    """The sensor's tags, as a service that had run all along would have written them."""
    assays = [
        Assay(cell.received_at or 0, number, cell.tag, cell.sampled_at or 0, cell.value or 0)
        for number, cell in enumerate(cells, 1)
        if cell.tag in spec.assay_tags
    ]
    driver, tags = Driver(spec, means, assays), TagTable()
    tags.define(*(tag for tag in catalogue.tags.values() if tag.group == spec.tag))
    publisher = Publisher(spec, 0.0, tags, time.time)
    rows = []
    for end in means.ends[::_PERIODS_AN_ESTIMATE].tolist():
        driver.catch_up(end, end)
        publisher.show(driver.sensor.estimate(end))
        rows.append([tags.read(tag.name).value for tag in tags])
    held = np.repeat(np.array(rows, np.float64), _PERIODS_AN_ESTIMATE, axis=0)[: len(means.ends)]
    return dict(zip((tag.name for tag in tags), held.T, strict=True))

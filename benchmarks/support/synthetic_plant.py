"""A plant of one camera and one sensor with made-up features, for benchmarks of the service."""

import numpy as np
from scipy.signal import lfilter

from app.core.periods import Means
from app.parts import catalogue_of
from app.parts.cameras.tags import camera_tags
from app.tables.assays import SheetCell
from app.tools.history import import_history

SECTIONS = """
[cameras.cell]
source = "absent.mp4"
[inputs.feed_rate]
[sensors.grade]
cameras = ["cell"]
inputs = ["feed_rate"]
range = [0, 40]
"""
ASSAY_EVERY = 120  # minutes, and as late


def measured_tags(plant):
    tags = camera_tags("cell", plant.cameras["cell"])
    return [tag.name for tag in tags if tag.role == "feature"] + ["feed_rate"]


def minutes(count, width, seed=0):
    """Features that follow four slow causes, and the grade that those give, by the minute."""
    rng = np.random.default_rng(seed)
    causes = lfilter([0.1], [1, -0.995], rng.normal(size=(count, 4)), axis=0)
    features = 50 + causes @ rng.normal(size=(4, width))
    features += rng.normal(scale=0.3, size=features.shape)
    return features, 20 + causes @ [1.0, -0.7, 0.5, 0.2] + rng.normal(scale=0.2, size=count)


def store_past(database, plant, tags, features, grade, end, now):
    """Import the minutes up to `end`, with their assays."""
    ends = end - 60.0 * np.arange(len(grade))[::-1]
    rows = range(ASSAY_EVERY - 1, len(grade), ASSAY_EVERY)
    cells = [SheetCell(row, "grade", float(ends[row]), float(grade[row])) for row in rows]
    import_history(
        database,
        catalogue_of(plant),
        tags,
        Means.good(ends, features),
        cells,
        name="made up",
        now=now,
    )

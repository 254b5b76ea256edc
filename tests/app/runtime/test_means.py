"""Period means are the same whether readings come on time, late, or in a file."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from app.cli.data import export, import_table
from app.core.tags import Reading, Tag
from app.core.times import iso
from app.parts import load_catalogue
from app.runtime.recorder import Recorder
from app.storage import periods
from app.storage.database import open_database
from common.quality import Quality
from tests.support.rig import START, Rig, in_loop

PLANT = """
[plant]
period = "1m"
[inputs.air]
range = [0, 100]
stale_after = "100s"
[inputs.level]
[sensors.grade]
model = "last-assay"
"""
MINUTES = 20
END = START + 60 * MINUTES


def plant_file(folder):
    folder.mkdir()
    (folder / "plant.toml").write_text(PLANT)
    return folder / "plant.toml"


def stored(config, tag="air"):
    """The mean and the quality of each period that has one, by its minute."""
    catalogue = load_catalogue(config)
    with closing(open_database(catalogue.plant)) as database, database.reading() as connection:
        means = periods.read(connection, [catalogue.tags[tag]], 60, (START, END))
    known = means.rows(~np.isnan(means.numbers[:, 0]))
    return np.column_stack([(known.ends - START) / 60, known.numbers, known.qualities])


async def posted(folder, readings, *, late):
    config = plant_file(folder)
    async with Rig(folder, PLANT, END + 1 if late else START) as rig:
        for call in [readings] if late else [[reading] for reading in readings]:
            await rig.advance(max(call[0].time - rig.now, 0))
            await rig.service.inputs.post([("air", reading) for reading in call])
        await rig.advance(60)
    return stored(config)


def imported(folder, readings):
    config = plant_file(folder)
    rows = [f"air,{iso(r.time)},{r.value},{r.quality.word}" for r in readings]
    (folder / "air.csv").write_text("\n".join(["tag,time,value,quality", *rows]))
    import_table(folder / "air.csv", config)
    return stored(config)


@pytest.mark.parametrize("seed", range(6))
@in_loop
async def test_the_same_readings_give_the_same_means_however_they_come(tmp_path, seed):
    """With bursts, gaps, times on the grid, doubtful values and values outside the range."""
    random = np.random.default_rng(seed)
    steps = random.choice([1, 5, 10, 30, 80, 115], 200, p=[0.3, 0.3, 0.15, 0.15, 0.05, 0.05])
    times = [*(t for t in START + np.cumsum(steps) if t < END), END]
    qualities = random.choice(3, len(times), p=[0.1, 0.25, 0.65])
    readings = [
        Reading(float(random.integers(0, 110)), float(time), Quality(int(quality)))
        for time, quality in zip(times, qualities, strict=True)
    ]
    on_time = await posted(tmp_path / "on time", readings, late=False)
    assert set(on_time[:, 2]) == {Quality.GOOD, Quality.UNCERTAIN}
    np.testing.assert_allclose(imported(tmp_path / "imported", readings), on_time, rtol=1e-9)
    np.testing.assert_allclose(await posted(tmp_path / "late", readings, late=True), on_time)


@pytest.mark.parametrize(
    ("kind", "mean", "quality"), [("camera", 10, Quality.GOOD), ("sensor", 11, Quality.UNCERTAIN)]
)
def test_one_uncertain_second_shows_only_in_what_a_sensor_published(kind, mean, quality):
    now = START
    recorder = Recorder([Tag("x", kind, "")], 60, lambda: now)
    recorder.follow({"x": Reading(10.0, now)})
    now += 59
    recorder.follow({"x": Reading(70.0, now, Quality.UNCERTAIN)})
    ((_, means),) = recorder.close(np.array([START + 60]), START + 60)
    assert (means.numbers[0, 0], means.qualities[0, 0]) == (pytest.approx(mean), quality)


@in_loop
async def test_an_uncertain_mean_is_still_so_after_export_and_import(tmp_path):
    qualities = [Quality.GOOD, Quality.UNCERTAIN, Quality.GOOD, Quality.BAD]
    readings = [Reading(10.0 + n, START + 60 * n, q) for n, q in enumerate(qualities)]
    expected = [[1, 10, 2], [2, 11, 1], [3, 12, 2]]
    assert (await posted(tmp_path / "old", readings, late=False)).tolist() == expected
    old, new, out = (
        tmp_path / "old" / "plant.toml",
        plant_file(tmp_path / "new"),
        tmp_path / "m.csv",
    )
    export(out, old)
    import_table(out, new)
    assert stored(new).tolist() == expected
    export(out, old, tag=["air"], start=iso(START + 180))
    assert list(pd.read_csv(out)) == ["time", "air"]


def test_import_says_what_the_model_made_of_the_assays(tmp_path, capsys):
    values = [23 + 0.1 * (step * 7 % 5) for step in range(20)] + [32.1, 23.1]
    rows = [f"{iso(START + 3600 * step)},{value}," for step, value in enumerate(values)]
    twins = [f"{iso(START + 3600 * 22)},23.2,{sample}" for sample in ("S-1", "S-2", "")]
    (tmp_path / "lab.csv").write_text("\n".join(["time,grade,sample_id", *rows, *twins]))
    import_table(tmp_path / "lab.csv", plant_file(tmp_path / "plant"))
    said = capsys.readouterr().out
    assert "Row 22: grade: rejected: Far from" in said
    assert "The new assays: 23 used, 1 rejected" in said

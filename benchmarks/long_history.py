"""Years of history in SQLite: `python -m benchmarks.long_history [YEARS]`.

Start-up is timed beside that of an empty plant, and the other operations after it.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from app.config.loading import load_plant
from app.core.times import iso
from app.parts import catalogue_of
from app.storage.database import open_database
from app.tools.history import train
from benchmarks.support.synthetic_plant import SECTIONS, measured_tags, minutes, store_past
from tests.support import gradecast, wait_for
from tests.support.service import RunningService

YEAR = 525_600  # minutes


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def fill(plant, years):
    """Every tag that the service records gets a mean each minute, as it would have live."""
    recorded = [tag.name for tag in catalogue_of(plant).tags.values() if tag.is_recorded]
    tags = measured_tags(plant)
    tags += [name for name in recorded if name not in tags]
    plan = catalogue_of(plant).plans["grade"]
    with closing(open_database(plant)) as database:
        for year in range(years):
            end = (time.time() // 60 - (years - year - 1) * YEAR) * 60
            store_past(database, plant, tags, *minutes(YEAR, len(tags)), end, time.time())
        print(f"training on the latest assays: {timed(lambda: train(database, plan)):.1f} s")


def start_up(service):
    def until_loaded():
        service.start()
        wait_for(lambda: not service.get("/sensors/grade")["rebuilding"], 1200)

    return timed(until_loaded)


def main():
    years = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    with tempfile.TemporaryDirectory() as folder:
        service = RunningService(folder, SECTIONS, plant='period = "1m"')
        empty = start_up(service)
        service.stop()
        fill(load_plant(service.config), years)
        size = sum(path.stat().st_size for path in Path(folder).glob("data/gradecast.db*"))
        print(f"{size / years / 1e6:.0f} MB a year for a camera, an input and a sensor")
        try:
            full = start_up(service)
            print(f"start-up: {full:.1f} s, against {empty:.1f} s when empty ({full / empty:.2f}x)")
            print(f"the grade: {service.tag('grade')}")
            for span in (1, years):
                since = {"from": iso(time.time() - span * YEAR * 60)}
                waits = [
                    timed(lambda s=since: service.get("/tags/grade/history", **s)) for _ in range(5)
                ]
                print(f"trend of {span} years: {1000 * np.median(waits):.0f} ms")
            print(f"new assay: {1000 * timed(lambda: service.post_assay('grade', 20)):.0f} ms")
            for back in (3, 100):
                path = f"/assays/{service.get('/assays', limit=1, offset=back)['items'][0]['id']}"
                wait = timed(lambda path=path: service.api.delete(path).raise_for_status())
                print(f"voiding the assay {back} back: {wait:.1f} s")
            saving = ("backup", Path(folder) / "backup.zip", "--config", service.config)
            print(f"backup: {timed(lambda: gradecast(*saving).check_returncode()):.0f} s")
        finally:
            service.stop()


if __name__ == "__main__":
    main()

"""How quickly the running service answers for trends of up to a year, and whether peaks survive.

python -m benchmarks.trend
"""

import sqlite3
import tempfile
import time
from contextlib import closing

import numpy as np

from app.config.loading import load_plant
from app.core.periods import Means, last_end
from app.core.times import iso
from app.parts import catalogue_of
from app.storage.database import database_url, open_database
from app.tools.history import import_history
from tests.support.service import RunningService

DAY = 86400
SPANS = {"8 h": DAY / 3, "7 d": 7 * DAY, "30 d": 30 * DAY, "1 y": 365 * DAY}
TAG = "rougher1.bubble_size"
SPIKES = 40
REPEATS = 15
PLANT = '[cameras.rougher1]\nsource = "absent.mp4"\n'


def store_a_year(plant, now):
    """Every feature of a camera by the minute, with one-minute spikes and a week's shutdown."""
    random = np.random.default_rng(0)
    tags = [tag.name for tag in catalogue_of(plant).tags.values() if tag.kind == "camera"]
    ends = last_end(now, 60) - 60.0 * np.arange(365 * DAY // 60)[::-1]
    numbers = 40 + random.normal(0, 1, (len(ends), len(tags)))
    values = numbers[:, tags.index(TAG)]
    stretch = len(ends) // SPIKES
    places = np.arange(SPIKES) * stretch + random.integers(stretch // 2, size=SPIKES)
    values[places] += random.choice([-1, 1], SPIKES) * random.uniform(10, 30, SPIKES)
    numbers[200_000 : 200_000 + 7 * 1440] = np.nan
    with closing(open_database(plant)) as database:
        import_history(
            database, catalogue_of(plant), tags, Means.good(ends, numbers), [], name="a year"
        )
    return ends, values, places[~np.isnan(values[places])]


def read_every_period(plant, start):
    """The baseline: only fetching the span's rows, with nothing unpacked, thinned or sent."""
    with closing(sqlite3.connect(database_url(plant).database)) as connection:
        query = "SELECT ends_at, numbers FROM periods WHERE ends_at > ?"
        return connection.execute(query, [start]).fetchall()


def timed(call, repeats):
    durations = []
    for _ in range(repeats):
        began = time.perf_counter()
        answer = call()
        durations.append(1000 * (time.perf_counter() - began))
    return answer, durations


def main():
    with tempfile.TemporaryDirectory() as folder:
        service = RunningService(folder, PLANT, plant='period = "1m"')
        plant, now = load_plant(service.config), time.time()
        ends, values, spikes = store_a_year(plant, now)
        with service:
            print("span  points  median ms  most ms  peaks kept")
            for name, span in SPANS.items():
                query = {"from": iso(now - span), "to": iso(now)}
                trend, durations = timed(
                    lambda query=query: service.get(f"/tags/{TAG}/history", **query), REPEATS
                )
                within = values[ends > now - span]
                peaks = {*values[spikes[ends[spikes] > now - span]]}
                peaks |= {np.nanmin(within), np.nanmax(within)}
                kept = peaks & {point["value"] for point in trend["items"]}
                print(
                    f"{name:>4}  {len(trend['items']):6}  {np.median(durations):9.0f}"
                    f"  {max(durations):7.0f}  {len(kept)} of {len(peaks)}"
                )
            _, plain = timed(lambda: read_every_period(plant, now - SPANS["1 y"]), 3)
            ratio = np.median(plain) / np.median(durations)
            print(f"Only reading the year's periods: {np.median(plain):.0f} ms, {ratio:.1f} times")
            service.stop()


if __name__ == "__main__":
    main()

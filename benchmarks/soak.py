"""A simulated month on a fast clock: `python -m benchmarks.soak [DAYS]`.

It starts on imported history, since a new plant's memory grows until its models' windows are full.
The service's grid, sensor, refits, amendments, database and upkeep are real. Camera features
are written straight to the tag table, so this says nothing of the camera workers or the servers.
"""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from app.core.tags import Reading
from app.storage.database import open_database
from app.tools.history import train
from benchmarks.support.probes import footprint
from benchmarks.support.synthetic_plant import (
    ASSAY_EVERY,
    SECTIONS,
    measured_tags,
    minutes,
    store_past,
)
from tests.support.rig import START, Rig

DAY = 1440  # minutes
PAST = 200 * DAY


async def soak(folder, days):
    rig = Rig(folder, SECTIONS)
    *camera, _ = tags = measured_tags(rig.plant)
    features, grade = minutes(PAST + days * DAY, len(tags))
    with closing(open_database(rig.plant)) as database:
        store_past(database, rig.plant, tags, features[:PAST], grade[:PAST], START, rig.now)
        train(database, rig.catalogue.plans["grade"], now=rig.now)
    features, grade = features[PAST:].copy(), grade[PAST:].copy()
    async with rig:
        print("day memory MB processes threads open files  CPU s  quality")
        for minute, (*seen, feed_rate) in enumerate(map(list, features), start=1):
            rig.service.tags.write(
                {t: Reading(v, rig.now) for t, v in zip(camera, seen, strict=True)}
            )
            await rig.post(feed_rate=float(feed_rate))
            await rig.advance(60)
            if minute % ASSAY_EVERY == 0 and minute > ASSAY_EVERY:
                sampled = minute - ASSAY_EVERY
                assay = await rig.assay(float(grade[sampled - 1]), START + 60 * sampled)
                await rig.tidy()
                if minute % DAY == 0:
                    await rig.service.lab.amend(assay.id, {"value": assay.value + 0.01}, "soak")
                    quality = rig.read("grade").quality.word
                    line = f"{minute // DAY:3} {footprint()} {time.process_time():6.0f}  {quality}"
                    print(line, flush=True)


def main():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(soak(Path(folder), int(sys.argv[1]) if len(sys.argv) > 1 else 30))


if __name__ == "__main__":
    main()

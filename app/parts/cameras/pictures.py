"""Pictures of the froth, taken regularly and stored within a size limit."""

import asyncio
import contextlib
import logging
import threading
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from app.parts.cameras.hub import Cameras
from app.runtime.catalogue import Catalogue
from app.storage import assays
from app.storage.database import Connection, Database
from common.arrays import Floats, Indices, Mask

# The rest of the room stays for recent pictures, whose assays have yet to come.
SHARE_FOR_ASSAYS = 0.6


def redundancy(times: Indices, now: float) -> Floats:
    """For one camera's sorted times in seconds: a picture's age over the stretch it stands for.

    A picture stands for the longest aligned stretch of 2**n seconds in which it is the first.
    Removing the most redundant leaves a spacing in proportion to age, however often it is done.
    """
    stretch = 2.0 ** np.floor(np.log2(times ^ np.append(0, times[:-1]) | 1))
    return np.asarray((np.abs(now - times) + 1) / stretch)


def nearest_to(times: Indices, wanted: Floats, within: float) -> Mask:
    """Marks the picture nearest to each time wanted, if it is near enough."""
    marked = np.zeros(len(times), bool)
    if len(times):
        nearest = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
        marked[nearest[np.abs(times[nearest] - wanted) <= within]] = True
    return marked


def to_remove(
    times: Indices, sizes: Indices, redundancies: Floats, of_assay: Mask, room: int
) -> Mask:
    """Marks pictures, of all cameras together, so that the others fit into `room` bytes."""
    newest_first = np.flatnonzero(of_assay)[np.argsort(-times[of_assay], kind="stable")]
    protected = newest_first[np.cumsum(sizes[newest_first]) <= SHARE_FOR_ASSAYS * room]
    rank = redundancies.copy()
    rank[protected] = -1
    order = np.argsort(rank, kind="stable")
    removed = np.zeros(len(times), bool)
    removed[order[np.cumsum(sizes[order]) > room]] = True
    return removed


_BLOCK = 4096  # a file takes whole blocks of the disk


class _Index:
    """One camera's pictures, in time order."""

    def __init__(self) -> None:
        self.times, self.sizes = array("q"), array("q")


class PictureStore:
    """Pictures on disk, as v1/CAMERA/DAY/SECONDS.jpg with the day and the seconds in UTC.

    Its methods block on the disk, and may be called from any thread.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "v1"
        self._indexes: dict[str, _Index] = defaultdict(_Index)
        self._lock = threading.Lock()
        self.size = 0

    def load(self) -> None:
        """Learn what an earlier run has left."""
        for path in sorted(self._folder.glob("*/*/*.jpg")):
            camera = path.parent.parent.name
            with contextlib.suppress(ValueError, OverflowError, OSError):
                if path == self._path(camera, int(path.stem)):
                    self._index(camera, int(path.stem), path.stat().st_size)

    def add(self, camera: str, taken_at: float, jpeg: bytes) -> None:
        """A picture that is stored for that second already, as after a clock change, stays."""
        seconds = round(taken_at)
        path, unfinished = self._path(camera, seconds), self._folder / camera / "unfinished"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(jpeg)
            unfinished.replace(path)
            self._index(camera, seconds, len(jpeg))

    def nearest(self, camera: str, time: float, within: float) -> int | None:
        with self._lock:
            times = self._indexes[camera].times
            after = bisect_left(times, time)
            near = [at for at in times[max(after - 1, 0) : after + 1] if abs(at - time) <= within]
        return min(near, key=lambda at: abs(at - time), default=None)

    def read(self, camera: str, seconds: int) -> bytes | None:
        try:
            return self._path(camera, seconds).read_bytes()
        except OSError:
            return None

    def thin(self, room: int, now: float, samples: Mapping[str, Floats], within: float) -> None:
        """Remove pictures until the rest take `room` bytes at most.

        `samples` has the sampling times of each camera's assays, whose pictures are kept longest.
        """
        with self._lock:
            indexes = dict(self._indexes)
            times = {camera: np.array(index.times, np.int64) for camera, index in indexes.items()}
            sizes = np.concatenate([np.array(each.sizes, np.int64) for each in indexes.values()])
        of_assay = [nearest_to(times[c], samples.get(c, np.empty(0)), within) for c in times]
        removed = to_remove(
            np.concatenate(list(times.values())),
            sizes,
            np.concatenate([redundancy(each, now) for each in times.values()]),
            np.concatenate(of_assay),
            room,
        )
        bounds = np.cumsum([len(each) for each in times.values()])
        for (camera, taken), marked in zip(times.items(), np.split(removed, bounds), strict=False):
            self._remove(camera, taken[marked])

    def _remove(self, camera: str, times: Indices) -> None:
        paths = [self._path(camera, seconds) for seconds in times.tolist()]
        for path in paths:
            path.unlink(missing_ok=True)
        for day in {path.parent for path in paths}:
            with contextlib.suppress(OSError):  # unless it holds more
                day.rmdir()
        with self._lock:
            index = self._indexes[camera]
            gone, sizes = np.isin(index.times, times), np.array(index.sizes, np.int64)
            self.size -= int(sizes[gone].sum())
            index.times = array("q", np.array(index.times, np.int64)[~gone].tobytes())
            index.sizes = array("q", sizes[~gone].tobytes())

    def _index(self, camera: str, seconds: int, length: int) -> None:
        size = -(-length // _BLOCK) * _BLOCK
        with self._lock:
            index = self._indexes[camera]
            place = bisect_left(index.times, seconds)
            if seconds not in index.times[place : place + 1]:
                index.times.insert(place, seconds)
                index.sizes.insert(place, size)
                self.size += size

    def _path(self, camera: str, seconds: int) -> Path:
        day = datetime.fromtimestamp(seconds, UTC).date().isoformat()
        return self._folder / camera / day / f"{seconds}.jpg"


log = logging.getLogger(__name__)

_THIN_TO = 0.95  # of the limit, so that thinning is rare


class PictureKeeper:
    """Takes a picture of each camera regularly, since an assay names its time only hours later."""

    def __init__(
        self, catalogue: Catalogue, cameras: Cameras, database: Database, clock: Callable[[], float]
    ) -> None:
        plant = catalogue.plant
        self._config, self._names, self._plans = plant.pictures, plant.cameras, catalogue.plans
        self._cameras, self._database, self._clock = cameras, database, clock
        self.store = PictureStore(plant.plant.data_dir / "pictures")
        self._every = self._config.every or min(plant.plant.period, 60.0)
        # A picture further than this from a time does not show it.
        self.near_s = max(10 * self._every, 600.0)
        self._writing = asyncio.Lock()
        self._problem = ""

    async def run(self) -> None:
        await asyncio.to_thread(self.store.load)
        if self._config.limit:
            async with asyncio.TaskGroup() as tasks:
                for turn, camera in enumerate(self._names):
                    tasks.create_task(self._follow(camera, turn / len(self._names)))

    async def _follow(self, camera: str, phase: float) -> None:
        await asyncio.sleep(phase * self._every)
        while True:
            jpeg = await self._cameras.picture(camera, overlay=False, width=self._config.width)
            if jpeg is not None:
                await self._keep(camera, self._clock(), jpeg)
            await asyncio.sleep(self._every if jpeg else min(self._every, 5.0))

    async def _keep(self, camera: str, now: float, jpeg: bytes) -> None:
        limit = self._config.limit
        async with self._writing:
            try:
                if self.store.size and self.store.size + len(jpeg) > 0.99 * limit:
                    # Without the database, no picture goes: it might be that of an assay.
                    samples = await self._database.read(self._sampling_times)
                    room = max(int(_THIN_TO * limit) - len(jpeg), 0)
                    await asyncio.to_thread(self.store.thin, room, now, samples, self.near_s)
                await asyncio.to_thread(self.store.add, camera, now, jpeg)
                self._problem = ""
            except OSError as error:
                if not self._problem:
                    log.error("Pictures cannot be stored: %s", error)
                self._problem = str(error)

    def _sampling_times(self, connection: Connection) -> dict[str, Floats]:
        """Of the assays that the sensors of each camera learn from."""
        times: dict[str, list[float]] = {camera: [] for camera in self._names}
        for plan in self._plans.values():
            if watched := times.keys() & {column.group for column in plan.columns}:
                found = assays.sampling_times(connection, plan.spec.assay_tags)
                for camera in watched:
                    times[camera] += found
        return {camera: np.array(found, float) for camera, found in times.items()}

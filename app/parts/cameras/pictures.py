"""Which pictures to let go when room runs out."""

import asyncio
import contextlib
import logging
import threading
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, select

from app.parts.cameras.hub import Cameras
from app.runtime.service import Service
from app.storage.schema import assays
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


def nearest_to(times: Indices, moments: Floats, within: float) -> Mask:
    """Marks the picture nearest to each moment, if it is near enough."""
    marked = np.zeros(len(times), bool)
    if len(times):
        nearest = np.searchsorted((times[1:] + times[:-1]) / 2, moments)
        marked[nearest[np.abs(times[nearest] - moments) <= within]] = True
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


class _Shelf:
    """One camera's pictures, in time order."""

    def __init__(self) -> None:
        self.times, self.sizes = array("q"), array("q")


class PictureStore:
    """Its methods block on the disk, and may be called from any thread."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "v1"
        self._shelves: dict[str, _Shelf] = defaultdict(_Shelf)
        self._lock = threading.Lock()
        self.size = 0

    def load(self) -> None:
        """Learn what an earlier run has left."""
        for path in sorted(self._folder.glob("*/*/*.jpg")):
            camera = path.parent.parent.name
            with contextlib.suppress(ValueError, OverflowError, OSError):
                if path == self._path(camera, int(path.stem)):
                    self._shelve(camera, int(path.stem), path.stat().st_size)

    def add(self, camera: str, taken_at: float, jpeg: bytes) -> None:
        """A picture that is stored for that second already, as after a clock change, stays."""
        seconds = round(taken_at)
        path, unfinished = self._path(camera, seconds), self._folder / camera / "unfinished"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(jpeg)
            unfinished.replace(path)
            self._shelve(camera, seconds, len(jpeg))

    def nearest(self, camera: str, moment: float, within: float) -> int | None:
        with self._lock:
            times = self._shelves[camera].times
            after = bisect_left(times, moment)
            near = [at for at in times[max(after - 1, 0) : after + 1] if abs(at - moment) <= within]
        return min(near, key=lambda at: abs(at - moment), default=None)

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
            shelves = dict(self._shelves)
            times = {camera: np.array(shelf.times, np.int64) for camera, shelf in shelves.items()}
            sizes = np.concatenate([np.array(each.sizes, np.int64) for each in shelves.values()])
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
            shelf = self._shelves[camera]
            gone, sizes = np.isin(shelf.times, times), np.array(shelf.sizes, np.int64)
            self.size -= int(sizes[gone].sum())
            shelf.times = array("q", np.array(shelf.times, np.int64)[~gone].tobytes())
            shelf.sizes = array("q", sizes[~gone].tobytes())

    def _shelve(self, camera: str, seconds: int, length: int) -> None:
        size = -(-length // _BLOCK) * _BLOCK
        with self._lock:
            shelf = self._shelves[camera]
            place = bisect_left(shelf.times, seconds)
            if seconds not in shelf.times[place : place + 1]:
                shelf.times.insert(place, seconds)
                shelf.sizes.insert(place, size)
                self.size += size

    def _path(self, camera: str, seconds: int) -> Path:
        day = datetime.fromtimestamp(seconds, UTC).date().isoformat()
        return self._folder / camera / day / f"{seconds}.jpg"


log = logging.getLogger(__name__)

_THIN_TO = 0.95  # of the limit, so that thinning is rare


class PictureKeeper:
    def __init__(self, service: Service, cameras: Cameras) -> None:
        self._service, self._cameras, self._config = service, cameras, service.plant.pictures
        self.store = PictureStore(service.plant.plant.data_dir / "pictures")
        self._every = self._config.every or min(service.period, 60.0)
        # A picture further than this from a moment does not show it.
        self.near_s = max(10 * self._every, 600.0)
        self._writing = asyncio.Lock()
        self._problem = ""

    async def run(self) -> None:
        await asyncio.to_thread(self.store.load)
        if self._config.limit:
            cameras = self._service.plant.cameras
            async with asyncio.TaskGroup() as tasks:
                for turn, camera in enumerate(cameras):
                    tasks.create_task(self._follow(camera, turn / len(cameras)))

    async def _follow(self, camera: str, phase: float) -> None:
        await asyncio.sleep(phase * self._every)
        while True:
            jpeg = await self._cameras.picture(camera, overlay=False, width=self._config.width)
            if jpeg is not None:
                await self._keep(camera, self._service.clock(), jpeg)
            await asyncio.sleep(self._every if jpeg else min(self._every, 5.0))

    async def _keep(self, camera: str, now: float, jpeg: bytes) -> None:
        limit = self._config.limit
        async with self._writing:
            try:
                if self.store.size and self.store.size + len(jpeg) > 0.99 * limit:
                    # Without the database, no picture goes: it might be that of an assay.
                    samples = await self._service.database.read(self._sampling_times)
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
        times: dict[str, list[float]] = {camera: [] for camera in self._service.plant.cameras}
        for spec in self._service.catalogue.specs.values():
            if watched := times.keys() & {column.partition(".")[0] for column in spec.columns}:
                ours = assays.c.tag.in_(spec.assay_tags) & assays.c.voided.is_(False)
                found = connection.scalars(select(assays.c.sampled_at).where(ours)).all()
                for camera in watched:
                    times[camera] += found
        return {camera: np.array(found, float) for camera, found in times.items()}

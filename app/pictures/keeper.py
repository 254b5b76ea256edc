"""Takes a picture of each camera regularly, since an assay names its moment only hours later."""

import asyncio
import logging

import numpy as np
from sqlalchemy import Connection, select

from app.cameras.hub import Cameras
from app.pictures.store import PictureStore
from app.pictures.thinning import Floats
from app.runtime.service import Service
from app.storage.schema import assays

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

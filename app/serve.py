"""Starts the whole service, and stops it cleanly."""

import asyncio
import contextlib
import gc
import logging
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence

from app.config.plant import Plant
from app.config.service import is_loopback
from app.opcua.dcs import DcsSubscriptions
from app.opcua.server import OpcUaServer
from app.parts.alarms.watch import Alarms
from app.parts.cameras.hub import Cameras
from app.parts.cameras.pictures import PictureKeeper
from app.parts.separators.live import run_separators
from app.parts.smelter import publish_smelters
from app.parts.spectra.stations import Stations
from app.rest.api import build_api
from app.rest.context import Context
from app.rest.server import HttpServer
from app.runtime import upkeep
from app.runtime.fitting import FitPool
from app.runtime.service import Service
from app.storage.database import Database
from app.storage.lock import DataLock

log = logging.getLogger(__name__)

# Runs beside the service once its servers listen, until the service stops.
Companion = Callable[[Context], Coroutine[None, None, None]]


def serve(plant: Plant, companions: Sequence[Companion] = (), fits: FitPool | None = None) -> None:
    """Returns after Ctrl-C or SIGTERM."""
    # Threads that compute must hand the interpreter back quickly to the loop that answers clients.
    sys.setswitchinterval(0.0002)
    with (
        contextlib.closing(Database(plant.database_url())) as database,
        DataLock(plant.plant.data_dir, database) as lock,
    ):
        database.migrate()
        try:
            asyncio.run(_until_signalled(_run(plant, database, lock, companions, fits)))
        except ExceptionGroup as group:
            raise _first(group) from None


async def _run(
    plant: Plant,
    database: Database,
    lock: DataLock,
    companions: Sequence[Companion],
    fits: FitPool | None,
) -> None:
    data_dir = plant.plant.data_dir
    service = Service(plant, database, fits=fits)
    publish_smelters(service)
    sizes = {name: service.notes.get(f"frame_size.{name}") for name in plant.cameras}
    cameras = Cameras(
        plant.cameras,
        service.tags,
        {name: (size[0], size[1]) for name, size in sizes.items() if size},
        lambda name, size: service.remember(f"frame_size.{name}", size),
        plant.mqtt,
    )
    dcs = DcsSubscriptions(plant.inputs, plant.servers, data_dir, service.inputs.deliver)
    opcua = OpcUaServer(plant.opcua, service.tags, data_dir)
    alarms, pictures = Alarms(service, cameras), PictureKeeper(service, cameras)
    spectra = Stations(service)
    context = Context(service, cameras, opcua, alarms, pictures, spectra)
    with contextlib.closing(HttpServer(plant.http, build_api(context), data_dir)) as http:
        async with opcua, asyncio.TaskGroup() as tasks:
            for part in (service, cameras, dcs, alarms, pictures, spectra):
                tasks.create_task(part.run())
            tasks.create_task(run_separators(service))
            tasks.create_task(upkeep.hold_lock(lock))
            await _loaded(service)
            await http.start()
            log.info("REST and the page: %s", plant.http.url)
            if plant.http.scheme == "http" and not is_loopback(plant.http.host):
                log.warning("Tokens cross the network in clear: set https = true under [http]")
            log.info("OPC UA: %s", plant.opcua.url)
            tasks.create_task(upkeep.tidy_regularly(service))
            for companion in companions:
                tasks.create_task(companion(context))
            # What exists now lasts, and need not be searched at each collection.
            gc.freeze()
            try:
                await asyncio.Event().wait()
            finally:
                log.info("Stopping")
                await http.stop()


async def _loaded(service: Service) -> None:
    """Give the sensors a moment, so that the first request after a restart finds its grade."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(6):
            for sensor in service.sensors.values():
                await sensor.settled()


async def _until_signalled(work: Awaitable[None]) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)

    def stop(*_: object) -> None:
        if not task.cancelling():
            loop.call_soon_threadsafe(task.cancel)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    with contextlib.suppress(asyncio.CancelledError):
        await task


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error

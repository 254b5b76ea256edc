"""Tries everything that a plant file points to."""

import asyncio
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Literal

import migrations
from app.config.plant import Plant
from app.core.errors import InputError
from app.opcua.dcs import probe_input
from app.parts.cameras.broker import probe_broker
from app.parts.cameras.process import probe_camera
from app.parts.spectra.stations import probe_station
from app.rest.server import certificate_context, listen
from app.runtime.catalogue import Catalogue
from app.storage.database import Database
from app.storage.lock import is_in_use

Verdict = Literal["ok", "note", "FAILED"]


def run_checks(plant: Plant) -> Iterator[tuple[Verdict, str]]:
    probes: dict[str, Callable[[], str]] = {
        "plant.data_dir": partial(_data_dir, plant),
        "database": partial(_database, plant),
        "http": partial(_http, plant),
        "opcua": partial(_port, plant, "opcua", plant.opcua.host, plant.opcua.port),
    }
    if plant.mqtt:
        probes["mqtt"] = partial(probe_broker, plant.mqtt)
    for name, camera in plant.cameras.items():
        probes[f"cameras.{name}"] = partial(probe_camera, name, camera)
    for name, value in plant.inputs.items():
        if value.server:
            probes[f"inputs.{name}"] = partial(_input, plant, name)
    for name, station in plant.spectra.items():
        probes[f"spectra.{name}"] = partial(probe_station, name, station)
    with ThreadPoolExecutor(4) as threads:
        yield from threads.map(_attempt, probes, probes.values())
    yield from (("note", line) for line in _loose_ends(plant))


def _attempt(name: str, probe: Callable[[], str]) -> tuple[Verdict, str]:
    verdict: Verdict = "ok"
    try:
        line = probe()
    except (InputError, OSError) as error:
        verdict, line = "FAILED", str(error)
    return verdict, line if line.startswith(name) else f"{name}: {line}"


def _data_dir(plant: Plant) -> str:
    folder = plant.plant.data_dir
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that this user can write to")
    return f"{folder} {'can be written' if nearest == folder else 'will be created'}"


def _database(plant: Plant) -> str:
    with closing(Database(plant.database_url())) as database:
        states = {None: "will be set up", migrations.NEWEST: "is ready"}
        return f"{database} {states.get(database.revision(), 'will be migrated')}"


def _http(plant: Plant) -> str:
    if plant.http.cert_file:
        certificate_context(plant.http.cert_file, plant.http.key_file)
    return _port(plant, "http", plant.http.host, plant.http.port)


def _port(plant: Plant, section: str, host: str, port: int) -> str:
    if is_in_use(plant.plant.data_dir):
        return f"port {port} was not tried, as the service is running"
    listen(section, host, port).close()
    return f"port {port} on {host} is free"


def _input(plant: Plant, name: str) -> str:
    return asyncio.run(probe_input(name, plant.inputs[name], plant.servers, plant.plant.data_dir))


def _loose_ends(plant: Plant) -> Iterator[str]:
    specs = Catalogue(plant).specs
    used = {column.partition(".")[0] for spec in specs.values() for column in spec.columns}
    for name, spec in specs.items():
        if not spec.columns:
            yield f"sensors.{name}: with no camera or process value, it only follows the lab"
    if specs:
        for name in plant.cameras.keys() - used:
            yield f"cameras.{name}: no sensor learns from it; name it in a sensor's `cameras`"

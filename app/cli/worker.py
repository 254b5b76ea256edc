"""`gradecast worker`: cameras on another machine."""

from typing import Annotated

import typer

from app.cli.options import DEFAULT_PLANT_FILE, PlantFile
from app.core.errors import InputError


def worker(
    config: PlantFile = DEFAULT_PLANT_FILE,
    name: Annotated[
        str | None, typer.Option(help="Which worker this is, if the plant file names several.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Try the broker and each camera, then exit.")
    ] = False,
) -> None:
    """Run cameras on this machine, and send their features to the service over MQTT."""
    import asyncio
    import logging

    from app.config.loading import load_plant
    from app.core.logs import start_logging
    from app.parts.cameras.remote_worker import RemoteWorker, cameras_of, probes

    plant = load_plant(config)
    name, cameras = cameras_of(name, plant.cameras)
    if plant.mqtt is None:
        raise InputError(f"{config} needs an [mqtt] section, with the broker's host")
    if not check:
        start_logging()
        asyncio.run(RemoteWorker(name, cameras, plant.mqtt).run_until_signal())
        return
    logging.disable()
    failures = []
    for subject, probe in probes(name, cameras, plant.mqtt).items():
        try:
            typer.echo(f"{subject}: {probe()}")
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError("\n  ".join(failures))


def register(cli: typer.Typer) -> None:
    cli.command()(worker)

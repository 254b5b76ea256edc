"""`gradecast demo`."""

import pkgutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from app.core.errors import InputError
from app.tools.demo import plants

PLANTS = [module.name for module in pkgutil.iter_modules(plants.__path__)]


def demo(
    plant: Annotated[str, Option(metavar="|".join(PLANTS), help="What to simulate.")] = "flotation",
    host: Annotated[str, Option(help="The address that both servers listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, help="Of REST and the page.")] = 8000,
    opcua_port: Annotated[int, Option(min=1, max=65535, help="Of OPC UA.")] = 4840,
    data_dir: Annotated[
        Path | None, Option(help="Keep the data here, and not in a temporary folder.")
    ] = None,
) -> None:
    """Run the whole service on a simulated plant."""
    if plant.lower() not in PLANTS:
        raise InputError(f"--plant: there is no {plant!r}; choose from {', '.join(PLANTS)}")
    # Until the service takes the signal over, it must still remove the temporary folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from app.core.logs import start_logging
    from app.tools.demo.run import Addresses, run_demo

    start_logging()
    with ExitStack() as cleanup:
        folder = data_dir or cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="gradecast-demo-")
        )
        run_demo(
            plant.lower(), Path(folder).resolve(), Addresses(host, port, opcua_port), typer.echo
        )


def register(cli: typer.Typer) -> None:
    cli.command()(demo)

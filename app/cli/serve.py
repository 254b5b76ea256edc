"""`gradecast serve`."""

import gc

import typer

from app.cli.options import DEFAULT_PLANT_FILE, PlantFile


def serve(config: PlantFile = DEFAULT_PLANT_FILE) -> None:
    """Run the service. It creates and migrates its database."""
    from app.core.logs import start_logging
    from app.parts import load_catalogue
    from app.runtime.fitting import FitPool

    catalogue = load_catalogue(config)
    start_logging()
    # Its process loads the numerical libraries on another core while this one loads its own.
    fits = FitPool()
    if catalogue.plans:
        fits.warm_up()

    # Loading makes objects that last, and searching them for garbage takes a tenth of the start.
    gc.disable()
    from app.serve import serve as run

    gc.freeze()
    gc.enable()
    run(catalogue, fits)


def register(cli: typer.Typer) -> None:
    cli.command()(serve)

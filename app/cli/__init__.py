"""The `gradecast` command.

Each module here that has a `register(cli)` adds its commands. It imports its heavy parts only
when one of them runs.
"""

import importlib
import os
import pkgutil
import sys

import typer

from app.core.errors import InputError


def build() -> typer.Typer:
    cli = typer.Typer(
        help="A real-time soft sensor for mineral plants.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for found in pkgutil.iter_modules(__path__, f"{__name__}."):
        if register := getattr(importlib.import_module(found.name), "register", None):
            register(cli)
    return cli


def main() -> None:
    # Our matrices are small: threads would only fight the cameras for the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        build()()
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)

"""`gradecast backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_PLANT_FILE, PlantFile


def backup(
    out: Annotated[Path | None, typer.Argument(help="The zip file; dated unless given.")] = None,
    config: PlantFile = DEFAULT_PLANT_FILE,
) -> None:
    """Save the database, certificates, pictures and plant file, while the service runs."""
    from app.config.loading import load_plant
    from app.tools.backup import back_up, dated

    if out is None or out.is_dir():
        out = (out or Path()) / f"{dated('gradecast')}.zip"
    back_up(load_plant(config), config, out)
    typer.echo(out)


def restore(
    file: Annotated[Path, typer.Argument(help="A backup.")],
    config: PlantFile = DEFAULT_PLANT_FILE,
    replace_data: Annotated[
        bool, typer.Option("--replace", help="Set the present data aside first.")
    ] = False,
) -> None:
    """Restore a backup, into SQLite or PostgreSQL. The service must be stopped."""
    from app.config.loading import load_plant
    from app.tools import backup as backups

    aside = backups.restore(load_plant(config), config, file, replace=replace_data)
    typer.echo(f"Restored {file}" + (f"; what it replaced is in {aside}" if aside else ""))
    typer.echo("Check who has access: `gradecast token list` and `gradecast clients list`")


def register(cli: typer.Typer) -> None:
    cli.command()(backup)
    cli.command()(restore)

"""`gradecast token`: create, list and revoke access tokens."""

import time
from contextlib import closing
from typing import Annotated

import typer

from app.cli.options import DEFAULT_PLANT_FILE, PlantFile
from app.core.roles import Role

commands = typer.Typer(help="Create, list and revoke access tokens.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Who or what uses it; shown beside what they do.")]


@commands.command()
def create(
    name: Name,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="What it may do.")] = Role.VIEWER,
    config: PlantFile = DEFAULT_PLANT_FILE,
) -> None:
    """Print a new token. It is shown only this once."""
    from app.config.loading import load_plant
    from app.storage import tokens
    from app.storage.database import open_database

    with closing(open_database(load_plant(config))) as database:
        with database.writing() as connection:
            token = tokens.create(connection, name, role, time.time())
        typer.echo(token)


@commands.command("list")
def list_tokens(config: PlantFile = DEFAULT_PLANT_FILE) -> None:
    """List the tokens' names and roles."""
    from app.config.loading import load_plant
    from app.core.times import iso
    from app.storage import tokens
    from app.storage.database import open_database

    with (
        closing(open_database(load_plant(config))) as database,
        database.reading() as connection,
    ):
        for row in tokens.listing(connection):
            revoked = f"\trevoked {iso(int(row.revoked_at))}" if row.revoked_at else ""
            typer.echo(f"{row.name}\t{row.role}\tcreated {iso(int(row.created_at))}{revoked}")


@commands.command()
def revoke(name: Name, config: PlantFile = DEFAULT_PLANT_FILE) -> None:
    """Stop a token from working, at once."""
    from app.config.loading import load_plant
    from app.storage import tokens
    from app.storage.database import open_database

    with (
        closing(open_database(load_plant(config))) as database,
        database.writing() as connection,
    ):
        tokens.revoke(connection, name, time.time())
    typer.echo(f"Revoked {name}")

"""`gradecast export`."""

import math
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_PLANT_FILE, PlantFile
from app.core.errors import InputError


def export(
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    config: PlantFile = DEFAULT_PLANT_FILE,
    assays: Annotated[
        bool, typer.Option("--assays", help="Assays, instead of period means.")
    ] = False,
    tag: Annotated[
        list[str] | None, typer.Option(help="A tag, or a camera's id; all unless given.")
    ] = None,
    start: Annotated[str | None, typer.Option("--from", help="A time.")] = None,
    end: Annotated[str | None, typer.Option("--to", help="A time.")] = None,
) -> None:
    """Write the stored period means or assays as CSV, with times in UTC."""
    from app.core.errors import nearest
    from app.core.files import replacing
    from app.parts import load_catalogue
    from app.runtime.assays import write_assays
    from app.storage.assays import Search
    from app.storage.database import open_database
    from app.tables.times import parse_time
    from app.tools.export import write_history

    catalogue = load_catalogue(config)
    plant = catalogue.plant
    if out.suffix.lower() in (".toml", ".db", ".xlsx", ".xls"):
        raise InputError(f"--out: the export is CSV, so {out.name} is no name for it")
    first, last = (
        parse_time(text, plant.plant.timezone, plant.plant.date_order) if text else None
        for text in (start, end)
    )
    recorded = [each for each in catalogue.tags.values() if each.is_recorded]
    known = set(plant.assayed) if assays else {n for t in recorded for n in (t.name, t.group)}
    for name in set(tag or ()) - known:
        kind = "assayed tag" if assays else "tag with period means (for assays, add --assays)"
        raise InputError(f"--tag: {name!r} is no {kind}{nearest(name, known)}")
    with (
        closing(open_database(plant)) as database,
        database.reading() as connection,
        replacing(out) as draft,
        draft.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        if assays:
            search = Search(tags=tag or (), start=first, end=last, without_voided=True)
            count = write_assays(connection, file, search)
        else:
            chosen = [t for t in recorded if not tag or t.name in tag or t.group in tag]
            span = ((first or 0.0) - 1e-3, math.inf if last is None else last)
            count = write_history(connection, file, chosen, plant.plant.period, span)
    typer.echo(f"Wrote {count:,} {'assays' if assays else 'periods'} to {out}", err=True)


def register(cli: typer.Typer) -> None:
    cli.command()(export)

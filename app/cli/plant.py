"""`gradecast init`, `check` and `tags`: writing and trying out a plant file."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_PLANT_FILE, PlantFile
from app.core.errors import InputError

_EXAMPLES = Path(__file__).parents[2] / "config"


def init(
    config: PlantFile = DEFAULT_PLANT_FILE,
    plant: Annotated[
        str, typer.Option(help="The example: flotation, smelter, magnetic or spectra.")
    ] = "flotation",
    camera: Annotated[
        str | None, typer.Option(help="A froth camera's rtsp:// URL, device or video file.")
    ] = None,
) -> None:
    """Write a commented plant file."""
    from app.config.loading import parse_plant

    examples = {path.stem: path for path in _EXAMPLES.glob("*.toml")}
    examples["flotation"] = examples.pop("plant")
    if plant not in examples:
        raise InputError(f"--plant: choose from {', '.join(sorted(examples))}")
    text = examples[plant].read_text(encoding="utf-8")
    if camera is not None:
        if plant != "flotation":
            raise InputError("--camera goes with the flotation example")
        source = str(Path(camera).resolve()) if Path(camera).is_file() else camera
        line = f"source = {json.dumps(source, ensure_ascii=False)}"
        text = re.sub(r"(?m)^# (\[cameras\.|cameras = )", r"\1", text)
        text = re.sub(r"(?m)^# source = .*", lambda _: line, text)
        parse_plant(text, config.resolve().parent)
    if config.exists():
        raise InputError(f"{config} exists, and was left as it is: name another file with --config")
    config.parent.mkdir(parents=True, exist_ok=True)
    config.touch(0o600 if "@" in (camera or "") else 0o666)
    config.write_text(text, encoding="utf-8")
    typer.echo(f"Wrote {config}. Edit it, then run: gradecast check --config {config}")


def check(config: PlantFile = DEFAULT_PLANT_FILE) -> None:
    """Validate the plant file, and try every camera and connection. Changes nothing."""
    from app.parts import load_catalogue
    from app.tools.checks import run_checks

    catalogue = load_catalogue(config)
    plant = catalogue.plant
    typer.echo(f"ok      {config} is valid; times without an offset are in {plant.plant.timezone}")
    failed = 0
    for result, line in run_checks(catalogue):
        typer.echo(f"{result:<8}{line}")
        failed += result == "FAILED"
    if failed:
        raise InputError(f"{failed} of the checks failed")


def tags(
    config: PlantFile = DEFAULT_PLANT_FILE,
    out: Annotated[Path | None, typer.Option(help="A CSV file; else standard output.")] = None,
) -> None:
    """List every tag with its OPC UA node, for the DCS."""
    from app.core.files import replacing
    from app.parts import load_catalogue
    from app.tables.export import write_tag_list

    defined = load_catalogue(config).tags.values()
    if out is None:
        return write_tag_list(sys.stdout, defined)
    with replacing(out) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        return write_tag_list(file, defined)

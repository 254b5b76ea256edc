"""`gradecast backtest`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, TextIO

import typer
from typer import Argument, Option

from app.core.errors import InputError
from app.core.files import DecimalMark, replacing
from app.core.times import DateOrder
from models.spec import PRESETS

Columns = list[str] | None
_MODEL, _READING = "Model", "Reading the table"


def _option(metavar: str, meaning: str, panel: str | None = None) -> object:
    return Option(metavar=metavar, help=meaning, rich_help_panel=panel, show_default=False)


def backtest(
    table: Annotated[Path, Argument(help="History as CSV, gzip or Excel, wide or long")],
    target: Annotated[str, _option("COL", "The assayed column to predict")],
    delay: Annotated[
        str, _option("D", "How late assays come: a duration (2h) with --time, or else rows")
    ],
    time: Annotated[str | None, _option("COL", "The column of times")] = None,
    exclude: Annotated[Columns, _option("COL", "A column to leave out; may be repeated")] = None,
    live: Annotated[
        Columns, _option("COL", "A column known at once, though it keeps the assay's rhythm")
    ] = None,
    late: Annotated[Columns, _option("COL", "A column that arrives with the assay")] = None,
    out: Annotated[Path | None, _option("CSV", "Write each row's estimate here")] = None,
    report: Annotated[Path | None, _option("HTML", "Write the report here")] = None,
    warm_up: Annotated[int, Option(min=0, metavar="ROWS", help="First rows not to score")] = 0,
    model: Annotated[str, _option("NAME", f"One of {', '.join(PRESETS)}", _MODEL)] = "hybrid",
    running: Annotated[str | None, _option("COL", "0 while the plant stands", _MODEL)] = None,
    feed: Annotated[str | None, _option("COL", "The feed grade, for the mechanism", _MODEL)] = None,
    tail: Annotated[str | None, _option("COL", "The tailings assay, likewise", _MODEL)] = None,
    sample_window: Annotated[str, _option("D", "Inputs to pair an assay with", _MODEL)] = "0",
    dead_time: Annotated[str, _option("D", "From the inputs to the sampler", _MODEL)] = "0",
    period: Annotated[str | None, _option("D", "The grid; by default the rows'", _MODEL)] = None,
    timezone: Annotated[str, _option("ZONE", "Of times without an offset; UTC", _READING)] = "UTC",
    date_order: Annotated[
        DateOrder | None, _option("dmy|mdy|ymd", "As in 03/04/26", _READING)
    ] = None,
    decimal: Annotated[DecimalMark | None, _option(".|,", "As in 1.234", _READING)] = None,
    sheet: Annotated[str | None, _option("NAME", "The workbook's sheet", _READING)] = None,
) -> None:
    """Test the soft sensor on history, in time order and with assays late."""
    from app.tools.backtest.request import Request, parse_span

    timed = time is not None
    request = Request(
        target=target,
        delay=parse_span(delay, "--delay", timed=timed),
        time=time,
        exclude=tuple(exclude or ()),
        live=tuple(live or ()),
        late=tuple(late or ()),
        running=running,
        feed=feed,
        tail=tail,
        model=model,
        period=None if period is None else parse_span(period, "--period", timed=True),
        sample_window=parse_span(sample_window, "--sample-window", timed=timed),
        dead_time=parse_span(dead_time, "--dead-time", timed=timed),
        warm_up=warm_up,
    )
    paths = [path.resolve() for path in (table, out, report) if path]
    if len(set(paths)) < len(paths):
        raise InputError("the table, --out and --report must be three different files")

    from rich.console import Console
    from rich.progress import Progress

    from app.tables.options import TableOptions
    from app.tables.reader import read_file, read_table
    from app.tools.backtest.evaluation import score, walk_forward
    from app.tools.backtest.preparation import prepare
    from app.tools.backtest.report import summary_text, write_report, write_rows

    with ExitStack() as outputs:
        rows_file = out and outputs.enter_context(_writing(out))
        report_file = report and outputs.enter_context(_writing(report))
        options = TableOptions(timezone, date_order, decimal, sheet)
        named = [target, *filter(None, [time])]
        prepared = prepare(read_table(read_file(table), table.name, options, expect=named), request)
        with Progress(console=Console(stderr=True), refresh_per_second=4) as progress:
            task = progress.add_task("Walking forward", total=len(prepared.times))
            advance = partial(progress.advance, task)
            predictions = walk_forward(prepared, advance, every_row=out is not None)
        scores = score(prepared, predictions)
        if rows_file:
            write_rows(rows_file, prepared, predictions)
        if report_file:
            write_report(report_file, prepared, predictions, scores)
    typer.echo(summary_text(prepared, predictions, scores))
    for path in filter(None, (out, report)):
        typer.echo(f"Wrote {path}")


@contextmanager
def _writing(path: Path) -> Iterator[TextIO]:
    """Entered before the work, so that a path that cannot be written costs no waiting."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        yield file

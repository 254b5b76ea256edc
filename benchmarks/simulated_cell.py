"""The soft sensor on the simulated cell, through rendered froth and the real camera code.

    python -m benchmarks.simulated_cell [--seed N]... [--model NAME]...

Every result is simulated. The table of each seed is kept in the temporary folder until the code
that makes it changes, and `gradecast backtest` reads it too.
"""

import argparse
import hashlib
import tempfile
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from app.core.files import replacing
from app.core.times import iso
from app.tables.export import write_csv
from app.tables.reader import read_table
from app.tools.backtest.evaluation import score, walk_forward
from app.tools.backtest.preparation import prepare
from app.tools.backtest.request import Request
from app.tools.simulator.camera import measured_features
from app.tools.simulator.cell import Cell
from camera.features import features_for
from camera.view import View

ROOT = Path(__file__).parents[1]
START = 1_767_225_600  # 1 January 2026
HOURS = np.arange(0, 40 * 24, 0.5)  # one pair of frames each half hour
ASSAY_EVERY_H = 2
DELAY_S = 2 * 3600
WARM_UP_ROWS = 500
VIEW = View(lip_direction=90)
FEATURES = tuple(f"rougher1.{feature.name}" for feature in features_for(VIEW))


def table_of(seed):
    sources = [*ROOT.glob("camera/**/*.py"), *ROOT.glob("app/tools/simulator/*.py"), Path(__file__)]
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()
    path = Path(tempfile.gettempdir()) / f"gradecast-cell-{seed}-{version[:8]}.csv"
    if not path.exists():
        cell = Cell(seed)
        pictures = measured_features(cell, HOURS, VIEW)
        measured = track(pictures, "Measuring froth", len(HOURS), console=Console(stderr=True))
        columns = dict(zip(FEATURES, np.array(list(measured)).T, strict=True))
        columns |= cell.at(HOURS).process_values
        for stream, assays in cell.assays(HOURS).items():
            columns[f"cu_{stream}"] = np.where(HOURS % ASSAY_EVERY_H == 0, assays, np.nan)
        times = [iso(START + hour * 3600) for hour in HOURS]
        with replacing(path) as draft, draft.open("w", newline="") as file:
            rows = zip(times, *(column.tolist() for column in columns.values()), strict=True)
            write_csv(file, ["time", *columns], rows)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, action="append")
    parser.add_argument("--model", action="append")
    options = parser.parse_args()
    paths = {seed: table_of(seed) for seed in options.seed or [1, 2]}
    print("| Seed | Model | Camera | RMSE | Last assay | Ratio | 90% interval covers |")
    print("|---" * 7 + "|")
    for seed, path in paths.items():
        table = read_table(path.read_bytes(), path.name)
        cases = [(model, ()) for model in options.model or ["hybrid"]]
        for model, exclude in [*cases, ("hybrid", FEATURES)]:
            request = Request(
                target="cu_grade",
                time="time",
                delay=DELAY_S,
                exclude=exclude,
                model=model,
                warm_up=WARM_UP_ROWS,
            )
            prepared = prepare(table, request)
            scores = score(prepared, walk_forward(prepared))
            print(
                f"| {seed} | `{model}` | {'no' if exclude else 'yes'} | {scores.model.rmse:.3f}"
                f" | {scores.last_assay.rmse:.3f} | {scores.ratio:.2f} | {scores.coverage:.1%} |",
                flush=True,
            )
    print("\nTables:", *paths.values())


if __name__ == "__main__":
    main()

"""Each preset's error over that of holding the last assay, through the backtest.

    python -m benchmarks.prediction [--series NAME]... [--model NAME]... [--rows N]

The real series need GRADECAST_DATA. The others are simulated. `--rows` sets their length, which
shows how the time grows.
"""

import argparse
import time

import pandas as pd

from app.tables.reader import read_table
from app.tools.backtest.evaluation import score, walk_forward
from app.tools.backtest.preparation import prepare
from app.tools.backtest.request import Request
from tests.support import plants, shared_data

SEED = 100  # no design choice was made on it
WARM_UP = 500
MODELS = ("hybrid", "hybrid-published", "mechanism", "bspls", "kpca-wrelm", "last-assay")
REAL = {
    "iron": (
        "iron_flotation.csv",
        {
            "target": "% Silica Concentrate",
            "time": "date",
            "delay": 7200,
            "exclude": ("% Iron Concentrate",),
        },
    ),
    "debutanizer": ("debutanizer.txt", {"target": "y", "delay": 8}),
}


def table_of(series, rows):
    if series in REAL:
        name, settings = REAL[series]
        return read_table((shared_data() / "plant" / name).read_bytes(), name), settings
    plant = plants.make(series, rows, SEED)
    frame = pd.DataFrame(plant.inputs).add_prefix("x").assign(y=plant.assays)
    table = read_table(frame.to_csv(index=False).encode(), f"{series}.csv")
    return table, {"target": "y", "delay": plant.delay}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", action="append", choices=[*REAL, *plants.PLANTS])
    parser.add_argument("--model", action="append")
    parser.add_argument("--rows", type=int, default=1200)
    options = parser.parse_args()
    print("| Series | Model | RMSE | Ratio | 90% interval covers | CPU, s |")
    print("|---" * 6 + "|")
    for series in options.series or [*REAL, *plants.PLANTS]:
        table, settings = table_of(series, options.rows)
        for model in options.model or MODELS:
            started = time.process_time()
            prepared = prepare(table, Request(model=model, warm_up=WARM_UP, **settings))
            scores = score(prepared, walk_forward(prepared))
            print(
                f"| {series} | `{model}` | {scores.model.rmse:.4g} | {scores.ratio:.3f}"
                f" | {scores.coverage:.1%} | {time.process_time() - started:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

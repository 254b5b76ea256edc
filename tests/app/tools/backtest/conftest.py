import numpy as np
import pandas as pd
import pytest

from app.tables.reader import read_table
from app.tools.backtest.preparation import prepare
from app.tools.backtest.request import Request


@pytest.fixture
def plant():
    """Hourly rows whose grade follows two of the inputs."""
    random = np.random.default_rng(0)
    air, level, idle, error = random.normal(size=(4, 200))
    return pd.DataFrame(
        {
            "time": pd.date_range("2026-03-01", periods=200, freq="h"),
            "air": air.round(3),
            "level": level.round(3),
            "idle": idle.round(3),
            "grade": (20 + 1.5 * air - 0.7 * level + 0.1 * error).round(2),
        }
    )


@pytest.fixture
def prepared():
    def build(frame, **asked):
        request = Request(**{"target": "grade", "time": "time", "delay": 7200, **asked})
        table = read_table(frame.to_csv(index=False).encode(), "plant.csv", expect=["grade"])
        return prepare(table, request)

    return build

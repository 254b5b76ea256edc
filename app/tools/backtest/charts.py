"""The report's charts, as Plotly figures in plain data."""

from html import escape
from typing import Any

import numpy as np

from app.tools.backtest.scenario import Scenario
from app.tools.backtest.scores import Scores
from app.tools.backtest.walk import Walk
from common.arrays import Floats, Indices

Figure = dict[str, Any]

_MOST_POINTS = 12_000
_BLUE, _INK, _GREY = "#1f66b0", "#22272e", "#9aa3ad"
_MEMBER_COLOURS = (
    *("#1f66b0", "#e08a1e", "#3d9970", "#8e5ea2", "#c8553d", "#56b4e9", "#b5a642"),
    *("#d081b0", "#2b3f5c", "#8c6d4f"),
)


def charts(scenario: Scenario, walked: Walk, scores: Scores) -> dict[str, Figure]:
    return {
        "trend": _trend(scenario, walked),
        "parity": _parity(scenario, walked, scores),
        "weights": _weights(scenario, walked),
    }


def _trend(scenario: Scenario, walked: Walk) -> Figure:
    rows = _peaks(walked.predicted)
    assayed = _peaks(scenario.actual)
    x = _axis(scenario, rows)

    def line(name: str, values: Floats, **style: object) -> Figure:
        return {"name": name, "x": x, "y": _plain(values[rows]), "mode": "lines", **style}

    edge = {"line": {"width": 0}, "hoverinfo": "skip", "legendgroup": "interval"}
    assays = {
        "name": "Assay",
        "x": _axis(scenario, assayed),
        "y": _plain(scenario.actual[assayed]),
        "mode": "markers",
        "marker": {"color": _INK, "size": 3 if len(assayed) > 500 else 6},
    }
    held = {"color": _GREY, "width": 1, "shape": "hv"}
    data = [
        line("Lower", walked.lower, showlegend=False, **edge),
        line("90% interval", walked.upper, fill="tonexty", fillcolor="#1f66b026", **edge),
        line("Last assay", walked.last_assay, line=held, visible="legendonly"),
        assays,
        line("Estimate", walked.predicted, line={"color": _BLUE, "width": 1.3}),
    ]
    layout: Figure = _layout(_time_title(scenario), scenario.spec.tag) | {"hovermode": "x unified"}
    # A few wide intervals must not flatten the rest.
    low, high = float(np.nanmin(scenario.actual)), float(np.nanmax(scenario.actual))
    layout["yaxis"] |= {
        "range": [low - (high - low) / 5, high + (high - low) / 5],
        "fixedrange": False,
    }
    # Thousands of assays are a blur, so open on the latest. The slider shows them all.
    if len(assayed) > 400:
        first = np.flatnonzero(~np.isnan(scenario.actual))[-300]
        layout["xaxis"]["range"] = _axis(scenario, np.array([first, len(scenario.times) - 1]))
        layout["xaxis"]["rangeslider"] = {"thickness": 0.14}
    return {"data": data, "layout": layout}


def _parity(scenario: Scenario, walked: Walk, scores: Scores) -> Figure:
    rows = scores.rows[:: len(scores.rows) // 4000 + 1]
    actual = scenario.actual[rows]
    span = [float(actual.min()), float(actual.max())]

    def cloud(name: str, values: Floats, colour: str) -> Figure:
        marker = {"color": colour, "size": 4 if len(rows) > 500 else 6, "opacity": 0.5}
        points = {"x": _plain(actual), "y": _plain(values[rows])}
        return {"name": name, "mode": "markers", "marker": marker, **points}

    data = [
        cloud("Last assay", walked.last_assay, _GREY),
        cloud("Estimate", walked.predicted, _BLUE),
        {
            "name": "Perfect",
            "x": span,
            "y": span,
            "mode": "lines",
            "line": {"color": _INK, "width": 1},
        },
    ]
    return {"data": data, "layout": _layout("Assay", "Said before the assay was known")}


def _weights(scenario: Scenario, walked: Walk) -> Figure:
    x = _axis(scenario, np.array(list(walked.weights)))
    names = dict.fromkeys(name for weights in walked.weights.values() for name in weights)
    data = [
        {
            "name": name,
            "x": x,
            "y": [round(weights.get(name, 0.0), 4) for weights in walked.weights.values()],
            "stackgroup": "weights",
            "line": {"width": 0, "color": colour},
            "fillcolor": colour,
        }
        for name, colour in zip(names, _MEMBER_COLOURS * len(names), strict=False)
    ]
    layout: Figure = _layout(_time_title(scenario), "Weight") | {
        "hovermode": "x unified",
        "showlegend": True,
    }
    layout["yaxis"] |= {"range": [0, 1], "tickformat": ".0%"}
    return {"data": data, "layout": layout}


def _layout(x_title: str, y_title: str) -> Figure:
    def axis(title: str) -> Figure:  # Plotly reads tags in a title
        text = escape(title, quote=False)
        return {
            "title": {"text": text},
            "gridcolor": "#e8ebee",
            "zeroline": False,
            "automargin": True,
        }

    return {
        "xaxis": axis(x_title),
        "yaxis": axis(y_title),
        "margin": {"l": 10, "r": 10, "t": 30, "b": 45},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "font": {"family": "system-ui, sans-serif", "color": _INK},
    }


def _peaks(values: Floats) -> Indices:
    """The rows that have a value; of very many, the highest and lowest of each stretch."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) <= _MOST_POINTS:
        return rows
    stretches = np.array_split(rows, _MOST_POINTS // 2)
    return np.unique([s[pick(values[s])] for s in stretches for pick in (np.argmin, np.argmax)])


def _time_title(scenario: Scenario) -> str:
    return "Time (UTC)" if scenario.spec.timed else "Row"


def _axis(scenario: Scenario, rows: Indices) -> list[str] | list[float]:
    times = scenario.times[rows]
    labels = np.datetime_as_string(times.astype("M8[s]")) if scenario.spec.timed else times
    return list(labels.tolist())


def _plain(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in values.tolist()]

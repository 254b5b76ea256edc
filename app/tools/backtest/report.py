"""A backtest's results: as text, as CSV rows, and as one HTML page that needs no network."""

from collections.abc import Iterator, Mapping
from html import escape
from importlib.resources import files
from typing import Any, TextIO

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from app.core.times import iso
from app.tables.export import write_csv
from app.tables.numbers import shortened
from app.tools.backtest.evaluation import Predictions, Scores, shown
from app.tools.backtest.preparation import PreparedTable
from app.tools.backtest.request import span_text
from common.arrays import Floats, Indices
from common.quality import Quality
from models.metrics import accuracy, error_ratio
from models.spec import HOLD

Figure = dict[str, Any]  # Plotly's, or a piece of one, as plain data

_STATUSES = {
    "held": "still held as outliers",
    "rejected": "rejected as outliers",
    "unpaired": "without inputs to pair with",
    "limit": "given only as a limit",
    "stopped": "sampled while the plant was stopped",
}
_MOST_LISTED = 8
_INPUTS_SHOWN = 12
_MOST_POINTS = 12_000  # of a line: more make the page large and slow to zoom
_BLUE, _INK, _GREY = "#1f66b0", "#22272e", "#9aa3ad"
_MEMBER_COLOURS = (
    *("#1f66b0", "#e08a1e", "#3d9970", "#8e5ea2", "#c8553d", "#56b4e9", "#b5a642"),
    *("#d081b0", "#2b3f5c", "#8c6d4f"),
)


def summary_text(prepared: PreparedTable, predictions: Predictions, scores: Scores) -> str:
    """The figures, what was found in the table, and the conclusion, for a terminal."""
    lines = [f"{prepared.spec.tag}: {_setting(prepared)}", ""]
    for label, own, held in [("", prepared.spec.model, "last assay"), *scores.table()]:
        lines.append(f"{label:<27}{own:>17}{held:>13}".rstrip())
    for heading, found in (
        ("Leaks", _leaks(prepared)),
        ("Cleaned", _cleaning(prepared, predictions)),
        ("Problems", _failures(predictions)),
    ):
        if items := [f"  {item}" for item in found]:
            lines += ["", heading, *items]
    return "\n".join([*lines, "", scores.conclusion.headline, scores.conclusion.detail])


def write_rows(file: TextIO, prepared: PreparedTable, predictions: Predictions) -> None:
    stamp = iso if prepared.spec.timed else int
    columns = (prepared.actual, predictions.predicted, predictions.lower, predictions.upper)
    rows = zip(
        map(stamp, prepared.times.tolist()),
        *(column.tolist() for column in columns),
        (Quality(code).word for code in predictions.quality.tolist()),
        predictions.reasons,
        strict=True,
    )
    write_csv(file, ("time", "actual", "predicted", "lower", "upper", "quality", "reason"), rows)


def write_report(
    file: TextIO, prepared: PreparedTable, predictions: Predictions, scores: Scores
) -> None:
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = pages.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    importance = [
        (name, share) for name, share in predictions.summary.importance.items() if share > 0
    ]
    file.write(
        page.render(
            target=prepared.spec.tag,
            source=prepared.source,
            model=prepared.spec.model,
            setting=_setting(prepared),
            warm_up=prepared.request.warm_up,
            scores=scores,
            qualities=_by_quality(prepared, predictions, scores),
            members=_members(prepared, predictions, scores),
            importance=importance[:_INPUTS_SHOWN],
            leaks=list(_leaks(prepared)),
            cleaning=[*_cleaning(prepared, predictions), *_engine_cleaning(predictions)],
            charts={
                "trend": _trend(prepared, predictions),
                "parity": _parity(prepared, predictions, scores),
                "weights": _weights(prepared, predictions),
            },
            plotly=get_plotlyjs(),
        )
    )


def _setting(prepared: PreparedTable) -> str:
    spec, timed = prepared.spec, prepared.spec.timed
    grid = f" on a grid of {span_text(spec.period, timed=True)}" if timed else ""
    return (
        f"{len(prepared.times):,} rows{grid}, {_counted(len(spec.columns), 'live input')},"
        f" assays {span_text(prepared.request.delay, timed=timed)} late"
    )


def _leaks(prepared: PreparedTable) -> Iterator[str]:
    for name, count in prepared.cleaning.interpolated.items():
        yield f"{name}: dropped {_counted(count, 'value')} interpolated toward a later assay."
    for name, evidence in prepared.roles.delayed.items():
        way_out = "" if evidence.startswith("--") else " If it is known at once, name it in --live."
        yield f"{name}: delayed like the target, as from the same sample: {evidence}.{way_out}"
    for name, evidence in prepared.roles.kept_live.items():
        yield (
            f"{name}: kept live as asked, though {evidence}."
            " If it comes from the same sample, these scores are too good."
        )


def _cleaning(prepared: PreparedTable, predictions: Predictions) -> Iterator[str]:
    cleaning = prepared.cleaning
    if cleaning.skipped_rows:
        row, problem = min(cleaning.skipped_rows.items())
        rows = _counted(len(cleaning.skipped_rows), "row")
        yield f"Left out {rows} without a usable time. The first is row {row}: {problem}."
    if cleaning.was_unsorted:
        yield "The rows were put in time order."
    for name, count in cleaning.repeated.items():
        yield f"{name}: dropped {_counted(count, 'repeat')} of an assay that was held."
    for name, states in list(cleaning.states.items())[:_MOST_LISTED]:
        texts = ", ".join(repr(shortened(text)) for text, _ in states.most_common(3))
        yield f"{name}: {_counted(states.total(), 'cell')} of text taken as missing ({texts})."
    if (more := len(cleaning.states) - _MOST_LISTED) > 0:
        yield f"{_counted(more, 'more column')} had text taken as missing."
    yield from _by_reason("Not used", prepared.roles.unused)
    for status, count in predictions.statuses.items():
        if status != "used":
            yield f"{_counted(count, 'assay')} {_STATUSES.get(status, status)}."


def _engine_cleaning(predictions: Predictions) -> Iterator[str]:
    """Of the last fit only."""
    cleaning = predictions.summary.cleaning
    if spikes := [f"{name} ({count})" for name, count in cleaning.spikes.items() if count]:
        yield f"Spikes screened out of the last training window: {_listed(spikes)}."
    yield from _by_reason("Left out of the last fit", cleaning.unused_inputs)


def _by_reason(what: str, reasons: Mapping[str, str]) -> Iterator[str]:
    for why in dict.fromkeys(reasons.values()):
        names = [name for name, reason in reasons.items() if reason == why]
        yield f"{what} ({why}): {_listed(names)}."


def _failures(predictions: Predictions) -> Iterator[str]:
    """A model whose own members all wait falls back on the last assay, which must be said."""
    members = [member for member in predictions.summary.members if member.name != HOLD]
    idle = not any(member.state == "active" for member in members)
    for member in members:
        if member.state == "failed" or idle:
            yield f"The member {member.name} gave no estimate in the end: {member.reason}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _by_quality(
    prepared: PreparedTable, predictions: Predictions, scores: Scores
) -> list[tuple[str, str, str]]:
    """The share of the scored rows in each quality, and their RMSE."""
    table = []
    for quality in reversed(Quality):
        if len(rows := scores.rows[predictions.quality[scores.rows] == quality]):
            rmse = accuracy(prepared.actual[rows], predictions.predicted[rows]).rmse
            table.append((quality.word, f"{len(rows) / len(scores.rows):.0%}", shown(rmse, ".4g")))
    return table


def _members(
    prepared: PreparedTable, predictions: Predictions, scores: Scores
) -> list[tuple[str, ...]]:
    """Each member's mean weight, and its error alone over the last assay's in the same rows."""
    actual, held = prepared.actual[scores.rows], predictions.last_assay[scores.rows]
    table: list[tuple[str, ...]] = []
    for member in predictions.summary.members:
        own = np.array([predictions.members[row].get(member.name, np.nan) for row in scores.rows])
        baseline = accuracy(actual, np.where(np.isnan(own), np.nan, held))
        weights = [
            shares.get(member.name, 0.0) for shares in predictions.weights.values() if shares
        ]
        ratio = shown(error_ratio(accuracy(actual, own), baseline), ".2f")
        mean_weight = f"{np.mean(weights or 0):.0%}"
        table.append((member.name, ratio, mean_weight, f"{member.weight:.0%}", member.reason))
    return table


def _trend(prepared: PreparedTable, predictions: Predictions) -> Figure:
    rows = _peaks(predictions.predicted)
    assayed = _peaks(prepared.actual)
    x = _axis(prepared, rows)

    def line(name: str, values: Floats, **options: object) -> Figure:
        return {"name": name, "x": x, "y": _rounded(values[rows]), "mode": "lines", **options}

    edge = {"line": {"width": 0}, "hoverinfo": "skip", "legendgroup": "interval"}
    assays = {
        "name": "Assay",
        "x": _axis(prepared, assayed),
        "y": _rounded(prepared.actual[assayed]),
        "mode": "markers",
        "marker": {"color": _INK, "size": 3 if len(assayed) > 500 else 6},
    }
    held = {"color": _GREY, "width": 1, "shape": "hv"}
    data = [
        line("Lower", predictions.lower, showlegend=False, **edge),
        line("90% interval", predictions.upper, fill="tonexty", fillcolor="#1f66b026", **edge),
        line("Last assay", predictions.last_assay, line=held, visible="legendonly"),
        assays,
        line("Estimate", predictions.predicted, line={"color": _BLUE, "width": 1.3}),
    ]
    style = _time_style(prepared, prepared.spec.tag)
    # A few wide intervals must not flatten the rest.
    low, high = float(np.nanmin(prepared.actual)), float(np.nanmax(prepared.actual))
    style["yaxis"] |= {
        "range": [low - (high - low) / 5, high + (high - low) / 5],
        "fixedrange": False,
    }
    # Thousands of assays are a blur, so open on the latest. The slider shows them all.
    if len(assayed) > 400:
        first = np.flatnonzero(~np.isnan(prepared.actual))[-300]
        style["xaxis"]["range"] = _axis(prepared, np.array([first, len(prepared.times) - 1]))
        style["xaxis"]["rangeslider"] = {"thickness": 0.14}
    return {"data": data, "layout": style}


def _parity(prepared: PreparedTable, predictions: Predictions, scores: Scores) -> Figure:
    rows = scores.rows[:: len(scores.rows) // 4000 + 1]
    actual = prepared.actual[rows]
    span = [float(actual.min()), float(actual.max())]
    thin = {"color": _INK, "width": 1}

    def cloud(name: str, values: Floats, colour: str) -> Figure:
        marker = {"color": colour, "size": 4 if len(rows) > 500 else 6, "opacity": 0.5}
        points = {"x": _rounded(actual), "y": _rounded(values[rows])}
        return {"name": name, "mode": "markers", "marker": marker, **points}

    data = [
        cloud("Last assay", predictions.last_assay, _GREY),
        cloud("Estimate", predictions.predicted, _BLUE),
        {"name": "Perfect", "x": span, "y": span, "mode": "lines", "line": thin},
    ]
    return {"data": data, "layout": _style("Assay", "Said before the assay was known")}


def _weights(prepared: PreparedTable, predictions: Predictions) -> Figure:
    x = _axis(prepared, np.array(list(predictions.weights)))
    names = dict.fromkeys(name for weights in predictions.weights.values() for name in weights)
    data = [
        {
            "name": name,
            "x": x,
            "y": [round(weights.get(name, 0.0), 4) for weights in predictions.weights.values()],
            "stackgroup": "weights",
            "line": {"width": 0, "color": colour},
            "fillcolor": colour,
        }
        for name, colour in zip(names, _MEMBER_COLOURS * len(names), strict=False)
    ]
    style = _time_style(prepared, "Weight")
    style["showlegend"] = True
    style["yaxis"] |= {"range": [0, 1], "tickformat": ".0%"}
    return {"data": data, "layout": style}


def _time_style(prepared: PreparedTable, y_title: str) -> Figure:
    x_title = "Time (UTC)" if prepared.spec.timed else "Row"
    return _style(x_title, y_title) | {"hovermode": "x unified"}


def _style(x_title: str, y_title: str) -> Figure:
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


def _axis(prepared: PreparedTable, rows: Indices) -> list[str] | list[float]:
    times = prepared.times[rows]
    labels = np.datetime_as_string(times.astype("M8[s]")) if prepared.spec.timed else times
    return list(labels.tolist())


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in values.tolist()]

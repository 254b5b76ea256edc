"""A backtest's output files: the rows as CSV, and one HTML page that needs no network."""

from importlib.resources import files
from typing import TextIO

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from app.core.times import iso
from app.tables.export import write_csv
from app.tools.backtest import findings
from app.tools.backtest.charts import charts
from app.tools.backtest.scenario import Scenario
from app.tools.backtest.scores import Scores, shown
from app.tools.backtest.walk import Walk
from models.metrics import accuracy, error_ratio
from models.results import BAD, GOOD, UNCERTAIN

_INPUTS_SHOWN = 12


def write_rows(file: TextIO, scenario: Scenario, walked: Walk) -> None:
    stamp = iso if scenario.spec.timed else int
    columns = (scenario.actual, walked.predicted, walked.lower, walked.upper)
    rows = zip(map(stamp, scenario.times.tolist()), *(c.tolist() for c in columns), strict=True)
    write_csv(file, ("time", "actual", "predicted", "lower", "upper"), rows)


def write_report(file: TextIO, scenario: Scenario, walked: Walk, scores: Scores) -> None:
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = pages.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    importance = [(name, share) for name, share in walked.summary.importance.items() if share > 0]
    file.write(
        page.render(
            target=scenario.spec.tag,
            source=scenario.source,
            model=scenario.spec.model,
            setting=findings.setting(scenario),
            warm_up=scenario.request.warm_up,
            scores=scores,
            qualities=_by_quality(scenario, walked, scores),
            members=_members(scenario, walked, scores),
            importance=importance[:_INPUTS_SHOWN],
            leaks=list(findings.leaks(scenario)),
            cleaning=[*findings.cleaning(scenario, walked), *findings.engine_cleaning(walked)],
            charts=charts(scenario, walked, scores),
            plotly=get_plotlyjs(),
        )
    )


def _by_quality(scenario: Scenario, walked: Walk, scores: Scores) -> list[tuple[str, str, str]]:
    """The share of the scored rows in each quality, and their RMSE."""
    table = []
    for word, quality in (("good", GOOD), ("uncertain", UNCERTAIN), ("bad", BAD)):
        if len(rows := scores.rows[walked.quality[scores.rows] == quality]):
            rmse = accuracy(scenario.actual[rows], walked.predicted[rows]).rmse
            table.append((word, f"{len(rows) / len(scores.rows):.0%}", shown(rmse, ".4g")))
    return table


def _members(scenario: Scenario, walked: Walk, scores: Scores) -> list[tuple[str, ...]]:
    """Each member's mean weight, and its error alone over the last assay's in the same rows."""
    actual, held = scenario.actual[scores.rows], walked.last_assay[scores.rows]
    table: list[tuple[str, ...]] = []
    for member in walked.summary.members:
        own = np.array([walked.members[row].get(member.name, np.nan) for row in scores.rows])
        baseline = accuracy(actual, np.where(np.isnan(own), np.nan, held))
        weights = [shares.get(member.name, 0.0) for shares in walked.weights.values() if shares]
        ratio = shown(error_ratio(accuracy(actual, own), baseline), ".2f")
        mean_weight = f"{np.mean(weights or 0):.0%}"
        table.append((member.name, ratio, mean_weight, f"{member.weight:.0%}", member.reason))
    return table

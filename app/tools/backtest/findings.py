"""What was found in the table and what was done about it, as sentences."""

from collections.abc import Iterator

from app.tables.numbers import shortened
from app.tools.backtest.request import span_text
from app.tools.backtest.scenario import Scenario
from app.tools.backtest.walk import Walk
from models.spec import HOLD

_STATUSES = {
    "held": "still held as outliers",
    "rejected": "rejected as outliers",
    "unpaired": "without inputs to pair with",
    "limit": "given only as a limit",
    "stopped": "sampled while the plant was stopped",
}
_LISTED = 8


def setting(scenario: Scenario) -> str:
    spec, timed = scenario.spec, scenario.spec.timed
    grid = f" on a grid of {span_text(spec.period, timed=True)}" if timed else ""
    return (
        f"{len(scenario.times):,} rows{grid}, {_counted(len(spec.columns), 'live input')},"
        f" assays {span_text(scenario.request.delay, timed=timed)} late"
    )


def leaks(scenario: Scenario) -> Iterator[str]:
    for name, count in scenario.cleaned.interpolated.items():
        yield f"{name}: dropped {_counted(count, 'value')} interpolated toward a later assay."
    for name, evidence in scenario.parts.delayed.items():
        way_out = "" if evidence.startswith("--") else " If it is known at once, name it in --live."
        yield f"{name}: delayed like the target, as from the same sample: {evidence}.{way_out}"
    for name, evidence in scenario.parts.kept_live.items():
        yield (
            f"{name}: kept live as asked, though {evidence}."
            " If it comes from the same sample, these scores are too good."
        )


def cleaning(scenario: Scenario, walked: Walk) -> Iterator[str]:
    cleaned = scenario.cleaned
    if cleaned.skipped_rows:
        row, problem = min(cleaned.skipped_rows.items())
        rows = _counted(len(cleaned.skipped_rows), "row")
        yield f"Left out {rows} without a usable time. The first is row {row}: {problem}."
    if cleaned.was_unsorted:
        yield "The rows were put in time order."
    for name, count in cleaned.repeated.items():
        yield f"{name}: dropped {_counted(count, 'repeat')} of an assay that was held."
    for name, states in list(cleaned.states.items())[:_LISTED]:
        texts = ", ".join(repr(shortened(text)) for text, _ in states.most_common(3))
        yield f"{name}: {_counted(states.total(), 'cell')} of text taken as missing ({texts})."
    if len(cleaned.states) > _LISTED:
        yield f"{_counted(len(cleaned.states) - _LISTED, 'more column')} had text taken as missing."
    for why in dict.fromkeys(scenario.parts.unused.values()):
        names = [name for name, reason in scenario.parts.unused.items() if reason == why]
        yield f"Not used ({why}): {_listed(names)}."
    for status, count in walked.statuses.items():
        if status != "used":
            yield f"{_counted(count, 'assay')} {_STATUSES.get(status, status)}."


def engine_cleaning(walked: Walk) -> Iterator[str]:
    """Of the last fit only."""
    cleaning = walked.summary.cleaning
    if spikes := [f"{name} ({count})" for name, count in cleaning.spikes.items() if count]:
        yield f"Spikes screened out of the last training window: {_listed(spikes)}."
    for why in dict.fromkeys(cleaning.unused_inputs.values()):
        names = [name for name, reason in cleaning.unused_inputs.items() if reason == why]
        yield f"Left out of the last fit ({why}): {_listed(names)}."


def failures(walked: Walk) -> Iterator[str]:
    """A model whose own members all wait falls back on the last assay, which must be said."""
    members = [member for member in walked.summary.members if member.name != HOLD]
    idle = not any(member.state == "active" for member in members)
    for member in members:
        if member.state == "failed" or idle:
            yield f"The member {member.name} gave no estimate in the end: {member.reason}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more

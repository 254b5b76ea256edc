"""A sensor's state and its assays' fates, in words and plain numbers."""

from collections import Counter

import numpy as np

from models import influence, metrics
from models.fitting import Absence, FittedMember, build_members
from models.intake import Intake
from models.ledger import Sample
from models.quality import member_names
from models.results import Cleaning, MemberSummary, ScoredAssay, Summary
from models.scorebook import ACTUAL, LAST_ASSAY, LOWER, PREDICTED, RECENT, TIME, UPPER
from models.spec import HOLD

_REASONS = {
    "held": "Far from the estimate{}, so it is held until the next assay or a person confirms it",
    "rejected": "Far from the estimate{}, and the next assay did not confirm it",
    "unpaired": "No inputs cover its sample, so it counts as the last assay but trains nothing",
    "limit": "A limit trains nothing, but corrects an estimate{} on its wrong side",
    "excluded": "Its sample lies in an excluded span",
    "stopped": "Sampled while the plant was stopped, or just after",
}


def explain(sample: Sample, *, frozen: bool) -> str:
    estimate = "" if sample.predicted is None else f" of {sample.predicted:.4g}"
    if sample.status != "used":
        return _REASONS[sample.status].format(estimate)
    done = (
        "corrects the estimate; learning is frozen" if frozen else "corrects and trains the model"
    )
    start = "Confirmed, so it" if sample.confirmed else "It"
    return f"{start} {done}" + (f". It was compared with an estimate{estimate}" if estimate else "")


def summarise(intake: Intake) -> Summary:
    learner, spec = intake.learner, intake.inputs.layout.spec
    scorebook, model, samples = learner.scorebook, learner.model, learner.ledger.samples
    standing, recent = scorebook.blends[-1].standing, scorebook.table[-RECENT:]
    members = model.fit.members if model else build_members(spec)
    weights = standing.weights(
        np.array([True, *(isinstance(member, FittedMember) for member in members.values())])
    )
    shares: dict[str, float] = {}
    if model:
        amounts = influence.importance(model.fit, standing, weights)
        shares = influence.by_input(model.fit.preparation.channels, amounts)
    betas = (getattr(getattr(m, "estimator", None), "beta_", None) for m in members.values())
    return Summary(
        model=spec.model,
        weighting=spec.preset.weights,
        members=tuple(
            _member(intake, index, name, members.get(name), float(weights[index]))
            for index, name in enumerate(member_names(intake))
            if name in spec.preset.members or weights[index]
        ),
        assays_used=learner.learned,
        assays_scored=scorebook.total,
        accuracy=metrics.accuracy(recent[:, ACTUAL], recent[:, PREDICTED]),
        last_assay_accuracy=metrics.accuracy(recent[:, ACTUAL], recent[:, LAST_ASSAY]),
        coverage=metrics.coverage(recent[:, ACTUAL], recent[:, LOWER], recent[:, UPPER]),
        recent=tuple(
            ScoredAssay(*row)
            for row in sorted(
                recent[:, [TIME, PREDICTED, ACTUAL, LOWER, UPPER, LAST_ASSAY]].tolist()
            )
        ),
        importance={name: share / sum(shares.values()) for name, share in shares.items()},
        cleaning=_cleaning(intake),
        beta=next(filter(None, betas), None),
        frozen=learner.frozen,
        fitted_at=model.adopted_at if model else None,
        fit_problem=learner.fit_problem,
        last_sampled_at=samples[-1].sampled_at if samples else None,
        usual_interval=learner.ledger.usual_interval(),
        assay_overdue_at=learner.ledger.overdue_at(spec),
        worse_than_last_assay=scorebook.worse_than_last_assay(),
        held_assays=tuple(sample.id for sample in learner.held if sample.status == "held"),
    )


def _member(intake: Intake, index: int, name: str, member: object, weight: float) -> MemberSummary:
    learner = intake.learner
    errors = learner.scorebook.errors[-RECENT:, index]
    rmse = metrics.accuracy(np.zeros_like(errors), errors).rmse
    if name in learner.failures:
        return MemberSummary(name, weight, "failed", learner.failures[name], rmse)
    if isinstance(member, Absence):
        return MemberSummary(
            name, weight, "failed" if member.failed else "waiting", member.reason, rmse
        )
    if isinstance(member, FittedMember) or (name == HOLD and learner.ledger.anchor()):
        return MemberSummary(name, weight, "active", "", rmse)
    return MemberSummary(name, weight, "waiting", "It needs more assays")


def _cleaning(intake: Intake) -> Cleaning:
    layout, model = intake.inputs.layout, intake.learner.model
    statuses = Counter(str(s.status) for s in intake.learner.ledger.samples if s.status != "used")
    unused = {name: f"repeats {twin}" for name, twin in layout.twins.items()}
    spikes: dict[str, float] = {}
    if model:
        preparation = model.fit.preparation
        used = {layout.channels[channel] for channel in preparation.kept}
        dropped = {layout.channels[channel]: why for channel, why in preparation.unused.items()}
        unused |= {name: why for name, why in dropped.items() if name not in used}
        spikes = influence.by_input(layout.channels, preparation.spikes)
    return Cleaning(dict(statuses), {name: int(n) for name, n in spikes.items()}, unused)

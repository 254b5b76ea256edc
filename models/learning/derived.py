"""A target computed from other tags' assays of the same sample."""

import math
from dataclasses import dataclass, field, replace

from models.events import Assay
from models.results import AssayOutcome
from models.spec import SensorSpec

SAMPLES_KEPT = 2500  # more than a learner remembers


@dataclass
class SourceResults:
    """The results that have come for one sample."""

    ids: dict[str, int] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    confirmed: bool = False
    qualified: bool = False
    assay_id: int | None = None  # of the result that completed it


@dataclass
class Deriver:
    samples: dict[float, SourceResults] = field(default_factory=dict)  # by sampling time

    def add(self, spec: SensorSpec, assay: Assay) -> Assay | list[AssayOutcome]:
        """The target's assay if this result completes its sample, or else why there is none."""
        assert spec.derived
        results = self.samples.setdefault(assay.sampled_at, SourceResults())
        if len(self.samples) > SAMPLES_KEPT:
            del self.samples[next(iter(self.samples))]
        if results.assay_id is not None:  # a second sample taken at the same time
            results = self.samples[assay.sampled_at] = SourceResults()
        results.ids[assay.tag], results.values[assay.tag] = assay.id, assay.value
        results.confirmed |= assay.confirmed
        results.qualified |= assay.qualifier is not None
        if awaited := [tag for tag in spec.derived.sources if tag not in results.values]:
            reason = f"Waiting for {', '.join(awaited)} of the same sample"
            return [AssayOutcome(assay.id, "unpaired", reason)]
        if results.qualified:
            reason = f"{spec.tag} cannot be computed from a result that is only a limit"
            return [AssayOutcome(id, "limit", reason) for id in results.ids.values()]
        try:
            value = float(spec.derived.function(*map(results.values.get, spec.derived.sources)))
            low, high = spec.range or (-math.inf, math.inf)
            if not (math.isfinite(value) and low <= value <= high):
                raise ValueError(f"{value:.4g} is outside its range")
        except (ValueError, ArithmeticError) as error:
            reason = f"This sample gives no {spec.tag}: {error}"
            return [AssayOutcome(id, "rejected", reason) for id in results.ids.values()]
        results.assay_id = assay.id
        return replace(assay, tag=spec.tag, value=value, confirmed=results.confirmed)

    def source_ids(self, sampled_at: float, assay_id: int) -> list[int]:
        """The results that an assay of the target was computed from, if any."""
        results = self.samples.get(sampled_at)
        return list(results.ids.values()) if results and results.assay_id == assay_id else []

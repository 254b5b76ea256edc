"""A target computed from other tags' assays of the same sample."""

import math
from dataclasses import dataclass, field, replace

from models.events import Assay
from models.results import AssayOutcome
from models.spec import SensorSpec

SAMPLES_KEPT = 2500


@dataclass
class Parts:
    """The results that have come for one sample."""

    ids: dict[str, int] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    confirmed: bool = False
    qualified: bool = False
    assay_id: int | None = None  # of the result that completed it


@dataclass
class Deriver:
    samples: dict[str, Parts] = field(default_factory=dict)  # by sampling time

    def add(self, spec: SensorSpec, assay: Assay) -> Assay | list[AssayOutcome]:
        """The target's assay if this result completes its sample, or else why there is none."""
        assert spec.derived
        parts = self.samples.setdefault(repr(float(assay.sampled_at)), Parts())
        if len(self.samples) > SAMPLES_KEPT:
            del self.samples[next(iter(self.samples))]
        if parts.assay_id is not None:  # a second sample taken at the same time
            parts = self.samples[repr(float(assay.sampled_at))] = Parts()
        parts.ids[assay.tag], parts.values[assay.tag] = assay.id, assay.value
        parts.confirmed |= assay.confirmed
        parts.qualified |= assay.qualifier is not None
        if awaited := [tag for tag in spec.derived.sources if tag not in parts.values]:
            reason = f"Waiting for {', '.join(awaited)} of the same sample"
            return [AssayOutcome(assay.id, "unpaired", reason)]
        if parts.qualified:
            reason = f"{spec.tag} cannot be computed from a result that is only a limit"
            return [AssayOutcome(id, "limit", reason) for id in parts.ids.values()]
        try:
            value = float(spec.derived.function(*map(parts.values.get, spec.derived.sources)))
            low, high = spec.range or (-math.inf, math.inf)
            if not (math.isfinite(value) and low <= value <= high):
                raise ValueError(f"{value:.4g} is outside its range")
        except (ValueError, ArithmeticError) as error:
            reason = f"This sample gives no {spec.tag}: {error}"
            return [AssayOutcome(id, "rejected", reason) for id in parts.ids.values()]
        parts.assay_id = assay.id
        return replace(assay, tag=spec.tag, value=value, confirmed=parts.confirmed)

    def source_ids(self, sampled_at: float, assay_id: int) -> list[int]:
        """The results that an assay of the target was computed from, if any."""
        parts = self.samples.get(repr(float(sampled_at)))
        return list(parts.ids.values()) if parts and parts.assay_id == assay_id else []

"""[spectra.ID]: a spectrometer whose spectra are sorted into ore classes."""

from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

from app.config.fields import Duration, PlantPath, Section


def in_one_direction(edges: tuple[float, ...]) -> tuple[float, ...]:
    """Returns the edges. Raises ValueError unless they all rise or all fall."""
    if len({low < high for low, high in pairwise(edges)}) > 1 or len(set(edges)) < len(edges):
        raise ValueError("give them in the order of the classes, all rising or all falling")
    return edges


class SpectraConfig(Section):
    model: PlantPath = Field(description="A file written by `gradecast spectra train`")
    stale_after: Duration = Field(
        3600.0, gt=0, description="The class turns bad when its sample is older than this"
    )
    min_confidence: float = Field(0.6, ge=0, le=1, description="Below it, a class is uncertain")
    retrain_every: int = Field(
        10, ge=0, strict=True, description="Lab results between retrainings; 0 for never"
    )
    edges: Annotated[tuple[float, ...], AfterValidator(in_one_direction)] = Field(
        (), description="The assay between each class and the next, if the model holds none"
    )
    unit: str = Field("", description="Of the assays")

"""What `gradecast spectra train` prints."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from app.parts.spectra.classes import class_numbers
from app.tools.spectra.dataset import Dataset, listed_rows
from common.arrays import Floats, Indices
from models.spectra.classifiers import KernelEnsemble
from models.spectra.examples import Confusion, wilson_interval
from models.spectra.model import MIN_CONFIDENCE, MOST_NOVELTY, SpectraModel
from models.spectra.training import Training

_CONFIDENCE_STEPS = (0, MIN_CONFIDENCE, 0.8, 0.95, 1)


def report(dataset: Dataset, training: Training) -> Iterator[str]:
    model, examples = training.model, dataset.training
    bands = model.wavelengths
    yield (
        f"Trained {model.method} on {len(examples)} spectra of {len(bands)} bands,"
        f" {bands[0]:g} to {bands[-1]:g}"
    )
    yield from _classes(model)
    if isinstance(model.classifier, KernelEnsemble):
        yield f"Members: {len(model.classifier.machines)}, chosen by cross-validation"

    kept = f", keeping each {dataset.specimen_column!r} whole" if dataset.specimen_column else ""
    validated = f"{training.folds}-fold cross-validation{kept}"
    labels, chances, method = examples.labels[training.subset], training.probabilities, validated
    if dataset.testing:
        yield f"Accuracy within the training rows: {model.accuracy:.3f}, by {validated}"
        labels, chances = dataset.testing.labels, model.probabilities(dataset.testing.values)
        method = "the test rows, which the model has not seen"
    confusion = Confusion.of(labels, chances.argmax(axis=1), len(model.classes))
    low, high = wilson_interval(confusion.correct, confusion.total)
    yield ""
    yield f"Held-out accuracy: {confusion.accuracy:.3f} ({confusion.correct} of {confusion.total})"
    yield f"  Measured by {method}"
    yield f"  95% interval {low:.3f} to {high:.3f}"
    yield f"  Always naming the commonest class scores {confusion.commonest_share:.3f}"
    yield ""
    yield from _matrix(confusion, model)
    yield ""
    yield _grades_off(confusion, model)
    yield ""
    yield from _reliability(chances, labels)

    notes = list(dataset.notes)
    if len(outliers := dataset.rows[training.subset[training.novelty > MOST_NOVELTY]]):
        notes.append(f"Unlike the other spectra, and worth a look: {listed_rows(outliers)}")
    if low <= confusion.commonest_share:
        notes.append("The model is not shown to beat naming the commonest class")
    if notes:
        yield from ("", "Notes", *(f"  {note}" for note in notes))


def _classes(model: SpectraModel) -> Iterator[str]:
    named = [
        name if name == str(number) else f"{name} ({number})"
        for name, number in zip(model.classes, class_numbers(model.classes), strict=True)
    ]
    yield f"Classes{', in order' if model.examples.ordered else ''}: {', '.join(named)}"
    if len(model.edges):
        yield f"Edges: {', '.join(f'{edge:g}' for edge in model.edges)}"


def _matrix(confusion: Confusion, model: SpectraModel) -> Iterator[str]:
    yield "Confusion matrix (rows: true class; columns: predicted)"
    side = max(map(len, model.classes))
    rows = [("", model.classes), *zip(model.classes, confusion.counts.tolist(), strict=True)]
    widths = [max(len(name), len(str(confusion.total))) for name in model.classes]
    for name, cells in rows:
        spaced = (f"{cell:>{width}}" for cell, width in zip(cells, widths, strict=True))
        yield f"  {name:<{side}}  {'  '.join(spaced)}"


def _grades_off(confusion: Confusion, model: SpectraModel) -> str:
    if not model.examples.ordered:
        return "Grades off: the classes have no order; if they are grades, list them in --order"
    counts = confusion.grades_off()
    mean = np.arange(len(counts)) @ counts / confusion.total
    listed = ", ".join(f"{count} by {off}" for off, count in enumerate(counts) if off and count)
    return (
        f"Grades off: {listed or 'none'}; mean {mean:.2f};"
        f" within one grade {sum(counts[:2]) / confusion.total:.3f}"
    )


def _reliability(chances: Floats, labels: Indices) -> Iterator[str]:
    confidence, right = chances.max(axis=1), chances.argmax(axis=1) == labels
    step = np.digitize(confidence, _CONFIDENCE_STEPS[1:-1])
    yield "Confidence      spectra  stated  right"
    for index, (low, high) in enumerate(pairwise(_CONFIDENCE_STEPS)):
        if (within := step == index).any():
            stated, found = confidence[within].mean(), right[within].mean()
            yield f"  {low:.2f} to {high:.2f}{within.sum():>9}{stated:>8.2f}{found:>7.2f}"

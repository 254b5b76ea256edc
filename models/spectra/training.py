"""Labelled spectra -> a model; and a model with the lab's results -> a better one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from common.arrays import Floats, Indices
from models.spectra import DEFAULT_METHOD, SpectraError
from models.spectra.classifiers import KernelEnsemble, SaeEnsemble, tempered
from models.spectra.examples import Examples, wilson_interval
from models.spectra.kernel_training import fit_kernel_ensemble, nested_probabilities
from models.spectra.model import MOST_NOVELTY, SpectraModel
from models.spectra.novelty import fit_novelty_check, held_out_measures
from models.spectra.sae_training import best_of_many, fit_sae_ensemble, ridge_elm
from models.spectra.spectrum import Spectrum

FEWEST_SPECIMENS = 8  # fewer leave too little in each fold
# These bound the time and memory that training takes.
MOST_CLASSES = 50
MOST_ROWS = 20_000
MOST_VALUES = 50_000_000
# The rest were set by trial. More rows and more folds give steadier figures, and take longer.
_MOST_VALIDATED = 1200  # choices are made on this many rows; the chosen machines learn from all
_MOST_ROWS_FOR_TEN_FOLDS = 700
# With this few, luck in the choices flatters the accuracy, so all of training is cross-validated.
_FEW_ROWS, _OUTER_FOLDS = 150, 5
_ENCODER_FOLDS = 3  # each trains an autoencoder
_OUTLIER_FOLDS = 5
_ACCURACY_SLACK = 0.03  # what other folds alone may cost a retraining, where accuracy was near 1
_SAE_MEMBERS = {"sae-elm": ridge_elm, "sae-elm-published": best_of_many}


@dataclass(frozen=True)
class Training:
    model: SpectraModel
    subset: Indices  # the rows that were cross-validated
    folds: int
    probabilities: Floats  # of the subset, each row's made without its specimen
    novelty: Floats  # likewise


def train(
    examples: Examples,
    method: str = DEFAULT_METHOD,
    *,
    edges: Floats | None = None,
    seed: int = 0,
) -> Training:
    """`edges` are the assays between the classes, if the labels were cut from assays.

    Raises SpectraError if there are too few or too many examples.
    """
    _check(examples)
    subset = examples.thinned(_MOST_VALIDATED, seed)
    validated = examples.take(subset)
    folds = validated.folds(10 if len(subset) <= _MOST_ROWS_FOR_TEN_FOLDS else 5, seed)
    novelty_check, novelty = fit_novelty_check(examples.values, subset, folds)
    classifier: KernelEnsemble | SaeEnsemble
    if method == DEFAULT_METHOD:
        classifier, calibration, held_out = fit_kernel_ensemble(examples, subset, folds)
        if len(subset) <= _FEW_ROWS:
            held_out = nested_probabilities(validated, folds, folds % _OUTER_FOLDS)
            calibration, folds = (
                tempered(calibration, held_out, validated.labels),
                folds % _OUTER_FOLDS,
            )
    else:
        folds = validated.folds(_ENCODER_FOLDS, seed)
        classifier, calibration, held_out = fit_sae_ensemble(
            examples, subset, folds, _SAE_MEMBERS[method], seed
        )
    accuracy = float(np.mean(held_out.argmax(axis=1) == validated.labels))
    edges = np.empty(0) if edges is None else edges
    model = SpectraModel(
        method, seed, examples, classifier, calibration, novelty_check, edges, accuracy
    )
    return Training(model, subset, len(np.unique(folds)), held_out, novelty)


def _check(examples: Examples) -> None:
    if len(examples) > MOST_ROWS or examples.values.size > MOST_VALUES:
        raise SpectraError(
            f"training is limited to {MOST_ROWS:,} spectra and {MOST_VALUES:,} values:"
            " average the scans of each specimen, or keep fewer"
        )
    if len(examples.classes) > MOST_CLASSES:
        raise SpectraError(
            f"there are {len(examples.classes)} classes; the limit is {MOST_CLASSES}"
        )
    if len(np.unique(examples.labels)) < 2:
        raise SpectraError("training needs spectra of at least two classes")
    distinct = {row.tobytes() for row in examples.values[:: len(examples) // 500 + 1]}
    if (count := min(len(np.unique(examples.specimens)), len(distinct))) < FEWEST_SPECIMENS:
        raise SpectraError(
            f"training needs at least {FEWEST_SPECIMENS} different specimens, and has {count}"
        )


@dataclass(frozen=True)
class LabelledSpectrum:
    spectrum: Spectrum
    label: int  # a position in the model's classes
    specimen: str


@dataclass(frozen=True)
class Retraining:
    model: SpectraModel | None  # None if there is no better one
    problem: str = ""


def retrain(base: SpectraModel, labelled: Sequence[LabelledSpectrum]) -> Retraining:
    """Trains on the base model's own rows and `labelled`, so a withdrawn result leaves no trace.

    `labelled` is newest first, and the oldest are left out at the limit of rows.
    """
    old = len(base.examples)
    room = min(MOST_ROWS, MOST_VALUES // len(base.wavelengths)) - old
    examples = _without_outliers(_joined(base, labelled[:room]), base)
    if len(examples) == old:
        return Retraining(None, "none of the spectra with a lab result is new and usable")
    trained = train(examples, base.method, edges=base.edges, seed=base.seed)
    is_old = trained.subset < old
    right = (trained.probabilities.argmax(axis=1) == examples.labels[trained.subset])[is_old]
    if len(right) and wilson_interval(right.sum(), len(right))[1] + _ACCURACY_SLACK < base.accuracy:
        return Retraining(
            None,
            "the lab's results contradict the training table: with them, its accuracy falls from"
            f" {base.accuracy:.2f} to {right.mean():.2f}. Check them, or train a new model",
        )
    return Retraining(trained.model)


def _joined(base: SpectraModel, labelled: Sequence[LabelledSpectrum]) -> Examples:
    """The base's rows, then each labelled spectrum that is usable and not a copy."""
    examples = base.examples
    seen = {row.tobytes() for row in examples.values.astype(np.float32)}
    rows, kept = [], []
    for each in labelled:
        try:
            values = base.prepared(each.spectrum)
        except SpectraError:
            continue
        key = values.astype(np.float32).tobytes()
        if key not in seen and not base.fault(values, base.novelty_check.novelty(values[None])[0]):
            seen.add(key)
            rows.append(values)
            kept.append(each)
    specimens = np.unique([each.specimen for each in kept], return_inverse=True)[1]
    return replace(
        examples,
        values=np.vstack([examples.values, *rows]),
        labels=np.append(examples.labels, np.array([each.label for each in kept], np.intp)),
        specimens=np.append(examples.specimens, specimens + examples.specimens.max() + 1),
    )


def _without_outliers(examples: Examples, base: SpectraModel) -> Examples:
    """Drops new rows that are unlike both the base and each other, such as a botched scan.

    A new kind of ore stays, once several specimens of it have results.
    """
    check, old = base.novelty_check, len(base.examples)
    kept = np.ones(len(examples), bool)
    if len(examples) == old:
        return examples
    strange = check.novelty(examples.values[old:]) > MOST_NOVELTY
    if strange.any():
        folds = examples.folds(_OUTLIER_FOLDS, base.seed)
        # Two more axes, to hold what the new spectra have in common.
        measures = held_out_measures(examples.values, folds, check.axes.shape[1] + 2)[old:]
        kept[old:] = ~strange | ((measures / check.limits).max(axis=1) <= MOST_NOVELTY)
    return examples.take(np.flatnonzero(kept))

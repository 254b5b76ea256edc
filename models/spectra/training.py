"""Labelled spectra -> a model, with what cross-validation found."""

from dataclasses import dataclass

import numpy as np

from common.arrays import Floats
from models.spectra.calibration import cooled
from models.spectra.elm import EncodedVote
from models.spectra.encoded_vote import best_of_many, fit_encoded_vote, ridge_elm
from models.spectra.examples import Examples, Indices, SpectraError
from models.spectra.kernel_elm import KernelEnsemble
from models.spectra.methods import DEFAULT_METHOD
from models.spectra.model import SpectraModel
from models.spectra.novelty import fit_familiarity
from models.spectra.selection import fit_kernel_ensemble, nested_probabilities

FEWEST_SPECIMENS = 8
MOST_CLASSES = 50
MOST_ROWS = 20_000
MOST_VALUES = 50_000_000
# Choices are made on at most this many rows. The chosen machines then learn from all.
_MOST_SAMPLED = 1200
# With this few, luck in the choices flatters the accuracy, so all of training is cross-validated.
_FEW_ROWS, _OUTER_FOLDS = 150, 5
_ENCODER_FOLDS = 3
_ENCODED_MEMBERS = {"sae-elm": ridge_elm, "sae-elm-published": best_of_many}


@dataclass(frozen=True)
class Training:
    model: SpectraModel
    sample: Indices  # the rows that were cross-validated
    folds: int
    probabilities: Floats  # of the sample, each row's made without its specimen
    novelty: Floats  # likewise


def train(
    examples: Examples,
    method: str = DEFAULT_METHOD,
    *,
    edges: Floats | None = None,
    seed: int = 0,
) -> Training:
    _check(examples)
    sample = examples.thinned(_MOST_SAMPLED, seed)
    sampled = examples.take(sample)
    folds = sampled.folds(10 if len(sample) <= 700 else 5, seed)
    familiarity, novelty = fit_familiarity(examples.values, sample, folds)
    classifier: KernelEnsemble | EncodedVote
    if method == DEFAULT_METHOD:
        classifier, calibration, held_out = fit_kernel_ensemble(examples, sample, folds)
        if len(sample) <= _FEW_ROWS:
            held_out = nested_probabilities(sampled, folds, folds % _OUTER_FOLDS)
            calibration, folds = cooled(calibration, held_out, sampled.labels), folds % _OUTER_FOLDS
    else:
        folds = sampled.folds(_ENCODER_FOLDS, seed)
        classifier, calibration, held_out = fit_encoded_vote(
            examples, sample, folds, _ENCODED_MEMBERS[method], seed
        )
    accuracy = float(np.mean(held_out.argmax(axis=1) == sampled.labels))
    edges = np.empty(0) if edges is None else edges
    model = SpectraModel(
        method, seed, examples, classifier, calibration, familiarity, edges, accuracy
    )
    return Training(model, sample, len(np.unique(folds)), held_out, novelty)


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

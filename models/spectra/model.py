"""A trained model: what it says of a spectrum, and its stored form.

The stored keys are the paths of the model's fields, in this and the other modules. A field that is
renamed must declare its old name as `stored_as`: see `models.arrays`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from common.arrays import Floats
from common.quality import Quality
from models import arrays as serialiser
from models.arrays import Arrays
from models.spectra import Method, SpectraError
from models.spectra.classifiers import Calibration, KernelEnsemble, SaeEnsemble
from models.spectra.examples import Examples
from models.spectra.novelty import SHIFT, NoveltyCheck
from models.spectra.spectrum import Quantity, Spectrum, converted

FORMAT = "gradecast spectra model"
VERSION = 1
# Both were set by trial. Stricter values pass fewer wrong classes, and withhold more right ones.
MIN_CONFIDENCE = 0.6
MOST_NOVELTY = 3.0  # over 1 a class is uncertain, and over this there is none

_SPOKEN = {
    "reflectance": "reflectance from 0 to 1",
    "percent": "reflectance in percent",
    "absorbance": "absorbance",
}
_UNLIKE = (
    "The spectrum is unlike any in training: check the sample and the white reference,"
    " or send the sample to the lab"
)
_SHIFTED = (
    "The spectrum is unlike any in training, as if its wavelengths had shifted:"
    " check the instrument's calibration"
)
_COARSE = "The spectrum has far fewer bands than the model was trained on"
_ROWS_AT_ONCE = 1000  # bounds the memory
_PROBES = 8  # spectra whose answers are saved with the model: part of the format


@dataclass(frozen=True)
class Classification:
    quality: Quality
    reason: str = ""
    label: str | None = None  # None if the quality is bad
    confidence: float | None = None
    votes: float | None = None  # the share of the members that chose the label
    probabilities: tuple[float, ...] = ()  # of each class
    novelty: float | None = None  # None if the spectrum does not cover the model's bands


@dataclass(frozen=True)
class SpectraModel:
    method: str
    seed: int
    examples: Examples  # kept, so that it can be trained again with more
    classifier: KernelEnsemble | SaeEnsemble
    calibration: Calibration
    novelty_check: NoveltyCheck = field(metadata={"stored_as": "familiarity"})
    edges: Floats  # the assays between neighbouring classes; empty if it was trained on names
    accuracy: float  # cross-validated

    @property
    def classes(self) -> tuple[str, ...]:
        return self.examples.classes

    @property
    def wavelengths(self) -> Floats:
        return self.examples.wavelengths

    def probabilities(self, values: Floats) -> Floats:
        """(rows, classes), from values on the model's bands, with no check of novelty."""
        return self.calibration.probabilities(self.classifier.evidence_and_votes(values)[0])

    def prepared(self, spectrum: Spectrum) -> Floats:
        """Its values on the model's bands, and in the model's quantity if it names its own.

        Raises SpectraError if it does not cover the bands.
        """
        values = spectrum.on(self.wavelengths)
        if spectrum.quantity is None:
            return values
        # The model's quantity is not stored: it is the one that makes the spectrum least novel.
        targets = _may_be(self.novelty_check.mean)
        forms = np.array([converted(values, spectrum.quantity, each) for each in targets])
        return np.asarray(forms[self.novelty_check.novelty(forms).argmin()])

    def classify(
        self, spectra: Sequence[Spectrum], min_confidence: float = MIN_CONFIDENCE
    ) -> list[Classification]:
        """One for each spectrum, in order. One that cannot be used is bad, with the reason."""
        results: dict[int, Classification] = {}
        for start in range(0, len(spectra), _ROWS_AT_ONCE):
            rows = {}
            for index, spectrum in enumerate(spectra[start : start + _ROWS_AT_ONCE], start):
                try:
                    rows[index] = self.prepared(spectrum)
                except SpectraError as error:
                    reason = f"The spectrum cannot be used: {error}"
                    results[index] = Classification(Quality.BAD, reason)
            if rows:
                values = np.array(list(rows.values()))
                coarse = [spectra[index].is_coarser_than(self.wavelengths) for index in rows]
                classified = self._classify_rows(values, coarse, min_confidence)
                results.update(zip(rows, classified, strict=True))
        return [results[index] for index in range(len(spectra))]

    def _classify_rows(
        self, values: Floats, coarse: list[bool], min_confidence: float
    ) -> list[Classification]:
        evidence, shares = self.classifier.evidence_and_votes(values)
        ratios = self.novelty_check.measures(values) / self.novelty_check.limits
        # Calibration knows only spectra like those of training; beyond them, trust fades.
        trust = 1 / np.maximum(ratios.max(axis=1, keepdims=True), 1)
        chances = trust * self.calibration.probabilities(evidence) + (1 - trust) / len(self.classes)
        results = []
        for row, novelty in enumerate(ratios.max(axis=1).tolist()):
            best, runner_up = np.argsort(-chances[row], kind="stable")[:2]
            confidence, fault = float(chances[row, best]), self.fault(values[row], novelty)
            # Each of these three explains the next, so only the first that holds is given.
            reasons = []
            if fault:
                reasons.append(fault)
            elif not novelty <= 1:
                reasons.append(_SHIFTED if ratios[row].argmax() == SHIFT else _UNLIKE)
            elif confidence < min_confidence:
                reasons.append(f"Only {confidence:.0%} sure: it may be {self.classes[runner_up]}")
            if coarse[row]:
                reasons.append(_COARSE)
            reason = "; ".join(reasons)
            if fault or not novelty <= MOST_NOVELTY:
                results.append(Classification(Quality.BAD, reason, novelty=novelty))
                continue
            results.append(
                Classification(
                    Quality.UNCERTAIN if reason else Quality.GOOD,
                    reason,
                    self.classes[best],
                    confidence,
                    float(shares[row, best]),
                    tuple(chances[row].tolist()),
                    novelty,
                )
            )
        return results

    def fault(self, values: Floats, novelty: float) -> str:
        """What is wrong with the measurement itself, whatever the material; "" if nothing."""
        if values.min() == values.max():
            return "The spectrum is flat: check the lamp, the shutter and the fibre"
        if novelty <= 1:
            return ""
        pairs = [
            (a, b) for a in _may_be(values) for b in _may_be(self.novelty_check.mean) if a != b
        ]
        if not pairs:
            return ""
        others = self.novelty_check.novelty(np.array([converted(values, *pair) for pair in pairs]))
        # Blame the quantity only if converting removes most of the novelty. Factors set by trial.
        if others.min() > max(min(novelty / 2, 1), min(novelty / 10, MOST_NOVELTY)):
            return ""
        source, target = pairs[others.argmin()]
        return (
            f"The spectrum looks like {_SPOKEN[source]}, but the model was trained on"
            f" {_SPOKEN[target]}: if so, give its quantity as {source}"
        )


def _may_be(values: Floats) -> list[Quantity]:
    """The quantities that values of this size can be. A reflectance can be a little over 1."""
    level = float(np.abs(values).mean())
    sizes: dict[Quantity, bool] = {
        "reflectance": level < 1.5,
        "percent": level >= 1.5,
        "absorbance": level < 4,
    }
    return [quantity for quantity, fits in sizes.items() if fits]


def to_arrays(model: SpectraModel) -> dict[str, NDArray[Any]]:
    """The model as named plain arrays, with answers by which `from_arrays` checks it."""
    return {
        "format": np.array(FORMAT),
        "version": np.array(VERSION),
        "answers": _answers(model),
        **serialiser.to_arrays("model", model),
    }


def from_arrays(arrays: Arrays) -> SpectraModel:
    """Raises SpectraError unless the model is whole, and answers as it did when it was saved."""
    if str(arrays.get("format")) != FORMAT:
        raise SpectraError("it is not a spectra model: make one with `gradecast spectra train`")
    if str(arrays.get("version")) != str(VERSION):
        raise SpectraError(
            f"it has format {str(arrays.get('version'))[:20]}, and this release reads {VERSION}:"
            " install the release that wrote it"
        )
    try:
        for key, array in arrays.items():
            if (
                key.startswith("model.")
                and array.dtype.kind == "f"
                and not np.isfinite(array).all()
            ):
                raise ValueError(f"{key} is not finite")
        model = serialiser.from_arrays("model", SpectraModel, arrays)
        _check(model, arrays["answers"])
    except KeyError as error:
        raise SpectraError(f"it is damaged: {error} is missing") from None
    except (ValueError, TypeError, IndexError, ZeroDivisionError) as error:
        raise SpectraError(f"it is damaged: {error}") from None
    return model


def _answers(model: SpectraModel) -> NDArray[Any]:
    """For blends of training spectra: at a training spectrum, even a damaged model may be right."""
    probes = model.examples.values[: _PROBES + 1]
    probes = (probes[1:] + probes[:-1]) / 2
    return np.column_stack([model.probabilities(probes), model.novelty_check.novelty(probes)])


def _check(model: SpectraModel, answers: NDArray[Any]) -> None:
    examples, classes = model.examples, len(model.classes)
    with np.errstate(all="ignore"):
        found = _answers(model)
    for holds, problem in (
        (model.method in get_args(Method), "its method is unknown"),
        (len(set(model.classes)) == classes == found.shape[1] - 1, "its classes do not fit"),
        (len(model.edges) in (0, classes - 1), "its edges do not fit its classes"),
        ((np.diff(model.wavelengths) > 0).all(), "its wavelengths do not rise"),
        (
            examples.values.shape == (len(examples), len(model.wavelengths))
            and examples.specimens.shape == examples.labels.shape
            and examples.labels.dtype.kind == "i"
            and np.isin(examples.labels, range(classes)).all(),
            "its training spectra do not fit",
        ),
        (np.allclose(found, answers, atol=1e-5), "it no longer gives the answers saved with it"),
    ):
        if not holds:
            raise ValueError(problem)

"""A trained model, and its verdict on a spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from common.arrays import Floats
from models.spectra.calibration import Calibration
from models.spectra.elm import EncodedVote
from models.spectra.examples import Examples, SpectraError
from models.spectra.kernel_elm import KernelEnsemble
from models.spectra.novelty import SHIFT, Familiarity
from models.spectra.spectrum import Quantity, Spectrum, converted

BAD, UNCERTAIN, GOOD = 0, 1, 2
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
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Verdict:
    quality: int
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
    classifier: KernelEnsemble | EncodedVote
    calibration: Calibration
    familiarity: Familiarity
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
        return self.calibration.probabilities(self.classifier.weigh(values)[0])

    def prepared(self, spectrum: Spectrum) -> Floats:
        """On the model's bands and, if the spectrum says what it measures, in the model's units."""
        values = spectrum.on(self.wavelengths)
        if spectrum.quantity is None:
            return values
        targets = _may_be(self.familiarity.mean)
        forms = np.array([converted(values, spectrum.quantity, each) for each in targets])
        return np.asarray(forms[self.familiarity.novelty(forms).argmin()])

    def classify(
        self, spectra: Sequence[Spectrum], min_confidence: float = MIN_CONFIDENCE
    ) -> list[Verdict]:
        verdicts: dict[int, Verdict] = {}
        for start in range(0, len(spectra), _ROWS_AT_ONCE):
            rows = {}
            for index, spectrum in enumerate(spectra[start : start + _ROWS_AT_ONCE], start):
                try:
                    rows[index] = self.prepared(spectrum)
                except SpectraError as error:
                    verdicts[index] = Verdict(BAD, f"The spectrum cannot be used: {error}")
            if rows:
                judged = self._judge(np.array(list(rows.values())), min_confidence)
                for index, verdict in zip(rows, judged, strict=True):
                    is_coarse = spectra[index].is_coarser_than(self.wavelengths)
                    if is_coarse and verdict.quality != BAD:
                        verdict = replace(verdict, quality=UNCERTAIN, reason=_COARSE)
                    verdicts[index] = verdict
        return [verdicts[index] for index in range(len(spectra))]

    def _judge(self, values: Floats, min_confidence: float) -> list[Verdict]:
        evidence, shares = self.classifier.weigh(values)
        ratios = self.familiarity.measures(values) / self.familiarity.limits
        # Calibration knows only spectra like those of training; beyond them, trust fades.
        trust = 1 / np.maximum(ratios.max(axis=1, keepdims=True), 1)
        chances = trust * self.calibration.probabilities(evidence) + (1 - trust) / len(self.classes)
        verdicts = []
        for row, novelty in enumerate(ratios.max(axis=1).tolist()):
            fault = self.fault(values[row], novelty)
            strange = _SHIFTED if ratios[row].argmax() == SHIFT else _UNLIKE
            if fault or not novelty <= MOST_NOVELTY:
                verdicts.append(Verdict(BAD, fault or strange, novelty=novelty))
                continue
            best, runner_up = np.argsort(-chances[row], kind="stable")[:2]
            confidence, doubt = float(chances[row, best]), strange if novelty > 1 else ""
            if not doubt and confidence < min_confidence:
                doubt = f"Only {confidence:.0%} sure: it may be {self.classes[runner_up]}"
            verdicts.append(
                Verdict(
                    UNCERTAIN if doubt else GOOD,
                    doubt,
                    self.classes[best],
                    confidence,
                    float(shares[row, best]),
                    tuple(chances[row].tolist()),
                    novelty,
                )
            )
        return verdicts

    def fault(self, values: Floats, novelty: float) -> str:
        """What is wrong with the measurement itself, whatever the material; "" if nothing."""
        if values.min() == values.max():
            return "The spectrum is flat: check the lamp, the shutter and the fibre"
        if novelty <= 1:
            return ""
        pairs = [(a, b) for a in _may_be(values) for b in _may_be(self.familiarity.mean) if a != b]
        if not pairs:
            return ""
        others = self.familiarity.novelty(np.array([converted(values, *pair) for pair in pairs]))
        if others.min() > max(min(novelty / 2, 1), min(novelty / 10, MOST_NOVELTY)):
            return ""
        source, target = pairs[others.argmin()]
        return (
            f"The spectrum looks like {_SPOKEN[source]}, but the model was trained on"
            f" {_SPOKEN[target]}: if so, give its quantity as {source}"
        )


def _may_be(values: Floats) -> list[Quantity]:
    """What values of this size can measure."""
    level = float(np.abs(values).mean())
    sizes: dict[Quantity, bool] = {
        "reflectance": level < 1.5,
        "percent": level >= 1.5,
        "absorbance": level < 4,
    }
    return [quantity for quantity, fits in sizes.items() if fits]

"""The stored format of a spectra model, and the checks on one that is read.

Its keys are the paths of the model's fields. A field that is renamed must declare its old name
as `stored_as`: see `models.arrays`.
"""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from models import arrays as serialiser
from models.arrays import Arrays
from models.spectra import methods
from models.spectra.examples import SpectraError
from models.spectra.model import SpectraModel

__all__ = ["Arrays", "from_arrays", "to_arrays"]

FORMAT = "gradecast spectra model"
VERSION = 1
_PROBES = 8


def to_arrays(model: SpectraModel) -> dict[str, NDArray[Any]]:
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
    """For blends of training spectra, since the machines have those by heart."""
    probes = model.examples.values[: _PROBES + 1]
    probes = (probes[1:] + probes[:-1]) / 2
    return np.column_stack([model.probabilities(probes), model.familiarity.novelty(probes)])


def _check(model: SpectraModel, answers: NDArray[Any]) -> None:
    examples, classes = model.examples, len(model.classes)
    with np.errstate(all="ignore"):
        found = _answers(model)
    for holds, problem in (
        (model.method in get_args(methods.Method), "its method is unknown"),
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

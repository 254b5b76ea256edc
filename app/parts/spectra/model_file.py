"""Model files: NumPy's .npz, holding plain arrays and nothing pickled."""

import hashlib
import io
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.errors import InputError
from app.core.files import replacing
from app.tables.options import Limits, check_bytes
from app.tables.reader import read_file
from models.arrays import Arrays
from models.spectra import SpectraError
from models.spectra.model import SpectraModel, from_arrays, to_arrays


@dataclass(frozen=True)
class ModelFile:
    model: SpectraModel
    fingerprint: str  # of the file's bytes
    extras: Arrays  # what was saved beside the model


def save_model(path: Path, model: SpectraModel, **extras: NDArray[Any]) -> None:
    """Replaces the file whole, or not at all. `extras` come back in `ModelFile.extras`."""
    arrays = to_arrays(model) | {f"extra.{name}": array for name, array in extras.items()}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
        if draft != path:  # a pipe or a device cannot be synced
            file.flush()
            os.fsync(file.fileno())


def load_model(path: Path) -> ModelFile:
    """Raises InputError, naming the path, unless the file holds a whole model."""
    content = read_file(path)
    try:
        arrays = _unpacked(content)
        model = from_arrays(arrays)
    except (InputError, SpectraError) as error:
        raise InputError(f"{path}: {error}") from None
    extras = {name[6:]: array for name, array in arrays.items() if name.startswith("extra.")}
    return ModelFile(model, hashlib.sha256(content).hexdigest()[:12], extras)


def _unpacked(content: bytes) -> Arrays:
    if not content.startswith(b"PK"):
        return {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        check_bytes(size, Limits().unpacked_bytes, "unpacked, the file")
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return {name: np.asarray(array) for name, array in arrays.items()}
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
    ) as error:
        raise InputError(f"it is damaged or cut short: {error}") from None

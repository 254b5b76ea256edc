"""Writing a file so that a failure leaves the old one as it was."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` when the block ends well."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: give a file name")
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
        draft = Path(folder) / target.name
        yield draft
        # Otherwise a power cut could keep the new name and lose the content.
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)

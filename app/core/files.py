"""Users' files: reading their text, and writing one so that a failure leaves the old as it was."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from charset_normalizer import from_bytes

from app.core.errors import InputError

DecimalMark = Literal[".", ","]
MEGABYTE = 1 << 20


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


def decode(content: bytes) -> str:
    """With Unix line ends."""
    match = from_bytes(content).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("this is not text: it holds NUL or other binary bytes")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

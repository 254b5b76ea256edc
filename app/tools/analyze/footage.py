"""The frames of a video, an image, a folder of images or a live camera."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from app.core.errors import InputError
from camera.frames import Image
from camera.video.address import Address
from camera.video.capture import CaptureError, check_frame_size
from camera.view import MAX_PIXELS

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_UNREADABLE = f"is damaged, is not an image, or is over {MAX_PIXELS / 1e6:g} megapixels"
# FFmpeg plays any text file, as pictures of its text.
_TEXT_CODEC = cv2.VideoWriter.fourcc(*"ansi")


class Shot(NamedTuple):
    """A frame. `time` is in seconds, or None without a clock. `problem` explains a None `image`."""

    number: int
    time: float | None
    image: Image | None
    name: str = ""
    problem: str = ""


@dataclass
class Footage:
    """`warnings` grows as the shots are read."""

    shots: Iterator[Shot]
    count: int | None
    is_live: bool = False
    is_folder: bool = False
    warnings: list[str] = field(default_factory=list)


def open_footage(address: Address, fps: float | None) -> Footage:
    """`fps` takes the place of the footage's own times. Raises `InputError` if it is unreadable."""
    warnings: list[str] = []
    if address.kind != "file":
        return Footage(_live(address, fps, warnings), None, is_live=True, warnings=warnings)
    _quieten_decoders()
    path = Path(address.target)
    if path.is_dir():
        files = _images_in(path)
        return Footage(_folder(files, fps, warnings), len(files), is_folder=True, warnings=warnings)
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}")
    with path.open("rb") as file:
        if not file.read(1):
            raise InputError(f"{path} is empty")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        if (image := _read_image(path)) is None:
            raise InputError(f"{path} {_UNREADABLE}")
        return Footage(iter([Shot(0, 0.0, image)]), 1)
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    if not video.isOpened() or video.get(cv2.CAP_PROP_FOURCC) == _TEXT_CODEC:
        raise InputError(f"{path} is not a video or an image that can be decoded")
    width, height = video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT)
    check_frame_size(int(width), int(height))
    count = max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT))) or None
    return Footage(_recorded(video, path, count, fps, warnings), count, warnings=warnings)


def _quieten_decoders() -> None:
    """Our own messages say what went wrong."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def _recorded(
    video: cv2.VideoCapture, path: Path, count: int | None, fps: float | None, warnings: list[str]
) -> Iterator[Shot]:
    nominal = video.get(cv2.CAP_PROP_FPS)
    step = 1 / nominal if nominal > 0 else 0.0
    time = offset = 0.0
    try:
        for number in itertools.count():
            decoded, image = video.read()
            if not decoded:
                break
            # Each frame's own time is right at any rate. Recordings that were joined start their
            # clock again, and some have none.
            stamp = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if number == 0 or stamp + offset <= time:
                offset = (time + step if number else 0.0) - stamp
            time = stamp + offset
            yield Shot(number, number / fps if fps else time, image)
    finally:
        video.release()
    if number == 0:
        raise InputError(f"{path} holds no frame that can be decoded")
    # A container's frame count is often an estimate, so a small shortfall is no damage.
    if count and number < 0.98 * count - 2 and time < 0.98 * count * step - 1:
        warnings.append(f"{path} is cut short or damaged: {number} of {count} frames were decoded")


def _images_in(folder: Path) -> list[Path]:
    """In the order that people count: frame2 before frame10."""

    def order(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"([0-9]+)", path.stem.casefold())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name

    files = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    ]
    if not files:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    return sorted(files, key=order)


def _folder(files: list[Path], fps: float | None, warnings: list[str]) -> Iterator[Shot]:
    unread = []
    for number, path in enumerate(files):
        image = _read_image(path)
        if image is None:
            unread.append(path.name)
        problem = f"The file {_UNREADABLE}" if image is None else ""
        yield Shot(number, number / fps if fps else None, image, path.name, problem)
    if len(unread) == len(files):
        raise InputError(f"No image in {files[0].parent} can be read: {unread[0]} {_UNREADABLE}")
    if unread:
        warnings.append(f"{len(unread)} of the images could not be read, first {unread[0]}")


def _read_image(path: Path) -> Image | None:
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:
        return None
    return image if image is not None and image.shape[0] * image.shape[1] <= MAX_PIXELS else None


def _live(address: Address, fps: float | None, warnings: list[str]) -> Iterator[Shot]:
    with closing(address.open()) as source:
        start = stamp = source.grab()
        image = source.retrieve()
        for number in itertools.count():
            yield Shot(number, number / fps if fps else stamp - start, image)
            try:
                stamp, image = source.grab(), source.retrieve()
            except CaptureError as error:
                warnings.append(str(error))
                return

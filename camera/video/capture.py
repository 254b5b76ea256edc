"""Frames from an RTSP stream, a device, or a video file looped at its own rate."""

import math
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Protocol, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from camera.view import MAX_PIXELS

SourceKind = Literal["stream", "device", "file"]

# Long enough to wait for a camera's next key frame.
TIMEOUT = 10.0

# When a stream changes size without closing, OpenCV stretches its frames to the first size and
# tells nothing. The only sign is that converting one then takes 3 to 10 times the CPU.
_STRETCHING_COST = 2.5
_TRIAL_CONVERSIONS = 6

_REFUSED_LOGIN = "refused the login: check username and password"
_CAUSES = {
    r"failed: 40[13]\b": _REFUSED_LOGIN,
    r"failed: 40[04]\b": "has no stream at that path: check the path in source",
    r"failed: (453|503)\b": "has no room for another viewer: close other clients",
    r"failed: 461\b": "does not offer RTSP over TCP: turn that on in the camera",
    "Connection refused": "refused the connection: check the port, and that the camera is on",
    "Failed to resolve": "is not a known host name",
    "No route to host|unreachable": "cannot be reached: check the cable and the address",
    "time(d )?out": f"gave no picture in {TIMEOUT:g} s: check the camera and the network",
}


class CaptureError(ValueError):
    """No frames can be had. The message names the cause, and holds no password."""


class LoginRefusedError(CaptureError):
    """Retry slowly: cameras lock an account after a few failed logins."""


class ResizedError(CaptureError):
    """The stream seems to have changed size. Only a new connection shows its true size."""


class Source(Protocol):
    """Live frames. Decoding is split from conversion, so that unused frames cost little."""

    def grab(self) -> float:
        """Wait for the next frame, and return its time in seconds on the source's own clock.

        A time that does not advance marks a cut, across which there is no motion.
        Raises `CaptureError` when the source is lost.
        """

    def retrieve(self) -> NDArray[np.uint8]:
        """The frame last grabbed, as a new BGR array."""

    def close(self) -> None: ...


class Pacer:
    """Holds frames that are all at hand back to the rate of their own times."""

    def __init__(self) -> None:
        self._origin: float | None = None

    def wait(self, frame_time: float) -> None:
        if self._origin is None:
            self._origin = time.monotonic() - frame_time
        time.sleep(max(0.0, self._origin + frame_time - time.monotonic()))


class Capture:
    """A `Source` that reads `target` through OpenCV. Its messages show only `label`."""

    def __init__(self, kind: SourceKind, target: str, label: str) -> None:
        self._kind, self._target, self._label = kind, target, label
        self._video = _open(kind, target, label)
        self._pacer = Pacer()
        self._least_cost = math.inf
        self._costly_in_a_row = 0
        self._has_key_frame = kind != "stream"
        try:
            width = int(self._video.get(cv2.CAP_PROP_FRAME_WIDTH))
            check_frame_size(width, int(self._video.get(cv2.CAP_PROP_FRAME_HEIGHT)))
        except CaptureError:
            self.close()
            raise

    def grab(self) -> float:
        if self._kind == "file":
            return self._grab_looped()
        self._grab_live()
        if not self._has_key_frame:
            self._skip_to_key_frame()
        stamp = self._stamp()
        return time.monotonic() if self._kind == "device" and stamp <= 0 else stamp

    def retrieve(self) -> NDArray[np.uint8]:
        image = self._convert()
        check_frame_size(image.shape[1], image.shape[0])
        if self._kind == "stream":
            # A cold cache makes a conversion costly too, but not when it is repeated at once.
            while self._costly_in_a_row:
                if self._costly_in_a_row >= _TRIAL_CONVERSIONS:
                    raise ResizedError(f"{self._label} may have changed size: connecting again")
                self._convert(image)
        return image

    def close(self) -> None:
        self._video.release()

    def _convert(self, into: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
        started = time.thread_time()
        retrieved, image = self._video.retrieve(into)
        cost = time.thread_time() - started
        if not retrieved:
            raise CaptureError(f"A frame of {self._label} could not be decoded")
        self._least_cost = min(self._least_cost, cost)
        is_costly = cost > _STRETCHING_COST * self._least_cost > 0
        self._costly_in_a_row = self._costly_in_a_row + 1 if is_costly else 0
        return cast("NDArray[np.uint8]", image)

    def _stamp(self) -> float:
        # Frames arrive in bursts, so the time between them is the camera's, not that of arrival.
        return self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000

    def _grab_live(self) -> None:
        started = time.monotonic()
        grabbed = self._video.grab()
        # A read that times out can still succeed, with an old frame flushed from the decoder.
        if time.monotonic() - started >= TIMEOUT:
            if self._has_key_frame:
                raise CaptureError(f"{self._label} stopped sending frames")
            raise CaptureError(
                f"{self._label} sent no whole frame in {TIMEOUT:g} s: "
                "set its key frame interval to 2 s or less"
            )
        if not grabbed:
            raise CaptureError(f"The connection to {self._label} was lost")

    def _skip_to_key_frame(self) -> None:
        """Some decoders, joining between key frames, give grey pictures with ghosts on them."""
        # A camera that refreshes its picture stripe by stripe never sends one.
        until = time.monotonic() + TIMEOUT
        while self._video.get(cv2.CAP_PROP_FRAME_TYPE) != ord("I") and time.monotonic() < until:
            self._grab_live()
        self._has_key_frame = True

    def _grab_looped(self) -> float:
        if not self._video.grab():
            time.sleep(1 / max(1.0, self._video.get(cv2.CAP_PROP_FPS)))
            self._video.release()
            self._video, self._pacer = _open(self._kind, self._target, self._label), Pacer()
            if not self._video.grab():
                raise CaptureError(f"{self._label} holds no frames")
        stamp = self._stamp()
        self._pacer.wait(stamp)
        return stamp


def check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise CaptureError(
            f"The frame is {width}x{height}, over the limit of {MAX_PIXELS / 1e6:g} megapixels: "
            "lower the camera's resolution"
        )


def _open(kind: SourceKind, target: str, label: str) -> cv2.VideoCapture:
    if kind == "file" and not Path(target).is_file():
        raise CaptureError(f"There is no video file {label}")
    with _library_messages() as messages:
        video = _open_device(target) if kind == "device" else _open_ffmpeg(target)
        if video.isOpened():
            return video
        raise _failure(kind, label, messages())


def _open_device(target: str) -> cv2.VideoCapture:
    if target.isdecimal():
        return cv2.VideoCapture(int(target))
    return cv2.VideoCapture(target, cv2.CAP_V4L2)


def _open_ffmpeg(target: str) -> cv2.VideoCapture:
    # Over UDP a lost packet smears the picture. Probing the frame rate only delays the start.
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = (
        "rtsp_transport;tcp|allowed_media_types;video|fpsprobesize;0"
    )
    options = {
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: int(TIMEOUT * 1000),
        cv2.CAP_PROP_READ_TIMEOUT_MSEC: int(TIMEOUT * 1000),
        # Each further decoding thread holds a frame back, and costs memory.
        cv2.CAP_PROP_N_THREADS: 1,
    }
    # With any other back end there are no time-outs, and a failure prints the URL.
    flat_options = [number for option in options.items() for number in option]
    return cv2.VideoCapture(target, cv2.CAP_FFMPEG, flat_options)


def _failure(kind: SourceKind, label: str, messages: str) -> CaptureError:
    if kind == "file":
        return CaptureError(f"{label} is not a video that can be decoded")
    if kind == "device":
        return CaptureError(f"Cannot open {label}: check that it is plugged in and not in use")
    cause = next(
        (cause for sign, cause in _CAUSES.items() if re.search(sign, messages, re.IGNORECASE)),
        "gave no video: check the path in source, and that the camera is streaming",
    )
    error = LoginRefusedError if cause == _REFUSED_LOGIN else CaptureError
    return error(f"{label} {cause}")


@contextmanager
def _library_messages() -> Iterator[Callable[[], str]]:
    """Divert standard error: only there does FFmpeg say why it failed, perhaps with the URL."""
    # A pipe, since a camera must also open on a full disk. What overflows it is dropped.
    ends = os.pipe()
    with os.fdopen(ends[0], "rb", 0) as collected, os.fdopen(ends[1], "wb", 0) as diverted:
        for end in ends:
            os.set_blocking(end, False)

        def read() -> str:
            return (collected.read() or b"").decode(errors="replace")

        original = os.dup(2)
        os.dup2(diverted.fileno(), 2)
        try:
            yield read
        finally:
            os.dup2(original, 2)
            os.close(original)

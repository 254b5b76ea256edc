"""Measures footage on every core, in order, holding only a few frames at a time."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import cv2

from app.tools.analyze.footage import Footage, Shot
from camera.analyzer import FrothAnalyzer
from camera.frames import Frame, FrameHistory, Pair
from camera.measurement import Measurement
from camera.overlay import draw_overlay
from camera.view import ViewError


class Result(NamedTuple):
    shot: Shot
    measurement: Measurement
    overlay: bytes | None = None


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def measure_footage(
    footage: Footage, analyzer: FrothAnalyzer, *, every: int, jobs: int, overlays: bool
) -> Iterator[Result]:
    """One reader pairs the frames, so the results do not depend on `jobs` or `every`.

    Threads are enough: OpenCV, ONNX Runtime and numpy let go of the interpreter while they work.
    """

    def measure(shot: Shot, pair: Pair | None) -> Result:
        if pair is None:
            return Result(shot, analyzer.unusable(shot.time or 0.0, shot.problem))
        measurement = analyzer.measure(*pair, keep_labels=overlays)
        if not overlays:
            return Result(shot, measurement)
        drawn = draw_overlay(pair.frame.image, measurement, analyzer.view)
        return Result(shot, measurement, cv2.imencode(".jpg", drawn)[1].tobytes())

    cv2.setNumThreads(1)
    history = FrameHistory(analyzer.view)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(jobs) as pool:
        for shot in footage.shots:
            pair = _paired(shot, history, analyzer)
            # A camera does not wait, so its frames are passed over while every core is busy.
            if shot.number % every == 0 and not (footage.is_live and len(pending) >= 2 * jobs):
                pending.append(pool.submit(measure, shot, pair))
            while pending and (pending[0].done() or len(pending) > 2 * jobs):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _paired(shot: Shot, history: FrameHistory, analyzer: FrothAnalyzer) -> Pair | None:
    if shot.image is None:
        return None
    try:
        analyzer.view.region(shot.image.shape[1], shot.image.shape[0])
    except ViewError as error:
        raise ViewError(f"{shot.name}: {error}" if shot.name else str(error)) from error
    if shot.time is None:
        return Pair(Frame(shot.image, 0.0), None, 0.0)
    return history.add(Frame(shot.image, shot.time))

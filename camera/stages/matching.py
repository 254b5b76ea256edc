"""First guesses at how far the froth moved, good to a few pixels however far that is."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from camera.frames import Image

# SIFT doubles what it is given, so a thumbnail is enough and takes about 2 ms.
_THUMBNAIL_PIXELS = 6_500
_MOST_KEYPOINTS = 56
_RATIO_TEST = 0.85
_FEWEST_VOTES = 3


class Keypoints(NamedTuple):
    """Positions are in pixels of the picture given; `pixel` is the thumbnail's pixel in those."""

    positions: Image
    descriptors: Image
    pixel: float


def find_keypoints(grey: Image, mask: Image | None) -> Keypoints:
    pixel = max(1.0, min(math.sqrt(grey.size / _THUMBNAIL_PIXELS), min(grey.shape) / 32))
    thumbnail = cv2.resize(grey, None, fx=1 / pixel, fy=1 / pixel, interpolation=cv2.INTER_AREA)
    # Fine froth averages out to a faint pattern, which SIFT's contrast threshold would drop.
    cv2.normalize(thumbnail, thumbnail, 0, 255, cv2.NORM_MINMAX)
    if mask is not None:
        mask = cv2.resize(mask, thumbnail.shape[::-1], interpolation=cv2.INTER_NEAREST)
    sift = cv2.SIFT.create(_MOST_KEYPOINTS, 2, contrastThreshold=0.02, sigma=1.3)
    found, descriptors = sift.detectAndCompute(thumbnail, mask)
    return Keypoints(np.reshape([point.pt for point in found], (-1, 2)) * pixel, descriptors, pixel)


def matched_shifts(start: Keypoints, end: Keypoints) -> list[Image]:
    """The shifts that most SIFT matches agree on. A still rim gives one, the froth another."""
    if min(len(start.positions), len(end.positions)) < _FEWEST_VOTES:
        return []
    pairs = [
        (best.queryIdx, best.trainIdx)
        for best, second in cv2.BFMatcher().knnMatch(start.descriptors, end.descriptors, k=2)
        if best.distance < _RATIO_TEST * second.distance
    ]
    first, last = np.array(pairs, int).reshape(-1, 2).T
    moves = end.positions[last] - start.positions[first]
    shifts: list[Image] = []
    while len(moves) >= _FEWEST_VOTES and len(shifts) < 3:
        reach = 0.7 * start.pixel + 0.15 * np.hypot(*moves.T)
        agree = np.linalg.norm(moves[:, None] - moves, axis=2) < reach[:, None]
        voters = agree[agree.sum(axis=1).argmax()]
        if voters.sum() < _FEWEST_VOTES:
            break
        shifts.append(moves[voters].mean(axis=0))
        moves = moves[~voters]
    return shifts


def correlated_shifts(start: Image, end: Image) -> list[Image]:
    """The two highest peaks of the phase correlation, for froth too fine or even for SIFT."""
    spectra = [np.fft.rfft2(grey.astype(np.float32) - float(grey.mean())) for grey in (start, end)]
    cross = spectra[1] * spectra[0].conj()
    surface = np.fft.fftshift(np.fft.irfft2(cross / (np.abs(cross) ** 0.8 + 1e-6), start.shape))
    shifts = []
    for _ in range(2):
        row, column = divmod(int(surface.argmax()), surface.shape[1])
        shifts.append(np.array([column - start.shape[1] // 2, row - start.shape[0] // 2], float))
        surface[max(0, row - 2) : row + 3, max(0, column - 2) : column + 3] = 0
    return shifts

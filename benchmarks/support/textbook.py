"""The textbook froth pipeline at full size: the baseline that our speed is a ratio to."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops, peak_local_max
from skimage.segmentation import watershed


def colour(image):
    blue, green, red = np.moveaxis(image.astype(np.float64), 2, 0)
    intensity = (red + green + blue) / 3
    saturation = 1 - np.minimum(np.minimum(red, green), blue) / np.maximum(intensity, 1e-9)
    spread = np.sqrt((red - green) ** 2 + (red - blue) * (green - blue))
    cosine = 0.5 * ((red - green) + (red - blue)) / np.maximum(spread, 1e-9)
    theta = np.degrees(np.arccos(np.clip(cosine, -1, 1)))
    hue = np.where(blue <= green, theta, 360 - theta)
    return {"hue": hue.mean(), "saturation": saturation.mean(), "brightness": intensity.mean()}


def texture(grey):
    angles = np.arange(4) * np.pi / 4
    matrices = graycomatrix(grey // 8, [1], angles, levels=32, symmetric=True, normed=True)
    names = "ASM", "entropy", "contrast", "correlation", "homogeneity"
    return {name: graycoprops(matrices, name).mean() for name in names}


def shift(before, after):
    sift = cv2.SIFT.create()
    (old, old_looks), (new, new_looks) = (sift.detectAndCompute(g, None) for g in (before, after))
    moves = [
        np.subtract(new[best.trainIdx].pt, old[best.queryIdx].pt)
        for best, second in cv2.BFMatcher().knnMatch(old_looks, new_looks, k=2)
        if best.distance < 0.75 * second.distance
    ]
    return np.median(moves, axis=0)


def bubble_labels(grey):
    smooth = cv2.GaussianBlur(grey, (0, 0), 2)
    seeds = np.zeros(grey.shape, bool)
    seeds[tuple(peak_local_max(smooth, min_distance=5).T)] = True
    return watershed(255 - smooth, ndimage.label(seeds)[0])


def measure(earlier, frame):
    """All features of a pair of BGR frames."""
    before, after = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in (earlier, frame))
    diameters = np.sqrt(4 / np.pi * np.bincount(bubble_labels(after).ravel())[1:])
    size = {"bubble_d32": (diameters**3).sum() / (diameters**2).sum()}
    return colour(frame) | texture(after) | size | {"shift": shift(before, after)}

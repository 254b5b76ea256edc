"""Outlier screening and denoising. Arrays are (time, input), oldest first."""

import numpy as np
import pywt

from common.arrays import Floats, Mask

MAD_TO_SD = 1.4826  # for normal noise
# Lower limits catch more faults, and also flatten more of a plant's real swings.
SPIKE_SIGMAS = 4.0  # from the median, for the denoised value
GLITCH_SIGMAS = 8.0  # in usual steps, for the lags
FENCE_SPANS = 5.0  # beyond the training range
# The flotation paper names no wavelet. More levels smooth more, and trail further behind.
WAVELET = pywt.Wavelet("db4")
WAVELET_LEVELS = 2


def upper_median(values: Floats) -> Floats:
    """The upper median down each column: on short columns, far quicker than `np.median`."""
    return np.asarray(np.sort(values, axis=0)[len(values) // 2])


def robust_outliers(values: Floats, sigmas: float = SPIKE_SIGMAS) -> tuple[Floats, Floats]:
    """+1 or -1 where a value is far above or below its column's median, and that median."""
    centre = upper_median(values)
    offset = values - centre
    distance = np.abs(offset)
    # The floor keeps the last digit of a steady instrument from counting as an outlier.
    scale = np.maximum(MAD_TO_SD * upper_median(distance), 1e-3 * np.abs(centre))
    return np.sign(offset) * (distance > sigmas * scale), centre


def remove_spikes(trailing: Floats) -> tuple[Floats, Mask]:
    """Replace lone outliers by the median. Two in a row are a real shift, and stay."""
    side, centre = robust_outliers(trailing)
    spikes = np.abs(side) > 0
    sustained = side[1:] == side[:-1]
    spikes[1:] &= ~sustained
    spikes[:-1] &= ~sustained
    return np.where(spikes, centre, trailing), spikes


def remove_glitches(series: Floats) -> Floats:
    """Level a lone value that leaps far out and straight back. The newest cannot be judged yet.

    An input that is mostly still, such as a dosing pump, keeps its pulses.
    """
    before, inner, after = series[:-2], series[1:-1], series[2:]
    levelled = np.minimum(np.maximum(inner, np.minimum(before, after)), np.maximum(before, after))
    usual_step = MAD_TO_SD * upper_median(np.abs(inner - before))
    limit = np.maximum(GLITCH_SIGMAS * usual_step, 2 * np.abs(after - before))
    glitches = (np.abs(inner - levelled) > limit) & (usual_step > 0)
    if not glitches.any():
        return series
    return np.vstack([series[:1], np.where(glitches, levelled, inner), series[-1:]])


def denoise(trailing: Floats) -> Floats:
    """Soft wavelet thresholding. Causal only because callers pass the past and use its end."""
    approximation, details = trailing, []
    for _ in range(WAVELET_LEVELS):
        approximation, detail = pywt.dwt(approximation, WAVELET, "symmetric", axis=0)
        details.append(detail)
    threshold = MAD_TO_SD * upper_median(np.abs(details[0])) * np.sqrt(2 * np.log(len(trailing)))
    for detail in reversed(details):
        kept = np.sign(detail) * np.maximum(np.abs(detail) - threshold, 0)
        approximation = pywt.idwt(approximation[: len(kept)], kept, WAVELET, "symmetric", axis=0)
    return approximation[: len(trailing)]


def fill_forward(values: Floats) -> Floats:
    """Each NaN takes the number before it in its column, if there is one."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    source = np.maximum.accumulate(np.where(missing, 0, np.arange(len(values))[:, None]), axis=0)
    return np.take_along_axis(values, source, axis=0)


def fences(values: Floats) -> tuple[Floats, Floats]:
    """Per column, limits that only a fault passes. Each column needs at least one number."""
    ordered = np.sort(values, axis=0)  # NaN sorts last
    count, columns = np.isfinite(values).sum(axis=0), np.arange(values.shape[1])
    trimmed = np.where(count >= 12, 1 + count // 100, 0)
    low, high = ordered[trimmed, columns], ordered[count - 1 - trimmed, columns]
    span = high - low
    return low - FENCE_SPANS * span, high + FENCE_SPANS * span

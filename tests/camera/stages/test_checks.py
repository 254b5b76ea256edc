import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as photographs

from benchmarks.support import footage
from benchmarks.support.footage import measure, through_h264
from camera.overlay import draw_overlay
from camera.view import View, ViewError
from common.quality import Quality
from tests.support import program
from tests.support.froth import rendered


def filled_below(image, share, fill=None):
    row = round(len(image) * (1 - share))
    return np.vstack([image[:row], np.broadcast_to(fill or image[row], image[row:].shape)])


FAULTS = {
    "dark": (lambda image: image * 0.2, lambda image: image * 0.08),
    "washed out": (lambda image: image * 1.1 + 105.0, lambda image: image * 3.0 + 60),
    "fogged": (lambda image: image * 0.27 + 130, lambda image: image * 0.07 + 170),
    "blurred": tuple(lambda image, s=s: cv2.GaussianBlur(image, (0, 0), s) for s in (5, 12)),
    "grey": tuple(lambda image, s=s: filled_below(image, s, 128) for s in (0.25, 0.7)),
    "green": tuple(lambda image, s=s: filled_below(image, s, (0, 135, 0)) for s in (0.25, 0.7)),
    "smeared": tuple(lambda image, s=s: filled_below(image, s) for s in (0.25, 0.7)),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("clip", ["high_0561", "medium_0389"])
def test_each_fault_is_named_and_graded(data, fault, clip):
    (image,) = footage.read(data / "froth" / "sequences" / clip, 1)
    for spoil, quality in zip(FAULTS[fault], (Quality.UNCERTAIN, Quality.BAD), strict=True):
        (found,) = measure([np.clip(spoil(image), 0, 255).astype(np.uint8)])
        assert (found.quality, fault in found.reason) == (quality, True), found.reason
        for value in found.values.values():
            assert value.quality <= quality
            assert value.reason
            assert (value.value is None) == (value.quality == Quality.BAD)


@pytest.mark.parametrize("name", ["brick", "camera", "text", "page", "noise", "slurry"])
def test_a_picture_without_froth_is_bad(name):
    noise = np.random.default_rng(0).normal(size=(360, 480))
    drawn = {
        "noise": 120 + 30 * noise,
        "slurry": 110 + 300 * cv2.GaussianBlur(noise, (0, 0), 12) + 4 * noise,
    }
    image = drawn[name] if name in drawn else getattr(photographs, name)()
    assert measure([np.clip(image, 0, 255).astype(np.uint8)])[0].quality == Quality.BAD


def test_a_frozen_picture_turns_bad_under_a_running_clock_and_new_key_frames():
    program("ffmpeg")
    first, second, third = rendered(3)
    frames = [first, *(second.copy() for _ in range(15)), third]
    for number, frame in enumerate(frames):
        cv2.putText(frame, f"12:00:{number:02d}", (8, 24), 0, 0.6, (255, 255, 255), 2)
    found = measure(through_h264(frames, "-g", "4"), times=np.arange(17) / 4)
    assert [each.quality for each in found] == [Quality.GOOD] * 6 + [Quality.UNCERTAIN] * 6 + [
        Quality.BAD
    ] * 4 + [Quality.GOOD]
    assert "frozen" in found[-2].reason


def test_every_real_clip_is_good(data):
    for clip in footage.real_clips(data):
        found = measure(footage.read(clip, 2))[1]
        assert found.quality == Quality.GOOD, (clip.name, found.reason)
        assert {value.reason for value in found.values.values()} == {""}, clip.name


@given(
    st.integers(32, 200),
    st.integers(32, 150),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 150)), max_size=5),
    st.sampled_from([0, 0.3, 1, 9]),
)
def test_any_region_and_exposure_gives_numbers_or_reasons(width, height, corners, gain):
    try:
        view = View(roi=tuple(corners) if len(corners) > 2 else (0, 0, width, height))
    except ViewError:
        return
    frames = [cv2.convertScaleAbs(frame, alpha=gain) for frame in rendered(2, (200, 150))]
    found = measure(frames, view)[1]
    for value in found.values.values():
        assert value.reason if value.value is None else math.isfinite(value.value)
    assert draw_overlay(frames[1], found, view, 100).shape == (75, 100, 3)

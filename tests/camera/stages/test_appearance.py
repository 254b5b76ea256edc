import cv2
import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from benchmarks.support.footage import measure
from camera.features import features_for
from camera.stages.appearance import mean_hue_and_saturation
from camera.view import View
from common.quality import Quality
from tests.support.froth import rendered

CARD = 0, 0, 24, 24
LIT = View(roi=(32, 0, 288, 240), reference_patch=CARD, reference_colour=(150, 150, 150))


def values(image, view=None):
    return measure([image], view)[0].values


def under_lamp(gains, card=150):
    (image,) = rendered(1, colour=(130, 115, 90))
    image = image * 0.85
    image[:24, :24] = card
    return (image * gains[::-1]).round().clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("rgb", "hue"), [((0.6, 0.4, 0.2), 30), ((0.6, 0.2, 0.4), 330), ((0.2, 0.4, 0.6), 210)]
)
def test_hsi_reference_values(rgb, hue):
    assert mean_hue_and_saturation(np.array(rgb)[:, None])[:2] == pytest.approx((hue, 0.5))


def test_hue_is_averaged_as_an_angle_and_black_has_no_saturation():
    hue, saturation, _ = mean_hue_and_saturation(
        np.array([[1, 0.02, 0], [1, 0, 0.02], [0, 0, 0]]).T
    )
    assert min(hue, 360 - hue) < 1e-6
    assert saturation == pytest.approx(2 / 3)


def test_colour_agrees_with_its_definition():
    (image,) = rendered(1, (640, 480))
    found = values(image)
    blue, green, red = image.reshape(-1, 3).T.astype(float)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    saturation = 1 - 3.0 * image.min(axis=2).ravel() / (red + green + blue)
    expected = {"red": red, "green": green, "blue": blue, "brightness": image}
    for name, levels in (expected | {"saturation": saturation}).items():
        assert found[name].value == pytest.approx(levels.mean(), rel=0.003)
    assert found["relative_red"].value == pytest.approx(red.mean() / grey.mean(), rel=0.002)
    assert found["hue"].value == pytest.approx(38.2, abs=1)


def test_texture_agrees_with_scikit_image():
    (image,) = rendered(1)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    counts = graycomatrix(grey // 8, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
    pooled = counts.sum(axis=3, keepdims=True)
    found = values(image)
    names = {"energy": "ASM", "inertia": "contrast"}
    for name in ("energy", "inertia", "correlation", "homogeneity"):
        assert found[name].value == pytest.approx(graycoprops(pooled, names.get(name, name)).item())
    assert found["entropy"].value == pytest.approx(
        graycoprops(pooled, "entropy").item() / np.log(2)
    )
    centred = grey - grey.mean()
    assert found["kurtosis"].value == pytest.approx((centred**4).mean() / grey.var() ** 2)
    assert found["homogeneity"].value < found["inverse_difference"].value < 1


def test_nothing_outside_a_polygon_counts_in_colour():
    (image,) = rendered(1)
    view = View(roi=((0, 0), (240, 0), (0, 240)))
    painted = image.copy()
    painted[np.add(*np.indices(image.shape[:2])) > 245] = 0, 0, 255
    for name in ("red", "hue", "saturation", "entropy", "kurtosis"):
        assert values(painted, view)[name].value == values(image, view)[name].value


@pytest.mark.parametrize("channels", [1, 3])
def test_a_monochrome_camera_lacks_only_colour(channels):
    frames = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in rendered()]
    found = measure([cv2.merge([frame] * channels) for frame in frames])[1]
    for feature in features_for(View()):
        assert found.values[feature.name].quality == (
            Quality.BAD if feature.needs_colour else Quality.GOOD
        )
    assert found.quality == Quality.GOOD


def test_a_reference_patch_takes_out_the_lamp():
    new, aged = (values(under_lamp(gains), LIT) for gains in ((1, 1, 1), (0.95, 0.9, 0.85)))
    for name in ("red", "green", "blue", "brightness", "hue", "saturation", "relative_red"):
        assert aged[name].value == pytest.approx(new[name].value, rel=0.02)
        assert aged[name].quality == Quality.GOOD
    assert aged["lamp_drift"].value == pytest.approx(15, abs=0.5)


def test_a_large_drift_or_an_unreadable_patch_makes_colour_uncertain():
    dim, covered = values(under_lamp((0.7,) * 3), LIT), values(under_lamp((1,) * 3, card=3), LIT)
    assert (dim["red"].quality, dim["bubble_d32"].quality) == (Quality.UNCERTAIN, Quality.GOOD)
    assert "drifted by 30%" in dim["red"].reason
    assert (covered["red"].quality, covered["lamp_drift"].quality) == (
        Quality.UNCERTAIN,
        Quality.BAD,
    )


def test_a_patch_of_unstated_colour_corrects_the_tint_alone():
    view = View(roi=LIT.roi, reference_patch=CARD)
    new, aged = (values(under_lamp(gains), view) for gains in ((1, 1, 1), (0.95, 0.9, 0.85)))
    assert aged["hue"].value == pytest.approx(new["hue"].value, abs=1)
    assert aged["brightness"].value == pytest.approx(0.9 * new["brightness"].value, rel=0.01)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.quality import Quality
from models.spectra.spectrum import Spectrum
from tests.support.spectra import BANDS, graded, ore_model, other_ore, spectra_of, top_grade

NEW = graded(200, seed=3).values


def classify(values, bands=BANDS, quantity=None):
    return ore_model().classify(spectra_of(values, bands, quantity))


def labels(results):
    return [result.label for result in results]


def test_ordinary_spectra_are_seldom_called_strange_and_doubt_is_shown():
    results = classify(NEW)
    assert np.mean([result.novelty > 1 for result in results]) < 0.05
    assert {result.quality for result in results} == {Quality.GOOD, Quality.UNCERTAIN}
    for result in results:
        assert sum(result.probabilities) == pytest.approx(1)
        assert (result.quality == Quality.GOOD) == (
            result.confidence >= 0.6 and result.novelty <= 1
        )
        assert bool(result.reason) == (result.quality != Quality.GOOD)


@pytest.mark.parametrize(
    ("quantity", "values"), [("percent", 100 * NEW), ("absorbance", -np.log10(NEW))]
)
def test_another_quantity_is_refused_by_name_or_converted_when_declared(quantity, values):
    results = classify(values)
    assert Quality.GOOD not in {result.quality for result in results}
    assert np.mean([result.reason.endswith(f"as {quantity}") for result in results]) > 0.9
    assert labels(classify(values, quantity=quantity)) == labels(classify(NEW))


def test_micrometres_and_falling_order_give_the_same_classes():
    turned = [Spectrum.measured(BANDS[::-1] / 1000, row[::-1]) for row in NEW]
    assert labels(ore_model().classify(turned)) == labels(classify(NEW))


def test_a_finer_instrument_is_resampled():
    fine = np.arange(1000, 2510, 1.3)
    assert set(labels(classify(graded(20, 4, fine, gangue=0.01).values, fine))) == {"top"}


@pytest.mark.parametrize(
    ("kept", "quality", "reason"),
    [
        (BANDS < 2300, Quality.BAD, "covers 1300 to 2290, and the model needs 1300 to 2500"),
        (abs(BANDS - 1900) > 60, Quality.BAD, "no values between 1830 and 1970"),
        (BANDS % 30 == 10, Quality.UNCERTAIN, "far fewer bands"),
        (BANDS != 1700, Quality.GOOD, ""),
        (BANDS < 0, Quality.BAD, "holds no spectrum"),
    ],
)
def test_missing_bands(kept, quality, reason):
    values = np.where(kept, top_grade(1, seed=4)[0], np.nan)
    (result,) = ore_model().classify([Spectrum.measured(BANDS, values)])
    assert reason in result.reason
    assert result.quality == quality


def test_a_coarse_and_novel_spectrum_has_both_reasons():
    kept = BANDS % 30 == 10
    shares = np.linspace(0, 1, 200)[:, None] ** 3
    coarse = (NEW + shares * (other_ore(NEW) - NEW))[:, kept]
    resampled = [np.interp(BANDS, BANDS[kept], row) for row in coarse]
    others = classify(resampled)
    novel = {each.quality for each in others if "unlike" in each.reason}
    assert novel == {Quality.UNCERTAIN, Quality.BAD}
    for result, other in zip(classify(coarse, BANDS[kept]), others, strict=True):
        assert result.reason.startswith(other.reason)
        assert "far fewer bands" in result.reason
        assert result.quality == min(other.quality, Quality.UNCERTAIN)


def test_other_material_and_a_dead_lamp_get_no_class():
    strange, flat = classify([other_ore(NEW[0]), np.zeros(121)])
    assert (strange.label, strange.confidence, flat.label) == (None, None, None)
    assert "unlike any in training" in strange.reason
    assert "flat" in flat.reason


def test_shifted_wavelengths_are_noticed():
    results = classify(graded(100, 4, BANDS + 5).values)
    assert np.mean(["shifted" in result.reason for result in results]) > 0.9


@given(st.lists(st.floats(), min_size=121, max_size=121))
def test_arbitrary_numbers_are_never_good(values):
    (result,) = ore_model().classify([Spectrum.measured(BANDS, np.array(values))])
    assert result.quality != Quality.GOOD
    assert result.novelty is None or np.isfinite(result.novelty)

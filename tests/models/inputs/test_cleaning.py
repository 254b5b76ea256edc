import numpy as np
from pytest import approx

from models.inputs import cleaning
from models.inputs.windows import Channels
from models.spec import SensorSpec
from tests.support.plants import wander


def three_sigma(values):
    """The flotation paper's test, equation 10."""
    return np.abs(values - values.mean(axis=0)) > 3 * values.std(axis=0, ddof=1)


def test_a_spike_among_ten_values_escapes_three_sigma_but_not_the_median():
    values = np.array([0.0] * 9 + [1e9])[:, None]
    assert not three_sigma(values).any()
    assert np.flatnonzero(cleaning.robust_outliers(values)[0]).tolist() == [9]


def test_outliers_hide_from_three_sigma_but_not_from_the_median():
    values = np.array([-1.0, 1.0] * 67 + [0.0] + [50.0] * 15)[:, None]
    assert np.max(np.abs(values - values.mean()) / values.std(ddof=1)) == approx(2.984, abs=1e-3)
    assert not three_sigma(values).any()
    assert np.flatnonzero(cleaning.robust_outliers(values)[0]).tolist() == list(range(135, 150))


def test_a_spike_is_flagged_and_a_sustained_shift_is_real():
    values = np.random.default_rng(0).normal(size=(32, 2))
    values[-1:, 0] += 30
    values[-2:, 1] += 30
    screened, spikes = cleaning.remove_spikes(values)
    assert np.argwhere(spikes).tolist() == [[31, 0]]
    assert abs(screened[-1, 0]) < 1
    assert screened[-1, 1] == values[-1, 1]


def test_glitches_are_levelled_but_swings_and_pulses_stay():
    values = 0.1 * np.random.default_rng(0).normal(size=(80, 3))
    values[40, 0] = -9999
    values[30:50, 1] += 40 * np.hanning(20)
    values[:, 2] = np.arange(80) == 40
    cleaned = cleaning.remove_glitches(values)
    assert np.abs(cleaned[:, 0]).max() < 1
    assert (cleaned[:, 1:] == values[:, 1:]).all()


def test_denoising_helps_at_the_newest_value():
    random = np.random.default_rng(0)
    signal = wander(random, (32, 500), 0.97)
    noisy = signal + 0.7 * random.normal(size=signal.shape)
    before, after = (np.std((values - signal)[-1]) for values in (noisy, cleaning.denoise(noisy)))
    assert after < 0.8 * before


def test_angles_are_averaged_as_angles():
    channels = Channels(
        SensorSpec("y", 1, ("c.hue",), angles=frozenset({"c.hue"}), sample_window=2)
    )
    rows = channels.to_channels(np.tile([[359.0], [1.0]], (40, 1)))
    assert channels.window(rows, channels.span(80)).values[:, 0] == approx([1, 0], abs=1e-3)

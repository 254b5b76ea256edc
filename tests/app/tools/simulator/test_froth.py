import numpy as np
import pytest

from app.tools.simulator.froth import Froth, FrothRenderer
from benchmarks.support.footage import measure
from benchmarks.support.styles import d32
from tests.support.froth import mean, rendered


def test_the_seed_decides_the_frames():
    assert np.array_equal(rendered(3, burst_rate=2), rendered(3, burst_rate=2))
    assert not np.array_equal(rendered(1), rendered(1, seed=1))


@pytest.mark.parametrize("size", [15, 40])
def test_bubbles_have_the_size_asked_for(size):
    renderer = FrothRenderer()
    renderer.render(Froth(d32=size))
    assert d32(renderer.diameters()) == pytest.approx(size, rel=0.03)


def test_bursts_read_as_their_rate():
    found = measure(rendered(8, d32=20, burst_rate=1.5))
    assert mean(found, "collapse_rate") == pytest.approx(1.5, rel=0.25)


def test_a_change_of_size_is_followed_without_false_motion_or_bursts():
    renderer = FrothRenderer(320, 240)
    renderer.render(Froth(d32=28, burst_rate=0))
    coarser = Froth(d32=34, burst_rate=0)
    found = measure([renderer.render(coarser) for _ in range(3)])
    assert mean(found, "velocity") == pytest.approx(60, rel=0.03)
    assert mean(found, "collapse_rate") == 0
    assert mean(measure([renderer.render(coarser, 10)]), "bubble_d32") == pytest.approx(
        34, rel=0.06
    )

import subprocess
import sys

import pytest

from models.spec import SensorSpec, SpecError


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "hybird"}, "choose from hybrid"),
        ({"members": ("splines",)}, "no member 'splines'"),
        ({"weights": "equal"}, "no weighting"),
        ({"running": "pump"}, "not among the inputs"),
        ({"assay_inputs": ("y",)}, "input of itself"),
        ({"range": (4, 1)}, "low to high"),
    ],
)
def test_a_wrong_setting_is_named(settings, words):
    with pytest.raises(SpecError, match=words):
        SensorSpec("y", 60, ("air",), **settings)


def test_the_spec_loads_no_numerical_library():
    code = "import sys, models.spec; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

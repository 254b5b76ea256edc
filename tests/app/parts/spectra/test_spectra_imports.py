import subprocess
import sys

import pytest

from tests.support import ROOT

HEAVY = {"scipy", "sklearn", "pandas"}


def heavy_modules_after(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    done = subprocess.run([sys.executable, "-c", report + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return HEAVY & set(done.stdout.split())


@pytest.mark.parametrize("method", ["kernel_elm", "sae_elm"])
def test_using_a_model_needs_numpy_alone(method):
    assert not heavy_modules_after(
        "import numpy as np\n"
        "from models.spectra.model import Spectrum, from_arrays\n"
        f"model = from_arrays(np.load({str(ROOT / f'tests/formats/spectra_1_{method}.npz')!r}))\n"
        "assert model.classify([Spectrum(model.wavelengths, model.examples.values[0])])[0].label"
    )


@pytest.mark.parametrize(
    "arguments", [["--help"], ["tags", "--config", str(ROOT / "config/spectra.toml")]]
)
def test_the_quick_commands_load_nothing_heavy(arguments):
    assert not heavy_modules_after(f"from app.cli import main; sys.argv[1:] = {arguments}; main()")

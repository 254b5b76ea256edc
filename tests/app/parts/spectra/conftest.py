import pytest

from app.parts.spectra.model_file import save_model
from tests.support.spectra import ore_model


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "ore.npz"
    save_model(path, ore_model())
    return path

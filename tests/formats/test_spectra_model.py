"""Spectra models of format 1, as release 0.1.0 wrote them. Never rewrite one."""

from pathlib import Path

import numpy as np
import pytest

from app.parts.spectra.model_file import load_model, save_model
from tests.support import gradecast

SAVED = sorted(Path(__file__).parent.glob("spectra_1_*.npz"))


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.stem)
def test_a_released_model_classifies(tmp_path, saved):
    (tmp_path / "rock.csv").write_text("sample,400,500,600,700\nrock,0.2,0.6,0.2,0.2\n")
    answer = gradecast("spectra", "predict", saved, tmp_path / "rock.csv")
    assert ",green," in answer.stdout, answer.stderr


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.stem)
def test_a_released_model_is_saved_again_under_the_same_keys(tmp_path, saved):
    save_model(tmp_path / "again.npz", load_model(saved).model)
    with np.load(saved) as released, np.load(tmp_path / "again.npz") as again:
        assert set(again) == set(released)
        for key in set(released) - {"answers"}:
            np.testing.assert_array_equal(again[key], released[key], err_msg=key)

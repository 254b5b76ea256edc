import numpy as np
import pytest

from app.core.errors import InputError
from app.parts.spectra.classes import class_numbers, class_of_assay, natural_order
from app.tables.options import TableOptions
from app.tools.spectra.dataset import Columns, Grading, read_dataset
from tests.support.spectra import frame_of, graded, sig_text

BANDS = np.linspace(2200, 2400, 21)


@pytest.fixture
def frame():
    return frame_of(graded(24, bands=BANDS))


@pytest.fixture
def read(tmp_path):
    def read(frame, specimen=None, split=None, **grading):
        frame.to_csv(tmp_path / "rocks.csv", index=False)
        columns = Columns("grade", specimen, split)
        return read_dataset(tmp_path / "rocks.csv", columns, Grading(**grading), TableOptions())

    return read


def test_labels_as_people_type_them(read, frame):
    found = read(frame.assign(grade=["Low", "low ", "HIGH", "", "n/a", "\uff48igh."] * 4))
    assert (found.training.classes, found.training.ordered) == (("HIGH", "Low"), False)
    assert found.training.labels.tolist() == [1, 1, 0, 0] * 4
    assert "Left out 8 with no class" in found.notes[0]
    numbered = read(frame.assign(grade=["10", "2.0", "2", "9"] * 6)).training
    assert (numbered.classes, numbered.ordered) == (("2", "9", "10"), True)


def test_orders_and_numbers_of_classes():
    assert natural_order(["G10", "g2", "G1"]) == ["G1", "g2", "G10"]
    assert natural_order(["top", "waste"]) is None
    assert (class_numbers(["0", "5"]), class_numbers(["top", "5"])) == ([0, 5], [1, 2])


def test_assays_are_cut_into_classes(read, frame):
    frame = frame.assign(grade=np.arange(24.0))
    assert np.bincount(read(frame, count=3).training.labels).tolist() == [8, 8, 8]
    falling = read(frame, edges=(20, 4), order=("rich", "fair", "poor")).training
    assert np.bincount(falling.labels).tolist() == [4, 16, 4]
    edges = np.array([1.0, 2.0])
    assert (class_of_assay(1, "<", edges), class_of_assay(1, None, edges)) == (0, 1)
    with pytest.raises(InputError, match="more than one class"):
        class_of_assay(1.5, "<", edges)
    with pytest.raises(InputError, match="--edges or --classes"):
        read(frame)


def test_specimens_are_found_by_name_and_by_equal_spectra(read, frame):
    frame.iloc[23, 1:] = frame.iloc[0, 1:]
    named = read(frame.assign(Specimen=[f"r{i // 2}" for i in range(24)]))
    assert named.specimen_column == "Specimen"
    assert len(set(named.training.specimens)) == 11
    assert len(set(read(frame.assign(hole=[1, 2, 3] * 8), "hole").training.specimens)) == 2


@pytest.mark.parametrize(
    ("column", "marks"), [("train", [1, 0]), ("is_test", [False, True]), ("set", ["Cal", "test"])]
)
def test_a_split_column(read, frame, column, marks):
    found = read(frame.assign(**{column: [marks[0]] * 18 + [marks[1]] * 6}), split=column)
    assert (len(found.training), len(found.testing)) == (18, 6)


def test_a_specimen_on_both_sides_of_the_split_is_reported(read, frame):
    found = read(frame.assign(specimen=np.arange(24) // 2, train=[1, 0] * 12), split="train")
    assert any("12 test rows share a specimen" in note for note in found.notes)


def test_empty_bands_and_broken_rows_are_left_out(read, frame):
    frame["2400"] = np.nan
    frame.iloc[3, 5:15] = np.nan
    frame.iloc[4, 7] = np.nan
    found = read(frame)
    assert found.training.values.shape == (23, 20)
    assert "Left out row 5; in row 5, it has no values between" in found.notes[0]


def test_mixed_scales_and_wrong_options_are_refused(read, frame):
    with pytest.raises(InputError, match=r"--order: .* is not one of the classes top, waste"):
        read(frame, order=("top", "waste"))
    with pytest.raises(InputError, match="row 2 has 'maybe'"):
        read(frame.assign(set="maybe"), split="set")
    frame.iloc[2:4, 1:] *= 100
    with pytest.raises(InputError, match="percent with fractions: the values in rows 4, 5"):
        read(frame)


def test_a_table_may_name_sig_files(read, frame, tmp_path):
    (tmp_path / "scans").mkdir()
    for index in range(8):
        text = sig_text(lambda w, index=index: 0.1 * (index + 1) + w / 1e5, time="?, ?")
        (tmp_path / "scans" / f"{index}.sig").write_text(text)
    files = [f"scans\\{index}.sig" for index in range(8)]
    found = read(frame.iloc[:8, :1].assign(grade=["ore", "rock"] * 4, scan=files)).training
    assert found.values[3] == pytest.approx(0.4 + found.wavelengths / 1e5, abs=1e-3)

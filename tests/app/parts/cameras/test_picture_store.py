import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.config.loading import parse_plant
from app.core.errors import InputError
from app.parts.cameras import pictures
from app.parts.cameras.pictures import PictureStore

START = 1_790_000_000
HOUR, DAY = 3600, 86400
PICTURE = 4096


def on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.jpg"))


def kept_after(days, room):
    """A picture a minute and an assay every 2 h, 4 h late, thinned twice a day."""
    times = np.empty(0, np.int64)
    for now in range(START + DAY // 2, START + days * DAY + 1, DAY // 2):
        times = np.append(times, np.arange(now - DAY // 2, now, 60))
        samples = np.arange(START + 17, now - 4 * HOUR, 2 * HOUR, dtype=float)
        of_assay = pictures.nearest_to(times, samples, 600)
        rank = pictures.redundancy(times, now)
        times = times[~pictures.to_remove(times, np.ones_like(times), rank, of_assay, room)]
    return times, samples, now


def distances(times, moments):
    return np.abs(times[:, None] - moments).min(axis=0)


def test_a_year_keeps_the_last_hours_dense_and_thins_with_age():
    times, samples, now = kept_after(365, room=3000)
    assert len(times) == 3000
    assert distances(times, np.arange(now - 3 * HOUR, now, 7)).max() <= 60
    assert distances(times, np.arange(now - 8 * HOUR, now, 7)).max() <= 150
    assert distances(times, samples[-1790:]).max() <= 150
    assert (np.diff(times) <= np.maximum((now - times[1:]) / 20, 120)).all()
    assert times[0] < START + DAY


def test_assays_never_crowd_out_the_pictures_that_wait_for_theirs():
    times, samples, now = kept_after(60, room=500)
    assert distances(times, np.arange(now - 8 * HOUR, now, 60)).max() <= 600
    assert distances(times, samples[-300:]).max() <= 600


@given(st.sets(st.integers(0, 10**6), min_size=1), st.integers(0, 3000), st.integers(0, 10**6))
def test_what_is_left_fits_whatever_the_clock_says(seconds, room, now):
    times = np.array(sorted(seconds))
    sizes, of_assay = times % 400 + 1, times % 3 == 0
    removed = pictures.to_remove(times, sizes, pictures.redundancy(times, now), of_assay, room)
    assert min(room - 400, sizes.sum()) <= sizes[~removed].sum() <= room


def test_the_store_thins_its_files_and_finds_them_again(tmp_path):
    store = PictureStore(tmp_path)
    for camera in ("a", "b"):
        for minute in range(100):
            store.add(camera, START + 60 * minute, bytes([minute]) * PICTURE)
    sampled = START + 60 * 7 + 10
    store.thin(30 * PICTURE, START + 6000, {"a": np.array([sampled])}, 600)
    assert on_disk(tmp_path) == store.size == 30 * PICTURE

    (next(tmp_path.glob("v1/a/*/")) / "notes.jpg").write_text("not ours")
    again = PictureStore(tmp_path)
    again.load()
    assert again.size == store.size
    assert again.read("a", again.nearest("a", sampled, 60)) == bytes([7]) * PICTURE
    assert again.nearest("b", sampled, 60) is None
    assert again.nearest("b", START + 6000, 60) == START + 60 * 99


def test_a_clock_that_went_back_overwrites_nothing(tmp_path):
    store = PictureStore(tmp_path)
    store.add("a", START, b"first")
    store.add("a", START, b"second")
    assert (store.read("a", START), store.size) == (b"first", PICTURE)


@pytest.mark.parametrize(
    ("limit", "size"), [('"2.5GB"', 25 * 10**8), ('"500 mb"', 5 * 10**8), ("0", 0)]
)
def test_the_limit_is_a_size(tmp_path, limit, size):
    assert parse_plant(f"[pictures]\nlimit = {limit}", tmp_path).pictures.limit == size


@pytest.mark.parametrize("limit", ['"1,5GB"', "500", '"plenty"', "-1", '"0,5GB"', '"500Mb/s"'])
def test_a_limit_that_would_be_misread_is_refused(tmp_path, limit):
    with pytest.raises(InputError, match=r"pictures\.limit: give a size"):
        parse_plant(f"[pictures]\nlimit = {limit}", tmp_path)

import pytest

from app.config.loading import parse_plant
from app.core.errors import InputError
from app.core.tags import TagTable
from app.parts.cameras.hub import Cameras
from app.parts.cameras.tags import camera_tags

URL = 'source = "rtsp://cam:Hunter2@127.0.0.1:554/main"\n'


def camera(text, folder):
    return parse_plant(f"[cameras.r1]\n{text}", folder).cameras["r1"]


def test_a_file_is_found_beside_the_plant_file_and_a_device_by_number(tmp_path):
    assert camera('source = "clips/a.mp4"', tmp_path).label == str(tmp_path / "clips/a.mp4")
    assert camera("source = 0", tmp_path).address().kind == "device"


def test_a_typed_password_is_in_no_form_of_the_settings(tmp_path):
    config = camera(URL, tmp_path)
    assert "Hunter2" not in f"{config} {config!r} {config.model_dump_json()} {config.label}"
    assert "cam:Hunter2@" in config.address().target


def test_settings_add_their_tags(tmp_path):
    plain = {tag.name for tag in camera_tags("r1", camera(URL, tmp_path))}
    settings = "mm_per_pixel = 0.3\nlip_direction = 90\nroi = [[0, 0], [300, 0], [150, 200]]\n"
    settings += "lip_length = 2\nfroth_height = 0.05\nair_flow = 12"
    full = {tag.name for tag in camera_tags("r1", camera(URL + settings, tmp_path))}
    assert {"r1.velocity", "r1.bubble_d32", "r1.quality"} <= plain
    assert {"r1.velocity_mm", "r1.lip_speed", "r1.air_recovery"} <= full - plain


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "source: Field required"),
        ("source = true", "source"),
        ('source = "http://cam:Hunter2@127.0.0.1/v"', "http:// is not supported"),
        ('source = "rtsp://127.0.0.1/main"\npassword_env = "P"', "needs a username"),
        (URL + 'password = "Hunter2"', "did you mean password_env"),
        (URL + "roi = [0, 0, 100]", r"roi: give \[x, y, width, height\]"),
        (URL + "roi = [0, 0, 900, 100]\nframe_size = [640, 480]", "outside the 640x480"),
        (URL + "frame_size = [8000, 8000]", "25 megapixels"),
        (URL + "mm_per_pixel = 0", "mm_per_pixel must be a number above 0"),
        (URL + 'mm_per_pixel = "0,3"', "mm_per_pixel"),
        (URL + "air_flow = 12", "air recovery also needs"),
        (URL + "interval = 1", "give a unit"),
    ],
)
def test_a_wrong_setting_is_named(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause) as refusal:
        camera(text, tmp_path)
    assert "Hunter2" not in str(refusal.value)


def test_a_password_that_is_not_set_stops_the_start(tmp_path):
    config = camera(URL + 'password_env = "NO_SUCH_VARIABLE"', tmp_path)
    with pytest.raises(InputError, match=r"cameras\.r1\.password_env.*NO_SUCH_VARIABLE"):
        Cameras({"r1": config}, TagTable(), {}, print)

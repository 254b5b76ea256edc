from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from camera.video import capture
from camera.video.address import parse_address
from camera.video.capture import CaptureError, LoginRefusedError
from tests.support import free_port
from tests.support.programs.rtsp import PASSWORD, USERNAME, RtspCamera, ffmpeg, render_clip


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """MPEG-4, whose decoder shows grey pictures until the first key frame."""
    folder = tmp_path_factory.mktemp("capture")
    clip = render_clip(folder / "froth.avi", (320, 240), 2, encoding=["-c:v", "mpeg4", "-g", "25"])
    with RtspCamera(folder, clip) as camera:
        yield camera


def test_a_stream_starts_at_a_whole_picture_and_has_the_cameras_times(camera):
    with closing(parse_address(camera.url, USERNAME, PASSWORD).open()) as source:
        frames = [(source.grab(), source.retrieve()) for _ in range(20)]
    times, images = zip(*frames, strict=True)
    assert np.diff(times) == pytest.approx(0.04, abs=0.001)
    assert images[0].std() == pytest.approx(images[-1].std(), rel=0.2)


def test_a_failed_open_names_its_cause_and_prints_nothing(camera, capfd):
    closed = f"rtsp://127.0.0.1:{free_port()}/froth"
    for url, password, kind, cause in [
        (camera.url, f"not-{PASSWORD}", LoginRefusedError, "check username and password"),
        (f"{camera.url}2", PASSWORD, CaptureError, "check the path"),
        (closed, PASSWORD, CaptureError, "refused the connection"),
    ]:
        with pytest.raises(kind, match=cause) as failure:
            parse_address(url, USERNAME, password).open()
        assert PASSWORD[:4] not in str(failure.value)
    assert capfd.readouterr() == ("", "")


def test_a_frozen_server_is_an_error_not_an_old_frame(camera, monkeypatch):
    monkeypatch.setattr(capture, "TIMEOUT", 4.0)
    with closing(parse_address(camera.url, USERNAME, PASSWORD).open()) as source:
        source.grab()
        camera.freeze()
        try:
            with pytest.raises(CaptureError, match="stopped sending"):
                for _ in range(1000):
                    source.grab()
        finally:
            camera.thaw()


def test_a_file_loops_at_its_own_rate(tmp_path, monkeypatch):
    clip = tmp_path / "short.mp4"
    ffmpeg("-f", "lavfi", "-i", "testsrc=size=64x64:rate=20:duration=0.25", clip)
    slept = []
    clock = SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append)
    monkeypatch.setattr(capture, "time", clock)
    with closing(parse_address(str(clip)).open()) as source:
        times = [source.grab() for _ in range(12)]
    assert times == pytest.approx([number % 5 / 20 for number in range(12)])
    assert sum(slept) == pytest.approx(11 / 20)


def test_an_absent_device_is_named():
    with pytest.raises(CaptureError, match="device /dev/video-absent: check that it is plugged in"):
        parse_address("/dev/video-absent").open()


def test_what_is_no_video_is_refused_by_name(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    ffmpeg("-f", "lavfi", "-i", "color=size=6400x4000", "-frames:v", 1, tmp_path / "huge.jpg")
    for name, cause in [
        ("absent.mp4", "no video file"),
        ("notes.mp4", "not a video"),
        ("huge.jpg", "6400x4000, over the limit of 25 megapixels"),
    ]:
        with pytest.raises(CaptureError, match=cause):
            parse_address(str(tmp_path / name)).open()

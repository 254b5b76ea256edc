import pytest

from tests.support.programs.mqtt import MQTT_PASSWORD, Mosquitto
from tests.support.programs.rtsp import PASSWORD, render_clip


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return render_clip(tmp_path_factory.mktemp("clips") / "froth.mp4")


@pytest.fixture(autouse=True)
def camera_password(monkeypatch):
    monkeypatch.setenv("CAMERA_PASSWORD", PASSWORD)


@pytest.fixture(autouse=True)
def broker_password(monkeypatch):
    monkeypatch.setenv("MQTT_PASSWORD", MQTT_PASSWORD)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker

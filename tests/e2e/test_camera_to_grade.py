"""The main job through real parts: footage over RTSP in, the grade out on REST and OPC UA."""

import os
from datetime import datetime

import psutil
import pytest

from tests.support import wait_for
from tests.support.cameras import has_ended, worker_processes
from tests.support.programs.node_opcua import NodeOpcUa
from tests.support.programs.rtsp import PASSWORD, RtspCamera
from tests.support.service import RunningService

SENSOR = """
[sensors.cu_grade]
cameras = ["rougher1"]
unit = "%"
range = [0, 40]
sample_window = "2s"
ramp = "0s"
assay_overdue = "1h"
"""
FEATURES = """
bubble_size bubble_d32 bubble_count velocity velocity_x velocity_y stability collapse_rate loading
brightness red green blue relative_red hue saturation energy entropy inertia correlation
homogeneity inverse_difference kurtosis
""".split()  # noqa: SIM905
GRADES = [21.0, 21.4, 21.2]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def until_every_feature_was_good(service):
    waiting = {f"rougher1.{feature}" for feature in FEATURES}

    def all_seen():
        waiting.difference_update([n for n in waiting if service.tag(n)["quality"] == "good"])
        return not waiting

    wait_for(all_seen, 120, waiting)


def grade_on_both(service, session):
    """The grade as REST gives it, once the OPC UA client reads the same."""

    def agreed():
        rest, opcua = service.tag("cu_grade"), session.read("cu_grade")
        if rest["value"] is None or not opcua["status"].lower().startswith(rest["quality"]):
            return None
        return opcua["value"] == pytest.approx(rest["value"], rel=1e-6) and rest

    return wait_for(agreed, what="REST and OPC UA to give one grade")


def stored_assays(service):
    return service.get("/assays", tag="cu_grade")["items"]


def test_from_froth_to_grade_through_a_cut_stream_and_a_killed_service(tmp_path, data):
    environment = {**os.environ, "CAMERA_PASSWORD": PASSWORD}
    with (
        RtspCamera(tmp_path, data / "froth" / "pale.avi") as camera,
        RunningService(tmp_path, camera.toml() + SENSOR, env=environment) as service,
        NodeOpcUa() as node,
    ):
        session = node.connect(service.opcua_url)
        first = seconds(service.wait_for_quality("rougher1.brightness", "good")["time"])
        until_every_feature_was_good(service)
        assert service.get("/cameras/rougher1")["frame_rate"] == pytest.approx(25, abs=1)
        (decoder,) = worker_processes(service.process.pid)
        assert decoder.nice() > psutil.Process(service.process.pid).nice()
        assert service.tag("cu_grade")["quality"] == "bad"
        assert session.read("cu_grade")["status"].startswith("Bad")

        wait_for(lambda: seconds(service.tag("rougher1.brightness")["time"]) > first + 8)
        for number, grade in enumerate(GRADES):
            assert service.post_assay("cu_grade", grade, first + 4 + number)["status"] == "used"
        grade = grade_on_both(service, session)
        assert grade["quality"] == "uncertain"
        assert grade["value"] == pytest.approx(21.2, abs=0.5)

        watch = session.watch("rougher1.velocity")
        watch.wait_for(lambda change: change["status"] == "Good")
        camera.cut()
        lost = service.wait_for_quality("rougher1.brightness", "bad")
        assert lost["value"] is None
        assert f"127.0.0.1:{camera.port}" in lost["reason"]
        wait_for(lambda: watch.changes()[-1]["status"].startswith("Bad"))
        assert session.read("rougher1.quality")["value"] == 0
        assert grade_on_both(service, session)["quality"] == "uncertain"

        camera.restore()
        service.wait_for_quality("rougher1.velocity", "good")
        wait_for(lambda: watch.changes()[-1]["status"] == "Good")

        service.post_assay("cu_grade", 21.3, first + 7)
        assays, grade = stored_assays(service), grade_on_both(service, session)
        session.close()
        children = psutil.Process(service.process.pid).children(recursive=True)
        service.kill()
        wait_for(lambda: all(map(has_ended, children)), what="the service's processes to end")

        service.start()
        assert len(assays) == 4
        assert stored_assays(service) == assays
        with node.connect(service.opcua_url) as session:
            assert grade_on_both(service, session)["value"] == pytest.approx(grade["value"])
        service.wait_for_quality("rougher1.velocity", "good")
        trend = service.get("/tags/rougher1.brightness/history")
        assert seconds(trend["items"][0]["time"]) < first + 8

        children = psutil.Process(service.process.pid).children(recursive=True)
        assert service.stop() == 0
        wait_for(lambda: all(map(has_ended, children)), what="the service's processes to end")
        assert PASSWORD[:4] not in service.log
        assert "Traceback" not in service.log

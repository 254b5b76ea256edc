"""Alarms in the real service, as REST and an OPC UA client see them."""

import time

from asyncua.sync import Client

from tests.support import wait_for
from tests.support.page import MEMBERS, give_history, post
from tests.support.programs.rtsp import H264, ffmpeg
from tests.support.service import RunningService

PLANT = """
[inputs.level]
unit = "mm"
[alarms.high_level]
tag = "level"
high = 300
deadband = 10
delay = "1s"
[cameras.rougher1]
source = "later.mp4"
[sensors.grade]
model = "last-assay"
assay_overdue = "4s"
"""


def alarm_when(service, name, **state):
    def found():
        alarm = service.get(f"/alarms/{name}")
        return state.items() <= alarm.items() and alarm

    return wait_for(found, 90, f"{name} to be {state}")


def test_alarms_are_tags_are_acknowledged_and_outlive_a_crash(tmp_path):
    with RunningService(tmp_path, PLANT) as service:
        unchecked = service.wait_for_quality("high_level", "uncertain")
        assert unchecked["value"] == 0 and "while level is bad" in unchecked["reason"]
        assert (
            "No assay has come" in alarm_when(service, "grade.assay_overdue", active=True)["reason"]
        )
        listed = service.get("/alarms", standing=True, unchecked=True)
        assert [(each["id"], each["checked"]) for each in listed if each["unchecked"]] == [
            ("high_level", False)
        ]
        post(service, level=320)
        service.post_assay("grade", 24.0, time.time() - 7200)
        raised = alarm_when(service, "high_level", active=True, needs_acknowledging=True)
        assert raised["reason"] == "level went above 300, to 320 mm"
        assert "later.mp4" in alarm_when(service, "rougher1.lost", active=True)["reason"]
        alarm_when(service, "grade.assay_overdue", active=True)
        with Client(service.opcua_url, timeout=60) as dcs:
            assert dcs.get_node("ns=2;s=high_level").read_value() is True
            assert dcs.get_node("ns=2;s=service.alarms_active").read_value() == 3

        for role, status in (("viewer", 403), ("ingest", 403), ("lab", 200), ("engineer", 200)):
            with service.client(role) as client:
                assert client.post("/alarms/high_level/acknowledge").status_code == status
        assert service.api.post("/alarms/nothing/acknowledge").status_code == 404
        acknowledged = alarm_when(service, "high_level", acknowledged_by="lab")

        service.kill()
        black = ["-f", "lavfi", "-i", "color=black:160x120:10:2"]
        ffmpeg(*black, *H264, tmp_path / "later.mp4")
        service.config.write_text(service.config.read_text().replace('"4s"', '"1d"'))
        service.start()
        assert service.get("/alarms/high_level") == acknowledged
        post(service, level=289)
        alarm_when(service, "grade.assay_overdue", active=False, needs_acknowledging=True)
        alarm_when(service, "high_level", active=False, needs_acknowledging=False)
        alarm_when(service, "rougher1.lost", active=False, needs_acknowledging=True)
        assert alarm_when(service, "rougher1.bad_picture", active=True)["reason"]
        standing = {alarm["id"] for alarm in service.get("/alarms", standing=True)}
        assert standing == {"grade.assay_overdue", "rougher1.lost", "rougher1.bad_picture"}
        history = service.get("/events", subject="high_level")["items"][::-1]
        assert [(event["kind"], event["who"]) for event in history] == [
            ("alarm_raised", "gradecast"),
            ("alarm_acknowledged", "lab"),
            ("alarm_cleared", "gradecast"),
        ]


STOPPING_PLANT = f"""
[inputs.feed_rate]
[inputs.level]
[inputs.air]
[inputs.feed_on]
[inputs.pump_on]
[sensors.grade]
inputs = ["feed_rate"]
{MEMBERS}
running = "feed_on"
assay_overdue = "4s"
not_good_after = "2s"
[sensors.new_grade]
model = "last-assay"
not_good_after = "1s"
[alarms.by_sensor]
tag = "level"
low = 100
quiet_while_stopped = "grade"
[alarms.by_its_input]
tag = "air"
low = 8
quiet_while_stopped = "feed_on"
[alarms.by_switch]
tag = "level"
low = 100
quiet_while_stopped = "pump_on"
[alarms.always]
tag = "level"
low = 100
"""


def test_a_stop_quiets_the_sensors_alarms_and_the_limits_that_ask_for_it(tmp_path):
    service = RunningService(tmp_path, STOPPING_PLANT, plant='period = "2s"')
    give_history(service, ["grade"])
    with service:
        post(service, level=50, feed_on=1, feed_rate=400)
        service.post_assay("new_grade", 24.0)
        alarm_when(service, "grade.not_good", active=True)
        wait_for(lambda: service.tag("grade.not_good")["reason"] == service.tag("grade")["reason"])
        for name in ("grade.assay_overdue", "by_sensor", "by_switch"):
            alarm_when(service, name, active=True)
        alarm_when(service, "by_its_input", unchecked=True)
        alarm_when(service, "new_grade.not_good", quiet="Quiet while the new sensor is learning")

        post(service, feed_on=0)
        quiet = {"active": False, "unchecked": False, "quiet": "Quiet while the plant is stopped"}
        for name in ("grade.not_good", "grade.assay_overdue", "by_sensor", "by_its_input"):
            alarm_when(service, name, **quiet)
            assert service.tag(name)["quality"] == "good"
        assert service.get("/alarms/by_switch")["active"]
        post(service, pump_on=0)
        alarm_when(service, "by_switch", **quiet)
        assert service.get("/alarms/always")["active"]

        post(service, feed_on=1, pump_on=1)
        for name in ("grade.not_good", "by_sensor", "by_switch"):
            alarm_when(service, name, active=True, quiet="")

"""The messages as release 0.1.0 wrote them. Its workers and its service must work with these."""

import json
from pathlib import Path

import pytest

from app.parts.cameras.protocol import Beacon, Dispatch, PictureOrder
from app.parts.cameras.remote_worker import Sender
from camera.measurement import Value
from camera.view import View
from camera.worker.messages import Fault, Report
from common.quality import Quality

RELEASED = Path(__file__).with_name("messages_0.1.0.jsonl").read_text().splitlines()
REPORT_JSON, FAULT_JSON, BEACON_JSON, ORDER_JSON = RELEASED

BEACON = Beacon(session="0123456789abcdef", clock=50.0, references={"r1": (640, 480)})
ORDER = PictureOrder(id="fedcba9876543210", camera="r1", overlay=True, width=640)
FAULT = Fault("Hung", dropped=2, restarted=True)
REPORT = Report(
    captured=999.5,
    quality=Quality.UNCERTAIN,
    reason="Dark",
    values={
        "velocity": Value(80.5, Quality.UNCERTAIN, "Dark"),
        "hue": Value.bad("Grey"),
        "stability": Value(0.9),
    },
    histogram=tuple(range(24)),
    stream_size=(1280, 960),
    reference=(640, 480),
    frame_rate=25.0,
    dropped=1,
)


@pytest.mark.parametrize(("message", "released"), [(BEACON, BEACON_JSON), (ORDER, ORDER_JSON)])
def test_the_services_messages_are_read_and_written_as_released(message, released):
    assert type(message).model_validate_json(released) == message
    assert json.loads(message.model_dump_json()) == json.loads(released)


def test_released_dispatches_are_read():
    report, fault = (Dispatch.model_validate_json(each) for each in (REPORT_JSON, FAULT_JSON))
    assert (report.message, fault.message) == (REPORT, FAULT)
    assert report.message.quality is report.message.values["velocity"].quality is Quality.UNCERTAIN


def test_dispatches_are_written_as_released():
    written = []
    view = View(roi=(8, 8, 320, 240), mm_per_pixel=0.5, lip_direction=90.0)
    sender = Sender({"r1": view}, written.append, lambda: 1000.0)
    sender.hear(BEACON)
    sender.send("r1", REPORT)
    sender.send("r1", FAULT)
    assert list(map(json.loads, written[-2:])) == [json.loads(REPORT_JSON), json.loads(FAULT_JSON)]

"""The service takes pictures by itself, within its limit, and keeps those of assays."""

import time

import cv2
import numpy as np

from app.core.times import iso
from app.parts.cameras.pictures import PictureStore
from tests.support import wait_for
from tests.support.programs.rtsp import render_clip
from tests.support.service import RunningService

PLANT = """
[pictures]
limit = "1MB"
width = 160
[cameras.rougher1]
source = "froth.mp4"
[sensors.grade]
cameras = ["rougher1"]
model = "last-assay"
"""


def test_a_full_store_makes_room_but_keeps_the_picture_of_an_assay(tmp_path):
    render_clip(tmp_path / "froth.mp4", (320, 240), seconds=1)
    folder, start = tmp_path / "data" / "pictures", int(time.time()) // 64 * 64 - 7200
    store, sampled = PictureStore(folder), start + 1  # the first that thinning would take
    for second in range(200):
        store.add("rougher1", start + second, bytes([second]) * 4000)

    def picture_at(moment):
        found = service.get("/cameras/rougher1/pictures", at=iso(moment))["items"]
        return found and service.api.get(found[0]["path"]).content

    with RunningService(tmp_path, PLANT) as service:
        service.post_assay("grade", 24.0, sampled)
        jpeg = wait_for(lambda: picture_at(time.time()), 90, "a stored picture")
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape == (120, 160, 3)
        assert not picture_at(start + 3600)
        assert service.api.get("/cameras/rougher1/pictures/5").status_code == 404
        service.stop()

        for second in range(200, 600):
            store.add("rougher1", start + second, bytes(4000))
        service.start()
        wait_for(lambda: len(list(folder.rglob("*.jpg"))) <= 10**6 // 4096, 90, "thinning")
        wait_for(lambda: picture_at(sampled + 2) != bytes([3]) * 4000, 90, "its neighbour to go")
        assert picture_at(sampled) == bytes([1]) * 4000

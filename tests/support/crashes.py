"""Kills a service at random moments while assays are posted to it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx

from app.core.times import iso
from tests.support import wait_for


@dataclass
class Tally:
    acknowledged: int
    lost: int
    unapplied: int  # stored, but never taken in by the sensor


def kill_while_posting(service, tag, kills, rng):
    acknowledged = {}
    for _ in range(kills):
        flowing = threading.Event()
        with ThreadPoolExecutor(3) as threads:
            labs = [
                threads.submit(_post_until_cut, service, tag, rng.random(), flowing)
                for _ in range(3)
            ]
            flowing.wait(120)
            time.sleep(rng.uniform(0, 0.5))
            service.kill()
        for lab in labs:
            acknowledged |= lab.result()
        service.start()
    wait_for(lambda: not service.get(f"/sensors/{tag}")["rebuilding"], 600)
    service.post_assay(tag, 20)  # its answer waits for all earlier writes
    stored, offset = [], 0
    while offset is not None:
        page = service.get("/assays", tag=tag, offset=offset, limit=10_000)
        stored, offset = stored + page["items"], page["next_offset"]
    values = {assay["sample_id"]: assay["value"] for assay in stored}
    lost = sum(values.get(sample) != value for sample, value in acknowledged.items())
    return Tally(len(acknowledged), lost, sum(assay["status"] == "pending" for assay in stored))


def _post_until_cut(service, tag, share, flowing):
    acknowledged = {}
    with service.client("lab") as client:
        while True:
            sample, value = f"{share}-{len(acknowledged)}", 20 + share
            body = {
                "tag": tag,
                "value": value,
                "sample_id": sample,
                "sampled_at": iso(time.time() - 5),
            }
            try:
                answer = client.post("/assays", json=body)
            except httpx.TransportError:
                return acknowledged
            assert answer.status_code == 201, answer.text
            acknowledged[sample] = value
            flowing.set()

"""Recoveries and indices through the real service, from the lab's side."""

import time

import pytest

from tests.support import wait_for
from tests.support.service import RunningService

TAGS = ("fe_feed", "fe_concentrate", "fe_tail", "s_feed", "s_concentrate")
SECTIONS = "".join(f"[lab.{tag}]\n" for tag in TAGS) + (
    """
[inputs.drums_on]
[sensors.iron]
model = "last-assay"
ramp = "0s"
recovery = { feed = "fe_feed", concentrate = "fe_concentrate", tail = "fe_tail" }
[sensors.sulphur]
model = "last-assay"
ramp = "0s"
running = "drums_on"
recovery = { feed = "s_feed", concentrate = "s_concentrate", yield_from = "iron" }
[separators.drums]
valuable = "iron"
gangue = "sulphur"
"""
)


def post_sample(service, values, sampled_at):
    return [service.post_assay(*result, sampled_at) for result in zip(TAGS, values, strict=False)]


def reads(service, tag, value):
    def reading():
        found = service.tag(tag)
        return found["value"] == (value and pytest.approx(value, abs=1e-5)) and found

    return wait_for(reading, 60, f"{tag} to be {value}")


def test_indices_follow_the_lab_and_never_claim_more_than_their_recoveries(tmp_path):
    with RunningService(tmp_path, SECTIONS) as service:
        first = time.time() - 3600
        assert service.tag("drums.quality")["value"] == 0
        wait_for(lambda: "No assay yet" in service.tag("drums.efficiency")["reason"], 60, "why")

        # The iron balance alone gives one recovery, and no index.
        post_sample(service, (45, 67, 12), first)
        reads(service, "iron", 89.333333)
        assert reads(service, "drums.efficiency", None)["reason"].startswith("sulphur: ")

        service.post_assay("s_concentrate", 0.25, first)
        sulphur_feed = service.post_assay("s_feed", 1.0, first)
        assert sulphur_feed["predicted"] is None
        efficiency = reads(service, "drums.efficiency", 74.333333)
        assert efficiency["quality"] == "uncertain"
        assert "Still learning" in efficiency["reason"]
        reads(service, "drums.selectivity", 6.889001)
        reads(service, "drums.selectivity_last_assay", 6.889001)
        reads(service, "sulphur.last_assay", 15)
        assert service.tag("drums.quality")["value"] == 1

        # Swapped feed and concentrate results are refused, and move nothing.
        swapped = post_sample(service, (67, 45, 12, 1.0, 0.25), first + 600)[-1]
        assert swapped["status"] == "rejected"
        assert "must lie between" in swapped["reason"]
        reads(service, "drums.efficiency", 74.333333)

        assert service.api.patch(f"/assays/{sulphur_feed['id']}", json={"value": 1.5}).is_success
        reads(service, "drums.efficiency", 79.333333)
        reads(service, "drums.efficiency_last_assay", 79.333333)

        # A concentrate without sulphur has an efficiency, but no selectivity.
        clean = post_sample(service, (45, 67, 12, 1.0, 0.0), first + 1200)[-1]
        reads(service, "drums.efficiency", 89.333333)
        assert "no value" in reads(service, "drums.selectivity", None)["reason"]
        reads(service, "drums.selectivity_last_assay", None)
        assert service.api.delete(f"/assays/{clean['id']}").is_success
        reads(service, "drums.efficiency_last_assay", 79.333333)

        service.api.post("/readings", json=[{"tag": "drums_on", "value": 0}]).raise_for_status()
        assert "stopped" in reads(service, "drums.efficiency", None)["reason"]
        assert service.get("/separators")[0]["efficiency"]["lower"] is None
        assert service.api.get("/separators/drum").status_code == 404

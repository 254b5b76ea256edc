"""The API of one real service, as its users call it."""

import csv
import io
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from app.core.times import iso
from tests.support import gradecast, wait_for

ASSAY = {"tag": "cu_tail", "sampled_at": "2026-01-05T06:00:00Z", "value": 0.1}
CLEAN = """sample_id,sampled_at,cu_grade,cu_tail
A-101,2026-03-14 06:00,24.31,0.11
A-102,2026-03-14 08:00,23.9,0.09
"""
TROUBLED = """sample_id,sampled_at,cu_grade,cu_tail,remarks
B-1,2026-03-15 06:00,24.1,<0.02,
B-2,2026-03-15 08:00,n.d.,0.10,cloudy
B-3,2026-03-15 10:00,241.0,0.10,
B-4,2026-03-29 02:30,24.0,0.10,
=1+1,2026-03-15 12:00,24.4,0.11,
"""


def upload(service, text, **params):
    return service.api.post("/assays/import", files={"file": ("lab.csv", text)}, params=params)


def stored(service):
    return service.get("/assays")["total"]


# Access


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Basic dXNlcjpwYXNz"])
def test_a_token_is_always_needed(service, header):
    answer = httpx.get(
        f"{service.url}/api/v1/tags", headers={"Authorization": header} if header else {}
    )
    assert answer.status_code == 401
    assert "gradecast token create" in answer.json()["detail"]


def test_every_route_under_the_prefix_is_guarded(service):
    paths = httpx.get(f"{service.url}/openapi.json").json()["paths"]
    assert {path for path in paths if not path.startswith("/api/v1/")} == {"/health", "/metrics"}
    with httpx.Client(base_url=service.url) as stranger, service.client("viewer") as viewer:
        for path, methods in paths.items():
            for method in methods if path.startswith("/api/v1/") else ():
                filled = re.sub(r"{\w+}", "1", path)
                assert stranger.request(method, filled).status_code == 401, path
                if method != "get":
                    assert viewer.request(method, service.url + filled).status_code == 403, path


@pytest.mark.parametrize(
    ("role", "assay", "readings", "freeze"),
    [("lab", 422, 403, 403), ("ingest", 403, 422, 403), ("engineer", 422, 422, 404)],
)
def test_each_role_may_do_its_own_work(service, role, assay, readings, freeze):
    with service.client(role) as client:
        assert client.get("/me").json() == {"name": role, "role": role}
        assert client.post("/assays", json={}).status_code == assay
        assert client.post("/readings", json=[{}]).status_code == readings
        assert client.post("/sensors/none/freeze").status_code == freeze


def test_a_token_works_and_stops_at_once_in_a_running_service(service):
    made = gradecast("token", "create", "night shift", "--role", "lab", "--config", service.config)
    headers = {"Authorization": f"Bearer {made.stdout.strip()}"}
    assert httpx.get(f"{service.url}/api/v1/me", headers=headers).json()["name"] == "night shift"
    assert gradecast("token", "revoke", "night shift", "--config", service.config).returncode == 0
    assert httpx.get(f"{service.url}/api/v1/me", headers=headers).status_code == 401


def test_health_metrics_and_docs_need_no_token_and_no_internet(service):
    assert httpx.get(f"{service.url}/health").json()["status"] == "ok"
    assert 'gradecast_sensor_quality{sensor="fresh"} 0' in httpx.get(f"{service.url}/metrics").text
    docs = httpx.get(f"{service.url}/docs")
    assert docs.status_code == 200
    assert "//" not in docs.text


# Tags and readings


def test_a_sensor_without_an_assay_is_bad_and_says_why(service):
    reading = service.tag("fresh")
    assert set(reading) == {"tag", "value", "unit", "time", "quality", "reason"}
    assert (reading["value"], reading["quality"]) == (None, "bad")
    assert "assay" in reading["reason"]
    mirror = service.tag("fresh.quality")
    assert (mirror["value"], mirror["quality"]) == (0, "good")
    assert all(each["reason"] for each in service.get("/tags") if each["quality"] != "good")
    assert "did you mean cu_grade?" in service.api.get("/tags/CU_GRADE").json()["detail"]


def test_the_heartbeat_advances(service):
    first = service.wait_for_quality("heartbeat", "good")["value"]
    wait_for(lambda: service.tag("heartbeat")["value"] > first)


def test_the_tag_list_has_every_tag(service):
    rows = list(
        csv.DictReader(io.StringIO(service.api.get("/tag-list").content.decode("utf-8-sig")))
    )
    assert [row["tag"] for row in rows] == [each["tag"] for each in service.get("/tags")]
    assert next(row for row in rows if row["tag"] == "air")["node"] == "ns=2;s=air"


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"tag": "Air", "value": 1}, "1.tag: there is no input 'Air'; did you mean air?"),
        ({"tag": "cu_grade", "value": 1}, "post them to /assays"),
        ({"tag": "air", "value": "1"}, "1.value"),
        ({"tag": "air", "value": 1, "time": "2999-01-01T00:00Z"}, "1.time: 2999"),
        ({"tag": "air", "value": 1, "time": "soon"}, "1.time: 'soon'"),
        ({"tag": "air", "value": 1, "quality": "fine"}, "1.quality"),
    ],
)
def test_one_wrong_reading_stores_none(service, wrong, cause):
    answer = service.api.post("/readings", json=[{"tag": "spare", "value": 1}, wrong])
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]
    assert service.tag("spare")["quality"] == "bad"


def test_posted_history_teaches_a_new_sensor(service):
    start = (time.time() // 60 - 80) * 60
    air = np.random.default_rng(0).uniform(100, 300, 80)
    readings = [{"tag": "air", "time": iso(start + 60 * i), "value": v} for i, v in enumerate(air)]
    assert service.api.post("/readings", json=readings).json() == {"stored": 80, "bad": []}
    for minute, value in enumerate(air[:70]):
        service.post_assay("taught", value / 10, start + 60 * (minute + 1))

    state = wait_for(lambda: (s := service.get("/sensors/taught"))["assays_scored"] > 60 and s)
    latest = state["recent"][-1]
    assert latest["predicted"] == pytest.approx(latest["actual"], abs=0.5)
    assert state["accuracy"]["rmse"] < state["last_assay_accuracy"]["rmse"]
    trend = service.get("/tags/air/history", points=20, **{"from": iso(start)})["items"]
    assert len(trend) <= 20
    assert max(point["value"] or 0 for point in trend) == air.max()

    outside = service.api.post("/readings", json=[{"tag": "air", "value": 900}]).json()
    assert "outside its range" in outside["bad"][0]["reason"]
    assert service.tag("air")["value"] is None


# Assays


def test_the_life_of_an_assay(service):
    body = {"tag": "quick", "sampled_at": iso(time.time() - 60), "value": 24.5, "sample_id": "S1"}
    first = service.api.post("/assays", json=body)
    assay = first.json()
    assert (first.status_code, assay["status"], assay["entered_by"]) == (201, "used", "engineer")
    assert assay["effects"][0]["estimate_after"] == service.tag("quick")["value"] == 24.5

    again = service.api.post("/assays", json=body)
    assert (again.status_code, again.json()["id"], again.json()["duplicate"]) == (
        200,
        assay["id"],
        True,
    )
    other = service.api.post("/assays", json=body | {"value": 25})
    assert other.status_code == 409
    assert f"PATCH /api/v1/assays/{assay['id']}" in other.json()["detail"]

    path = f"/assays/{assay['id']}"
    assert service.api.patch(path, json={"value": "25,5", "reason": "typo"}).json()["value"] == 25.5
    assert service.tag("quick")["value"] == 25.5
    assert service.api.delete(path).json()["status"] == "voided"
    assert service.tag("quick")["quality"] == "bad"
    assert service.api.patch(path, json={"value": 1}).status_code == 409
    assert [each["status"] for each in service.get("/assays", tag="quick")["items"]] == ["voided"]
    assert service.api.patch(path, json={"voided": False}).json()["status"] == "used"
    amendment = service.get("/events", subject="quick", kind="amend")["items"][-1]
    assert amendment["detail"]["was"] == {"value": 24.5}


def test_the_same_assay_sent_at_once_from_many_places_is_stored_once(service):
    body = ASSAY | {"sample_id": "raced"}
    with ThreadPoolExecutor(8) as threads:
        answers = threads.map(lambda _: service.api.post("/assays", json=body), range(8))
        assert sorted(answer.status_code for answer in answers) == [200] * 7 + [201]


@pytest.mark.parametrize(
    ("typed", "stored_as"),
    [
        ({"sampled_at": "2026-01-10 06:00"}, {"sampled_at": "2026-01-10T05:00:00Z"}),
        ({"sampled_at": "2026-07-10T06:00"}, {"sampled_at": "2026-07-10T04:00:00Z"}),
        ({"sampled_at": "2026-10-25T02:30+01:00"}, {"sampled_at": "2026-10-25T01:30:00Z"}),
        ({"value": "<0,02", "sample_id": 7}, {"value": 0.02, "qualifier": "<", "sample_id": "7"}),
    ],
)
def test_an_assay_is_read_as_the_lab_means_it(service, typed, stored_as):
    answer = service.api.post("/assays", json=ASSAY | typed).json()
    assert {key: answer[key] for key in stored_as} == stored_as


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"value": 5.1}, "value: 5.1 is outside the range of cu_tail, 0 to 5"),
        ({"value": True}, "value"),
        ({"value": "n.d."}, "value"),
        ({"value": "<0.1", "qualifier": ">"}, "qualifier"),
        ({"tag": "air"}, "tag: 'air' is no sensor or lab tag"),
        ({"sampled_at": "2999-01-01T00:00Z"}, "in the future"),
        ({"sampled_at": "0001-01-01T00:00Z"}, "before 1970"),
        ({"sampled_at": "2026-03-29T02:30"}, "does not exist in Europe/Madrid"),
        ({"sampled_at": "2026-10-25T02:30"}, "occurs twice"),
        ({"sampled_at": "2026-03-14"}, "no time of day"),
        ({"sampled_at": "14-Mar-2026"}, "no time of day"),
        ({"sampled_from": "2026-01-05T07:00:00Z"}, "sampled_from"),
        ({"sample_id": "a\0b"}, "sample_id"),
        ({"sampled": "now"}, "sampled: Extra inputs"),
    ],
)
def test_a_wrong_assay_is_refused_by_field(service, wrong, cause):
    before = stored(service)
    answer = service.api.post("/assays", json=ASSAY | wrong)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]
    assert stored(service) == before


def test_a_sheet_is_previewed_then_stored_once(service):
    before = stored(service)
    assert upload(service, CLEAN, preview=True).json()["counts"]["stored"] == 4
    assert stored(service) == before
    assert upload(service, CLEAN).json()["counts"]["stored"] == 4
    assert (
        upload(service, CLEAN.replace(",", ";").replace(".", ",")).json()["counts"]["duplicate"]
        == 4
    )
    assert upload(service, CLEAN.replace("23.9", "23.8")).json()["counts"]["conflict"] == 1
    assert stored(service) == before + 4
    assert service.tag("cu_grade")["value"] is not None

    page = service.get("/assays", tag="cu_grade", to="2026-03-14T23:00:00+01:00", limit=1)
    assert (page["items"][0]["sampled_at"], page["next_offset"]) == ("2026-03-14T07:00:00Z", 1)


def test_a_troubled_sheet_is_answered_row_by_row_and_exports_as_text(service):
    receipt = upload(service, TROUBLED).json()
    refused = [(row["row"], row["tag"]) for row in receipt["rows"] if row["status"] == "refused"]
    assert sorted(refused) == [(3, "cu_grade"), (4, "cu_grade"), (5, "cu_grade"), (5, "cu_tail")]
    assert (receipt["counts"]["stored"], receipt["unmatched"]) == (6, ["remarks"])

    export = service.api.get("/assays/export").content
    assert b",'=1+1," in export
    counts = upload(service, export).json()["counts"]
    assert counts["duplicate"] == sum(counts.values()) > 6


def test_an_ambiguous_sheet_names_the_setting_that_decides(service):
    sheet = "sampled_at,cu_tail\n03/04/2026 06:00,0.1\n"
    assert "date_order" in upload(service, sheet).json()["detail"]
    row = upload(service, sheet, date_order="dmy").json()["rows"][0]
    assert row["sampled_at"] == "2026-04-03T04:00:00Z"


def test_an_engineer_steers_a_model_on_the_record(service):
    assert service.api.post("/sensors/fresh/freeze", json={"reason": "trial"}).is_success
    assert service.get("/sensors/fresh")["frozen"]
    assert service.api.post("/sensors/fresh/unfreeze").is_success
    span = {"from": "2026-03-01 06:00", "to": "2026-03-02 06:00"}
    exclusion = service.api.post("/sensors/fresh/exclusions", json=span).json()
    assert (
        service.get("/sensors/fresh")["exclusions"][0]["detail"]["start"] == "2026-03-01T05:00:00Z"
    )
    assert service.api.delete(f"/sensors/fresh/exclusions/{exclusion['id']}").is_success
    assert "no assay" in service.api.post("/sensors/fresh/rollback", json={"to": span["to"]}).text
    events = [e for e in service.get("/events", subject="fresh")["items"] if e["subject"]]
    assert [(e["kind"], e["who"]) for e in events[:4]] == [
        (kind, "engineer") for kind in ("include", "exclude", "unfreeze", "freeze")
    ]

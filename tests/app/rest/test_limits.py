"""Input past a limit is refused, by a service whose memory and time are capped."""

import gzip
import json
import math
import socket
import subprocess
import sys
from contextlib import ExitStack
from http.client import HTTPResponse
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.service import RunningService

JSON = {"Content-Type": "application/json"}
MEGABYTE = 1 << 20
MOST_CPU_S = 3
READING = {"tag": "air", "value": 1}


@pytest.fixture(scope="module")
def short_of_memory(service):
    process = psutil.Process(service.process.pid)
    service.post_assay("cu_tail", 0.1)
    cap = process.memory_info().data + 1024 * MEGABYTE
    process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    return process


@pytest.fixture
def capped(service, short_of_memory):
    """The system kills it if it works for long. That is its own time, whatever else runs."""
    cap = math.ceil(sum(short_of_memory.cpu_times()[:2])) + MOST_CPU_S
    short_of_memory.rlimit(psutil.RLIMIT_CPU, (cap, psutil.RLIM_INFINITY))
    yield service
    short_of_memory.rlimit(psutil.RLIMIT_CPU, (psutil.RLIM_INFINITY,) * 2)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/assays", b"[" * 200_000, 422, "nested"),
        ("/assays", b'{"a":' * 50 + b"1" + b"}" * 50, 422, "tag"),
        (
            "/assays",
            b'{"tag": "cu_tail", "value": NaN, "sampled_at": "2026-01-01T00:00Z"}',
            422,
            "value",
        ),
        ("/assays", b'{"value": ' + b"9" * 100_000 + b"}", 422, "JSON"),
        ("/assays", b'{"\\ud800": 1, "tag": "\\ud800"}', 422, "unicode"),
        ("/assays", b"\xff\xfe\xfd", 422, "JSON"),
        ("/assays", b" " * (9 * MEGABYTE), 413, "8 MB"),
        ("/readings", json.dumps([READING] * 200_000).encode(), 422, "50000"),
        ("/assays", json.dumps(dict.fromkeys(range(600_000), 1)).encode(), 422, "600000 fields"),
        ("/readings", json.dumps([dict.fromkeys(range(19), 1)] * 50_000).encode(), 422, "0.tag"),
        ("/readings", json.dumps([{}] * 1_000_000).encode(), 422, "0.tag"),
    ],
    ids=lambda value: None if isinstance(value, str | int) else f"{len(value)} bytes",
)
def test_a_body_past_a_limit_is_refused(capped, path, body, status, cause):
    answer = capped.api.post(path, content=body, headers=JSON)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]
    assert len(answer.content) < 2000


def test_a_body_of_unstated_length_is_cut_off(capped):
    answer = capped.api.post("/readings", content=(b" " * MEGABYTE for _ in range(9)), headers=JSON)
    assert answer.status_code == 413


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"x" * (22 * MEGABYTE), "21 MB"),
        (lambda: b"sampled_at,cu_tail\n" + b"2026-01-01 06:00,0.1\n" * 60_000, "50,000 rows"),
        (lambda: gzip.compress(b"0" * (10 * MEGABYTE)) * 200, "100 MB"),
    ],
)
def test_a_sheet_past_a_limit_is_refused(capped, make, cause):
    answer = capped.api.post("/assays/import", files={"file": ("lab.csv", make())})
    assert answer.status_code in (413, 422)
    assert cause in answer.json()["detail"]


def test_endless_headers_are_cut_off(capped):
    with socket.create_connection(("127.0.0.1", capped.http_port), timeout=30) as client:
        client.sendall(b"GET /health HTTP/1.1\r\nCookie: ")
        with pytest.raises(ConnectionError):
            for _ in range(200):
                client.sendall(b"x" * MEGABYTE)
    assert capped.api.get("/me").is_success


def test_clients_that_fall_silent_are_dropped_and_an_idle_one_is_not(service):
    whole = b"GET /health HTTP/1.1\r\nHost: plant\r\n\r\n"
    with ExitStack() as stack:
        idle, mute, halting, halting_later = (
            stack.enter_context(socket.create_connection(("127.0.0.1", service.http_port), 60))
            for _ in range(4)
        )

        def status_of(client):
            client.sendall(whole)
            answer = HTTPResponse(client)
            answer.begin()
            answer.read()
            return answer.status

        assert status_of(idle) == status_of(halting_later) == 200
        halting.sendall(whole[:30])
        halting_later.sendall(whole[:30])
        assert [each.recv(1) for each in (mute, halting, halting_later)] == [b""] * 3
        assert status_of(idle) == 200


def test_no_generated_request_gives_a_server_error(service, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{service.url}/openapi.json",
        f"--header=Authorization: Bearer {service.tokens['engineer']}",
        "--checks=not_a_server_error",
        "--phases=examples,fuzzing",
        "--max-examples=15",
        "--seed=1",
        "--generation-database=none",
        "--request-timeout=60",
        "--suppress-health-check=all",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-4000:]
    assert "passed" in run.stdout


def test_https_and_the_rate_of_each_token(tmp_path):
    service = RunningService(tmp_path, http="https = true\nrequests_per_second = 1")
    service.url = service.url.replace("http:", "https:")
    service.api = service.client("engineer")
    with service, service.client("viewer") as viewer:
        statuses = {viewer.get("/me").status_code for _ in range(60)}
        assert statuses == {200, 429}
        assert service.api.get("/me").is_success
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{service.http_port}/health")

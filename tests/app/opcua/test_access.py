"""Who may connect, and how much they may ask."""

import asyncio
import socket
import struct

import asyncua
import pytest
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from asyncua.crypto.uacrypto import CertProperties
from asyncua.ua import uaerrors

from app.config.service import OpcUaConfig
from app.core.certificates import own_certificate
from app.core.tags import Reading
from app.opcua import server
from app.opcua.overrides.connections import MOST_OPERATIONS
from app.opcua.overrides.sessions import DcsClient
from app.opcua.trust import TrustStore
from tests.support import gradecast, wait_for
from tests.support.opcua import serving
from tests.support.programs.node_opcua import ENCRYPTED, NodeOpcUa, RefusedError

POLICIES = ["Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"]


@pytest.fixture(scope="module")
def guarded(node, tmp_path_factory):
    """As on a plant network, with one client trusted. The tests reach it over loopback."""
    folder = tmp_path_factory.mktemp("plant")
    (folder / "plant.toml").write_text('[opcua]\nhost = "0.0.0.0"\n')
    with serving(folder / "data", host="0.0.0.0") as served:
        served.url = f"opc.tcp://127.0.0.1:{served.port}"
        served.write("cu_grade", Reading(21.5, 1e9))
        with pytest.raises(RefusedError):
            node.connect(served.url, **ENCRYPTED)
        store = TrustStore(served.data_dir, "clients")
        store.trust(store.peers()[0].certificate)
        yield served


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"max_clients": 2, "max_subscriptions": 2, "max_items": 3}
    with serving(tmp_path_factory.mktemp("data"), **limits) as served:
        yield served


def connect_socket(served):
    return socket.create_connection(("127.0.0.1", served.port), timeout=60)


@pytest.mark.parametrize(
    ("settings", "is_needed"),
    [
        ({}, False),
        ({"host": "localhost"}, False),
        ({"host": "::1"}, False),
        ({"host": "0.0.0.0"}, True),
        ({"host": "::"}, True),
        ({"host": "gradecast.plant.example"}, True),
        ({"host": "0.0.0.0", "security": "none"}, False),
        ({"security": "encrypted"}, True),
    ],
)
def test_encryption_is_needed_off_loopback_unless_turned_off_by_name(settings, is_needed):
    assert OpcUaConfig(**settings).needs_encryption is is_needed


def test_the_default_address_is_loopback(small):
    assert small.url.startswith("opc.tcp://127.0.0.1:")
    with socket.socket() as beside:
        beside.bind(("127.0.0.2", small.port))  # Taken, if the server listened everywhere.


def test_security_turned_off_by_name_admits_an_older_dcs_and_says_so(node, tmp_path, caplog):
    with (
        serving(tmp_path, host="0.0.0.0", security="none") as served,
        node.connect(f"opc.tcp://127.0.0.1:{served.port}") as session,
    ):
        assert session.read("cu_grade")["status"] == "BadWaitingForInitialData"
        assert session.write("cu_grade", 1) == "BadNotWritable"
    assert "anyone who reaches its port" in caplog.text


def test_only_encrypted_endpoints_are_offered(node, guarded):
    endpoints = node.endpoints(guarded.url)
    assert [(one["mode"], one["policy"]) for one in endpoints] == [
        ("SignAndEncrypt", policy) for policy in POLICIES
    ]
    assert {one["url"] for one in endpoints} == {guarded.url}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_trusted_client_reads_and_subscribes_but_cannot_write(node, guarded, policy):
    with node.connect(guarded.url, mode="SignAndEncrypt", policy=policy) as session:
        assert session.read("cu_grade")["value"] == 21.5
        session.watch("cu_grade").wait_for(lambda change: change["value"] == 21.5)
        assert session.write("cu_grade", 1) == "BadNotWritable"


def test_a_session_outlives_the_keys_of_its_channel(node, guarded):
    with node.connect(guarded.url, renew_every=300, **ENCRYPTED) as session:
        watch, first = session.watch("heartbeat"), session.call("token")
        wait_for(lambda: session.read("cu_grade")["value"] and session.call("token") > first + 2)
        guarded.write("heartbeat", Reading(5, 1e9))
        watch.wait_for(lambda change: change["value"] == 5)


def test_a_client_that_falls_silent_loses_its_place(small):
    async def fall_silent():
        client = DcsClient(small.url, timeout=60)  # It has no watchdog to keep the session alive.
        client.session_timeout = 5000
        await client.connect()
        assert small.server.clients == 1
        await asyncio.to_thread(wait_for, lambda: small.server.clients == 0)
        client.disconnect_socket()

    asyncio.run(fall_silent())


def test_a_client_that_ignores_the_endpoint_list_gets_no_plain_session(node, guarded, caplog):
    with pytest.raises(RefusedError, match="BadSecurityModeRejected"):
        node.connect(guarded.url, ignore_endpoints=True)
    assert 'security = "none"' in caplog.text


def test_signing_alone_is_not_enough(guarded, tmp_path, caplog):
    own = own_certificate(tmp_path)
    TrustStore(guarded.data_dir, "clients").trust(own.certificate)

    async def connect():  # With asyncua, which can be told the server's certificate.
        client = asyncua.Client(guarded.url, timeout=60)
        await client.set_security(
            SecurityPolicyBasic256Sha256,
            own.certificate_file,
            CertProperties(own.key_file, "pem"),
            server_certificate=str(own_certificate(guarded.data_dir).certificate_file),
            mode=asyncua.ua.MessageSecurityMode.Sign,
        )
        await client.connect()

    with pytest.raises((uaerrors.BadSecurityChecksFailed, ConnectionError)):
        asyncio.run(connect())
    assert "security mode or policy that is not offered" in caplog.text


def test_a_client_is_rejected_listed_trusted_and_cut_off_while_serving(node, guarded, caplog):
    def clients(*arguments):
        done = gradecast("clients", *arguments, cwd=guarded.data_dir.parent)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for _ in range(2):
        with pytest.raises(RefusedError, match="BadCertificateUntrusted"):
            node.connect(guarded.url, identity="historian", **ENCRYPTED)
    (line,) = [line for line in clients("list").splitlines() if "historian" in line]
    thumbprint, state, *_ = line.split("\t")
    assert state == "rejected"
    assert caplog.text.count(f"gradecast clients trust {thumbprint}") == 1

    clients("trust", thumbprint[:8].upper())
    with (
        node.connect(guarded.url, **ENCRYPTED) as bystander,
        node.connect(guarded.url, identity="historian", **ENCRYPTED) as historian,
    ):
        assert historian.read("cu_grade")["value"] == 21.5
        assert guarded.server.clients == 2
        clients("distrust", thumbprint)
        wait_for(lambda: guarded.server.clients == 1)
        assert bystander.read("cu_grade")["value"] == 21.5
    with pytest.raises(RefusedError, match="BadCertificateUntrusted"):
        node.connect(guarded.url, identity="historian", **ENCRYPTED)


def test_a_trusted_certificate_that_is_out_of_date_is_refused(node, guarded, monkeypatch):
    monkeypatch.setattr(server, "is_in_date", lambda _: False)
    with pytest.raises(RefusedError, match="BadCertificateTimeInvalid"):
        node.connect(guarded.url, **ENCRYPTED)


@pytest.mark.parametrize("mode", ["Sign", "SignAndEncrypt"])
def test_where_plain_sessions_are_allowed_so_are_secured_ones(node, small, mode):
    with node.connect(small.url, mode=mode, policy="Basic256Sha256") as session:
        assert session.read("cu_grade")["status"] == "BadWaitingForInitialData"


def test_clients_are_limited_and_a_place_is_freed_on_leaving(node, small):
    with node.connect(small.url):
        with node.connect(small.url), pytest.raises(RefusedError, match="BadTooManySessions"):
            node.connect(small.url)
        node.connect(small.url).close()
    wait_for(lambda: small.server.clients == 0)


def test_subscriptions_and_items_are_limited_and_freed(node, small):
    for _ in range(2):
        with node.connect(small.url) as session:
            assert session.watch("cu_grade", "heartbeat", interval=0.001).interval == 50
            statuses = session.watch("cu_grade", "heartbeat").statuses
            assert statuses == ["Good", "BadTooManyMonitoredItems"]
            with pytest.raises(RefusedError, match="BadTooManySubscriptions"):
                session.watch("cu_grade")


def test_too_many_nodes_in_one_call_are_refused(node, small):
    with node.connect(small.url) as session:
        nodes = [{"nodeId": "i=2259", "attributeId": 13}] * (MOST_OPERATIONS + 1)
        with pytest.raises(RefusedError, match="BadTooManyOperations"):
            session.request("Read", nodesToRead=nodes)
        assert session.read("i=11705")["value"] == MOST_OPERATIONS


def test_a_request_over_the_size_limit_is_refused(small):
    async def write(size):  # With asyncua, since node-opcua would not even send it.
        async with asyncua.Client(small.url, timeout=60) as client:
            await client.get_node("ns=2;s=cu_grade").write_value("x" * size)

    with pytest.raises(uaerrors.BadNotWritable):
        asyncio.run(write(4_000_000))
    with pytest.raises((uaerrors.BadRequestTooLarge, ConnectionError)):
        asyncio.run(write(4_200_000))


def test_items_are_freed_when_a_client_leaves_them_behind(node, small):
    with node.connect(small.url) as session:
        session.watch("cu_grade", "heartbeat", "overflow")
        session.request("CloseSession", deleteSubscriptions=False)
    with NodeOpcUa() as doomed:
        assert doomed.connect(small.url).watch("cu_grade", "heartbeat").statuses == ["Good"] * 2
    wait_for(lambda: small.server.clients == 0)
    with node.connect(small.url) as session:
        assert session.watch("cu_grade", "heartbeat").statuses == ["Good"] * 2


@pytest.mark.parametrize(
    "opening", [b"MSGF" + struct.pack("<I", 2**31), b"GET / HTTP/1.1\r\nHost: gradecast\r\n\r\n"]
)
def test_an_oversized_chunk_or_another_protocol_is_refused_at_once(small, opening):
    with connect_socket(small) as link:
        link.sendall(opening)
        assert link.recv(100).startswith(b"ERRF")


def test_idle_sockets_lock_nobody_out_and_are_dropped(node, small, monkeypatch):
    idle = [connect_socket(small) for _ in range(server.MOST_WITHOUT_SESSION + 10)]
    with node.connect(small.url) as session:
        assert idle[0].recv(100).startswith(b"ERRF")
        monkeypatch.setattr(server, "SECONDS_WITHOUT_SESSION", 0)
        assert idle[-1].recv(100).startswith(b"ERRF")
        assert session.read("i=2259")["value"] == 0
    for link in idle:
        link.close()

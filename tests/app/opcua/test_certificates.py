"""The certificate and trust commands."""

import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from app.cli import build
from app.core.certificates import own_certificate, read_certificate, thumbprint
from app.core.errors import InputError
from app.opcua import trust
from app.opcua.trust import TrustStore


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plant.toml").write_text('[opcua]\nsecurity = "encrypted"\n')
    cli = build()
    return lambda *words: CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    return [own_certificate(tmp_path_factory.mktemp("stranger")) for _ in range(3)]


def test_the_certificate_is_made_once_and_lasts(tmp_path, monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(own_certificate, [tmp_path] * 3)
    monkeypatch.setattr(socket, "gethostname", lambda: "renamed")
    for other in [*others, own_certificate(tmp_path, ["another"])]:
        assert other.certificate == first.certificate
    assert (first.certificate.not_valid_after_utc - datetime.now(UTC)).days > 29 * 365
    assert first.key_file.stat().st_mode & 0o777 == 0o600


def test_create_names_the_hosts_and_replaces_only_when_told(run):
    made = run("certificate", "create", "--host", "mill.example", "--host", "192.0.2.7").stdout
    assert "mill.example, 192.0.2.7" in made
    with pytest.raises(InputError, match="--replace"):
        run("certificate", "create")
    with pytest.raises(InputError, match="--host"):
        run("certificate", "create", "--replace", "--host", "opc.tcp://mill:4840")
    assert run("certificate", "show").stdout == made
    assert "mill.example" not in run("certificate", "create", "--replace").stdout


def test_export_writes_no_key_and_overwrites_nothing(run, tmp_path):
    own = own_certificate(tmp_path / "data")
    for name in ("ours.der", "ours.PEM", "ours.der"):
        run("certificate", "export", name)
        assert read_certificate(tmp_path / name) == own.certificate
    assert "KEY" not in (tmp_path / "ours.PEM").read_text()
    (tmp_path / "theirs.der").write_text("precious")
    with pytest.raises(InputError, match="exists"):
        run("certificate", "export", "theirs.der")
    with pytest.raises(InputError, match="must end in"):
        run("certificate", "export", "ours.txt")


def test_the_certificate_serves_https_too(run, tmp_path):
    run("certificate", "create", "--host", "mill.example")
    own = own_certificate(tmp_path / "data")
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(own.certificate_file, own.key_file)
    checking = ssl.create_default_context(cafile=own.certificate_file)
    checking.verify_flags |= ssl.VERIFY_X509_STRICT
    near, far = socket.socketpair()

    def answer():
        with serving.wrap_socket(far, server_side=True) as link:
            link.sendall(b"hello")

    threading.Thread(target=answer, daemon=True).start()
    with checking.wrap_socket(near, server_hostname="mill.example") as link:
        assert link.recv(5) == b"hello"


@pytest.mark.parametrize("damage", ["certificate", "key", "lost key", "another key"])
def test_a_damaged_pair_is_named_and_never_replaced(tmp_path, strangers, damage):
    own = own_certificate(tmp_path)
    file = own.certificate_file if damage == "certificate" else own.key_file
    file.write_bytes(strangers[0].key_file.read_bytes() if damage == "another key" else b"?")
    if damage == "lost key":
        file.unlink()
    before = own.certificate_file.read_bytes()
    with pytest.raises(InputError, match=file.name):
        own_certificate(tmp_path)
    assert own.certificate_file.read_bytes() == before


def test_a_file_is_trusted_for_one_role_only(run, strangers):
    label = thumbprint(strangers[0].certificate)
    run("clients", "trust", strangers[0].certificate_file)
    assert run("clients", "list").stdout.startswith(f"{label}\ttrusted\tGradecast@")
    assert run("servers", "list").stdout == ""
    run("clients", "distrust", ":".join(label[at : at + 2] for at in range(0, 40, 2)))
    (line,) = run("clients", "list").stdout.splitlines()
    assert line.startswith(f"{label}\trejected")


@pytest.mark.parametrize(
    ("which", "message"),
    [("abc", "8 or more"), ("0123456789", "no thumbprint"), ("plant.toml", "not a certificate")],
)
def test_trusting_nothing_says_why(run, which, message):
    with pytest.raises(InputError, match=message):
        run("clients", "trust", which)


def test_a_file_copied_into_the_folder_is_trusted_until_distrusted(tmp_path, strangers):
    folder = tmp_path / "certificates" / "clients" / "trusted"
    folder.mkdir(parents=True)
    (folder / "DCS.pem").write_bytes(strangers[0].certificate_file.read_bytes())
    (folder / "notes.txt").write_text("not a certificate")
    store = TrustStore(tmp_path, "clients")
    assert store.admits(strangers[0].certificate)
    store.distrust(strangers[0].certificate)
    assert not store.admits(strangers[0].certificate)


def test_strangers_cannot_fill_the_disk(tmp_path, strangers, monkeypatch):
    monkeypatch.setattr(trust, "MOST_REJECTED", 2)
    store = TrustStore(tmp_path, "clients")
    assert not any(store.admits(stranger.certificate) for stranger in strangers)
    assert len(store.peers()) == 2

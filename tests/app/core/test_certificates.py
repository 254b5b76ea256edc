"""The service's own certificate, and the commands that make and export it."""

import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from app.cli import build
from app.core.certificates import own_certificate, read_certificate
from app.core.errors import InputError


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plant.toml").write_text("")
    cli = build()
    return lambda *words: CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)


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
def test_a_damaged_pair_is_named_and_never_replaced(tmp_path, damage):
    own = own_certificate(tmp_path)
    file = own.certificate_file if damage == "certificate" else own.key_file
    file.write_bytes(b"?")
    if damage == "another key":
        file.write_bytes(own_certificate(tmp_path / "other").key_file.read_bytes())
    if damage == "lost key":
        file.unlink()
    before = own.certificate_file.read_bytes()
    with pytest.raises(InputError, match=file.name):
        own_certificate(tmp_path)
    assert own.certificate_file.read_bytes() == before

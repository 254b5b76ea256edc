"""Whose certificates are accepted, and the commands that change it."""

import pytest
from typer.testing import CliRunner

from app.cli import build
from app.core.certificates import own_certificate, thumbprint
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

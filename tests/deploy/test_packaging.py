"""The wheel, built from only what the image's build is allowed to see."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT

PACKAGES = ("app", "camera", "common", "config", "migrations", "models")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    context, site = tmp_path_factory.mktemp("context"), tmp_path_factory.mktemp("site")
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        for source in ROOT.glob(line[1:]) if line.startswith("!") else ():
            target = context / source.relative_to(ROOT)
            target.parent.mkdir(exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(source, target)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=context, check=True
    )
    (wheel,) = context.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def files_of(root):
    found = (file for package in PACKAGES for file in (root / package).rglob("*") if file.is_file())
    names = {file.relative_to(root).as_posix() for file in found}
    return {name for name in names if "__pycache__" not in name and "config/data/" not in name}


def test_the_wheel_carries_the_example_the_migrations_and_the_page(installed):
    carried = files_of(installed)
    assert {"config/plant.toml", "app/web/static/index.html"} <= carried
    assert any(name.startswith("migrations/versions/") for name in carried)
    assert carried == files_of(ROOT)


def test_the_wheel_sets_a_plant_up_outside_the_checkout(installed, tmp_path):
    def gradecast(*arguments):
        program = f"import app.cli as cli; assert {str(installed)!r} in cli.__file__; cli.main()"
        return subprocess.check_output(
            [sys.executable, "-c", program, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(installed)},
            text=True,
        )

    gradecast("init")
    assert gradecast("token", "create", "lab", "--role", "lab").strip()
    assert (tmp_path / "data" / "gradecast.db").is_file()

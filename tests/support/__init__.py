"""What tests of every package share."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A promise of safety, and no measure of speed: the time-outs behind it are seconds shorter.
TRUTH_WITHIN_S = 10
GRADECAST = str(Path(sys.executable).with_name("gradecast"))


def shared_data():
    return Path(os.environ.get("GRADECAST_DATA", ROOT.parent / "shared" / "data")).resolve()


def lacking(what):
    """Skip a test that lacks something from outside. Under CI nothing may be lacking."""
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def program(name):
    folders = [ROOT / ".tools" / "bin", os.environ["PATH"], "/usr/sbin"]
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or lacking(name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, timeout=60.0, what=None):
    """The first true result of `condition`. The time-out only stops a hang."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what or condition}")
        time.sleep(0.05)
    return result


def gradecast(*arguments, **options):
    """Run the installed command as a user would."""
    command = [GRADECAST, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)

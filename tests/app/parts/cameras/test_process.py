import pickle
import subprocess
import sys

from app.config.cameras import CameraConfig
from app.parts.cameras.process import jobs_for


def test_a_job_loads_no_part_of_the_service_and_no_opencv():
    """A worker reads its job before it lowers its priority, and only then loads its libraries."""
    config = CameraConfig(
        source="0", mm_per_pixel=1, lip_direction=0, lip_length=2, froth_height=1, air_flow="air"
    )
    script = (
        "import pickle, sys, camera.worker.main\n"
        "pickle.load(sys.stdin.buffer)\n"
        "print(*sys.modules)\n"
        "import camera.worker.measuring\n"
        "print(*sys.modules)"
    )
    job = pickle.dumps(jobs_for({"r1": config}, {})["r1"])
    output = subprocess.check_output([sys.executable, "-c", script], input=job).decode()
    with_job, at_work = (set(line.split()) for line in output.splitlines())
    assert "cv2" in at_work - with_job
    assert not at_work & {"app", "models", "pydantic", "scipy"}

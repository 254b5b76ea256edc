"""`python -m tests.support.faulty_fits`: the gradecast command, with fits that go wrong in the
way named by the file at $FIT_FAULT. Spawned processes import this module too."""

import os
import time
from pathlib import Path

import numpy as np

from app.cli import main
from app.runtime import fitting
from models.learning.fitting import FitJob, FittedMember

_run, _predict = FitJob.run, FittedMember.predict


def _fault():
    return Path(os.environ["FIT_FAULT"]).read_text()


def run(job):
    if _fault() == "raise":
        raise ArithmeticError("a fit went wrong")
    if _fault() == "crash":
        os._exit(1)
    while _fault() == "hang":
        time.sleep(0.1)
    return _run(job)


def predict(member, features):
    return _predict(member, features) * (np.nan if _fault() == "nan" else 1)


FitJob.run, FittedMember.predict = run, predict

if __name__ == "__main__":
    fitting.TIME_LIMIT_S = 15.0
    main()

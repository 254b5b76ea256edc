"""The service's log: one line an event, on standard error."""

import logging
import math
import time
from collections import deque


def start_logging() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("app", "camera", "models"):
        logging.getLogger(package).setLevel(logging.INFO)


_LINES_A_MINUTE = 6

log = logging.getLogger(__name__)


class ConditionLog:
    """Logs how something is doing when that changes, without a flood when it flickers."""

    def __init__(self, subject: str, when_sound: str) -> None:
        self._subject, self._when_sound = subject, when_sound
        self._logged: str | None = None
        self._times = deque([-math.inf] * _LINES_A_MINUTE, maxlen=_LINES_A_MINUTE)

    def note(self, problem: str) -> None:
        """Call it again and again, with "" for none: a change held back is logged later."""
        if problem != self._logged and time.monotonic() - self._times[0] > 60:
            self._logged = problem
            self._times.append(time.monotonic())
            level = logging.WARNING if problem else logging.INFO
            log.log(level, "%s: %s", self._subject, problem or self._when_sound)

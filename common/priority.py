"""Keeps background work from delaying the process that answers clients."""

import os
import sys
import time
from contextlib import suppress
from enum import IntEnum


class Priority(IntEnum):
    """Niceness, added to the service's own. Their order matters more than their size."""

    MEASURING = 3  # a subscriber is waiting for it
    DECODING = 10  # a frame can wait a little, and most are never measured
    FITTING = 15  # the last model serves meanwhile


def give_way(priority: Priority) -> None:
    """Lower the priority of the calling thread, and of those it starts. It acts only on Linux."""
    if sys.platform == "linux":
        with suppress(PermissionError):  # in a sandbox, it only costs latency
            os.nice(priority)
            if priority >= Priority.DECODING:
                # A batch thread that wakes does not preempt one that holds the service's GIL.
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class Pacing:
    """Holds long work on the calling thread to a third of a core, after its first second.

    For a thread of the service, whose priority cannot be lowered: it would then wait for a core
    while it holds the GIL, and clients would wait with it.
    """

    # Set by trial. More rest leaves more for the cameras, and makes the work take longer.
    _FREE_S, _REST_PER_SECOND, _LONGEST_REST_S = 1.0, 2.0, 0.5

    def __init__(self) -> None:
        self._rested_for = time.thread_time() + self._FREE_S

    def rest(self) -> None:
        """Call it between steps of the work. It sleeps for twice the CPU time used since."""
        if (worked := time.thread_time() - self._rested_for) > 0:
            self._rested_for += worked
            time.sleep(min(self._REST_PER_SECOND * worked, self._LONGEST_REST_S))

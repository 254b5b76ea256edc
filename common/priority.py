"""Who waits when the cores are busy. The process that answers clients waits for nobody."""

import os
import sys
import time
from contextlib import suppress
from enum import IntEnum


class Priority(IntEnum):
    """Steps of niceness below the service."""

    MEASURING = 3  # a subscriber is waiting for it
    DECODING = 10  # a frame can wait a little, and most are never measured
    FITTING = 15  # the last model serves meanwhile


def give_way(priority: Priority) -> None:
    """Lower the calling thread, and those it starts. Only Linux does that for one thread."""
    if sys.platform == "linux":
        with suppress(PermissionError):  # in a sandbox, it only costs latency
            os.nice(priority)
            if priority >= Priority.DECODING:
                # Nor does it interrupt, on waking, a thread that holds the service's interpreter.
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class Pacing:
    """Holds long work on the calling thread to a third of a core, after its first second.

    For a thread of the service, which cannot be lowered: it would then wait for a core while it
    holds the interpreter, and clients would wait with it.
    """

    _FREE_S, _REST_PER_SECOND, _LONGEST_REST_S = 1.0, 2.0, 0.5

    def __init__(self) -> None:
        self._rested_for = time.thread_time() + self._FREE_S

    def rest(self) -> None:
        if (worked := time.thread_time() - self._rested_for) > 0:
            self._rested_for += worked
            time.sleep(min(self._REST_PER_SECOND * worked, self._LONGEST_REST_S))

"""Who waits when the cores are busy. The process that answers clients waits for nobody."""

import os
import sys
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

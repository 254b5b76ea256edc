"""What the sensors of a service share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from app.core.tags import TagTable
from app.runtime.fitting import FitPool
from app.runtime.timeline import Timeline
from app.runtime.writer import Archive

T = TypeVar("T")


class Workshop:
    def __init__(
        self,
        tags: TagTable,
        timeline: Timeline,
        archive: Archive,
        fits: FitPool,
        *,
        has_decoders: bool,
    ) -> None:
        self.tags, self.timeline, self.archive = tags, timeline, archive
        self.fits, self.has_decoders = fits, has_decoders
        self.stopping = False
        self.waiters = ThreadPoolExecutor(8, "fit")
        self.replays = ThreadPoolExecutor(2, "replay")
        self._engine = ThreadPoolExecutor(1, "engine")

    async def on_engine(self, call: Callable[[], T]) -> T:
        """Live engines are touched only on this one thread, so they need no locks."""
        return await asyncio.get_running_loop().run_in_executor(self._engine, call)

    def close(self) -> None:
        self.stopping = True
        self.fits.close()
        for threads in (self._engine, self.waiters, self.replays):
            threads.shutdown(cancel_futures=True)

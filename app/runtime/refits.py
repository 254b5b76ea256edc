"""Runs the refits that a live sensor asks for, and records when each took over."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from app.runtime.estimates import Estimates
from app.runtime.fitting import FitFailedError
from app.runtime.workshop import Workshop
from app.storage import events
from app.storage.events import Record
from models.sensor import Fit, FitJob, SoftSensor

log = logging.getLogger(__name__)

Step = Callable[[], Awaitable[None]]

# A fit that ends this soon takes over before the next event, exactly as in a backtest.
QUICK_FIT_S = 2.0


class Refits:
    """`enqueue` puts a step in line behind the events that the sensor has been told."""

    def __init__(
        self, estimates: Estimates, shop: Workshop, enqueue: Callable[[Step], None]
    ) -> None:
        self._estimates, self._shop, self._enqueue = estimates, shop, enqueue
        self._slow: asyncio.Task[None] | None = None
        self.tally: Counter[str] = Counter()
        self.latest_at = 0.0

    async def run_due(self, engine: SoftSensor) -> bool:
        """True if a new model took over. A slow fit goes on while the old model serves."""
        refitted, loop = False, asyncio.get_running_loop()
        deadline = loop.time() + QUICK_FIT_S
        while (job := engine.fit_job) and self._slow is None:
            fitting = loop.run_in_executor(self._shop.waiters, self._fit, job)
            if not (await asyncio.wait([fitting], timeout=max(deadline - loop.time(), 0)))[0]:
                self._slow = asyncio.create_task(self._await(engine, job, fitting))
                break
            refitted |= await self._take_over(engine, job, fitting.result(), job.asked_at)
        return refitted

    @property
    def is_slow(self) -> bool:
        """Whether a fit is going on in the background."""
        return self._slow is not None

    def drop(self) -> None:
        """Forget a slow fit, whose engine is no more."""
        if self._slow:
            self._slow.cancel()
        self._slow, self.latest_at = None, 0.0

    def _fit(self, job: FitJob) -> Fit | str:
        try:
            return self._shop.fits.run(job.run)
        except (FitFailedError, InterruptedError) as error:
            return str(error)

    async def _await(self, engine: SoftSensor, job: FitJob, fitting: Awaitable[Fit | str]) -> None:
        result = await fitting

        async def take_over() -> None:
            if self._estimates.engine is engine:
                self._slow = None
                await self._take_over(engine, job, result, at)
                await self.run_due(engine)

        async with self._shop.timeline.moment() as at:
            self._enqueue(take_over)

    async def _take_over(
        self, engine: SoftSensor, job: FitJob, result: Fit | str, at: float
    ) -> bool:
        tag, problem = engine.spec.tag, ""
        if isinstance(result, str):
            problem, finish = result, partial(engine.abandon_fit, result, at)
            log.error("%s: a refit failed, and the last model stays: %s", tag, problem)
        else:
            finish = partial(engine.adopt, result, at)
        await self._estimates.change(finish, is_step=True)
        self.latest_at = at
        self.tally["failed_refits" if problem else "refits"] += 1
        detail = {"asked_at": job.asked_at, "problem": problem}
        self._shop.archive.later(
            events.add, Record(at=at, kind="refit", subject=tag, detail=detail)
        )
        return not problem

"""Runs one soft sensor live: tells it events in order, and rebuilds it when facts are corrected."""

import asyncio
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from app.runtime.acceptance import CLOCK_SLACK_S
from app.runtime.catalogue import SensorPlan
from app.runtime.estimates import Estimates
from app.runtime.refits import Refits, Step
from app.runtime.replay import Replay, checkpoint_of, with_recalled
from app.runtime.workshop import Workshop
from app.storage import assays, checkpoints
from app.storage.database import StorageError
from common.priority import Pacing
from models.events import Assay, Periods
from models.results import Estimate
from models.sensor import SoftSensor

log = logging.getLogger(__name__)

T = TypeVar("T")

_CHECKPOINT_AFTER_ASSAYS = 25
_CHECKPOINT_AFTER_S = checkpoints.KEPT_AGES_S[0]
_ASSAYS_AHEAD = "Assays lie ahead of the clock, and are left out: set it, or amend their times"


@dataclass(frozen=True)
class Effect:
    """What an assay did to a sensor."""

    before: Estimate
    after: Estimate
    refitted: bool


class LiveSensor:
    def __init__(self, plan: SensorPlan, shop: Workshop) -> None:
        self.spec, self.columns, self._plan, self._shop = plan.spec, plan.columns, plan, shop
        self._work: asyncio.Queue[Step] = asyncio.Queue()
        self.estimates = Estimates(plan, shop)
        self.publisher = self.estimates.publisher
        self.refits = Refits(self.estimates, shop, self._work.put_nowait)
        self._revision = 0
        self._position = self._saved_at = 0.0
        self._unsaved_assays = 0
        # After the clock went back: when the first fact that now lies ahead falls due.
        self._valid_until = math.inf
        self._rebuild_wanted, self._rebuilt = asyncio.Event(), asyncio.Event()
        self.rebuild()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for loop in (self.estimates.run, self._do_work, self._rebuild_when_wanted):
                    tasks.create_task(loop())
        finally:
            self.refits.drop()

    def tell(self, event: Periods | Assay) -> asyncio.Future[Effect | None]:
        """Call inside the event's moment, once the event is stored or queued for storing."""
        done: asyncio.Future[Effect | None] = asyncio.get_running_loop().create_future()

        async def apply() -> None:
            effect = None
            try:
                effect = await self._apply(event)
            finally:
                done.set_result(effect)

        self._work.put_nowait(apply)
        return done

    def rebuild(self, caveat: str = "") -> None:
        """Replay the stored facts. Until that is done, a caveat makes the estimate uncertain."""
        self._rebuilt.clear()
        self._rebuild_wanted.set()
        if caveat:
            self.estimates.doubt(caveat)

    def tick(self) -> None:
        if self._shop.timeline.clock() >= self._valid_until:
            self._valid_until = math.inf
            self.rebuild("The model is being rebuilt after the clock changed")
        self.estimates.tick()

    @property
    def is_rebuilding(self) -> bool:
        return not self._rebuilt.is_set()

    async def settled(self) -> None:
        """Wait until everything told so far has taken effect."""
        await self._rebuilt.wait()
        reached = asyncio.Event()

        async def reach() -> None:
            reached.set()

        self._work.put_nowait(reach)
        await reached.wait()

    async def ask(self, question: Callable[[SoftSensor], T]) -> T | None:
        """Read from the engine. None while there is none."""
        engine = self.estimates.engine
        return None if engine is None else await self._shop.on_engine(partial(question, engine))

    async def _do_work(self) -> None:
        while True:
            step = await self._work.get()
            try:
                await step()
                await self._save_if_due()
            except StorageError as error:
                self.rebuild(f"An assay has yet to take effect: {error}")
            except Exception as error:
                log.exception("%s: the model failed", self.spec.tag)
                self._lose_engine(error)
                self.rebuild()

    async def _apply(self, event: Periods | Assay) -> Effect | None:
        engine, before = self.estimates.engine, self.publisher.estimate
        if engine is None or event.at <= self._position:
            return None  # a replay finds it in the database
        if isinstance(event, Assay):
            self._unsaved_assays += 1
            if span := await self._shop.on_engine(partial(engine.span_to_recall, event)):
                read = self._shop.archive.database.read
                event = await read(with_recalled, event, span, self.columns, self.spec.period)
        follows_process = isinstance(event, Periods) and event.at == event.ends[-1]
        await self.estimates.change(partial(engine.apply, event), is_step=not follows_process)
        self._position = event.at
        refitted = await self.refits.run_due(engine)
        return Effect(before, self.publisher.estimate, refitted)

    async def _save_if_due(self) -> None:
        engine, at = self.estimates.engine, max(self._position, self.refits.latest_at)
        if engine is None or engine.fit_job or at <= self._saved_at or self._shop.archive.problem:
            return
        if self.is_rebuilding or self._valid_until < math.inf:
            return  # it may lack an assay, and no later replay must start from it
        is_old = at - self._saved_at > _CHECKPOINT_AFTER_S
        is_behind = self._unsaved_assays >= _CHECKPOINT_AFTER_ASSAYS and at - self._saved_at > 30
        if (is_old or is_behind) and self._work.empty():
            saved = await self._shop.on_engine(partial(checkpoint_of, engine, at, self._revision))
            self._shop.archive.later(checkpoints.save, saved)
            self._saved_at, self._unsaved_assays = at, 0

    async def _rebuild_when_wanted(self) -> None:
        pause = 0.0
        while True:
            await asyncio.sleep(pause)
            await self._rebuild_wanted.wait()
            self._rebuild_wanted.clear()
            try:
                await self._rebuild_once()
                pause = 0.0
            except StorageError:
                self._rebuild_wanted.set()
                pause = 1.0
            except Exception as error:
                log.exception("%s: the model could not be rebuilt", self.spec.tag)
                self._lose_engine(error)
                self._rebuild_wanted.set()
                pause = min(2 * pause + 1, 60.0)

    async def _rebuild_once(self) -> None:
        """The old engine keeps answering while the new one catches up."""
        shop, loop = self._shop, asyncio.get_running_loop()
        async with shop.timeline.moment() as start:
            pass
        await shop.archive.flush()
        replay = await loop.run_in_executor(shop.replays, self._replay, start)
        swapped = loop.create_future()

        async def swap() -> None:
            try:
                await shop.archive.flush()
                await loop.run_in_executor(shop.waiters, replay.advance, until)
                await self._install(replay)
            except Exception as error:  # noqa: BLE001  (raised again by the task that waits)
                swapped.set_exception(error)
            else:
                swapped.set_result(None)

        async with shop.timeline.moment() as until:
            if until < start:  # the clock went back meanwhile
                self._rebuild_wanted.set()
                return
            self._work.put_nowait(swap)
        await swapped

    def _replay(self, until: float) -> Replay:
        pacing = Pacing()

        def after_each_step(_: Replay) -> None:
            if self._shop.stopping:
                raise InterruptedError
            # Cameras need the cores more, unless there is no grade until this is done.
            if self._shop.has_decoders and self.estimates.engine is not None:
                pacing.rest()

        database, fit = self._shop.archive.database, self._shop.fits.run
        replay = Replay(database, self._plan, until, fit, after_each_step)
        replay.advance(until)
        with database.reading() as connection:
            now, tags = self._shop.timeline.clock(), self.spec.assay_tags
            ahead = assays.first_received_after(connection, tags, now)
            left_out = assays.first_received_after(
                connection, tags, max(now, until) + CLOCK_SLACK_S
            )
        replay.lacks_assays = left_out is not None
        replay.valid_until = min(replay.valid_until, ahead or math.inf)
        return replay

    async def _install(self, replay: Replay) -> None:
        self.refits.drop()
        self._shop.archive.later(assays.note_outcomes, replay.outcomes, self._plan.answers_for)
        self._revision, self._position, self._saved_at = replay.revision, replay.position, 0.0
        self._valid_until = replay.valid_until
        caveat = _ASSAYS_AHEAD if replay.lacks_assays else ""
        await self.estimates.install(
            replay.sensor, None if self._rebuild_wanted.is_set() else caveat
        )
        await self.refits.run_due(replay.sensor)
        if not self._rebuild_wanted.is_set():
            self._rebuilt.set()

    def _lose_engine(self, error: Exception) -> None:
        self.refits.drop()
        self.estimates.lose_engine(error)

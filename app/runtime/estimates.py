"""Keeps a sensor's published estimate in step with its engine and with its inputs' quality."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from app.runtime.catalogue import SensorPlan
from app.runtime.publisher import Publisher
from app.runtime.timeline import STALLED_AFTER_S
from app.runtime.workshop import Workshop
from app.storage import assays, notes
from common.quality import Quality
from models.results import AssayOutcome, Estimate
from models.sensor import SoftSensor

log = logging.getLogger(__name__)

_EVERY_S = 3.0
# Just after a restart, inputs that are still connecting must not move the estimate.
_STARTING_S = 10.0


class _InputState(NamedTuple):
    bad: frozenset[str]
    awaited: frozenset[str]
    uncertain: frozenset[str]
    running: bool | None


class Estimates:
    def __init__(self, plan: SensorPlan, shop: Workshop) -> None:
        self._spec = spec = plan.spec
        self._answers_for, self._shop = plan.answers_for, shop
        self.publisher = Publisher(spec, plan.ramp, shop.tags, shop.timeline.clock)
        self.engine: SoftSensor | None = None
        self._caveat = ""
        self._stale = asyncio.Event()
        self._busy = asyncio.Lock()
        self._seen: _InputState | None = None
        self._awaited = frozenset(spec.columns)
        self._inputs = frozenset(spec.columns) - {spec.running}
        self._last_live: float | None = None
        self._started = self._estimated = time.monotonic()

    async def run(self) -> None:
        self.publisher.write()
        while True:
            await self._stale.wait()
            self._stale.clear()
            try:
                async with self._busy:
                    await self._estimate(is_step=False)
            except Exception as error:
                log.exception("%s: no estimate", self._spec.tag)
                self._show(Estimate(Quality.BAD, f"The model failed: {error!r}"))
                await asyncio.sleep(_EVERY_S)

    def tick(self) -> None:
        """Called several times a second, since quality does not wait for the grid."""
        age = time.monotonic() - self._estimated
        if age > _EVERY_S or self._input_state() != self._seen:
            self._stale.set()
        if age > STALLED_AFTER_S and self.publisher.estimate.quality != Quality.BAD:
            self._show(Estimate(Quality.BAD, "The model does not answer: see the log"))

    def doubt(self, caveat: str) -> None:
        """Keep the estimate uncertain until another engine is installed."""
        self._caveat = caveat
        self.publisher.add_doubt(caveat)

    async def change(self, change: Callable[[], list[AssayOutcome]], *, is_step: bool) -> None:
        """Change the engine and publish the result, with no other estimate in between."""
        async with self._busy:
            outcomes = await self._shop.on_engine(change)
            if outcomes:
                self._shop.archive.later(assays.note_outcomes, outcomes, self._answers_for)
            # A period that lets a waiting assay take effect steps the estimate like that assay.
            await self._estimate(is_step or bool(outcomes))

    async def install(self, engine: SoftSensor, caveat: str | None) -> None:
        """The caveat takes the place of the standing one; None keeps that."""
        async with self._busy:
            self.engine = engine
            if caveat is not None:
                self._caveat = caveat
            await self._estimate(is_step=True)

    def lose_engine(self, error: Exception) -> None:
        self.engine = None
        self._show(Estimate(Quality.BAD, f"The model failed and is being rebuilt: {error!r}"))

    def _input_state(self) -> _InputState:
        tags, spec = self._shop.tags, self._spec
        qualities = {name: tags.read(name).quality for name in spec.columns}
        bad = frozenset(name for name, quality in qualities.items() if quality is Quality.BAD)
        is_starting = time.monotonic() - self._started < _STARTING_S
        self._awaited = self._awaited & bad if is_starting else frozenset()
        # A feature from a poor picture is still a measurement; a value that a DCS doubts is not.
        uncertain = frozenset(
            name
            for name, quality in qualities.items()
            if quality is Quality.UNCERTAIN and tags[name].kind == "input"
        )
        running = tags.read(spec.running).value if spec.running else None
        is_running = None if running is None else running >= 0.5
        return _InputState(bad - self._awaited, self._awaited, uncertain, is_running)

    async def _estimate(self, is_step: bool) -> None:
        engine, state, seen = self.engine, self._input_state(), self._seen
        self._seen = state
        if engine is None:
            self.publisher.write()
        else:
            now = self._shop.timeline.clock()
            if self._inputs - state.bad - state.awaited:
                self._last_live = now
            ask = partial(engine.estimate, now, state.bad, state.running, self._last_live)
            estimate = await self._shop.on_engine(ask)
            is_step = is_step or (seen is not None and seen.bad != state.bad)
            self._show(estimate, self._doubts(estimate, state), is_step=is_step)
        self._estimated = time.monotonic()

    def _doubts(self, estimate: Estimate, state: _InputState) -> list[str]:
        doubts = [self._caveat] if self._caveat else []
        if not self._shop.timeline.is_moving:
            doubts.append("No new period is being closed: check the clock and the database")
        relied_on = [*estimate.inputs_that_matter, self._spec.running or ""]
        if waiting := [name for name in relied_on if name in state.awaited]:
            doubts.append(f"Starting: waiting for {waiting[0]}")
        return doubts + [
            f"{name} is uncertain: {self._shop.tags.read(name).reason}"
            for name in relied_on
            if name in state.uncertain
        ]

    def _show(
        self, estimate: Estimate, doubts: Sequence[str] = (), *, is_step: bool = False
    ) -> None:
        if self.publisher.show(estimate, doubts, is_step=is_step):
            steps = self.publisher.ramp_state()
            self._shop.archive.later(notes.keep, f"ramp.{self._spec.tag}", steps)

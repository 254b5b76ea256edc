"""The service's spectra stations: each classifies, stores and publishes what is posted to it."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from app.config.spectra import SpectraConfig
from app.core.errors import InputError
from app.core.tags import WAITING, TagTable
from app.parts.spectra import intake, results
from app.parts.spectra.intake import Filing, Offer
from app.parts.spectra.learning import Learner
from app.parts.spectra.model_file import ModelFile, load_model
from app.parts.spectra.results import Entry, LabResult, Outcome, Scale
from app.parts.spectra.standing import Standing, read_standing
from app.runtime.writer import Writer
from app.storage.database import Connection, StorageError
from app.storage.spectra import StoredScan

P = ParamSpec("P")
T = TypeVar("T")
Given = TypeVar("Given")

_TICK_S = 0.5


def _opened(name: str, config: SpectraConfig) -> tuple[ModelFile, Scale]:
    try:
        file = load_model(config.model)
    except InputError as error:
        raise InputError(f"spectra.{name}.model: {error}") from None
    model, edges = file.model, np.array(config.edges)
    if len(edges) and len(model.edges) and not np.array_equal(edges, model.edges):
        own = ", ".join(f"{edge:g}" for edge in model.edges)
        raise InputError(f"spectra.{name}.edges: the model was trained with the edges {own}")
    if len(edges) and (len(edges) != len(model.classes) - 1 or not model.examples.ordered):
        raise InputError(
            f"spectra.{name}.edges: give one between each of {', '.join(model.classes)} and the"
            " next, for a model whose classes are ordered"
        )
    return file, Scale(model.classes, edges if len(edges) else model.edges, config.unit)


def probe_station(name: str, config: SpectraConfig) -> str:
    """For `gradecast check`."""
    model = _opened(name, config)[0].model
    return (
        f"{model.method} for {', '.join(model.classes)}; bands {model.wavelengths[0]:g} to"
        f" {model.wavelengths[-1]:g}; cross-validated accuracy {model.accuracy:.2f}"
    )


class Station:
    """`folder` keeps its retrained model. Raises InputError if the model file cannot be used."""

    def __init__(
        self,
        name: str,
        config: SpectraConfig,
        folder: Path,
        tags: TagTable,
        writer: Writer,
        clock: Callable[[], float],
    ) -> None:
        self.name, self.config = name, config
        self._tags, self._writer, self._clock = tags, writer, clock
        base, self.scale = _opened(name, config)
        self.learner = Learner(name, base, config.retrain_every, folder, writer, clock)
        self._writing = asyncio.Lock()
        self._is_unsure = False
        with writer.database.reading() as connection:
            self.standing = self._read(connection)
        self._publish()

    async def post(self, offers: Sequence[Offer], who: str) -> list[Filing]:
        """They are on disk, and the tags are set, when this returns."""
        scans = await asyncio.to_thread(
            intake.judge,
            offers,
            self.learner.current,
            self.config.min_confidence,
            station=self.name,
            now=self._clock(),
            who=who,
        )
        return await self._write(intake.file, offers, scans)

    async def record(self, result: LabResult, who: str) -> Outcome:
        return await self._from_lab(results.record, result, who)

    async def record_each(self, sheet: Sequence[LabResult], who: str) -> list[Outcome]:
        return await self._from_lab(results.record_each, sheet, who)

    async def withdraw(self, spectrum: int, who: str) -> StoredScan:
        return await self._from_lab(results.withdraw, spectrum, who)

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            if self._is_unsure:
                with contextlib.suppress(StorageError):
                    async with self._writing:
                        self.standing = await self._writer.database.read(self._read)
                        self._is_unsure = False
            self._publish()

    async def _from_lab(
        self, change: Callable[[Connection, Entry, Given], T], given: Given, who: str
    ) -> T:
        try:
            entry = Entry(self.name, self.scale, who, self._clock())
            return await self._write(change, entry, given)
        finally:
            self.learner.notice_results()

    async def _write(
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def changed(connection: Connection) -> tuple[T, Standing]:
            return change(connection, *args, **kwargs), self._read(connection)

        await self._writer.ready()
        async with self._writing:
            try:
                answer, self.standing = await self._writer.now(changed)
            except (StorageError, asyncio.CancelledError):
                self._is_unsure = True  # the commit may have gone through all the same
                raise
        self._publish()
        return answer

    def _read(self, connection: Connection) -> Standing:
        return read_standing(connection, self.name, self.scale.classes, self._clock())

    def _publish(self) -> None:
        """Only what changed, but the class again with each new sample."""
        tags, now = self._tags, self._clock()
        changes = {}
        for tag, new in self.standing.readings(self.name, now, self.config.stale_after).items():
            old = tags.read(tag)
            is_same = (old.value, old.quality, old.reason) == (new.value, new.quality, new.reason)
            if old is WAITING or not is_same or new.time not in (now, old.time):
                changes[tag] = new
        if changes:
            tags.write(changes)


class Stations(dict[str, Station]):
    """By id."""

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for station in self.values():
                tasks.create_task(station.keep_time())
                tasks.create_task(station.learner.run())

"""Spectra stations: each sorts the spectra that are posted to it into ore classes.

A sample is what the lab assays. A scan is one stored spectrum of it, with its classification.
`station.py` loads scipy and pandas, so it is imported only to check or run a station.
"""

from collections.abc import Mapping, Sequence
from functools import partial

from app.core.tags import Tag
from app.parts.spectra.tags import spectra_tags
from app.runtime.catalogue import Catalogue
from app.runtime.part import Check, Part, PartContext, Task


class SpectraPart(Part):
    def tags(self, catalogue: Catalogue) -> list[Tag]:
        return [tag for name in self.plant.spectra for tag in spectra_tags(name)]

    def checks(self) -> Mapping[str, Check]:
        from app.parts.spectra.station import probe_station

        stations = self.plant.spectra
        return {
            f"spectra.{each}": partial(probe_station, each, stations[each]) for each in stations
        }

    def start(self, context: PartContext) -> Sequence[Task]:
        from app.parts.spectra.station import Station, Stations

        folder, tags, writer = self.plant.plant.data_dir / "spectra", context.tags, context.writer
        stations = {
            name: Station(name, config, folder, tags, writer, context.clock)
            for name, config in self.plant.spectra.items()
        }
        return [Stations(stations)]

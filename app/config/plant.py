"""The whole plant file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from pydantic import ConfigDict, Field, model_validator

from app.config.alarms import AlarmConfig
from app.config.cameras import CameraConfig, MqttConfig, PicturesConfig
from app.config.fields import Id, Section, secret_from
from app.config.sensors import InputConfig, LabConfig, SensorConfig
from app.config.separators import SeparatorConfig
from app.config.service import DatabaseConfig, DcsServerConfig, HttpConfig, OpcUaConfig, PlantConfig
from app.config.spectra import SpectraConfig
from app.core.errors import InputError
from app.tables.options import TableOptions

if TYPE_CHECKING:
    from sqlalchemy import URL

DATABASE_FILE = "gradecast.db"
_RESERVED_IDS = ("heartbeat", "service")


class Plant(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    plant: PlantConfig = Field(default={}, validate_default=True)
    http: HttpConfig = HttpConfig()
    opcua: OpcUaConfig = OpcUaConfig()
    database: DatabaseConfig = DatabaseConfig()
    pictures: PicturesConfig = PicturesConfig()
    mqtt: MqttConfig | None = None
    servers: dict[Id, DcsServerConfig] = Field(default_factory=dict)
    cameras: dict[Id, CameraConfig] = Field(default_factory=dict)
    inputs: dict[Id, InputConfig] = Field(default_factory=dict)
    lab: dict[Id, LabConfig] = Field(default_factory=dict)
    sensors: dict[Id, SensorConfig] = Field(default_factory=dict)
    separators: dict[Id, SeparatorConfig] = Field(default_factory=dict)
    spectra: dict[Id, SpectraConfig] = Field(default_factory=dict)
    alarms: dict[Id, AlarmConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _ids_are_unique(self) -> Self:
        # Lab sheets match their columns to tags in any letter case.
        taken = dict.fromkeys(_RESERVED_IDS, "the service itself")
        for section, entries in self:
            for name in entries if isinstance(entries, dict) else ():
                if name.casefold() in taken:
                    raise ValueError(
                        f"{section}.{name}: that id belongs to {taken[name.casefold()]}"
                    )
                taken[name.casefold()] = f"{section}.{name}"
        if self.http.port == self.opcua.port:
            raise ValueError("http.port and opcua.port must differ")
        return self

    @property
    def assayed(self) -> Mapping[str, LabConfig]:
        """Every tag that takes assays."""
        return {**self.lab, **self.sensors}

    @property
    def table_options(self) -> TableOptions:
        return TableOptions(self.plant.timezone, self.plant.date_order, self.plant.decimal)

    def database_url(self) -> "URL":
        from sqlalchemy import URL, exc, make_url

        if self.database.url is None:
            return URL.create("sqlite", database=str(self.plant.data_dir / DATABASE_FILE))
        try:
            url = make_url(self.database.url).set(drivername="postgresql")
        except (exc.ArgumentError, ValueError):
            raise InputError(
                "database.url is not of the form postgresql://USER@HOST/NAME"
            ) from None
        if "@" in f"{url.host}{url.database}{url.query}":
            raise InputError("database.url: give a password that holds '@' through password_env")
        if self.database.password_env:
            return url.set(
                password=secret_from(self.database.password_env, "database.password_env")
            )
        return url

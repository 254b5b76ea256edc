"""The broker through which remote workers send their cameras' features."""

from typing import Self

from pydantic import Field, model_validator

from app.config.fields import PlantPath, Port, Section
from app.config.opcua import is_loopback


class MqttConfig(Section):
    host: str = Field("127.0.0.1", pattern=r"^([\w.-]+|[0-9a-fA-F:]+)$")
    port: Port | None = Field(None, description="8883 with TLS, else 1883")
    username: str | None = None
    password_env: str | None = Field(None, description="The variable that holds the password")
    tls: bool | None = Field(None, description="On, unless the host is loopback and has no ca_file")
    ca_file: PlantPath | None = Field(None, description="Trusted in place of the system's store")
    cert_file: PlantPath | None = Field(None, description="A client certificate")
    key_file: PlantPath | None = Field(None, description="Its key, if that is a separate file")
    topic: str = Field("gradecast", pattern=r"^[\w-]+(/[\w-]+)*$", description="Starts every topic")

    @property
    def uses_tls(self) -> bool:
        if self.tls is not None:
            return self.tls
        return bool(self.ca_file or self.cert_file) or not is_loopback(self.host)

    @property
    def broker_port(self) -> int:
        return self.port or (8883 if self.uses_tls else 1883)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.password_env and not self.username:
            raise ValueError("password_env needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file have no effect with tls = false")
        return self

"""A limit alarm."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from app.config.fields import Duration, Section
from app.core.alarms import AlarmPriority

_Number = Annotated[float, Field(strict=True)]


class AlarmConfig(Section):
    tag: str = Field(description="The tag to watch")
    low: _Number | None = Field(None, description="Raised below this")
    high: _Number | None = Field(None, description="Raised above this")
    deadband: _Number = Field(0.0, ge=0, description="How far back inside the limit it clears")
    delay: Duration = Field(0.0, description="How long the limit must be passed without a break")
    quiet_while_stopped: str | None = Field(
        None, description="The sensor or input that says when the plant is stopped"
    )
    quiet_unless_good: bool = Field(False, strict=True, description="Judge only a good value")
    priority: AlarmPriority = "high"
    message: str = Field("", max_length=200, description="What the operator reads")

    @model_validator(mode="after")
    def _can_be_raised_and_cleared(self) -> Self:
        if self.low is None and self.high is None:
            raise ValueError("give low, high or both")
        if self.low is not None and self.high is not None:
            if self.low >= self.high:
                raise ValueError("low must be below high")
            if self.low + self.deadband > self.high:
                raise ValueError("deadband is wider than the span from low to high")
        return self

"""What the demo needs to know of a simulated plant."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from app.config.cameras import CameraConfig
from common.arrays import Floats

# Seconds since the demo's origin, negative in its history -> each tag's values at those times.
Signals = Callable[[Floats], Mapping[str, Floats]]
# Sends a JSON body to a path under /api/v1, as an engineer.
Post = Callable[[str, object], None]


def no_signals(seconds: Floats) -> dict[str, Floats]:
    return {}


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """Durations are real seconds, so a plant runs its own time faster to stay worth watching."""

    title: str
    description: str  # a sentence or two, printed at the start
    sections: str  # the plant file, without [plant], [http] and [opcua]
    period: int = 2
    readings: Signals = no_signals  # of [inputs]; posted twice a period
    assays: Signals = no_signals  # of samples cut at those times
    assay_every: int = 30
    lab_delay: int = 30
    past_assays: int = 150  # how much history it starts with
    cameras: Mapping[str, CameraConfig] = field(default_factory=dict)  # replace those of the file
    past_features: Signals = no_signals  # what those cameras would have measured
    # Seconds since the origin -> a JPEG by camera, for the latest samples of the history.
    past_pictures: Callable[[float], Mapping[str, bytes]] = lambda _: {}
    # Anything else that the plant sends, called with the seconds since the origin at each sample.
    on_sample: Callable[[Post, float], None] | None = None

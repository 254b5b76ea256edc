"""Air recovery, from the froth's speed at the lip and from constants or input tags."""

from app.config.cameras import OVERFLOW_KEYS, CameraConfig
from app.core.errors import InputError
from app.core.tags import Reading, TagTable
from camera.features import air_recovery
from common.quality import Quality

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_CUBIC_METRES_A_MINUTE = {"m3/min": 1.0, "m3/h": 1 / 60, "m3/s": 60.0, "l/min": 0.001}


def unit_factor(camera: str, key: str, tag: str, unit: str) -> float:
    """What turns an input in `unit` into the unit of `key`."""
    factors = _CUBIC_METRES_A_MINUTE if key == "air_flow" else _METRES
    spelled = unit.lower().replace("³", "3").replace("^", "").replace(" ", "")
    if spelled not in factors:
        raise InputError(
            f"cameras.{camera}.{key}: the unit of {tag} is {unit!r}, "
            f"but must be one of {', '.join(factors)}"
        )
    return factors[spelled]


class AirRecovery:
    def __init__(self, camera: str, config: CameraConfig, tags: TagTable) -> None:
        self._tags = tags
        self._inputs: dict[str, tuple[str, float]] = {}
        for key, tag in config.input_tags.items():
            if tag not in tags:
                raise InputError(f"cameras.{camera}.{key}: there is no input {tag!r}")
            self._inputs[key] = tag, unit_factor(camera, key, tag, tags[tag].unit)
        self._constants: dict[str, float] = {
            key: getattr(config, key) for key in OVERFLOW_KEYS if key not in self._inputs
        }

    def reading(self, lip_speed_mm: Reading) -> Reading:
        """No better than the worst of what it is made from."""
        if lip_speed_mm.value is None:
            return lip_speed_mm
        time, quality, reason = lip_speed_mm.time, lip_speed_mm.quality, lip_speed_mm.reason
        terms = dict(self._constants)
        for key, (tag, factor) in self._inputs.items():
            term = self._tags.read(tag)
            if term.value is None:
                return Reading.bad(time, f"{tag} is bad: {term.reason}")
            if term.quality < quality:
                quality, reason = term.quality, f"{tag} is uncertain: {term.reason}"
            terms[key] = max(0.0, term.value * factor)
        if terms["air_flow"] == 0:
            return Reading.bad(time, "No air is flowing")
        recovery = air_recovery(lip_speed_mm.value, **terms)
        if recovery > 100:
            quality = Quality.UNCERTAIN
            reason = "Over 100%: check lip_length, froth_height, air_flow and mm_per_pixel"
        return Reading(recovery, time, quality, reason)

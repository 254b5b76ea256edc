"""Whether each kind of alarm has cause at this moment."""

from dataclasses import dataclass

from app.config.alarms import AlarmConfig
from app.core.tags import Reading
from app.core.times import spoken
from app.parts.cameras.feed import STARTING, CameraState
from camera.worker.messages import CONNECTING
from common.quality import Quality
from models.metrics import error_ratio
from models.results import Summary


@dataclass(frozen=True)
class Finding:
    """`cause` is empty while all is well, and None if that cannot be told.

    An alarm whose cause changes, as from too low to too high, is raised anew.
    `doubt` says why the finding is missing, or not to be relied on.
    """

    cause: str | None = ""
    reason: str = ""
    doubt: str = ""


WELL = Finding()
_NO_MODEL = Finding(None, doubt="The model is being loaded")


def limit(config: AlarmConfig, reading: Reading, unit: str, standing: str) -> Finding:
    """`standing` is the cause for which the alarm is active, if it is."""
    if reading.value is None:
        return Finding(None, doubt=f"Not checked while {config.tag} is bad: {reading.reason}")
    is_sound = reading.quality is Quality.GOOD
    doubt = "" if is_sound else f"{config.tag} is uncertain: {reading.reason}"
    for side, bound, sign in (("below", config.low, -1), ("above", config.high, 1)):
        slack = config.deadband if side == standing else 0.0
        if bound is not None and sign * reading.value > sign * bound - slack:
            value = f"{reading.value:.4g} {unit}".strip()
            return Finding(side, f"{config.tag} went {side} {bound:g}, to {value}", doubt)
    return Finding(doubt=doubt)


def lost(camera: CameraState, is_early: bool) -> Finding:
    if camera.stream_size is not None:
        return WELL
    if is_early and camera.reason in (STARTING, CONNECTING.reason):
        return Finding(None, doubt=camera.reason)
    return Finding("lost", camera.reason)


def bad_picture(camera: CameraState) -> Finding:
    if camera.stream_size is None:
        return Finding(None, doubt="Not checked while there is no picture")
    return Finding("bad", camera.reason) if camera.health is Quality.BAD else WELL


def assay_overdue(summary: Summary | None, now: float, is_stopped: bool) -> Finding:
    if summary is None:
        return _NO_MODEL
    due, last = summary.assay_overdue_at, summary.last_sampled_at
    if is_stopped or due is None or last is None or now <= due:
        return WELL
    return Finding("overdue", f"No sample for over {spoken(round(now - last))}: take one")


def first_assay_overdue(waited: float, patience: float | None, is_stopped: bool) -> Finding:
    if is_stopped or patience is None or waited <= patience:
        return WELL
    return Finding("overdue", "No assay has come yet: take a sample")


def worse_than_last_assay(summary: Summary | None) -> Finding:
    if summary is None:
        return _NO_MODEL
    if not summary.worse_than_last_assay:
        return WELL
    ratio = error_ratio(summary.accuracy, summary.last_assay_accuracy)
    how = f"{ratio:.2f} times" if ratio and ratio > 1.1 else "over 1.1 times"
    return Finding("worse", f"Its recent error is {how} that of holding the last assay")

"""Checks on an assay before it is learned from, and the words for the status that they give it."""

import math
from itertools import islice

import numpy as np

from models.blending.scores import ScoreTable
from models.inputs.windows import Channels
from models.learning.assays import AssayLog, Sample
from models.results import Status

# A held assay delays a true step by one sample, and a missed typo misleads for many.
OUTLIER_SIGMAS = 6.0
FEWEST_ERRORS, MOST_ERRORS = 5, 300  # from which the usual error is taken
SMALLEST_SHARE = 0.01  # of the value: a lab's last digit is never an outlier

_REASONS = {
    "held": "Far from the estimate{}, so it is held until the next assay or a person confirms it",
    "rejected": "Far from the estimate{}, and the next assay did not confirm it",
    "unpaired": "No inputs cover its sample, so it counts as the last assay but trains nothing",
    "limit": "A limit trains nothing, but corrects an estimate{} on its wrong side",
    "excluded": "Its sample lies in an excluded span",
    "stopped": "Sampled while the plant was stopped, or just after",
}


def pairing_status(sample: Sample, channels: Channels) -> Status:
    """The status that its inputs alone give it."""
    if sample.inputs and sample.inputs.stopped:
        return "stopped"
    paired = not channels.gridded or (sample.inputs is not None and sample.inputs.present.any())
    return "used" if paired else "unpaired"


def is_outlier(sample: Sample, assays: AssayLog, scores: ScoreTable) -> bool:
    """Far from its prediction, and from the assay before it."""
    if sample.confirmed or sample.predicted is None:
        return False
    earlier = (s for s in assays.back_from(sample.sampled_at) if s is not sample)
    recent = list(islice(earlier, 12))
    previous = next((s for s in recent if s.usable), None)
    # So many rejections mean that the scatter has grown, and it can be learned only from them.
    if previous is None or sum(s.status == "rejected" for s in recent) >= 3:
        return False
    # Only the later half counts, since a young model's errors are larger than the present one's.
    scored = scores.latest(min(max(scores.total // 2, 15), MOST_ERRORS))
    errors = scored.actual - scored.predicted
    if sample.status == "unpaired" or len(errors) < FEWEST_ERRORS:
        past = assays.usable_back_from(previous.sampled_at, MOST_ERRORS)
        errors = np.diff([s.value for s in past if s is not sample])
    if len(errors) < FEWEST_ERRORS:
        return False
    rms = math.sqrt(errors @ errors / len(errors))
    # The RMS of a few errors can be small by luck, so the limit starts twice as wide.
    limit = max(OUTLIER_SIGMAS * rms * (1 + 5 / len(errors)), SMALLEST_SHARE * abs(previous.value))
    error, step = abs(sample.value - sample.predicted), abs(sample.value - previous.value)
    # An error little above the second largest on record is one that this plant does make.
    return error > limit and step > limit / 2 and error > 1.2 * float(np.sort(np.abs(errors))[-2])


def confirms(following: Sample, held: Sample) -> bool:
    """Whether the next assay's error is nearer to the held one's than to zero."""
    if following.predicted is None or held.predicted is None:
        return False
    return (following.value - following.predicted) / (held.value - held.predicted) > 0.5


def explain(sample: Sample, *, frozen: bool) -> str:
    estimate = "" if sample.predicted is None else f" of {sample.predicted:.4g}"
    if sample.status != "used":
        return _REASONS[sample.status].format(estimate)
    done = (
        "corrects the estimate; learning is frozen" if frozen else "corrects and trains the model"
    )
    start = "Confirmed, so it" if sample.confirmed else "It"
    return f"{start} {done}" + (f". It was compared with an estimate{estimate}" if estimate else "")

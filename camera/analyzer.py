"""Measures every feature of a frame, and says how far each can be trusted."""

import math
import threading
from collections.abc import Mapping

import numpy as np

from camera.derived import AirRecovery
from camera.features import AIR_RECOVERY, features_for
from camera.frames import Frame, Image
from camera.measurement import Measurement, Value
from camera.stages import checks
from camera.stages.appearance import bearing, lamp_gains, measure_colour, measure_texture
from camera.stages.bubbles import (
    FIRST_BUBBLE,
    OUTSIDE,
    Bubbles,
    find_bubbles,
    measure_loading,
    size_features,
)
from camera.stages.checks import Rating
from camera.stages.collapse import measure_change
from camera.stages.motion import measure_motion
from camera.stages.picture import Picture
from camera.stages.valleys import network
from camera.view import View
from common.quality import Quality

Values = dict[str, Value]

_LARGE_BLOCK = 16 << 20
# Past each of these a feature is uncertain. Stricter limits would doubt more usable values.
_FEW_BUBBLES = 5
_SMALLEST_TRUSTED_D32 = 7.0  # working pixels
_SHORTEST_SHIFT = 0.05  # source pixels between the frames, for a direction
_FAINTEST_TINT = 0.004  # length of the mean hue vector, for a hue
_LARGE_DRIFT = 20.0  # percent, of the lamp
_UNREADABLE_PATCH = "The reference patch is too dark or too bright to read: clean or move it"


class FrothAnalyzer:
    """A measurement depends on its arguments alone, so threads may share one analyzer.

    The terms of `air_recovery` must all be constants.
    """

    def __init__(self, view: View | None = None, air_recovery: AirRecovery | None = None) -> None:
        self.view = view or View()
        self.features = features_for(self.view, with_air_recovery=air_recovery is not None)
        self._air_recovery = air_recovery
        network()
        # After freeing one large block, glibc keeps smaller ones instead of handing them back and
        # faulting them in again for every frame, which costs a fifth of the time.
        np.empty(_LARGE_BLOCK, np.uint8)

    def measure(
        self,
        frame: Frame,
        earlier: Frame | None = None,
        unchanged_for: float = 0.0,
        *,
        keep_labels: bool = False,
    ) -> Measurement:
        """Measure `frame`, with motion since `earlier`. `FrameHistory.add` gives the arguments.

        A poor picture gives uncertain or bad values, not an error. Raises `ViewError` if the view
        does not fit the frame.
        """
        time = frame.time + unchanged_for
        picture, rating = self._prepare(frame)
        rating = checks.worst(rating, checks.judge_stillness(unchanged_for))
        if rating.quality == Quality.BAD:
            return self.unusable(time, rating.reason)
        bubbles = find_bubbles(picture)
        rating = checks.worst(rating, checks.judge_froth_share(bubbles.froth_share))
        if rating.quality == Quality.BAD:
            return self.unusable(time, rating.reason)

        found = self._appearance(frame.image, picture) | _structure(picture, bubbles)
        found |= self._movement(frame, earlier, bubbles)
        if (scale := self.view.mm_per_pixel) is not None:
            found |= {f"{name}_mm": value.times(scale) for name, value in found.items()}
        if self._air_recovery is not None:
            found[AIR_RECOVERY.name] = self._air_recovery.measure(found["lip_speed_mm"], {})
        values = {each.name: found[each.name].capped(*rating) for each in self.features}
        labels = np.maximum(bubbles.labels - FIRST_BUBBLE, -1) if keep_labels else None
        return Measurement(time, *rating, values, bubbles.whole, labels)

    def _prepare(self, frame: Frame) -> tuple[Picture, Rating]:
        # A frame is the newer of one pair and the older of the next, perhaps on another thread.
        with frame.cache.setdefault("lock", threading.Lock()):
            if self not in frame.cache:
                picture = Picture(frame.image, self.view)
                frame.cache[self] = picture, checks.judge_picture(picture)
        prepared: tuple[Picture, Rating] = frame.cache[self]
        return prepared

    def unusable(self, time: float, reason: str) -> Measurement:
        """The measurement of a picture from which nothing can be told."""
        values = {each.name: Value.bad(reason) for each in self.features}
        return Measurement(time, Quality.BAD, reason, values)

    def _appearance(self, image: Image, picture: Picture) -> Values:
        gains = lamp_gains(image, self.view)
        if gains is None:
            gains, lamp = np.ones(3), Rating(Quality.UNCERTAIN, _UNREADABLE_PATCH)
            values = {"lamp_drift": Value.bad(_UNREADABLE_PATCH)}
        else:
            drift = 100 * float(np.abs(1 / gains - 1).max())
            reason = (
                f"The lamp has drifted by {drift:.0f}%: check it, and clean the reference patch"
            )
            lamp = Rating(Quality.UNCERTAIN, reason) if drift > _LARGE_DRIFT else checks.NO_FAULT
            values = {"lamp_drift": Value(drift, *lamp)}
        colour = measure_colour(picture, gains)
        values |= _rated(colour.features, lamp)
        if colour.is_monochrome:
            lacking = Value.bad("The picture is monochrome")
            values |= {each.name: lacking for each in self.features if each.needs_colour}
        elif colour.tint < _FAINTEST_TINT:
            grey = "The froth is too grey to have a hue"
            values["hue"] = values["hue"].capped(Quality.UNCERTAIN, grey)
        return values | _rated(measure_texture(picture, float(gains.mean())))

    def _movement(self, frame: Frame, earlier: Frame | None, bubbles: Bubbles) -> Values:
        def unmeasured(reason: str) -> Values:
            names = (f.name.removesuffix("_mm") for f in self.features if f.needs_motion)
            return dict.fromkeys(names, Value.bad(reason))

        if earlier is None or earlier.image.shape != frame.image.shape:
            return unmeasured("There is no earlier frame to measure motion from")
        if (seconds := frame.time - earlier.time) <= 0:
            return unmeasured("The frames' times do not advance")
        (before, rating), (after, _) = self._prepare(earlier), self._prepare(frame)
        if rating.quality == Quality.BAD:
            return unmeasured(rating.reason)
        motion = measure_motion(before, after, np.not_equal(bubbles.labels, OUTSIDE).view(np.uint8))
        change = measure_change(before, after, bubbles, motion, seconds) if motion else None
        if motion is None or change is None:
            return unmeasured(checks.LOST)
        rating = checks.worst(rating, checks.judge_tracking(motion.support, change.similarity))
        if rating.quality == Quality.BAD:
            return unmeasured(rating.reason)

        values = self._velocity(motion.shift / seconds, rating)
        if math.hypot(*motion.shift) < _SHORTEST_SHIFT:
            slow = "The froth is too slow to have a direction"
            values["direction"] = values["direction"].capped(Quality.UNCERTAIN, slow)
        changes = {"stability": change.stability, "collapse_rate": change.collapse_rate}
        return values | _rated(changes, rating)

    def _velocity(self, velocity: Image, rating: Rating) -> Values:
        x, y = velocity.tolist()
        numbers = {"velocity": math.hypot(x, y), "velocity_x": x, "velocity_y": y}
        numbers["direction"] = bearing(x, y)
        if self.view.lip_direction is not None:
            toward = math.radians(self.view.lip_direction)
            numbers["lip_speed"] = x * math.cos(toward) + y * math.sin(toward)
        return _rated(numbers, rating)


def _rated(numbers: Mapping[str, float], rating: Rating = checks.NO_FAULT) -> Values:
    return {name: Value(number, *rating) for name, number in numbers.items()}


def _structure(picture: Picture, bubbles: Bubbles) -> Values:
    count = len(bubbles.whole)
    sizes = size_features(bubbles.whole[:, 4] if count else np.ones(1))
    # In working pixels. Only the typical diameter counts the froth that is too fine to resolve.
    d32 = min(sizes["bubble_d32"] / bubbles.step, 1.5 * bubbles.typical_diameter)
    rating = checks.NO_FAULT
    if count < _FEW_BUBBLES:
        rating = Rating(
            Quality.UNCERTAIN, "Few whole bubbles are in view: widen the view or the roi"
        )
    elif d32 < _SMALLEST_TRUSTED_D32:
        rating = Rating(Quality.UNCERTAIN, "The bubbles are too small to tell apart: zoom in")
    values = _rated(sizes, rating) if count else dict.fromkeys(sizes, Value.bad(rating.reason))
    values["bubble_count"] = Value(float(count), *rating)
    loading = measure_loading(picture, bubbles)
    values["loading"] = Value.bad(rating.reason) if loading is None else Value(loading, *rating)
    return values

"""Measures every feature of a frame, and says how far each can be trusted."""

import math
import threading
from collections.abc import Mapping

import numpy as np

from camera.features import air_recovery, features_for
from camera.frames import Frame, Image
from camera.measurement import BAD, UNCERTAIN, Measurement, Value
from camera.stages import checks
from camera.stages.bubbles import Bubbles, find_bubbles, size_features
from camera.stages.checks import Verdict
from camera.stages.collapse import measure_change
from camera.stages.colour import bearing, lamp_gains, measure_colour
from camera.stages.loading import measure_loading
from camera.stages.motion import measure_motion
from camera.stages.picture import Picture
from camera.stages.texture import measure_texture
from camera.stages.valleys import network
from camera.stages.watershed import FIRST_BUBBLE, OUTSIDE
from camera.view import View

Values = dict[str, Value]

_LARGE_BLOCK = 16 << 20
_FEW_BUBBLES = 5
_SMALLEST_TRUSTED_D32 = 7.0
_SHORTEST_SHIFT = 0.05
_FAINTEST_TINT = 0.004
_LARGE_DRIFT = 20.0
_UNREADABLE_PATCH = "The reference patch is too dark or too bright to read: clean or move it"


class FrothAnalyzer:
    """A measurement depends on its arguments alone, so threads may share one analyzer."""

    def __init__(self, view: View | None = None) -> None:
        self.view = view or View()
        self.features = features_for(self.view)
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
        """Measure `frame`, with motion since `earlier`. `FrameHistory.add` gives the arguments."""
        time = frame.time + unchanged_for
        picture, verdict = self._prepare(frame)
        verdict = checks.worst(verdict, checks.judge_stillness(unchanged_for))
        if verdict.quality == BAD:
            return self.unusable(time, verdict.reason)
        bubbles = find_bubbles(picture)
        verdict = checks.worst(verdict, checks.judge_froth_share(bubbles.froth_share))
        if verdict.quality == BAD:
            return self.unusable(time, verdict.reason)

        found = self._appearance(frame.image, picture) | _structure(picture, bubbles)
        found |= self._movement(frame, earlier, bubbles)
        if (scale := self.view.mm_per_pixel) is not None:
            found |= {f"{name}_mm": value.times(scale) for name, value in found.items()}
        values = {each.name: found[each.name].capped(*verdict) for each in self.features}
        labels = np.maximum(bubbles.labels - FIRST_BUBBLE, -1) if keep_labels else None
        return Measurement(time, *verdict, values, bubbles.whole, labels)

    def _prepare(self, frame: Frame) -> tuple[Picture, Verdict]:
        # A frame is the newer of one pair and the older of the next, perhaps on another thread.
        with frame.cache.setdefault("lock", threading.Lock()):
            if self not in frame.cache:
                picture = Picture(frame.image, self.view)
                frame.cache[self] = picture, checks.judge_picture(picture)
        prepared: tuple[Picture, Verdict] = frame.cache[self]
        return prepared

    def unusable(self, time: float, reason: str) -> Measurement:
        """The measurement of a picture from which nothing can be told."""
        return Measurement(time, BAD, reason, {f.name: Value.bad(reason) for f in self.features})

    def _appearance(self, image: Image, picture: Picture) -> Values:
        gains = lamp_gains(image, self.view)
        if gains is None:
            gains, lamp = np.ones(3), Verdict(UNCERTAIN, _UNREADABLE_PATCH)
            values = {"lamp_drift": Value.bad(_UNREADABLE_PATCH)}
        else:
            drift = 100 * float(np.abs(1 / gains - 1).max())
            reason = (
                f"The lamp has drifted by {drift:.0f}%: check it, and clean the reference patch"
            )
            lamp = Verdict(UNCERTAIN, reason) if drift > _LARGE_DRIFT else checks.SOUND
            values = {"lamp_drift": Value(drift, *lamp)}
        colour = measure_colour(picture, gains)
        values |= _valued(colour.features, lamp)
        if colour.is_monochrome:
            lacking = Value.bad("The picture is monochrome")
            values |= {each.name: lacking for each in self.features if each.needs_colour}
        elif colour.tint < _FAINTEST_TINT:
            values["hue"] = values["hue"].capped(UNCERTAIN, "The froth is too grey to have a hue")
        return values | _valued(measure_texture(picture, float(gains.mean())))

    def _movement(self, frame: Frame, earlier: Frame | None, bubbles: Bubbles) -> Values:
        def unmeasured(reason: str) -> Values:
            names = (f.name.removesuffix("_mm") for f in self.features if f.needs_motion)
            return dict.fromkeys(names, Value.bad(reason))

        if earlier is None or earlier.image.shape != frame.image.shape:
            return unmeasured("There is no earlier frame to measure motion from")
        if (seconds := frame.time - earlier.time) <= 0:
            return unmeasured("The frames' times do not advance")
        (before, verdict), (after, _) = self._prepare(earlier), self._prepare(frame)
        if verdict.quality == BAD:
            return unmeasured(verdict.reason)
        motion = measure_motion(before, after, np.not_equal(bubbles.labels, OUTSIDE).view(np.uint8))
        change = measure_change(before, after, bubbles, motion, seconds) if motion else None
        if motion is None or change is None:
            return unmeasured(checks.LOST)
        verdict = checks.worst(verdict, checks.judge_tracking(motion.support, change.similarity))
        if verdict.quality == BAD:
            return unmeasured(verdict.reason)

        values = self._velocity(motion.shift / seconds, verdict)
        if math.hypot(*motion.shift) < _SHORTEST_SHIFT:
            slow = "The froth is too slow to have a direction"
            values["direction"] = values["direction"].capped(UNCERTAIN, slow)
        lasting = {"stability": change.stability, "collapse_rate": change.collapse_rate}
        return values | _valued(lasting, verdict)

    def _velocity(self, velocity: Image, verdict: Verdict) -> Values:
        x, y = velocity.tolist()
        view = self.view
        speeds = {"velocity": math.hypot(x, y), "velocity_x": x, "velocity_y": y}
        values = _valued(speeds | {"direction": bearing(x, y)}, verdict)
        if view.lip_direction is None:
            return values
        toward = math.radians(view.lip_direction)
        lip_speed = x * math.cos(toward) + y * math.sin(toward)
        values["lip_speed"] = Value(lip_speed, *verdict)
        if view.mm_per_pixel and view.lip_length and view.froth_height and view.air_flow:
            recovery = air_recovery(
                lip_speed * view.mm_per_pixel,
                lip_length=view.lip_length,
                froth_height=view.froth_height,
                air_flow=view.air_flow,
            )
            if recovery > 100:
                reason = "More air leaves than is fed: check lip_length, froth_height and air_flow"
                verdict = Verdict(UNCERTAIN, reason)
            values["air_recovery"] = Value(recovery, *verdict)
        return values


def _valued(numbers: Mapping[str, float], verdict: Verdict = checks.SOUND) -> Values:
    return {name: Value(number, *verdict) for name, number in numbers.items()}


def _structure(picture: Picture, bubbles: Bubbles) -> Values:
    count = len(bubbles.whole)
    sizes = size_features(bubbles.whole[:, 4] if count else np.ones(1))
    verdict = checks.SOUND
    if count < _FEW_BUBBLES:
        verdict = Verdict(UNCERTAIN, "Few whole bubbles are in view: widen the view or the roi")
    elif (
        min(sizes["bubble_d32"] / bubbles.step, 1.5 * bubbles.typical_diameter)
        < _SMALLEST_TRUSTED_D32
    ):
        verdict = Verdict(UNCERTAIN, "The bubbles are too small to tell apart: zoom in")
    values = _valued(sizes, verdict) if count else dict.fromkeys(sizes, Value.bad(verdict.reason))
    values["bubble_count"] = Value(float(count), *verdict)
    loading = measure_loading(picture, bubbles)
    values["loading"] = Value.bad(verdict.reason) if loading is None else Value(loading, *verdict)
    return values

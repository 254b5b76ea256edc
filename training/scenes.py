"""Whole training pictures, with what the valley filter should answer at each pixel."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.arrangements import Arrangement, Field, clouds, log_uniform, random_arrangement
from training.shading import shade, shade_wet

SIZE = 256
# A bubble whose middle is nearer than this to its valley, in pixels, cannot be told apart.
RESOLVED_DEPTH = 1.3


def scenes(seed: int, looks: int = 3) -> list[NDArray[np.uint8]]:
    """Looks of one arrangement, each (5, SIZE, SIZE): picture, valley, core, bubble, froth."""
    random = np.random.default_rng(seed)
    kind = random.random()
    is_packed, is_wet = kind < 0.62, kind < 0.2
    diameter = log_uniform(random, 25 if is_wet else 9 if is_packed else 6.5, 200)
    if not is_wet and random.random() < 0.05:
        diameter = random.uniform(2.5, 6.5)
    zoom = 2.0 if diameter < 14 else 1.0 if is_wet else random.choice([1.0, 1.0, 1.5]).item()
    arrangement = random_arrangement(random, int(SIZE * zoom), diameter * zoom, is_packed, is_wet)
    truth = _truth(arrangement, zoom)
    made = []
    for _ in range(looks):
        light = _shrink((shade_wet if is_wet else shade)(random, arrangement, diameter * zoom))
        light /= np.quantile(light[::4, ::4], 0.9)
        hidden = _obstacle(random)
        if hidden.any():
            light = light + (backdrop(random) - light) * cv2.GaussianBlur(hidden, (0, 0), 0.8)
        answers = np.concatenate([truth, 1 - hidden[None]])
        if random.random() < (0.7 if is_wet else 0.15):
            light = _streak(random, light, min(30, 2 + diameter * 0.35))
        picture = _photograph(random, light, diameter)
        made.append(np.concatenate([picture[None], (answers * 255).round().astype(np.uint8)]))
    return made


def _shrink(field: Field) -> Field:
    small = cv2.resize(field.astype(np.float32), (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32)


def _truth(arrangement: Arrangement, zoom: float) -> Field:
    resolved = arrangement.owned & (arrangement.deepest >= RESOLVED_DEPTH * zoom)
    depth = arrangement.depth * resolved
    valley = np.exp(-(np.minimum(depth / (0.9 * zoom + 0.03 * arrangement.deepest), 5) ** 2))
    core = np.clip((depth - 0.3) / (0.7 * np.maximum(arrangement.deepest, 0.5)), 0, 1)
    return np.stack([_shrink(part) for part in (valley, core, resolved)])


def _obstacle(random: Generator) -> Field:
    """Where a rim, a launder or a caption hides the froth."""
    kind = random.random()
    y, x = np.mgrid[:SIZE, :SIZE] - SIZE / 2
    angle = (
        random.uniform(0, 2 * np.pi) if random.random() < 0.5 else random.integers(4) * np.pi / 2
    )
    along = x * np.cos(angle) + y * np.sin(angle)
    hidden = np.zeros((SIZE, SIZE), bool)
    if kind < 0.09:
        hidden[:] = True
    elif kind < 0.14:
        hidden = along > random.uniform(-40, 100)
    elif kind < 0.22:
        radius = random.uniform(130, 400)
        offset = radius - random.uniform(20, 110)
        hidden = np.hypot(x - offset * np.cos(angle), y - offset * np.sin(angle)) > radius
    elif kind < 0.24:
        left, top = random.integers(-40, SIZE - 60, 2).clip(0)
        hidden[top : top + random.integers(16, 60), left : left + random.integers(80, 250)] = True
    return hidden.astype(np.float32)


def backdrop(random: Generator) -> Field:
    """Things that are not froth: steel, slurry, grating, captions, clutter."""
    light = np.full((SIZE, SIZE), random.uniform(0.1, 1.0), np.float32)
    for _ in range(random.choice([0, 0, 0, 2, 6, 30])):
        corners = random.integers(-60, SIZE + 60, (2, 2)).tolist()
        if random.random() < 0.5:
            cv2.rectangle(light, *corners, random.uniform(0.05, 1.1), -1)
        else:
            cv2.line(light, *corners, random.uniform(0.05, 1.1), int(log_uniform(random, 1, 40)))
    if random.random() < 0.18:
        y, x = np.mgrid[:SIZE, :SIZE]
        turn = random.uniform(0, np.pi) * random.integers(2)
        pitch, ripple = log_uniform(random, 1, 16), clouds(random, SIZE, 50) * random.choice([0, 2])
        waves = np.sin((x * np.cos(turn) + y * np.sin(turn)) / pitch + ripple)
        if random.random() < 0.3:
            waves = np.sign(waves * np.sin((y * np.cos(turn) - x * np.sin(turn)) / pitch))
        light *= 1 + random.uniform(0.05, 0.5) * np.clip(waves * random.choice([1, 5]), -1, 1)
    roughness, slope = log_uniform(random, 0.003, 0.2), random.uniform(-0.3, 1)
    for grain in random.choice([1, 2, 4, 8, 16, 32, 64, 128], random.integers(1, 8), replace=False):
        light *= np.exp(roughness * min(2, (grain / 16) ** slope) * clouds(random, SIZE, grain))
    if random.random() < 0.35:
        # Rough or brushed surfaces, and plain noise: fine detail, but with no bubbles in it.
        grain = clouds(random, SIZE, random.choice([1, 1, 1.5, 2, 3, 5]))
        grain = cv2.blur(grain, (random.choice([1, 1, 1, 5, 25]), 1))
        light *= 1 + log_uniform(random, 0.05, 0.5) * grain / grain.std()
    if random.random() < 0.2:
        caption = np.zeros((SIZE, SIZE), np.uint8)
        for row in range(int(random.integers(10, 40)), SIZE, int(random.integers(25, 120))):
            text = "".join(random.choice(list("0123456789:- CAMERA"), 24))
            cv2.putText(caption, text, (0, row), 0, random.uniform(0.4, 1.2), 255, 2)
        light += caption / 255 * random.choice([1, -0.6 * light.mean()])
    return light


def _streak(random: Generator, light: Field, longest: float) -> Field:
    """Motion blur, mostly along the way that arrangements are stretched."""
    streak = np.zeros((31, 31), np.float32)
    turn = random.normal(np.pi / 2, 0.6)
    end = (
        np.array([np.cos(turn), np.sin(turn)])
        * random.uniform(2, longest)
        * random.uniform(0.5, 1)
        / 2
    )
    cv2.line(streak, *(np.round(15 + way * end).astype(int).tolist() for way in (1, -1)), 1.0)
    return np.asarray(cv2.filter2D(light, -1, streak / streak.sum()), np.float32)


def _photograph(random: Generator, light: Field, diameter: float) -> NDArray[np.uint8]:
    light = light * np.exp(random.uniform(0, 0.3) * clouds(random, SIZE, random.uniform(120, 400)))
    light = cv2.GaussianBlur(light, (0, 0), log_uniform(random, 0.3, min(2.5, 0.4 + diameter / 25)))
    if random.random() < 0.25:
        light = light + random.uniform(0.3, 1.5) * (light - cv2.GaussianBlur(light, (0, 0), 1.5))
    light = np.clip(light * random.uniform(0.4, 0.95), 0, 1) ** log_uniform(random, 0.55, 1.3)
    contrast = min(1.0, log_uniform(random, 0.25, 2.5))
    levels = 255 * (light * contrast + random.uniform(0, 1 - contrast))
    noise = log_uniform(random, 0.5, 10) * contrast**0.5
    levels += noise * clouds(random, SIZE, random.choice([1, 1, 1, 1.6]))
    picture = np.clip(levels, 0, 255).round().astype(np.uint8)
    if random.random() < 0.6:
        _, packed = cv2.imencode(
            ".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(log_uniform(random, 10, 90))]
        )
        picture = np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE), np.uint8)
    return picture

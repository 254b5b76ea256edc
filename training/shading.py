"""Random looks for an arrangement of bubbles, from plain drawings to wet, speckled, shiny froth."""

import cv2
import numpy as np
from numpy.random import Generator

from training.arrangements import Arrangement, Field, clouds, depth_inside, log_uniform


def shade(random: Generator, arrangement: Arrangement, diameter: float) -> Field:
    """Light levels, about 0 to 1 with highlights above."""
    size = len(arrangement.cells)
    is_natural = random.random() < (0.75 if arrangement.is_packed else 0.33)
    u, v = arrangement.across / arrangement.radius, arrangement.down / arrangement.radius
    depth = arrangement.depth
    if arrangement.is_packed:
        depth = (
            depth_inside(np.where(arrangement.covered, arrangement.cells, -1)) * arrangement.covered
        )
    rise = np.clip(depth / np.maximum(arrangement.deepest, 0.5), 0, 1)
    if is_natural:
        u, v = _wrinkle(random, arrangement, u, v, rise, diameter)

    body = _body(random, arrangement, u, v, rise, is_natural)
    body *= np.exp(_per_bubble(random, arrangement) * random.uniform(0, 0.18))
    if is_natural:
        # Large bubbles carry fewer solids, and so look darker.
        body *= np.clip(
            (arrangement.radius / np.median(arrangement.radius)) ** -random.uniform(0, 0.35),
            0.35,
            1.5,
        )
    if random.random() < 0.3:
        body *= 1 - random.uniform(0.15, 0.6) * _windows(random, arrangement, u, v, diameter)
    light = body * random.uniform(0.3, 0.75) + _highlights(random, arrangement, u, v, is_natural)
    light *= _valleys(random, arrangement, depth, diameter, is_natural)
    if random.random() < (0.8 if is_natural else 0.35):
        light *= _mottle(random, arrangement, diameter, is_natural)
    if is_natural and random.random() < 0.6:
        light = _droplets(random, arrangement, light)
    floor = np.quantile(light[::4, ::4], 0.1) * random.uniform(0.6 if is_natural else 0.1, 1.1)
    floor = floor * (1 + random.uniform(0, 0.15) * clouds(random, size, random.uniform(2, 12)))
    return np.where(arrangement.covered, light, floor).astype(np.float32)


def shade_wet(random: Generator, arrangement: Arrangement, diameter: float) -> Field:
    """One lamp beside the lens: small bubbles are blobs of light, large ones dark with a glint."""
    size, radius = len(arrangement.cells), arrangement.radius
    x, y = (random.normal(0, 0.12) + 0.07 * _per_bubble(random, arrangement) for _ in range(2))
    squared = (arrangement.across / radius - x) ** 2 + (arrangement.down / radius - y) ** 2
    squared *= np.exp(random.uniform(0, 0.35) * clouds(random, size, random.uniform(4, 14)))
    width = random.uniform(0.36, 0.55) * (radius / 6) ** -random.uniform(0.45, 0.8)
    width *= np.exp(0.15 * _per_bubble(random, arrangement))
    glint = np.exp(-np.minimum(squared / (2 * width**2), 20))
    glint *= np.exp(random.uniform(0.25, 0.6) * _per_bubble(random, arrangement))
    glint *= log_uniform(random, 0.4, 1.3) * (radius / 6) ** random.uniform(0.2, 0.6)
    halo = np.exp(-np.minimum(squared * random.uniform(2, 7), 20)) * random.uniform(0.15, 0.9)
    halo *= np.exp(0.4 * _per_bubble(random, arrangement))
    film = (
        0.5
        * (radius / 6) ** -random.uniform(0, 0.2)
        * np.exp(0.06 * _per_bubble(random, arrangement))
    )
    slurry = random.uniform(0.38, 0.6) * np.exp(0.1 * clouds(random, size, random.uniform(15, 60)))
    glitter = np.maximum(clouds(random, size, random.uniform(2, 6)) - 0.3, 0)
    slurry += glitter * random.uniform(0, 0.25)
    light = np.where(arrangement.covered, film * (1 + halo) + glint, slurry)
    light *= _mottle(random, arrangement, diameter, is_natural=False)
    return np.asarray(light, np.float32)


def _per_bubble(random: Generator, arrangement: Arrangement) -> Field:
    return random.standard_normal(arrangement.cells.max() + 1, np.float32)[arrangement.cells]


def _blur(field: Field, sigma: float) -> Field:
    width = 2 * int(sigma * 1.5) + 1
    return np.asarray(cv2.stackBlur(field.astype(np.float32), (width + 2, width + 2)), np.float32)


def _wrinkle(
    random: Generator, arrangement: Arrangement, u: Field, v: Field, rise: Field, diameter: float
) -> tuple[Field, Field]:
    """Real films are not spheres: they follow their cell, and carry bumps."""
    follow = random.uniform(0, 0.6) * (random.random() < 0.5)
    cushion = _blur(arrangement.depth, min(4.0, diameter / 12))
    grain = log_uniform(random, 3, max(4, diameter * 0.7))
    bumps = random.uniform(0, 0.06 + 0.2 * grain / max(diameter, 20))
    tilted = []
    for slope, order in ((u, (1, 0)), (v, (0, 1))):
        outward = -cv2.Sobel(cushion, cv2.CV_32F, *order, scale=1 / 8) * (1 - rise)
        tilted.append(
            slope * (1 - follow) + follow * outward + bumps * clouds(random, len(u), grain)
        )
    return tilted[0], tilted[1]


def _body(
    random: Generator, arrangement: Arrangement, u: Field, v: Field, rise: Field, is_natural: bool
) -> Field:
    kind = random.choice(4, p=(0.6, 0.1, 0.25, 0.05) if is_natural else (0.3, 0.4, 0.15, 0.15))
    squared = (u * u + v * v) / random.uniform(1, 1.1 if arrangement.is_packed else 2.2)
    if kind == 0:
        dome = np.sqrt(np.clip(1 - squared, 0, 1)) ** log_uniform(random, 0.6, 2.5)
    elif kind == 1:
        dome = (rise * (2 - rise) if random.random() < 0.5 else rise) ** random.uniform(0.3, 1)
    elif kind == 2:
        dome = np.exp(-squared * random.uniform(0.7, 3))
    else:
        dome = np.ones_like(u)
    if is_natural and random.random() < 0.06:
        # Clear bubbles are brightest at the rim.
        dome = 1 - 0.7 * dome
    if random.random() < 0.55:
        x, y = random.normal(0, 0.25, 2).tolist()
        dome = np.maximum(dome + np.clip(u * x + v * y, -0.5, 0.5) * (rise**0.3), 0)
    ambient = random.uniform(0.1, 0.85 if is_natural else 0.65)
    return np.asarray(ambient + (1 - ambient) * dome, np.float32)


def _windows(
    random: Generator, arrangement: Arrangement, u: Field, v: Field, diameter: float
) -> Field:
    reach = random.uniform(0.2, 0.65) + random.uniform(0, 0.2) * _per_bubble(random, arrangement)
    ragged = random.uniform(0, 0.15) * clouds(random, len(u), max(2, diameter / 8))
    clear = np.clip(
        (np.minimum(reach, 0.7) - np.hypot(u, v) + ragged) * random.uniform(4, 30), 0, 1
    )
    return np.asarray(clear * (arrangement.depth > 0.2 * arrangement.deepest), np.float32)


def _highlights(
    random: Generator, arrangement: Arrangement, u: Field, v: Field, is_natural: bool
) -> Field:
    lamps = random.choice(
        5, p=(0.03, 0.55, 0.3, 0.08, 0.04) if is_natural else (0.06, 0.34, 0.48, 0.07, 0.05)
    )
    apart = random.uniform(0.18, 0.6) if lamps > 1 else random.uniform(0, 0.45)
    turn, centre = random.uniform(0, 2 * np.pi), random.normal(0, 0.12, 2).tolist()
    width = log_uniform(random, 0.05, 0.36 if lamps == 1 else 0.24)
    strength = log_uniform(random, 0.15, 1.6)
    squash = log_uniform(random, 1, 4) if random.random() < 0.2 + 0.25 * is_natural else 1.0
    sharpness = random.choice([1, 1, 1, 2, 4]).item()
    # Some lamps give a glint of much the same size on every bubble.
    scale = (arrangement.radius / np.median(arrangement.radius)) ** (
        random.random() * (random.random() < 0.4)
    )
    scale = np.minimum(scale, arrangement.radius * width / 0.6).clip(width / 0.45)
    wander = random.uniform(0, 0.1) * (random.random() < 0.5)
    u, v = (part + wander * _per_bubble(random, arrangement) for part in (u, v))
    halo = random.uniform(0.1, 0.5) * (is_natural and random.random() < 0.75)
    halo_width = random.uniform(3, 14)
    light = np.zeros_like(u)
    for lamp in range(lamps):
        angle = turn + 2 * np.pi * lamp / lamps + random.normal(0, 0.25)
        x, y = (
            u - centre[0] - apart * float(np.cos(angle)),
            v - centre[1] - apart * float(np.sin(angle)),
        )
        squared = ((x * squash**0.5) ** 2 + (y / squash**0.5) ** 2) / (2 * width**2)
        glint = np.exp(-(np.minimum(squared * scale**2, 9) ** sharpness))
        glint += halo * np.exp(-np.minimum(squared / halo_width, 20))
        light += glint * (1 if lamp == 0 else min(1.0, random.uniform(0.45, 1.4)))
    uneven = np.exp(
        random.uniform(0, 0.35 if is_natural else 0.15) * _per_bubble(random, arrangement)
    )
    return np.asarray(light * strength * uneven, np.float32)


def _valleys(
    random: Generator, arrangement: Arrangement, depth: Field, diameter: float, is_natural: bool
) -> Field:
    if random.random() < 0.5:
        width = np.full_like(depth, log_uniform(random, 0.7, max(1.0, diameter * 0.12)))
        width = np.minimum(width, 0.5 * arrangement.deepest + 0.3)
    else:
        width = 0.5 + arrangement.radius * log_uniform(random, 0.03, 0.3)
    darkness = random.uniform(0, 0.5) if is_natural else random.uniform(0.25, 0.9)
    if not is_natural and arrangement.is_packed and random.random() < 0.5:
        darkness = 0
    across = depth / width
    profile = [
        np.exp(-np.minimum(across, 20)),
        np.exp(-(np.minimum(across, 5) ** 2)),
        np.clip(1.5 - across, 0, 1),
    ]
    patchy = clouds(random, len(depth), max(4, diameter * 0.7))
    gain = 1 - darkness * profile[random.integers(3)] * np.clip(
        1 + 0.5 * is_natural * patchy, 0, 1.3
    )
    if is_natural and random.random() < 0.45:
        # The liquid between two films catches the light.
        line = np.exp(-(np.minimum(arrangement.depth / random.uniform(0.8, 2.2), 5) ** 2))
        glitter = clouds(random, len(depth), log_uniform(random, 2, 40))
        gain += (
            line
            * random.uniform(0.2, 1.0)
            * np.clip(glitter + 0.3, 0, 1.5)
            * (arrangement.radius > 9)
        )
    return np.asarray(gain, np.float32)


def _mottle(
    random: Generator, arrangement: Arrangement, diameter: float, is_natural: bool
) -> Field:
    size = len(arrangement.cells)
    gain = 1 + random.uniform(0, 0.07) * clouds(random, size, log_uniform(random, 1, 6))
    gain += random.uniform(0, 0.07) * clouds(random, size, max(3, diameter / random.uniform(1, 6)))
    if is_natural and random.random() < 0.6:
        specks = clouds(random, size, random.uniform(1.5, 4)) + clouds(
            random, size, random.uniform(5, 12)
        )
        specks += 0.7 * _per_bubble(random, arrangement) + 0.7 * clouds(random, size, 25)
        bare = np.clip(specks - random.uniform(0.3, 2.2), 0, 1) * np.clip(
            arrangement.radius / 12 - 0.6, 0, 1
        )
        gain *= 1 - random.uniform(0.2, 0.7) * bare
    return np.asarray(gain, np.float32)


def _droplets(random: Generator, arrangement: Arrangement, light: Field) -> Field:
    """Drops and tiny bubbles that ride on a large one are part of it."""
    rows, columns = np.nonzero((arrangement.depth > 6) & (arrangement.deepest > 16))
    count = int(len(rows) * log_uniform(random, 1e-4, 4e-3))
    if not count:
        return light
    marks = np.zeros_like(light)
    for spot in random.integers(len(rows), size=count):
        y, x = int(rows[spot]), int(columns[spot])
        r = round(log_uniform(random, 1, max(1.5, 0.13 * arrangement.deepest[y, x])))
        cv2.circle(marks, (x, y + r // 2), r + 1, -random.uniform(0, 0.45), -1)
        cv2.circle(marks, (x, y), r * 2 // 3, random.uniform(0.1, 1.2), -1)
    return np.asarray(light * (1 + cv2.GaussianBlur(marks, (0, 0), 0.9)), np.float32)

"""What a room holds besides people: shadows, furniture and things that move."""

import numpy as np

from evpose_sdk.sim import motion as body
from evpose_sdk.sim.motion import RATE_HZ, unit
from evpose_sdk.sim.shapes import (
    SURFACE_DTYPE,
    Capsules,
    Part,
    assemble,
    log_uniform,
    random_level,
    random_surface,
)

Random = np.random.Generator

_OUTLINE = [
    (body.PELVIS, body.NECK, 0.14),
    (body.HEAD, body.HEAD_TOP, 0.09),
    *(
        (upper[side], lower[side], radius)
        for upper, lower, radius in (
            (body.SHOULDERS, body.ELBOWS, 0.045),
            (body.ELBOWS, body.FINGERS, 0.035),
            (body.HIPS, body.KNEES, 0.07),
            (body.KNEES, body.ANKLES, 0.05),
        )
        for side in (0, 1)
    ),
]


def shadow(motion: np.ndarray, away: np.ndarray, rng: Random) -> Capsules:
    """A person's shadow on the floor or on a wall in the direction `away`, or their reflection."""
    surface = np.zeros((), SURFACE_DTYPE)
    surface["shadow"], surface["softness"] = log_uniform(rng, 0.15, 0.8), rng.uniform(0.01, 0.1)
    kind, thickness = rng.random(), 1.0
    if kind < 0.65:
        cast = motion - motion[..., 2:] * np.append(rng.normal(0, rng.uniform(0.2, 0.7), 2), 1)
        thickness = 0.7
    elif kind < 0.8:
        cast = motion * [1, 1, -1]
    else:
        light = away + np.append(rng.normal(0, 0.4, 2), -rng.uniform(0.1, 0.6))
        cast = motion + light * rng.uniform(0.4, 1.5)
        cast -= np.minimum(cast[..., 2:], 0) * light / light[2]
    parts: list[Part] = [
        (cast[:, first], cast[:, second], radius * thickness, radius * thickness, surface)
        for first, second, radius in _OUTLINE
    ]
    return assemble(parts, np.zeros(len(motion)))


def furniture(frames: int, at: np.ndarray, rng: Random) -> Capsules:
    """A table top or a post, which hides what passes behind it."""
    if rng.random() < 0.5:
        middle, half = np.append(at, rng.uniform(0.2, 0.8)), np.append(rng.normal(0, 0.4, 2), 0)
    else:
        middle, half = np.append(at, 0.9), np.array([0, 0, rng.uniform(0.3, 1.2)])
    radius = rng.uniform(0.03, 0.16)
    surface = random_surface(rng, random_level(rng), 0.3)
    return assemble([(middle - half, middle + half, radius, radius, surface)], np.zeros(frames))


def moving_thing(frames: int, at: np.ndarray, rng: Random) -> Capsules:
    """A ball, a fan, a robot's arm, a trolley or a curtain."""
    t = np.arange(frames)[:, None] / RATE_HZ
    surface = random_surface(rng, random_level(rng), 0.6)

    def swing(reach: float | np.ndarray, hz: float) -> np.ndarray:
        return reach * np.sin(2 * np.pi * (hz * t + rng.random(3)))

    base = np.append(at, rng.uniform(0.2, 1.6))
    parts: list[Part] = []
    kind = rng.integers(5)
    if kind == 0:
        ball = base + swing(rng.uniform(0, 1, 3), rng.uniform(0.15, 0.8))
        radius = rng.uniform(0.05, 0.3)
        parts.append((ball, ball + rng.normal(0, 0.1, 3), radius, radius, surface))
    elif kind == 1:
        across = unit(np.append(rng.normal(size=2), 0))
        blades, reach, hz = rng.integers(1, 5), rng.uniform(0.15, 0.5), rng.uniform(0.2, 1.5)
        for blade in range(blades):
            angle = 2 * np.pi * (hz * t + blade / blades)
            tip = base + reach * (np.cos(angle) * across + np.sin(angle) * [0, 0, 1])
            parts.append((base, tip, 0.02, 0.05, surface))
    elif kind == 2:
        joint, radius = base * [1, 1, 0.6], rng.uniform(0.04, 0.1)
        for _ in range(rng.integers(2, 5)):
            direction = unit(rng.normal([0, 0, 0.5], 0.7) + swing(0.7, rng.uniform(0.1, 0.6)))
            tip = joint + direction * rng.uniform(0.25, 0.6)
            parts.append((joint, tip, radius, 0.85 * radius, surface))
            joint, radius = tip, 0.85 * radius
    elif kind == 3:
        path = np.append(at, 0) + swing(np.append(rng.uniform(0.3, 1.5, 2), 0), 0.12)
        size = rng.uniform([0.15, 0.15, 0.3], [0.5, 0.5, 1.6])
        for _ in range(rng.integers(1, 7)):
            corner = rng.choice([-1.0, 1.0], 3)
            other = corner * np.roll([-1, 1, 1], rng.integers(3))
            first, second = (path + np.maximum(c, [-1, -1, 0.1]) * size for c in (corner, other))
            radius = log_uniform(rng, 0.02, 0.25)
            parts.append((first, second, radius, radius, surface))
    else:
        along, hz = 0.15 * unit(np.append(rng.normal(size=2), 0)), rng.uniform(0.2, 0.9)
        for fold in range(rng.integers(1, 6)):
            rail = np.append(at, 2.0) + fold * along
            hem = rail - [0, 0, base[2] + 0.3] + swing(np.array([0.1, 0.1, 0]), hz)
            parts.append((rail, hem, 0.04, 0.06, surface))
    return assemble(parts, np.zeros(frames))

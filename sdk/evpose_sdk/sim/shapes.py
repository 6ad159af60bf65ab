"""Everything in a scene is drawn as tapered capsules."""

from dataclasses import dataclass

import numpy as np

#: Brightness is logarithmic and relative to the wall. Lengths are metres.
SURFACE_DTYPE = np.dtype(
    [
        ("level", "f4", (2,)),  # before and after the hem
        ("hem", "f4"),  # from 0 at the first end to 1 at the second
        ("shading", "f4", (2,)),  # darker towards the rim; brighter on one side
        ("pattern", "f4"),  # its strength
        ("waves", "f4", (4,)),  # two waves of the pattern: cycles a metre, round and along
        ("sharpness", "f4"),
        ("coverage", "f4"),
        ("ripple", "f4"),  # how uneven the outline is, as a share of the radius
        ("shadow", "f4"),  # above zero, the capsule only darkens what is behind it
        ("softness", "f4"),
    ]
)


@dataclass(frozen=True, eq=False)
class Capsules:
    ends: np.ndarray  #: (frames, capsules, 2, 3)
    radii: np.ndarray  #: (capsules, 2)
    surfaces: np.ndarray  #: (capsules,)
    spin: np.ndarray  #: (frames, capsules): radians by which the pattern has turned

    @classmethod
    def join(cls, groups: list["Capsules"]) -> "Capsules":
        return cls(
            np.concatenate([group.ends for group in groups], axis=1),
            np.concatenate([group.radii for group in groups]),
            np.concatenate([group.surfaces for group in groups]),
            np.concatenate([group.spin for group in groups], axis=1),
        )


Part = tuple[np.ndarray, np.ndarray, float, float, np.ndarray]


def assemble(parts: list[Part], spin: np.ndarray) -> Capsules:
    """Make capsules of (first end, second end, first radius, second radius, surface) parts."""
    ends = np.empty((len(spin), len(parts), 2, 3))
    for index, (first, second, *_) in enumerate(parts):
        ends[:, index, 0], ends[:, index, 1] = first, second
    return Capsules(
        ends,
        np.array([part[2:4] for part in parts]),
        np.array([part[4] for part in parts], SURFACE_DTYPE),
        spin[:, None] + np.arange(len(parts)),
    )


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_level(rng: np.random.Generator) -> float:
    return rng.uniform(0.25, 1.3) * (-1 if rng.random() < 0.6 else 1)


def random_surface(rng: np.random.Generator, level: float, pattern_chance: float) -> np.ndarray:
    """Plain, striped, checked or blotched."""
    surface = np.zeros((), SURFACE_DTYPE)
    surface["level"] = level
    surface["hem"] = 2
    if rng.random() < 0.75:
        surface["shading"] = rng.uniform(0, 0.5), rng.normal(0, 0.15)
    if rng.random() < pattern_chance:
        surface["pattern"] = log_uniform(rng, 0.06, 0.7)
        surface["waves"] = rng.normal(0, log_uniform(rng, 2, 14), 4) * (rng.random(4) < 0.8)
        surface["sharpness"] = log_uniform(rng, 1, 6)
        surface["coverage"] = rng.uniform(-0.7, 0.2)
    return surface

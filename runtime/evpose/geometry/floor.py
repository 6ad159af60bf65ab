"""The floor, as several views have seen it. It tells the distance when only one has a person."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import Vector, dot, load, plus, unit
from evpose.skeleton import FEET

#: Running means: of the lower foot's level and its square, and of how far the body points up.
FLOOR_DTYPE = np.dtype([(name, "f8") for name in ("level", "squared", "upright", "seconds")])


@kernel
def learn_floor(
    floor: Record, up: Vector, xyz: np.ndarray, errors: np.ndarray, step_s: float, config: Record
) -> None:
    right, left = load(xyz[FEET[0]]), load(xyz[FEET[1]])
    level = min(dot(right, up), dot(left, up))
    axis = unit(plus(plus(load(xyz[0]), right, -0.5), left, -0.5))
    seconds = step_s * (config.usual_error_m / max(errors[FEET[0]], errors[FEET[1]])) ** 2
    floor.seconds = min(floor.seconds + seconds, max(config.memory_s, seconds))
    share = seconds / floor.seconds
    floor.level += share * (level - floor.level)
    floor.squared += share * (level**2 - floor.squared)
    floor.upright += share * (dot(axis, up) - floor.upright)


@kernel
def on_floor(
    floor: Record, up: Vector, shape: Record, centre: Vector, distance: float, config: Record
) -> float:
    """A `distance` from the person's size, moved towards the one that stands them on the floor."""
    right, left = FEET
    if floor.seconds < config.least_s or floor.upright < config.upright_cosine:
        return distance
    if shape.outside[right] or shape.outside[left]:
        return distance
    slope = min(dot(load(shape.points[right]), up), dot(load(shape.points[left]), up))
    below = floor.level - dot(centre, up) - slope * distance
    # Steps, jumps and a sloping floor all show as scatter.
    scatter = max(floor.squared - floor.level**2, config.least_scatter_m**2)
    doubt = (config.size_error * distance) ** 2
    shift = below * slope * doubt / (slope**2 * doubt + scatter)
    return distance + shift / (1 + (shift / config.off_the_floor_m) ** 2)

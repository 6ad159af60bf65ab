"""The floor, as two views have seen it. It tells the distance once only one has the person."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import load, plus, unit
from evpose.skeleton import FEET

#: Running means: of the lower foot's z and its square, and of how far the body points along z.
FLOOR_DTYPE = np.dtype([("z", "f8"), ("z_squared", "f8"), ("upright", "f8"), ("seconds", "f8")])

_MEMORY_S, _LEAST_S = 5.0, 0.1
_USUAL_ERROR_M, _LEAST_SCATTER_M = 0.03, 0.01
#: Below this cosine, the world's z is not up.
_UPRIGHT = 0.96
_SIZE_ERROR, _OFF_THE_FLOOR_M = 0.025, 0.4


@kernel
def learn_floor(floor: Record, xyz: np.ndarray, errors: np.ndarray, step_s: float) -> None:
    right, left = FEET
    z = min(xyz[right, 2], xyz[left, 2])
    axis = unit(plus(plus(load(xyz[0]), load(xyz[right]), -0.5), load(xyz[left]), -0.5))
    seconds = step_s * (_USUAL_ERROR_M / max(errors[right], errors[left])) ** 2
    floor.seconds = min(floor.seconds + seconds, max(_MEMORY_S, seconds))
    share = seconds / floor.seconds
    floor.z += share * (z - floor.z)
    floor.z_squared += share * (z * z - floor.z_squared)
    floor.upright += share * (axis[2] - floor.upright)


@kernel
def on_floor(floor: Record, shape: Record, camera_z: float, distance: float) -> float:
    """A `distance` from the person's size, moved towards the one that stands them on the floor."""
    right, left = FEET
    if floor.seconds < _LEAST_S or floor.upright < _UPRIGHT:
        return distance
    if shape.outside[right] or shape.outside[left]:
        return distance
    slope = min(shape.points[right, 2], shape.points[left, 2])
    below = floor.z - camera_z - slope * distance
    # Steps, jumps and a sloping floor all show as scatter.
    scatter = max(floor.z_squared - floor.z**2, _LEAST_SCATTER_M**2)
    doubt = (_SIZE_ERROR * distance) ** 2
    shift = below * slope * doubt / (slope**2 * doubt + scatter)
    return distance + shift / (1 + (shift / _OFF_THE_FLOOR_M) ** 2)

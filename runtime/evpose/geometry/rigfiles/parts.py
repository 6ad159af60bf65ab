"""What the calibration formats have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evpose.errors import RigError
from evpose.events import Size
from evpose.geometry.camera import Camera

Document = dict[str, Any]

_MODELS = {
    **dict.fromkeys(("radtan", "plumb_bob", "rational_polynomial", "radialtangential"), "radtan"),
    **dict.fromkeys(("radial-tangential", "pinhole-radtan8", "pinhole"), "radtan"),
    **dict.fromkeys(("fisheye", "equidistant", "equi", "kb4", "kannala_brandt"), "fisheye"),
    "none": "radtan",
}


@dataclass(frozen=True)
class Hints:
    """What a user says for a file that does not."""

    size: Size | None = None
    fisheye: bool = False
    y_up: bool = False


@dataclass(frozen=True)
class Listed:
    """One of a file's cameras. It is built only if it is chosen, so the others cannot fail."""

    name: str
    #: Its lengths are in the file's unit.
    build: Callable[[], Camera]
    #: Whether the file itself sets this camera aside, or gives it no place.
    unused: bool = False


@dataclass(frozen=True)
class Calibration:
    cameras: list[Listed]
    #: Whether the format leaves that unit to whoever made the file.
    any_unit: bool = False
    #: Which way is up, if the file says.
    up: Any = None


def is_true(entry: Any) -> bool:
    """XML and iniVation's JSON hold their flags as text."""
    return str(entry).lower() in ("1", "true")


def numbers(entry: Any, *shape: int) -> np.ndarray:
    """A list, a matrix with `data` or a size, as floats. Tools write some numbers as text."""
    if isinstance(entry, dict):
        entry = entry["data"] if "data" in entry else (entry["width"], entry["height"])
    try:
        values = np.array(entry, np.float64)
    except ValueError:
        raise RigError(
            f"{str(entry)[:200]} is not rows of numbers of one length. Write decimals with a point."
        ) from None
    if shape and values.size != np.prod(shape):
        raise RigError(
            f"{'×'.join(map(str, shape))} numbers are needed where there are {values.size}: "
            f"{values.ravel().tolist()[:20]}. Write decimals with a point."
        )
    return values.reshape(shape or -1)


def pinhole(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([rotation, translation]), [0, 0, 0, 1]])


def rotation_of(entry: Any) -> np.ndarray:
    """From a matrix, or from a Rodrigues vector."""
    values = numbers(entry)
    if len(values) != 3:
        return numbers(entry, 3, 3)
    angle = np.linalg.norm(values)
    skew = np.cross(np.eye(3), values / (angle or 1))
    return np.eye(3) + np.sin(angle) * skew + (1 - np.cos(angle)) * skew @ skew


def rotation_of_quaternion(x: float, y: float, z: float, w: float) -> np.ndarray:
    length = np.linalg.norm([x, y, z])
    if not abs(np.hypot(length, w) - 1) < 0.01:
        raise RigError(f"The quaternion {[x, y, z, w]} is no rotation: its length is not 1.")
    return rotation_of(np.array([x, y, z]) * 2 * np.arctan2(length, w) / (length or 1))


def make_camera(
    name: object,
    size: Any,
    matrix: np.ndarray,
    world_to_camera: np.ndarray,
    distortion: Any = (),
    model: object = "radtan",
) -> Camera:
    """Without a `size`, the camera takes that of the first source that it is used with."""
    if str(model).lower() not in _MODELS:
        raise RigError(
            f"Camera '{name}' has the lens model '{model}'. Calibrate it as a pinhole, with "
            "radial-tangential, rational or equidistant distortion."
        )
    coefficients = numbers(distortion)
    if coefficients[8:].any():
        raise RigError(f"Camera '{name}' has prism or tilt terms. Calibrate it without them.")
    if len(coefficients) == 5 and _MODELS[str(model).lower()] == "fisheye" and not coefficients[4]:
        coefficients = coefficients[:4]  # anipose and ROS pad them to five
    stated = size is not None
    size = numbers(size, 2) if stated else np.ceil(2 * np.abs(matrix[:2, 2]))
    model = _MODELS[str(model).lower()]
    return Camera(str(name), size, matrix, world_to_camera, coefficients[:8], model, stated)

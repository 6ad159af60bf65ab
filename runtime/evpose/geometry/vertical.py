"""Which way is up in a rig's world."""

from collections.abc import Sequence

import numpy as np

from evpose.errors import RigError
from evpose.geometry.camera import Camera

#: An axis of the world, such as "z" or "-y", or any direction in it.
Up = str | Sequence[float] | np.ndarray

_AXES = dict(zip("xyz", np.eye(3), strict=True))
_AXES |= {f"{sign}{name}": float(f"{sign}1") * _AXES[name] + 0.0 for sign in "+-" for name in "xyz"}
_STEEPEST_SINE = 0.95


def parse_up(up: Up) -> np.ndarray:
    """The unit vector that a user means. Text may also be three numbers with commas."""
    try:
        given = _AXES.get(up.strip().lower(), up.split(",")) if isinstance(up, str) else up
        direction = np.array(given, np.float64)
    except (TypeError, ValueError):
        direction = np.zeros(3)
    if direction.shape != (3,) or not 0 < np.linalg.norm(direction) < np.inf:
        raise RigError(
            f"up is an axis of the rig's world, such as z or -y, or three numbers, not {up!r}."
        )
    return direction / np.linalg.norm(direction)


def usual_up(cameras: Sequence[Camera]) -> np.ndarray:
    """Up by convention: -y where the world has a camera's own axes, and z in any other."""
    optical = any(np.trace(camera.world_to_camera[:3, :3]) > 2.5 for camera in cameras)
    return _AXES["-y" if optical else "z"].copy()


def stands_upright(cameras: Sequence[Camera], up: np.ndarray, within: float) -> bool:
    """Whether the rig itself shows that z is up: all its cameras are upright if it is."""
    return up[2] == 1 and all(_agrees(c, _own_down(c), up, within) for c in cameras)


def first_downs(cameras: Sequence[Camera], up: np.ndarray) -> np.ndarray:
    """Gravity as each camera is first taken to have it. A camera's own axes say nothing of it."""
    return np.array([-up if up[2] == 1 else _own_down(camera) for camera in cameras])


def roll_of(camera: Camera, direction: np.ndarray, start: np.ndarray) -> float:
    """The clockwise angle in a camera's image from one direction of the world to another."""
    end, begin = (complex(*camera.world_to_camera[:2, :3] @ each) for each in (direction, start))
    return float(np.angle(end * begin.conjugate()))


def rolled(camera: Camera, direction: np.ndarray, angle: float) -> np.ndarray:
    """A direction of the world, turned clockwise in a camera's image."""
    rotation = camera.world_to_camera[:3, :3]
    x, y, z = rotation @ direction
    turned = complex(x, y) * np.exp(1j * angle)
    return rotation.T @ [turned.real, turned.imag, z]


def nearest_axis(cameras: Sequence[Camera], up: np.ndarray, within: float) -> np.ndarray:
    """The world's axis that is nearest to `up`, if every image shows it `within` an angle of that.

    Otherwise it is `up` itself.
    """
    axis = max(_AXES.values(), key=up.__matmul__)
    return axis if all(_agrees(camera, -up, axis, within) for camera in cameras) else up


def _own_down(camera: Camera) -> np.ndarray:
    return camera.world_to_camera[1, :3]


def _agrees(camera: Camera, down: np.ndarray, up: np.ndarray, within: float) -> bool:
    steep = abs(camera.world_to_camera[2, :3] @ up) > _STEEPEST_SINE
    return not steep and abs(roll_of(camera, -up, down)) < within


def z_up_from(up: np.ndarray) -> np.ndarray:
    """The rotation from a world to axes with z up. A camera's own become x forward and y left."""
    forward = _AXES["x" if abs(up[2]) > np.sqrt(0.5) else "z"]
    left = np.cross(up, forward)
    left /= np.linalg.norm(left)
    return np.array([np.cross(left, up), left, up]) + 0.0

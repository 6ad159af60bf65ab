"""Which way is up in a rig's world."""

from collections.abc import Sequence

import numpy as np

from evpose.errors import RigError
from evpose.geometry.camera import Camera

#: An axis of the world, such as "z" or "-y", or any direction in it.
Up = str | Sequence[float] | np.ndarray

_AXES = dict(zip("xyz", np.eye(3), strict=True))
_AXES |= {f"{sign}{name}": float(f"{sign}1") * _AXES[name] + 0.0 for sign in "+-" for name in "xyz"}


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


def z_up_from(up: np.ndarray) -> np.ndarray:
    """The rotation from a world to axes with z up. A camera's own become x forward and y left."""
    forward = _AXES["x" if abs(up[2]) > np.sqrt(0.5) else "z"]
    left = np.cross(up, forward)
    left /= np.linalg.norm(left)
    return np.array([np.cross(left, up), left, up]) + 0.0

"""One camera from points whose places in the world and in its image are known."""

from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from evpose.errors import RigError
from evpose.events import Size
from evpose.geometry.camera import Camera
from evpose.geometry.rigfiles.parts import Hints, pinhole, rigid
from evpose.geometry.rigfiles.projections import from_projection

_LEAST_POINTS = 10
_FLATTEST = 0.03
_OUTLIER_PX = 2.0
_WORST_MEDIAN_SHARE = 0.03  # of the image's height


def resect(name: str, pixels: np.ndarray, xyz: np.ndarray, size: Size | None) -> Camera:
    """Fits the lens, with one radial term, and the pose. A few wrong points do no harm."""
    if len(xyz) < _LEAST_POINTS:
        raise RigError(
            f"Camera '{name}' has {len(xyz)} points with known places, and needs {_LEAST_POINTS}."
        )
    extents = np.linalg.svd(xyz - xyz.mean(axis=0), compute_uv=False)
    if not extents[-1] > _FLATTEST * extents[0]:
        raise RigError(f"Camera '{name}' has only points in one plane. Add some nearer or farther.")
    start = from_projection(name, _linear_fit(pixels, xyz), Hints(size))
    if np.median(start.depth(xyz)) < 0:
        raise RigError(
            f"Camera '{name}' sees the points mirrored. Check that x, y and z are right-handed, "
            "and give --y-up if rows are counted from the bottom."
        )

    def camera_of(values: np.ndarray) -> Camera:
        pose = rigid(Rotation.from_rotvec(values[:3]).as_matrix(), values[3:6])
        distortion = np.array([values[10], 0, 0, 0])
        return replace(
            start, matrix=pinhole(*values[6:10]), world_to_camera=pose, distortion=distortion
        )

    def misses(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(camera_of(values).project(xyz) - pixels, nan=1e3).ravel()

    pose, lens = start.world_to_camera, start.matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
    values = np.array([*Rotation.from_matrix(pose[:3, :3]).as_rotvec(), *pose[:3, 3], *lens, 0])
    fit = least_squares(misses, values, loss="soft_l1", f_scale=_OUTLIER_PX, x_scale="jac")
    if (typical := np.median(np.abs(fit.fun))) > _WORST_MEDIAN_SHARE * start.size[1]:
        raise RigError(
            f"Camera '{name}' misses its points by {typical:.0f} px. Check that their names match."
        )
    return camera_of(fit.x)


def _linear_fit(pixels: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    (image, to_image), (world, to_world) = _normalised(pixels), _normalised(xyz)
    rows = np.zeros((len(xyz), 2, 12))
    rows[:, 0, :4] = rows[:, 1, 4:8] = world
    rows[..., 8:] = -image[:, :2, None] * world[:, None]
    weights = np.ones(len(xyz))
    for _ in range(8):
        solution = np.linalg.svd(
            (rows * weights[:, None, None]).reshape(-1, 12), full_matrices=False
        )[2][-1]
        misses = np.linalg.norm(rows @ solution, axis=1)
        weights = 1 / np.hypot(misses, 3 * np.median(misses) + 1e-12)
    return np.linalg.solve(to_image, solution.reshape(3, 4) @ to_world)


def _normalised(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Homogeneous points of about unit size, and the matrix that made them so."""
    middle, axes = points.mean(axis=0), points.shape[1]
    matrix = np.eye(axes + 1)
    matrix[:axes, axes] = -middle
    matrix[:axes] /= (points - middle).std() + 1e-12
    return np.column_stack([points, np.ones(len(points))]) @ matrix.T, matrix

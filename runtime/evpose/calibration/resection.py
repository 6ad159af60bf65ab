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
# A miss is a mistake, and no scatter, beyond this share of the height and so many medians.
_GROSS_SHARE, _GROSS_MEDIANS = 0.025, 8
_SAMPLES, _SAMPLE_POINTS = 300, 7


def resect(name: str, pixels: np.ndarray, xyz: np.ndarray, size: Size | None) -> Camera:
    """Fits the lens, with one radial term, and the pose. A few wrong points do no harm."""
    if len(xyz) < _LEAST_POINTS:
        raise RigError(
            f"Camera '{name}' has {len(xyz)} points with known places, and needs {_LEAST_POINTS}."
        )
    projection, kept = _least_median_fit(pixels, xyz)
    if _is_flat(xyz[kept]):
        raise RigError(f"Camera '{name}' has only points in one plane. Add some nearer or farther.")
    start = from_projection(name, projection, Hints(size))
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

    def misses(values: np.ndarray, kept: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.nan_to_num(camera_of(values).project(xyz[kept]) - pixels[kept], nan=1e3).ravel()

    pose, lens = start.world_to_camera, start.matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
    values = np.array([*Rotation.from_matrix(pose[:3, :3]).as_rotvec(), *pose[:3, 3], *lens, 0])
    # The second round takes back the points that only the lens's distortion had put off.
    for _ in range(2):
        values = least_squares(
            misses, values, loss="soft_l1", f_scale=_OUTLIER_PX, x_scale="jac", args=(kept,)
        ).x
        kept = ~is_gross(np.linalg.norm(misses(values).reshape(-1, 2), axis=1), start.size)
    if (typical := np.median(np.abs(misses(values)))) > _WORST_MEDIAN_SHARE * start.size[1]:
        raise RigError(
            f"Camera '{name}' misses its points by {typical:.0f} px. Check that their names match."
        )
    return camera_of(values)


def is_gross(misses_px: np.ndarray, size: Size) -> np.ndarray:
    """Which of a camera's reprojection errors come from mistakes."""
    return misses_px > max(_GROSS_SHARE * size[1], _GROSS_MEDIANS * np.median(misses_px))


def _is_flat(xyz: np.ndarray) -> bool:
    """One point off the plane does not fix a camera, and is likelier to be a mistake."""
    leverage = (np.linalg.svd(xyz - xyz.mean(axis=0), full_matrices=False)[0] ** 2).sum(axis=1)
    rest = np.delete(xyz, leverage.argmax(), axis=0)
    extents = np.linalg.svd(rest - rest.mean(axis=0), compute_uv=False)
    return not extents[-1] > _FLATTEST * extents[0]


def _least_median_fit(pixels: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A projection by DLT (Hartley and Zisserman 7.1) with LMedS, and the points that it fits."""
    (image, to_image), (world, to_world) = _normalised(pixels), _normalised(xyz)
    rows = np.zeros((len(xyz), 2, 12))
    rows[:, 0, :4] = rows[:, 1, 4:8] = world
    rows[..., 8:] = -image[:, :2, None] * world[:, None]

    def solve(chosen: np.ndarray) -> np.ndarray:
        return np.linalg.svd(rows[chosen].reshape(-1, 12), full_matrices=False)[2][-1].reshape(3, 4)

    def misses(projection: np.ndarray) -> np.ndarray:
        projected = world @ projection.T
        return np.linalg.norm(projected[:, :2] / (projected[:, 2:] + 1e-12) - image[:, :2], axis=1)

    rng = np.random.default_rng(0)
    samples = (rng.choice(len(xyz), _SAMPLE_POINTS, replace=False) for _ in range(_SAMPLES))
    # A sample fits itself, so the median is that of the other points.
    rank = (len(xyz) + _SAMPLE_POINTS) // 2
    best = min(map(solve, samples), key=lambda projection: np.sort(misses(projection))[rank])
    for _ in range(2):
        kept = misses(best) <= max(4 * np.sort(misses(best))[rank], 0.02)
        best = solve(kept)
    return np.linalg.solve(to_image, best @ to_world), kept


def _normalised(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Homogeneous points, most of them of about unit size, and the matrix that made them so."""
    middle, axes = np.median(points, axis=0), points.shape[1]
    matrix = np.eye(axes + 1)
    matrix[:axes, axes] = -middle
    matrix[:axes] /= np.median(np.linalg.norm(points - middle, axis=1)) + 1e-12
    return np.column_stack([points, np.ones(len(points))]) @ matrix.T, matrix

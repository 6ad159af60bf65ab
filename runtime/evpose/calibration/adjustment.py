"""Robust bundle adjustment of two views of a skeleton.

For given cameras each joint is where its two rays come nearest, so only the cameras are unknown.
The rays must meet, the bones must keep their lengths, and what each view makes of the person's
distance and facing must hold.
"""

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from evpose.calibration.sightings import SIGHTINGS_A_SECOND
from evpose.geometry.triangulation import nearest_points
from evpose.skeleton import BONES, MIRROR, TRUNK

# The head and the right-hand joints, and the usual angle by which their middles' rays miss.
_MIDDLES = [0, 1, 3, 5, 7, 9, 11]
_MISS_RADIANS = np.array([2.5, 3, 4, 3.5, 4.5, 5, 6]) / 1000
_DISTANCE, _FACING_RADIANS = 0.04, 0.2
_BONE_M = 0.02
# An instant's errors are the rays' misses, the two distances, the facing, and the bones' stretches.
# The mean of each holds the detector's bias on this person, which no length of walk removes. So it
# is weighed apart from the changes, which count as one instant a second, up to a limit.
_MEAN_WEIGHTS = np.array([2, 4, 4, 4, 4, 2, 2, 1, 1, 4, *[0] * len(BONES)])
# Bones count for little: their noise shrinks as the cameras part, which would drive them apart.
_CHANGE_WEIGHTS = np.array([1, 1.3, 1, 1.3, 1, 1.3, 2, 1, 1, 0, *[0.2] * len(BONES)])
_MOST_INSTANTS = 30
_OUTLIER, _CORRELATION_KEPT = 2.5, 0.75


def _first_guess(xyz: np.ndarray) -> np.ndarray:
    """The second camera's rotation vector and place in the first's axes, from the path walked.

    Points midway between left and right are the same whichever way round a view has the sides.
    """
    first, second = ((xyz + xyz[:, :, MIRROR]) / 2).reshape(2, -1, 3)
    weights = np.ones(len(first))
    for _ in range(10):
        middles = [np.average(points, axis=0, weights=weights) for points in (first, second)]
        turn = Rotation.align_vectors(first - middles[0], second - middles[1], weights)[0]
        place = middles[0] - turn.apply(middles[1])
        weights = 1 / (0.1**2 + ((turn.apply(second) + place - first) ** 2).sum(axis=1))
    return np.concatenate([turn.as_rotvec(), place])


def _in_first_axes(pose: np.ndarray, second: np.ndarray) -> np.ndarray:
    return second @ Rotation.from_rotvec(pose[:3]).as_matrix().T


def _shapes(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Both views' joints about their own middles, in the first camera's axes."""
    joints = np.stack([xyz[0], _in_first_axes(pose, xyz[1])])
    return joints - joints.mean(axis=2, keepdims=True)


def matched_sides(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """The sightings, with the second view's left and right exchanged wherever that fits better."""
    first, second = _shapes(pose, xyz)
    direct, mirrored = (
        np.linalg.norm(first - other, axis=-1).sum(axis=1) for other in (second, second[:, MIRROR])
    )
    return np.stack(
        [xyz[0], np.where((mirrored < direct)[:, None, None], xyz[1][:, MIRROR], xyz[1])]
    )


def ray_misses(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """How far the rays are from meeting, in usual errors.

    They are the rays midway between left and right, which do not suffer when limbs are confused.
    """
    rays = np.stack([xyz[0], _in_first_axes(pose, xyz[1])])
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    rays = (rays + rays[:, :, MIRROR])[:, :, _MIDDLES] / 2
    normals = np.cross(pose[3:], rays)
    return (
        (normals[0] * rays[1]).sum(axis=-1)
        / np.sqrt((normals**2).sum(axis=(0, -1)))
        / _MISS_RADIANS
    )


def _facing_misses(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """The turn about the body's axis from one view's shape to the other's. It needs no parallax."""
    first, second = _shapes(pose, xyz)
    up = (first + second)[:, 0].mean(axis=0)
    up /= np.linalg.norm(up)
    alike = (first * second).sum(axis=-1) - (first @ up) * (second @ up)
    return np.arctan2((np.cross(first, second) @ up).sum(axis=1), alike.sum(axis=1))


def reconstruct(pose: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The joints in the first camera's axes, and all the errors in units of their usual sizes."""
    near = nearest_points(xyz[0], _in_first_axes(pose, xyz[1]), pose[3:])
    joints = (near[0] + near[1]) / 2
    bones = np.linalg.norm(joints[:, BONES[:, 0]] - joints[:, BONES[:, 1]], axis=-1)
    met = np.linalg.norm([near[0], near[1] - pose[3:]], axis=-1)
    ratios = (met / np.linalg.norm(xyz, axis=-1))[..., TRUNK].mean(axis=-1)
    # In the scale of the views' own distances, so that shrinking the world gains nothing.
    stretches = (bones - np.median(bones, axis=0)) / ratios.clip(0.3, 3).mean()
    distances = np.log(ratios.T) / _DISTANCE
    facing = _facing_misses(pose, xyz) / _FACING_RADIANS
    errors = np.column_stack([ray_misses(pose, xyz), distances, facing, stretches / _BONE_M])
    return joints, np.nan_to_num(errors, nan=10)


def _whitening(errors: np.ndarray) -> np.ndarray:
    """The matrix that makes an instant's errors independent: a shared one must count only once."""
    changes = (errors - np.median(errors, axis=0)).clip(-_OUTLIER, _OUTLIER)
    related = np.outer(_MEAN_WEIGHTS, _MEAN_WEIGHTS) > 0
    kept = np.where(np.eye(len(related)), 1, _CORRELATION_KEPT * related)
    root = np.linalg.cholesky(np.cov(changes.T) * kept + 1e-4 * np.eye(len(related)))
    return np.linalg.inv(root).T


def adjust(pose: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A better pose, by the sides and the scatter at this one, and its information matrix."""
    matched = matched_sides(pose, xyz)
    whitening = _whitening(reconstruct(pose, matched)[1])
    weights = _CHANGE_WEIGHTS * np.sqrt(min(1 / SIGHTINGS_A_SECOND, _MOST_INSTANTS / xyz.shape[1]))

    def misses(values: np.ndarray) -> np.ndarray:
        errors = reconstruct(values, matched)[1]
        middles = np.median(errors, axis=0)
        # An arcsinh makes outliers count for little.
        means = middles + _OUTLIER * np.arcsinh((errors - middles) / _OUTLIER).mean(axis=0)
        changes = np.arcsinh((errors - means) @ whitening)
        return np.append(changes * weights, means * _MEAN_WEIGHTS)

    best = least_squares(misses, pose, diff_step=1e-4, ftol=1e-5, max_nfev=20)
    return best.x, best.jac.T @ best.jac + 1e-9 * np.eye(6)


def fit(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pose = _first_guess(xyz)
    for _ in range(3):
        pose, information = adjust(pose, xyz)
    return pose, information

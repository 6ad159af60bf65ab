"""How badly a camera's keypoints fit a skeleton: the cost of associating them across views."""

import math

import numpy as np

from evpose._util.jit import Record, boolean, kernel
from evpose.geometry.algebra import (
    dot,
    inverse,
    load,
    load_matrix,
    matrix_sum,
    plus,
    spheroid,
    times,
)
from evpose.geometry.camera import ray_through
from evpose.scene import SceneState
from evpose.skeleton import HEIGHTS_M, JOINT_COUNT, MIRROR
from evpose.tracking.kalman import errors_of

_STEPS = 3
_ANYWHERE_ALONG_M2 = 1e3
_LOOSEST_SCALE = 0.4
_NO_FIT = 10.0


@kernel
def misfit(
    skeleton: Record,
    ahead_s: float,
    optics: Record,
    pixels: np.ndarray,
    errors: np.ndarray,
    config: Record,
) -> tuple[float, float]:
    """The mean of log(1 + χ²/2) for the joints' distances from the rays; and the same, mirrored.

    A skeleton from one view may be any size, so it first slides along that line of sight to where
    it fits best. That makes this the epipolar constraint, with a check of depths and of height.
    """
    rays = np.empty((JOINT_COUNT, 3))
    for joint in range(JOINT_COUNT):
        ray = ray_through(optics, pixels[joint, 0], pixels[joint, 1])
        rays[joint, 0], rays[joint, 1], rays[joint, 2] = ray
    direct = _fit(skeleton, ahead_s, optics, rays, errors, boolean(False), config)
    return direct, _fit(skeleton, ahead_s, optics, rays, errors, boolean(True), config)


@kernel
def fits_mirrored(skeleton: Record, direct: float, mirrored: float) -> bool:
    """One view's skeleton may have its depths inside out, so it cannot tell another's sides."""
    return bool(skeleton.views > 1 and mirrored < direct)


@kernel
def _fit(
    skeleton: Record,
    ahead_s: float,
    optics: Record,
    rays: np.ndarray,
    errors: np.ndarray,
    mirrored: bool,
    config: Record,
) -> float:
    lone = skeleton.views == 1
    prior = 1 / (_LOOSEST_SCALE if lone else skeleton.scale_error) ** 2
    scale, cost, gain = 0.0, 0.0, 1.0 if lone else config.covariance_gain
    for step in range(_STEPS if lone else 1):
        pull, stiffness, cost = -prior * scale, prior, 0.0
        for joint in range(JOINT_COUNT):
            seen = MIRROR[joint] if mirrored else joint
            place = plus(load(skeleton.xyz[joint]), load(skeleton.velocity[joint]), ahead_s)
            slide, ray = plus(place, load(skeleton.viewpoint), -1.0), load(rays[seen])
            offset = plus(plus(place, slide, scale), load(optics.centre), -1.0)
            reach = max(dot(offset, ray), 0.1)
            gap = plus(offset, ray, -reach)
            error_m = min(errors[seen] * reach / optics.matrix[1, 1], config.largest_error_m)
            spread = spheroid(ray, error_m**2 + config.rig_error_m**2, _ANYWHERE_ALONG_M2)
            trust = inverse(matrix_sum(spread, load_matrix(skeleton.covariance[joint]), gain))
            squared = dot(gap, times(trust, gap))
            weight = 2 / (2 + squared) if step else 1.0
            pull -= weight * dot(slide, times(trust, gap))
            stiffness += weight * dot(slide, times(trust, slide))
            cost += math.log1p(squared / 2) / JOINT_COUNT
        if step < _STEPS - 1:
            scale += lone * pull / stiffness
    if not HEIGHTS_M[0] < skeleton.height * (1 + scale) < HEIGHTS_M[1]:
        return _NO_FIT
    oddness = (scale / skeleton.scale_error) ** 2
    return cost + config.odd_height_misfit * oddness / (oddness + 9)


@kernel
def view_misfit(
    scene: SceneState, person: int, row: int, camera: int, step_s: float, gates: Record
) -> tuple[float, float]:
    """Of the view in `row` to the skeleton of `person`."""
    pixels, errors = scene.views[row, camera].expected, errors_of(scene.keypoints[row, camera])
    return misfit(scene.skeletons[person], step_s, scene.optics[camera], pixels, errors, gates)

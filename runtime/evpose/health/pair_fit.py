"""How well two cameras' calibration fits one person, whom each has lifted by itself."""

import math

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import (
    ORIGIN,
    Vector,
    cross,
    dot,
    inverse,
    load,
    matrix_sum,
    norm,
    plus,
    scaled,
    spheroid,
    store,
    times,
    unit,
)
from evpose.geometry.camera import cast_rays
from evpose.skeleton import JOINT_COUNT, MIRROR, TRUNK

#: The right one of each pair of limb joints.
_LIMBS = (3, 7, 9, 11)


@kernel
def postures(shapes: np.ndarray) -> np.ndarray:
    """For each shape, in body heights: the trunk's place from the camera, and then three lengths
    for each pair of limbs that are the same from any side, and with left and right swapped."""
    lengths = np.empty((len(shapes), 1 + len(_LIMBS), 3))
    for view in range(len(shapes)):
        points, middle, scale = shapes[view].points, ORIGIN, 1 / shapes[view].height
        for joint in TRUNK:
            middle = plus(middle, load(points[joint]), 1 / len(TRUNK))
        store(scaled(middle, scale), lengths[view, 0])
        for limb, joint in enumerate(_LIMBS, 1):
            right = scaled(plus(load(points[joint]), middle, -1.0), scale)
            left = scaled(plus(load(points[MIRROR[joint]]), middle, -1.0), scale)
            lower = dot(right, load(shapes[view].axes[1])), dot(left, load(shapes[view].axes[1]))
            lengths[view, limb, 0], lengths[view, limb, 1] = max(lower), min(lower)
            lengths[view, limb, 2] = norm(plus(right, left, -1.0)) / 2
    return lengths


@kernel
def fit_pair(
    keypoints: np.ndarray, shapes: np.ndarray, optics: np.ndarray, config: Record
) -> tuple[float, float, float, float, float]:
    """The misfit and the parallax with the cameras as given, and then with them swapped.

    Last comes the error that the less sure view expects, in body heights.
    """
    results = np.full((2, 2), np.inf)
    rays, sizes = np.empty((2, JOINT_COUNT, 3)), np.empty((2, JOINT_COUNT, 3))
    pixels = np.empty((JOINT_COUNT, 2))
    for swapped in range(2):
        for view in range(2):
            shape, lens = shapes[view], optics[view ^ swapped]
            distance = lens.matrix[1, 1] / optics[view].matrix[1, 1] / shape.height
            for joint in range(JOINT_COUNT):
                pixels[joint, 0], pixels[joint, 1] = keypoints[view, joint].position
                point = load(shape.points[joint])
                sizes[view, joint, 0] = distance * math.sqrt(dot(point, point))
                sizes[view, joint, 1] = (distance * shape.across[joint]) ** 2
                sizes[view, joint, 2] = distance**2 * (
                    shape.along[joint] ** 2 + config.distance_error**2
                )
            cast_rays(lens, pixels, rays[view])
        baseline = plus(load(optics[1 ^ swapped].centre), load(optics[swapped].centre), -1.0)
        direction = unit(baseline)
        for mirrored in range(2):
            misfit, parallax = _fit(rays, sizes, direction, mirrored)
            if misfit < results[swapped, 0]:
                results[swapped, 0], results[swapped, 1] = misfit, parallax
        results[swapped, 0] += (_trunk_miss(rays, sizes, direction) / config.plain_miss) ** 2
    error = 0.0
    for view in range(2):
        total_px = 0.0
        for joint in range(JOINT_COUNT):
            total_px += keypoints[view, joint].error
        height_px = shapes[view].height * optics[view].matrix[1, 1]
        error = max(error, total_px / JOINT_COUNT / height_px)
    return results[0, 0], results[0, 1], results[1, 0], results[1, 1], error


@kernel
def _trunk_miss(rays: np.ndarray, sizes: np.ndarray, direction: Vector) -> float:
    """How far each view's trunk lies from the plane of the baseline and the other's."""
    first = second = (0.0, 0.0, 0.0)
    for joint in TRUNK:
        first = plus(first, load(rays[0, joint]), sizes[0, joint, 0] / len(TRUNK))
        second = plus(second, load(rays[1, joint]), sizes[1, joint, 0] / len(TRUNK))
    normal0, normal1 = cross(direction, first), cross(direction, second)
    return dot(normal0, second) / math.sqrt(max(dot(normal0, normal0), dot(normal1, normal1)))


@kernel
def _fit(
    rays: np.ndarray, sizes: np.ndarray, direction: Vector, mirrored: int
) -> tuple[float, float]:
    """Slide two bodies of unit height along the baseline until they meet as well as they can.

    `sizes` holds each joint's distance, and its variances across and along the line of sight.
    """
    parallax = misfit = 0.0
    for attempt in range(4):
        pull = stiffness = misfit = 0.0
        for first in range(JOINT_COUNT):
            second = MIRROR[first] if mirrored else first
            ray0, ray1 = load(rays[0, first]), load(rays[1, second])
            (far0, across0, along0), (far1, across1, along1) = sizes[0, first], sizes[1, second]
            trust = inverse(
                matrix_sum(spheroid(ray0, across0, along0), spheroid(ray1, across1, along1), 1.0)
            )
            gap = plus(plus(scaled(ray0, far0), ray1, -far1), direction, -parallax)
            squared = dot(gap, times(trust, gap))
            weight = 1 / (3 + squared) if attempt else 1.0
            pull += weight * dot(direction, times(trust, gap))
            stiffness += weight * dot(direction, times(trust, direction))
            misfit += math.log1p(squared / 3) / JOINT_COUNT
        parallax += pull / stiffness
    return misfit, parallax

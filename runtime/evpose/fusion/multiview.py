"""Multi-view fusion: one person's joints in metres, from the shapes of any number of views.

Each view's shape lacks only its distance. That comes from where the lines of sight meet, and from
how tall the person looks; each counts as far as it is sure. So a wide rig triangulates, a narrow
one takes depth within the body from the lifter, and one camera relies on the height. With three
views or more, iteratively reweighted least squares outvotes a bad one.
"""

import math

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import (
    ORIGIN,
    Matrix,
    Vector,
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
from evpose.skeleton import HEIGHTS_M, JOINT_COUNT

_ZEROS: Matrix = (ORIGIN, ORIGIN, ORIGIN)
_ROBUST_STEPS = 4
#: What `locate` works out for each view. `middle` is at a distance of one.
_SIGHT = np.dtype(
    [("middle", "f8", (3,)), *[(name, "f8") for name in ("guess", "across", "along", "weight")]]
)


@kernel
def _sight(
    shape: Record, joint: int, distance: float, drift: float, config: Record
) -> tuple[Vector, float, float]:
    """A joint as one view has it: its place from the camera, and its variances across and along."""
    across = (config.across_gain * distance * shape.across[joint]) ** 2 + drift**2
    along = (config.along_gain * distance * shape.along[joint]) ** 2 + drift**2
    return scaled(load(shape.points[joint]), distance), across, along


@kernel
def _sight_middles(
    views: np.ndarray, shapes: np.ndarray, cameras: np.ndarray, height: float, config: Record
) -> np.ndarray:
    """One middle for all joints: its noise is too small to pull the answer towards the cameras."""
    sights, total = np.zeros(len(cameras), _SIGHT), 0.0
    for joint in range(JOINT_COUNT):
        variances = 0.0
        for index, camera in enumerate(cameras):
            guess, drift = height / shapes[camera].height, views[camera].drift_m[joint]
            across = _sight(shapes[camera], joint, guess, drift, config)[1]
            sights[index].weight += 1 / across
            variances += across
        total += 1 / variances
        for index, camera in enumerate(cameras):
            middle, point = sights[index].middle, load(shapes[camera].points[joint])
            store(plus(load(middle), point, 1 / variances), middle)
    for index, camera in enumerate(cameras):
        sight = sights[index]
        store(scaled(load(sight.middle), 1 / total), sight.middle)
        usual, sight.guess = JOINT_COUNT / sight.weight, height / shapes[camera].height
        sight.across = config.middle_variance_gain * usual * (1 + usual / config.shared_error_m**2)
        sight.along = (config.size_error**2 + config.size_error_a_metre**2 * usual) * sight.guess**2
        sight.weight = 1
    return sights


@kernel
def locate(
    views: np.ndarray,
    shapes: np.ndarray,
    optics: np.ndarray,
    cameras: np.ndarray,
    skeleton: Record,
    step_s: float,
    config: Record,
) -> float:
    """Set the distances from two or more `cameras`, and learn the height. Return their variance."""
    height, known = skeleton.height, 1 / skeleton.height_variance
    sights = _sight_middles(views, shapes, cameras, height, config)
    for _ in range(_ROBUST_STEPS if len(cameras) > 2 else 1):
        # Least squares in the middle's place and the height, which is eliminated first.
        information, total, coupling = _ZEROS, ORIGIN, ORIGIN
        stiffness, pull = known, known * height
        for index, camera in enumerate(cameras):
            sight, centre = sights[index], load(optics[camera].centre)
            middle = load(sight.middle)
            along = sight.across + config.middle_depth_m**2 + sight.along * dot(middle, middle)
            trust = spheroid(unit(middle), sight.weight / sight.across, sight.weight / along)
            per_metre = scaled(middle, sight.guess / height)
            leverage = times(trust, per_metre)
            information = matrix_sum(information, trust, 1.0)
            total, coupling = plus(total, times(trust, centre), 1.0), plus(coupling, leverage, 1.0)
            stiffness, pull = stiffness + dot(leverage, per_metre), pull - dot(leverage, centre)
        covariance = inverse(information)
        shift = times(covariance, coupling)
        sureness = stiffness - dot(coupling, shift)
        fitted = (pull + dot(shift, total)) / sureness
        place = plus(times(covariance, total), shift, fitted)

        variance, disagreement = np.inf, 0.0
        for index, camera in enumerate(cameras):
            sight = sights[index]
            middle, offset = load(sight.middle), plus(place, load(optics[camera].centre), -1.0)
            squared, by_size = dot(middle, middle), sight.guess * fitted / height
            slack = (sight.across + config.middle_depth_m**2) / squared
            surprise = dot(offset, middle) / squared - by_size
            distance = by_size + surprise * sight.along / (sight.along + slack)
            distance = skeleton.distances[camera] = max(distance, 0.3 * sight.guess)
            miss = norm(plus(offset, middle, -distance))
            sight.weight = 1 / (1 + (miss / config.outlier_m) ** 2)
            odd = miss / height + abs(math.log(distance / max(by_size, 1e-3))) / 4
            disagreement += 2 * odd / len(cameras)
            spread = dot(middle, times(covariance, middle)) + dot(middle, shift) ** 2 / sureness
            variance = min(variance, spread / squared**2 + slack)

    # Successive poses share their errors, so each counts as part of a measurement.
    share = min(step_s / config.height_independent_s, 1.0) * (
        disagreement < config.height_agreement
    )
    learnt = known + share * (sureness - known)
    height += (fitted - height) * share * sureness / learnt
    skeleton.height = min(max(height, HEIGHTS_M[0]), HEIGHTS_M[1])
    skeleton.height_variance = 1 / learnt + config.height_wander * step_s
    return variance


@kernel
def intersect(
    views: np.ndarray,
    shapes: np.ndarray,
    optics: np.ndarray,
    cameras: np.ndarray,
    skeleton: Record,
    variance: float,
    config: Record,
) -> None:
    """Each joint from all `cameras`, each weighed by its errors. `variance` is the distance's."""
    for joint in range(JOINT_COUNT):
        fused, covariance, disagreement, counted = ORIGIN, _ZEROS, 0.0, 0.0
        for step in range(_ROBUST_STEPS if len(cameras) > 2 else 1):
            information, total, squares, counted = _ZEROS, ORIGIN, 0.0, 0.0
            for camera in cameras:
                distance, drift = skeleton.distances[camera], views[camera].drift_m[joint]
                point, across, along = _sight(shapes[camera], joint, distance, drift, config)
                trust = spheroid(unit(point), 1 / across, 1 / along)
                place = plus(point, load(optics[camera].centre), 1.0)
                gap = plus(place, fused, -1.0)
                outlying = dot(gap, times(trust, gap)) / config.outlier_chi_squared if step else 0.0
                weight = 1 / (1 + outlying)
                information = matrix_sum(information, trust, weight)
                total = plus(total, times(trust, gap), weight)
                squares, counted = squares + weight * dot(gap, times(trust, gap)), counted + weight
            covariance = inverse(information)
            move = times(covariance, total)
            fused, disagreement = plus(fused, move, 1.0), max(squares - dot(move, total), 0.0)
        store(fused, skeleton.fused[joint])
        for axis in range(3):
            store(covariance[axis], skeleton.covariance[joint, axis])
        # A view has seen its partner's joints, so two are no surer than one. They are less sure
        # the more they disagree.
        squared = min(counted, 2) * (covariance[0][0] + covariance[1][1] + covariance[2][2])
        squared *= 1 + disagreement / (4 * max(len(cameras) - 1, 1))
        skeleton.errors[joint] = math.sqrt(squared + variance)

"""One body in metres, from the shapes of one or two views.

Each view's shape lacks only its distance. That comes from where the two lines of sight meet, and
from how tall the person looks; each counts as far as it is sure. So a wide rig triangulates, a
narrow one takes depth within the body from the lifter, and one camera relies on the height.
"""

import math

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import (
    Matrix,
    Vector,
    dot,
    inverse,
    load,
    matrix_sum,
    plus,
    scaled,
    spheroid,
    store,
    times,
    unit,
)
from evpose.geometry.floor import FLOOR_DTYPE, learn_floor, on_floor
from evpose.lifting.features import Pair
from evpose.skeleton import BONES, JOINT_COUNT

BODY_DTYPE = np.dtype(
    [
        ("xyz", "f8", (JOINT_COUNT, 3)),
        ("covariance", "f8", (JOINT_COUNT, 3, 3)),
        ("errors", "f8", (JOINT_COUNT,)),
        ("distances", "f8", (2,)),
        # For each view: its smoothed distance, or zero, and how fast that changes.
        ("ranges", "f8", (2, 2)),
        ("floor", FLOOR_DTYPE),
        ("height", "f8"),
        ("height_variance", "f8"),
        ("lengths", "f8", (len(BONES),)),
        ("length_weights", "f8", (len(BONES),)),
        # How far each view's joints may have gone since it last saw them, in metres.
        ("drift", "f8", (2, JOINT_COUNT)),
        # Where the other view had them at that time, in pixels.
        ("anchors", "f8", (2, JOINT_COUNT, 2)),
    ]
)

HEIGHT_SPREAD = 0.06

# The rest are fitted to simulated people, on wide and narrow rigs.
_ACROSS_GAIN, _ALONG_GAIN = 0.85, 1.3  # on the lifter's own errors
# The error of a distance that is judged by the person's size: a share, and more for each metre of
# the view's usual error.
_SIZE_ERROR, _SIZE_ERROR_A_METRE = 0.06, 2.6
# The joints share more of their errors, the larger those are.
_MIDDLE_VARIANCE_GAIN, _SHARED_ERROR_M, _MIDDLE_DEPTH_M = 0.02, 0.2, 0.02
_HEIGHT_INDEPENDENT_S, _HEIGHT_WANDER = 0.2, 1e-4
_LONGEST_SMOOTHING_S, _HALF_SMOOTHING_M, _TREND_GAIN = 0.38, 0.17, 0.4
_BONE_SLACK_M, _BONE_MEMORY_S = 0.012, 14.0


@kernel
def estimate(
    shapes: np.ndarray, seen: Pair, centres: np.ndarray, body: Record, step_s: float
) -> None:
    """Bring `body` up to date with the views that have `seen` the person."""
    variance = _locate(shapes, seen, centres, body, step_s)
    _steady_distances(body, variance, step_s)
    _combine(shapes, centres, body, variance)
    _steady_bones(body, step_s)
    if seen[0] and seen[1]:
        learn_floor(body.floor, body.xyz, body.errors, step_s)


@kernel
def _sight(shape: Record, joint: int, distance: float, drift: float) -> tuple[Vector, float, float]:
    """A joint as one view has it: its place from the camera, and its variances across and along."""
    across = (_ACROSS_GAIN * distance * shape.across[joint]) ** 2 + drift**2
    along = (_ALONG_GAIN * distance * shape.along[joint]) ** 2 + drift**2
    return scaled(load(shape.points[joint]), distance), across, along


@kernel
def _doubts(middle: Vector, distance: float, usual: float) -> tuple[Matrix, float]:
    """From a view's `usual` variance: its middle's covariance, and the weight of its `distance`."""
    across = _MIDDLE_VARIANCE_GAIN * usual * (1 + usual / _SHARED_ERROR_M**2)
    relative = _SIZE_ERROR**2 + _SIZE_ERROR_A_METRE**2 * usual
    return spheroid(unit(middle), across, across + _MIDDLE_DEPTH_M**2), 1 / (relative * distance**2)


@kernel
def _locate(
    shapes: np.ndarray, seen: Pair, centres: np.ndarray, body: Record, step_s: float
) -> float:
    """Set each view's distance and learn the height. Return the variance of the distance."""
    height = body.height
    for view in range(len(shapes)):
        body.distances[view] = height / shapes[view].height if seen[view] else 0.0
    guess0, guess1 = body.distances
    if not (guess0 and guess1):
        view = int(seen[1])
        body.distances[view] = on_floor(body.floor, shapes[view], centres[view, 2], guess0 + guess1)
        relative = _SIZE_ERROR**2 + body.height_variance / height**2
        return (guess0 + guess1) ** 2 * relative

    # One middle for all joints: its noise is too small to pull the answer towards the cameras.
    middle0 = middle1 = (0.0, 0.0, 0.0)
    total = sureness0 = sureness1 = 0.0
    for joint in range(JOINT_COUNT):
        point0, across0, _ = _sight(shapes[0], joint, guess0, body.drift[0, joint])
        point1, across1, _ = _sight(shapes[1], joint, guess1, body.drift[1, joint])
        weight = 1 / (across0 + across1)
        middle0, middle1 = plus(middle0, point0, weight), plus(middle1, point1, weight)
        total, sureness0, sureness1 = (
            total + weight,
            sureness0 + 1 / across0,
            sureness1 + 1 / across1,
        )
    middle0, middle1 = scaled(middle0, 1 / (total * guess0)), scaled(middle1, 1 / (total * guess1))
    spread0, weight0 = _doubts(middle0, guess0, JOINT_COUNT / sureness0)
    spread1, weight1 = _doubts(middle1, guess1, JOINT_COUNT / sureness1)
    trust = inverse(matrix_sum(spread0, spread1))
    # Least squares in (distance 0, distance 1, height).
    baseline = plus(load(centres[1]), load(centres[0]), -1.0)
    pull0, pull1 = times(trust, middle0), times(trust, middle1)
    ratio0, ratio1, known = guess0 / height, guess1 / height, 1 / body.height_variance
    shared = -dot(pull0, middle1)
    covariance = inverse(
        (
            (dot(pull0, middle0) + weight0, shared, -weight0 * ratio0),
            (shared, dot(pull1, middle1) + weight1, -weight1 * ratio1),
            (
                -weight0 * ratio0,
                -weight1 * ratio1,
                weight0 * ratio0**2 + weight1 * ratio1**2 + known,
            ),
        )
    )
    first, second, fitted = times(
        covariance, (dot(pull0, baseline), -dot(pull1, baseline), known * height)
    )
    first, second = max(first, 0.3 * guess0), max(second, 0.3 * guess1)
    body.distances[0], body.distances[1] = first, second
    gap = plus(plus(baseline, middle1, second), middle0, -first)
    miss = math.sqrt(dot(gap, gap)) / height + abs(math.log(first / guess0 * guess1 / second)) / 4

    # Successive poses share their errors, so each counts as part of a measurement.
    share = min(step_s / _HEIGHT_INDEPENDENT_S, 1.0) * (miss < 0.1)
    learnt = known + share * (1 / covariance[2][2] - known)
    body.height = min(
        max(height + (fitted - height) * share / (covariance[2][2] * learnt), 0.7), 2.4
    )
    body.height_variance = 1 / learnt + _HEIGHT_WANDER * step_s
    return min(covariance[0][0], covariance[1][1])


@kernel
def _steady_distances(body: Record, variance: float, step_s: float) -> None:
    """The less sure a distance, the longer it is smoothed for. A steady walk is not delayed."""
    doubt = math.sqrt(variance)
    kept = math.exp(-step_s * (doubt + _HALF_SMOOTHING_M) / (_LONGEST_SMOOTHING_S * doubt))
    for view in range(2):
        measured, (smoothed, speed) = body.distances[view], body.ranges[view]
        if measured and smoothed:
            surprise = measured - smoothed - speed * step_s
            smoothed = max(measured - kept**2 * surprise, measured / 2)
            speed += _TREND_GAIN * (1 - kept) ** 2 * surprise / step_s
        else:
            smoothed, speed = measured, 0.0
        body.distances[view] = body.ranges[view, 0] = smoothed
        body.ranges[view, 1] = speed


@kernel
def _combine(shapes: np.ndarray, centres: np.ndarray, body: Record, variance: float) -> None:
    """Intersect the views' joints, each weighed by its errors. `variance` is the distance's."""
    for joint in range(JOINT_COUNT):
        information = spheroid((0.0, 0.0, 0.0), 0.0, 0.0)
        total, squares, views = (0.0, 0.0, 0.0), 0.0, 0
        for view in range(len(centres)):
            distance, drift = body.distances[view], body.drift[view, joint]
            if distance > 0:
                point, across, along = _sight(shapes[view], joint, distance, drift)
                trust = spheroid(unit(point), 1 / across, 1 / along)
                place = plus(point, load(centres[view]), 1.0)
                pull = times(trust, place)
                information, total = matrix_sum(information, trust), plus(total, pull, 1.0)
                squares, views = squares + dot(place, pull), views + 1
        covariance = inverse(information)
        place = times(covariance, total)
        store(place, body.xyz[joint])
        for axis in range(3):
            store(covariance[axis], body.covariance[joint, axis])
        # The views have seen each other's joints, so two are no surer than one. They are less
        # sure the more they disagree.
        disagreement = max(squares - dot(place, total), 0.0)
        squared = covariance[0][0] + covariance[1][1] + covariance[2][2]
        body.errors[joint] = math.sqrt(views * squared * (1 + disagreement / 4) + variance)


@kernel
def _matrix(rows: np.ndarray) -> Matrix:
    return load(rows[0]), load(rows[1]), load(rows[2])


@kernel
def _steady_bones(body: Record, step_s: float) -> None:
    """Learn each bone's length, and move its ends towards that in the ways that they are unsure."""
    xyz = body.xyz
    for bone, (first, second) in enumerate(BONES):
        span = plus(load(xyz[second]), load(xyz[first]), -1.0)
        length = math.sqrt(dot(span, span)) + 1e-9
        axis = scaled(span, 1 / length)
        give_first = times(_matrix(body.covariance[first]), axis)
        give_second = times(_matrix(body.covariance[second]), axis)
        variance = dot(axis, give_first) + dot(axis, give_second)

        weight = step_s / variance
        total = body.length_weights[bone] = (
            body.length_weights[bone] * (1 - step_s / _BONE_MEMORY_S) + weight
        )
        body.lengths[bone] += (length / body.height - body.lengths[bone]) * weight / total
        excess = (length - body.lengths[bone] * body.height) / (variance + _BONE_SLACK_M**2)
        store(plus(load(xyz[first]), give_first, excess), xyz[first])
        store(plus(load(xyz[second]), give_second, -excess), xyz[second])

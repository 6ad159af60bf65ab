"""The lifter's features: a view's keypoints, and how their rays meet those of a partner view.

It sees what a camera would see if it were turned to face the person, upright, and zoomed to a
standard size. So it needs to know nothing of the lens, the mounting, or where the person stands.
"""

import math

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import Vector, cross, dot, load, plus, scaled, store, unit
from evpose.geometry.camera import cast_rays
from evpose.skeleton import JOINT_COUNT, MIRROR, TRUNK

#: A joint's features. Lengths are multiples of `spread`. A pairing takes the joint or its mirror in
#: this view, with the joint or its mirror in the partner. Without a partner, all features from the
#: depths on are zero.
FEATURES = (
    *("x", "y", "x_velocity", "y_velocity", "log_error", "one", "edge"),
    *("x_to_mirror", "y_to_mirror"),
    *(f"depth_{pairing}" for pairing in range(4)),
    *(f"miss_{pairing}" for pairing in range(4)),
    *("other_log_error", "other_mirror_log_error", "other_edge"),
    *("sine", "cosine", "log_size_ratio"),
)
LOG_ERROR, EDGE, TO_MIRROR, DEPTHS, MISSES, OTHER = (
    FEATURES.index(name)
    for name in ("log_error", "edge", "x_to_mirror", "depth_0", "miss_0", "other_log_error")
)
USUAL_ERROR = 0.1

_VELOCITY_S = 0.1
#: With this sine between the lines of sight, a depth is as much noise as not.
_NARROW_SINE = 0.12
_DEEPEST = 3.0


@kernel
def describe(
    keypoints: np.ndarray, optics: Record, gravity: np.ndarray, shape: Record, features: np.ndarray
) -> None:
    """Fill one view's `features`, and the `axes`, `spread` and `rays` that they refer to."""
    pixels, rays = np.empty((2 * JOINT_COUNT, 2)), np.empty((2 * JOINT_COUNT, 3))
    for index, joint in enumerate(keypoints):
        for axis in range(2):
            pixels[index, axis] = joint.position[axis]
            pixels[JOINT_COUNT + index, axis] = joint.position[axis] + 0.01 * joint.velocity[axis]
    cast_rays(optics, pixels, rays)
    forward = (0.0, 0.0, 0.0)
    for index in TRUNK:
        forward = plus(forward, load(rays[index]), 1.0)
    forward = unit(forward)
    # The camera's own down decides only for someone who is straight below it.
    right = unit(cross(plus(load(gravity), load(optics.rotation[1]), 1e-6), forward))
    down = cross(forward, right)
    for row, direction in enumerate((right, down, forward)):
        store(direction, shape.axes[row])

    squares = 1e-6
    for index in range(len(rays)):
        ray = scaled(load(rays[index]), 1 / max(dot(load(rays[index]), forward), 0.2))
        x, y = pixels[index, 0], pixels[index, 1] = dot(ray, right), dot(ray, down)
        if index < JOINT_COUNT:
            store(ray, shape.rays[index])
            squares += (x * x + y * y) / JOINT_COUNT
    spread = shape.spread = math.sqrt(squares)
    spread_px = optics.matrix[1, 1] * spread
    for index, joint in enumerate(keypoints):
        own, margin = features[index], spread_px
        own[:] = 0
        for axis in range(2):
            moved = (pixels[JOINT_COUNT + index, axis] - pixels[index, axis]) / spread
            own[axis] = pixels[index, axis] / spread
            own[2 + axis] = math.tanh(moved * _VELOCITY_S / 0.01) * 2
            own[TO_MIRROR + axis] = (pixels[MIRROR[index], axis] - pixels[index, axis]) / spread
            margin = min(margin, joint.position[axis], optics.sides[axis] - joint.position[axis])
        own[LOG_ERROR], own[LOG_ERROR + 1] = math.log(joint.error / spread_px / USUAL_ERROR), 1
        own[EDGE], shape.outside[index] = min(2 - 2 * margin / spread_px, 4.0), margin < 0


@kernel
def _meet(ray: Vector, other: Vector, baseline: Vector) -> tuple[float, float]:
    """One over how far along `ray` the other camera's passes, and the angle that it misses by."""
    normal = cross(baseline, other)
    squared = dot(normal, normal) + 1e-12
    return dot(cross(ray, other), normal) / squared, dot(ray, normal) / math.sqrt(squared)


@kernel
def relate(
    shape: Record,
    partner: Record,
    baseline: Vector,
    features: np.ndarray,
    partner_features: np.ndarray,
) -> None:
    """Add to a view's `features` the epipolar ones. `baseline` leads to its partner's camera."""
    right, down, forward = load(shape.axes[0]), load(shape.axes[1]), load(shape.axes[2])
    ahead = load(partner.axes[2])
    cosine = dot(ahead, forward)
    worth = (1 - cosine**2) / (1 - cosine**2 + _NARROW_SINE**2)
    downwards = math.copysign(1.0, dot(cross(baseline, ahead), down))
    middle, _ = _meet(forward, ahead, baseline)
    # The person's size in metres is the same from both cameras, unless one is mistaken.
    to_other = plus(forward, baseline, -middle)
    size_ratio = math.sqrt(dot(to_other, to_other)) * partner.spread / shape.spread
    for joint in range(JOINT_COUNT):
        own, mirror = features[joint], MIRROR[joint]
        for pairing, second in enumerate((joint, mirror)):
            nearness, miss = _meet(load(shape.rays[joint]), load(partner.rays[second]), baseline)
            depth = (middle / max(nearness, 1e-3) - 1) / shape.spread
            depth = worth * min(max(depth, -_DEEPEST), _DEEPEST)
            miss = downwards * miss / shape.spread / USUAL_ERROR
            own[DEPTHS + pairing] = features[mirror, DEPTHS + 3 - pairing] = depth
            own[MISSES + pairing] = features[mirror, MISSES + 3 - pairing] = miss / (
                1 + abs(miss) / 4
            )
            own[OTHER + pairing] = partner_features[second, LOG_ERROR]
        own[OTHER + 2] = partner_features[joint, EDGE]
        own[OTHER + 3], own[OTHER + 4] = dot(ahead, right), cosine
        own[OTHER + 5] = 2 * math.tanh(2 * math.log(size_ratio + 1e-6))

"""A view's memory of each joint: it follows what moves, and holds on to what has gone still."""

import math

import numpy as np

from evpose.jit import fast_kernel
from evpose.skeleton import TRUNK

#: In pixels and seconds. `error` is the expected distance from the truth.
JOINT_DTYPE = np.dtype(
    [
        ("position", "f8", (2,)),
        ("velocity", "f8", (2,)),
        ("covariance", "f8", (3,)),
        ("error", "f8"),
    ]
)

P = np.array([0.28, 1.6, 0.007, 0.16, 0.0027, 1.6, 0.069, 0.43, 2.5, 0.0025, 0.045, 0.002])


@fast_kernel
def start(joints: np.ndarray, pixels: np.ndarray, errors: np.ndarray) -> None:
    for index, joint in enumerate(joints):
        joint.position[0], joint.position[1] = pixels[index]
        joint.velocity[:] = 0
        joint.covariance[0], joint.covariance[1] = errors[index] ** 2, 0
        joint.covariance[2] = (20 * errors[index]) ** 2
        joint.error = errors[index]


@fast_kernel
def predict(
    joints: np.ndarray, activity: np.ndarray, side: float, step_s: float, P: np.ndarray
) -> tuple[float, float]:
    """A joint can only move where there are events. `side` is the size of the person's box.

    Returns the activity at the busiest joint, and the trunk's speed.
    """
    busiest = across = down = 0.0
    for index, joint in enumerate(joints):
        moving = activity[index] / (activity[index] + P[8])
        kept = math.exp(-step_s * (moving / P[7] + (1 - moving) / P[6]))
        for axis in range(2):
            joint.velocity[axis] *= kept
            joint.position[axis] += joint.velocity[axis] * step_s
        place, both, speed = joint.covariance
        both, speed = both * kept, speed * kept**2
        speed += (P[0] * moving + P[2]) * side**2 * step_s
        joint.covariance[0] = (
            place + step_s * (2 * both + step_s * speed) + P[11] * moving * side**2 * step_s
        )
        joint.covariance[1], joint.covariance[2] = both + step_s * speed, speed
        joint.error += (P[3] * moving + P[4]) * side * step_s
        busiest = max(busiest, activity[index])
    for index in TRUNK:
        across, down = across + joints[index].velocity[0], down + joints[index].velocity[1]
    return busiest, math.hypot(across, down) / len(TRUNK)


@fast_kernel
def correct(
    joints: np.ndarray,
    pixels: np.ndarray,
    errors: np.ndarray,
    side: float,
    step_s: float,
    P: np.ndarray,
) -> None:
    for index, joint in enumerate(joints):
        error = errors[index]
        # The detector repeats its guess about a limb that it no longer sees. That is not news,
        # and must not outweigh the one good look at it.
        doubt = max(error / joint.error, 1.0) ** P[5]
        variance = (
            (P[9] * side) ** 2 * (error / (0.02 * side)) ** (2 * P[1]) * doubt * 0.01 / step_s
        )
        place, both, speed = joint.covariance
        gain, speed_gain = place / (place + variance), both / (place + variance)
        for axis in range(2):
            surprise = pixels[index, axis] - joint.position[axis]
            joint.position[axis] += gain * surprise
            joint.velocity[axis] += speed_gain * surprise
        joint.covariance[0], joint.covariance[1] = (1 - gain) * place, (1 - gain) * both
        joint.covariance[2] = speed - speed_gain * both
        joint.error += (error - joint.error) * (
            gain if error > joint.error else max(gain, min(step_s / P[10], 1))
        )

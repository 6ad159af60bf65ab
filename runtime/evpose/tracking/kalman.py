"""A view's memory of each joint: it follows what moves, and holds on to what has gone still."""

import math

import numpy as np

from evpose._util.jit import fast_kernel
from evpose.events import Size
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

# Fitted to simulated and real people. Lengths are shares of the person's box.
_HALF_MOVING_BLOCKS = 0.5
_MOVING_COAST_S, _STILL_COAST_S = 1.2, 0.02
_MOVING_SPEED_NOISE, _STILL_SPEED_NOISE = 1.6, 0.0014
_MOVING_ERROR_GROWTH, _STILL_ERROR_GROWTH = 0.1, 0.0025
_MOVING_PLACE_NOISE = 0.0012
# A detection with the usual expected error has this much noise, at 100 Hz.
_USUAL_ERROR, _USUAL_NOISE, _NOISE_POWER = 0.02, 0.01, 1.5
_ERROR_RECOVERY_S = 0.035


@fast_kernel
def on_sensor(pixel: np.ndarray, size: Size) -> bool:
    return bool(0 <= pixel[0] < size[0] and 0 <= pixel[1] < size[1])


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
    joints: np.ndarray, activity: np.ndarray, size: Size, side: float, step_s: float
) -> tuple[float, float]:
    """A joint can only move where there are events. `side` is the size of the person's box.

    Returns the activity at the busiest joint, and the trunk's speed.
    """
    busiest, across, down = -1.0, 0.0, 0.0
    for index, joint in enumerate(joints):
        if on_sensor(joint.position, size):
            busiest = max(busiest, activity[index])
    for index, joint in enumerate(joints):
        # Beyond the edge there are no events, but a joint there moves if any other does.
        blocks = activity[index] if on_sensor(joint.position, size) else busiest
        moving = blocks / (blocks + _HALF_MOVING_BLOCKS) if blocks >= 0 else 1.0
        kept = math.exp(-step_s * (moving / _MOVING_COAST_S + (1 - moving) / _STILL_COAST_S))
        for axis in range(2):
            joint.velocity[axis] *= kept
            joint.position[axis] += joint.velocity[axis] * step_s
        place, both, speed = joint.covariance
        both, speed = both * kept, speed * kept**2
        speed += (_MOVING_SPEED_NOISE * moving + _STILL_SPEED_NOISE) * side**2 * step_s
        joint.covariance[0] = (
            place
            + step_s * (2 * both + step_s * speed)
            + _MOVING_PLACE_NOISE * moving * side**2 * step_s
        )
        joint.covariance[1], joint.covariance[2] = both + step_s * speed, speed
        joint.error += (_MOVING_ERROR_GROWTH * moving + _STILL_ERROR_GROWTH) * side * step_s
    for index in TRUNK:
        across, down = across + joints[index].velocity[0], down + joints[index].velocity[1]
    return busiest, math.hypot(across, down) / len(TRUNK)


@fast_kernel
def correct(
    joints: np.ndarray, pixels: np.ndarray, errors: np.ndarray, side: float, step_s: float
) -> None:
    for index, joint in enumerate(joints):
        error = errors[index]
        # The detector repeats its guess about a limb that it no longer sees. That is not news,
        # and must not outweigh the one good look at it.
        doubt = max(error / joint.error, 1.0)
        noise = _USUAL_NOISE * side * (error / (_USUAL_ERROR * side)) ** _NOISE_POWER
        variance = noise**2 * doubt * 0.01 / step_s
        place, both, speed = joint.covariance
        gain, speed_gain = place / (place + variance), both / (place + variance)
        for axis in range(2):
            surprise = pixels[index, axis] - joint.position[axis]
            joint.position[axis] += gain * surprise
            joint.velocity[axis] += speed_gain * surprise
        joint.covariance[0], joint.covariance[1] = (1 - gain) * place, (1 - gain) * both
        joint.covariance[2] = speed - speed_gain * both
        recovery = 0 if error > joint.error else min(step_s / _ERROR_RECOVERY_S, 1)
        joint.error += (error - joint.error) * max(gain, recovery)

"""A constant-velocity Kalman filter for each of a view's keypoints (`KEYPOINT`).

Its process noise follows the activity near the joint: a joint can only move where there are
events. That holds still limbs, and does not delay moving ones. `side` is the size of the person's
ROI, in pixels.
"""

import math

import numpy as np

from evpose._util.jit import Record, fast_kernel

# A new keypoint's speed is unknown to about its error in this time.
_FIRST_SPEED_S = 0.05
_USUAL_STEP_S = 0.01


@fast_kernel
def errors_of(keypoints: np.ndarray) -> np.ndarray:
    errors = np.empty(len(keypoints))
    for joint in range(len(keypoints)):
        errors[joint] = keypoints[joint].error
    return errors


@fast_kernel
def start(keypoints: np.ndarray, pixels: np.ndarray, errors: np.ndarray) -> None:
    for joint in range(len(keypoints)):
        keypoint = keypoints[joint]
        for axis in range(2):
            keypoint.position[axis], keypoint.velocity[axis] = pixels[joint, axis], 0
        keypoint.covariance[0], keypoint.covariance[1] = errors[joint] ** 2, 0
        keypoint.covariance[2] = (errors[joint] / _FIRST_SPEED_S) ** 2
        keypoint.error = errors[joint]


@fast_kernel
def predict(
    keypoints: np.ndarray, activity: np.ndarray, side: float, step_s: float, config: Record
) -> None:
    for joint in range(len(keypoints)):
        keypoint = keypoints[joint]
        moving = activity[joint] / (activity[joint] + config.half_moving_activity)
        slowing = moving / config.moving_coast_s + (1 - moving) / config.still_coast_s
        kept = math.exp(-step_s * slowing)
        for axis in range(2):
            keypoint.velocity[axis] *= kept
            keypoint.position[axis] += keypoint.velocity[axis] * step_s
        covariance, wander = keypoint.covariance, side**2 * step_s
        both, speed = covariance[1] * kept, covariance[2] * kept**2
        speed += (config.moving_speed_noise * moving + config.still_speed_noise) * wander
        covariance[0] += step_s * (2 * both + step_s * speed)
        covariance[0] += config.moving_place_noise * moving * wander
        covariance[1], covariance[2] = both + step_s * speed, speed
        growth = config.moving_error_growth * moving + config.still_error_growth
        keypoint.error += growth * side * step_s


@fast_kernel
def correct(
    keypoints: np.ndarray,
    pixels: np.ndarray,
    errors: np.ndarray,
    side: float,
    step_s: float,
    config: Record,
) -> None:
    for joint in range(len(keypoints)):
        keypoint, error = keypoints[joint], errors[joint]
        # The detector repeats its guess about a limb that it no longer sees. That is not news,
        # and must not outweigh the one good sight of it.
        doubt = max(error / keypoint.error, 1.0)
        relative = (error / (config.usual_error * side)) ** config.noise_power
        variance = (config.usual_noise * side * relative) ** 2 * doubt * _USUAL_STEP_S / step_s
        covariance = keypoint.covariance
        place, both = covariance[0], covariance[1]
        gain, speed_gain = place / (place + variance), both / (place + variance)
        for axis in range(2):
            innovation = pixels[joint, axis] - keypoint.position[axis]
            keypoint.position[axis] += gain * innovation
            keypoint.velocity[axis] += speed_gain * innovation
        covariance[0], covariance[1] = (1 - gain) * place, (1 - gain) * both
        covariance[2] -= speed_gain * both
        recovery = 0 if error > keypoint.error else min(step_s / config.error_recovery_s, 1)
        keypoint.error += (error - keypoint.error) * max(gain, recovery)

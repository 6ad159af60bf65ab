"""The keypoints' filter, against the textbook's matrices."""

from dataclasses import replace

import numpy as np
import pytest

from evpose.config import KalmanConfig, as_record
from evpose.scene import KEYPOINT
from evpose.tracking import kalman

SIDE, STEP_S, ERROR = 200.0, 0.01, 4.0


def started(pixels):
    keypoints = np.zeros(13, KEYPOINT)
    kalman.start(keypoints, pixels, np.full(13, ERROR))
    return keypoints


def step(keypoints, pixels, activity, config=None):
    config = as_record(config or KalmanConfig())
    kalman.predict(keypoints, np.full(13, activity), SIDE, STEP_S, config)
    if pixels is not None:
        kalman.correct(keypoints, pixels, np.full(13, ERROR), SIDE, STEP_S, config)


@pytest.mark.parametrize("seed", range(4))
def test_it_is_a_constant_velocity_kalman_filter(seed):
    rng, config = np.random.default_rng(seed), replace(KalmanConfig(), half_moving_activity=1e-12)
    measured = np.cumsum(rng.normal(0, 3, (40, 13, 2)), axis=0)
    kept = np.exp(-STEP_S / config.moving_coast_s)
    slow, move = np.diag([1, kept]), np.array([[1, STEP_S], [0, 1]])
    speed, place = (
        SIDE**2
        * STEP_S
        * np.array(
            [config.moving_speed_noise + config.still_speed_noise, config.moving_place_noise]
        )
    )
    noise = (config.usual_noise * SIDE) ** 2  # ERROR is the usual one
    keypoints = started(measured[0])
    state = np.stack([measured[0].ravel(), np.zeros(26)])
    covariance = np.diag([ERROR**2, (20 * ERROR) ** 2])
    for pixels in measured[1:]:
        step(keypoints, pixels, 1.0, config)
        state = move @ slow @ state
        covariance = move @ (slow @ covariance @ slow + np.diag([0, speed])) @ move.T
        covariance[0, 0] += place
        gain = covariance[:, :1] / (covariance[0, 0] + noise)
        state = state + gain * (pixels.ravel() - state[0])
        covariance = covariance - gain * covariance[:1]
    np.testing.assert_allclose(keypoints["position"].ravel(), state[0], atol=1e-6)
    np.testing.assert_allclose(keypoints["velocity"].ravel(), state[1], atol=1e-4)
    np.testing.assert_allclose(keypoints["covariance"][0], covariance.flat[[0, 1, 3]], rtol=1e-6)


def test_a_steady_movement_has_its_speed_and_no_lag():
    path = np.arange(100)[:, None, None] * np.full((13, 2), [1.5, -0.5])
    keypoints = started(path[0])
    for pixels in path[1:]:
        step(keypoints, pixels, 100.0)
    np.testing.assert_allclose(keypoints["position"], path[-1], atol=0.5)
    np.testing.assert_allclose(keypoints["velocity"], np.full((13, 2), [150, -50]), rtol=0.08)


def test_a_joint_without_events_stays_where_it_is_and_grows_less_sure():
    keypoints = started(np.zeros((13, 2)))
    keypoints["velocity"] = 100
    for _ in range(200):
        step(keypoints, None, 0.0)
    assert np.abs(keypoints["position"]).max() < 2 and (keypoints["error"] > ERROR).all()

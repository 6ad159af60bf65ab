"""Simulated takes for a given rig: someone moves where all of its cameras see them."""

from collections.abc import Iterator

import numpy as np

from evpose.errors import RigError
from evpose.recording import LabelledRecording
from evpose.rig import Rig
from evpose_sdk.sim import motion as body
from evpose_sdk.sim.scene import Scene
from evpose_sdk.sim.sensor import Sensor

Random = np.random.Generator
Take = list[LabelledRecording]

_SHORTEST_CLIP_S = 3
_USUAL_DISTANCE_M = 3.5


def stage(motion: np.ndarray, rig: Rig, rng: Random) -> np.ndarray:
    """Face a motion in a random direction, and put it where it is most in view."""
    turned = body.placed(motion, np.zeros(2), rng.uniform(-np.pi, np.pi))
    spots = _meeting_point(rig)[:2] + rng.normal(0, 0.25, 2) + rng.normal(0, 1, (60, 2)) * np.linspace(0, 1, 60)[:, None]
    outline = body.markers(turned[:: max(len(turned) // 40, 1)])
    candidates = outline + np.pad(spots, ((0, 0), (0, 1)))[:, None, None]
    pixels = np.stack([camera.project(candidates) / camera.size for camera in rig.cameras])
    shown = ((pixels > 0.02) & (pixels < 0.98)).all(axis=(0, -1)).mean(axis=(1, 2))
    if shown.max() < 0.3:
        raise RigError("The cameras share no view of the floor. The rig must have it at z = 0, z up.")
    return turned + np.append(spots[shown.argmax()], 0)


def _meeting_point(rig: Rig) -> np.ndarray:
    """Where the cameras look, or a usual distance ahead if they look the same way."""
    information, total = np.zeros((3, 3)), np.zeros(3)
    for camera in rig.cameras:
        forward = camera.world_to_camera[2, :3]
        trust = np.eye(3) - 0.99 * np.outer(forward, forward)
        information += trust
        total += trust @ (camera.centre + _USUAL_DISTANCE_M * forward)
    return np.linalg.solve(information, total)


def film(scene: Scene, rig: Rig, sensor: Sensor, rng: Random) -> Take:
    return [scene.record(camera, sensor, rng) for camera in rig.cameras]


def trials(clips: list[np.ndarray], rig: Rig, sensor: Sensor, seed: int = 0) -> Iterator[tuple[int, Take]]:
    """Each clip that is long enough, with its number. A seed fixes the person, whatever the sensor."""
    for number, clip in enumerate(clips):
        if len(clip) >= _SHORTEST_CLIP_S * body.RATE_HZ:
            rng = np.random.default_rng([seed, number])
            yield number, film(Scene.of(stage(clip, rig, rng), rng), rig, sensor, rng)

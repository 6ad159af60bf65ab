"""Simulated takes for a given rig: someone moves where all of its cameras see them."""

from collections.abc import Iterator

import numpy as np

from evpose.errors import RigError
from evpose.geometry.camera import meeting_point
from evpose.geometry.rig import Rig
from evpose.geometry.vertical import usual_up, z_up_from
from evpose.recording import LabelledRecording
from evpose_sdk.sim import motion as body
from evpose_sdk.sim.scene import Scene
from evpose_sdk.sim.sensor import Sensor

Random = np.random.Generator
Take = list[LabelledRecording]

_USUAL_HEIGHT_M = 1.2


def standing_rig(rig: Rig) -> Rig:
    """A rig in its first camera's axes knows no floor, so it is stood level, at a usual height."""
    frame = np.eye(4)
    frame[:3, :3] = z_up_from(usual_up(rig.cameras))
    frame[2, 3] = _USUAL_HEIGHT_M
    return rig if frame[0, 0] else rig.transformed(frame)


def stage(motion: np.ndarray, rig: Rig, rng: Random) -> np.ndarray:
    """Face a motion in a random direction, and put it where it is most in view."""
    turned = body.placed(motion, np.zeros(2), rng.uniform(-np.pi, np.pi))
    spots = (
        meeting_point(rig.cameras)[:2]
        + rng.normal(0, 0.25, 2)
        + rng.normal(0, 1, (60, 2)) * np.linspace(0, 1, 60)[:, None]
    )
    outline = body.markers(turned[:: max(len(turned) // 40, 1)])
    candidates = outline + np.pad(spots, ((0, 0), (0, 1)))[:, None, None]
    pixels = np.stack([camera.project(candidates) / camera.size for camera in rig.cameras])
    shown = ((pixels > 0.02) & (pixels < 0.98)).all(axis=(0, -1)).mean(axis=(1, 2))
    if shown.max() < 0.3:
        raise RigError(
            "The cameras share no view of the floor. The rig must have it at z = 0, z up."
        )
    return turned + np.append(spots[shown.argmax()], 0)


def film(scene: Scene, rig: Rig, sensor: Sensor, rng: Random) -> Take:
    return [scene.record(camera, sensor, rng) for camera in rig.cameras]


def trials(
    clips: list[np.ndarray], rig: Rig, sensor: Sensor, seed: int = 0, shortest_s: float = 3
) -> Iterator[tuple[int, Take]]:
    """Each long enough clip, with its number. A seed fixes the person, whatever the sensor."""
    for number, clip in enumerate(clips):
        if len(clip) >= shortest_s * body.RATE_HZ:
            rng = np.random.default_rng([seed, number])
            yield number, film(Scene.of(stage(clip, rig, rng), rng), rig, sensor, rng)

"""Simulated takes for a given rig: someone moves where its cameras see them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evpose.errors import RigError
from evpose.geometry.camera import meeting_point
from evpose.geometry.rig import Rig
from evpose.geometry.rigfiles.parts import rigid
from evpose.geometry.vertical import z_up_from
from evpose.recording import LabelledRecording
from evpose_sdk.sim import motion as body
from evpose_sdk.sim.scene import Scene
from evpose_sdk.sim.sensor import Sensor

Random = np.random.Generator
Take = list[LabelledRecording]

_WAIST_M, _HEAD_M = 1.0, 1.75
_LEAST_IN_VIEW = 0.3


def stage_frame(rig: Rig) -> np.ndarray:
    """The 4×4 transform from a rig's world to the simulator's, where z is up and the floor at 0.

    The floor goes through the world's origin if the cameras would see someone there. A rig in its
    first camera's axes knows no floor, so there it goes below where they look.
    """
    frame = rigid(z_up_from(rig.likely_up), np.zeros(3))
    level = rig.transformed(frame)
    middle = meeting_point(level.cameras)
    upright = np.linspace([*middle[:2], 0], [*middle[:2], _HEAD_M], 10)
    above = all(camera.centre[2] > 0.01 for camera in level.cameras)
    if not (above and _in_view(level, upright).mean() >= 0.5):
        frame[2, 3] = _WAIST_M - middle[2]
    return frame


def _in_view(rig: Rig, xyz: np.ndarray) -> np.ndarray:
    shares = np.stack([camera.project(xyz) / camera.size for camera in rig.cameras])
    return ((shares > 0.02) & (shares < 0.98)).all(axis=-1)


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
    views = _in_view(rig, candidates).sum(axis=0)
    # Where many cameras cover a room, no spot need be in view of them all.
    for wanted in range(len(rig.cameras), min(len(rig.cameras), 2) - 1, -1):
        shown = (views >= wanted).mean(axis=(1, 2))
        if shown.max() >= _LEAST_IN_VIEW:
            return turned + np.append(spots[shown.argmax()], 0)
    raise RigError(
        "The cameras share no view of someone who stands where they look. Check which way is up "
        "in the rig's world, and give it with --up."
    )


def film(scene: Scene, rig: Rig, sensor: Sensor, rng: Random) -> Take:
    return [scene.record(camera, sensor, rng) for camera in rig.cameras]


def trials(
    clips: list[np.ndarray], rig: Rig, sensor: Sensor, seed: int = 0, shortest_s: float = 3
) -> Iterator[tuple[int, Take]]:
    """Each long enough clip, with its number. A seed fixes the person, whatever the sensor.

    The labels are in the rig's own world.
    """
    frame = stage_frame(rig)
    level = rig.transformed(frame)
    for number, clip in enumerate(clips):
        if len(clip) >= shortest_s * body.RATE_HZ:
            rng = np.random.default_rng([seed, number])
            take = film(Scene.of(stage(clip, level, rng), rng), level, sensor, rng)
            xyz = (take[0].joints_xyz - frame[:3, 3]) @ frame[:3, :3]
            yield number, [replace(recording, joints_xyz=xyz) for recording in take]

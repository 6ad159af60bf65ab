"""Scenes with several people, who cross in the images but keep their distance in the room."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evpose.errors import RigError
from evpose.geometry.camera import meeting_point
from evpose.geometry.rig import Rig
from evpose_sdk.sim import motion as body
from evpose_sdk.sim.figure import dress
from evpose_sdk.sim.scene import Scene
from evpose_sdk.sim.sensor import Sensor

Random = np.random.Generator

#: Between two people's pelvises, over the floor.
LEAST_APART_M = 0.7

_LEAST_IN_VIEW = 0.9
_CLIPS_A_PERSON, _SPOTS_A_CLIP = 20, 100


@dataclass(frozen=True, eq=False)
class CrowdTake:
    #: For each camera.
    events: list[np.ndarray]
    label_t_us: np.ndarray
    #: (people, labels, 13, 3)
    joints_xyz: np.ndarray


def back_and_forth(clip: np.ndarray, seconds: float) -> np.ndarray:
    """A clip played forwards and backwards until it is long enough."""
    last = len(clip) - 1
    return clip[last - np.abs(np.arange(round(seconds * body.RATE_HZ) + 1) % (2 * last) - last)]


def stage_crowd(
    clips: Sequence[np.ndarray], rig: Rig, people: int, rng: Random, seconds: float = 8
) -> list[np.ndarray]:
    """Random clips, facing any way, each mostly in view of two cameras if there are two."""
    middle, motions = meeting_point(rig.cameras)[:2], list[np.ndarray]()
    spread_m = 0.45 * np.sqrt(people)
    for _ in range(_CLIPS_A_PERSON * people):
        clip = back_and_forth(clips[int(rng.integers(len(clips)))], seconds)
        # A clip that is hard to place gets many tries, or walks would be rare.
        for spot in middle + rng.normal(0, spread_m, (_SPOTS_A_CLIP, 2)):
            motion = body.placed(clip, spot, rng.uniform(-np.pi, np.pi))
            if all(_apart(motion, other) for other in motions) and _in_view(motion, rig):
                motions.append(motion)
                break
        if len(motions) == people:
            return motions
    raise RigError(f"There is no room for {people} people in view of these cameras.")


def film_crowd(motions: Sequence[np.ndarray], rig: Rig, sensor: Sensor, rng: Random) -> CrowdTake:
    scene = Scene(len(motions[0]), [dress(motion, rng) for motion in motions])
    take = [scene.record(camera, sensor, rng) for camera in rig.cameras]
    frames = take[0].label_t_us * 1e-6 * body.RATE_HZ
    truth = np.array([body.at_frames(body.markers(motion), frames) for motion in motions])
    return CrowdTake([recording.events for recording in take], take[0].label_t_us, truth)


def _in_view(motion: np.ndarray, rig: Rig) -> bool:
    outline = body.markers(motion[::10])
    shares = np.stack([camera.project(outline) / camera.size for camera in rig.cameras])
    views = ((shares > 0) & (shares < 1)).all(axis=-1).sum(axis=0)
    return bool((views >= min(len(rig.cameras), 2)).mean() >= _LEAST_IN_VIEW)


def _apart(first: np.ndarray, second: np.ndarray) -> bool:
    gaps = first[:, body.PELVIS, :2] - second[:, body.PELVIS, :2]
    return bool(np.linalg.norm(gaps, axis=1).min() >= LEAST_APART_M)

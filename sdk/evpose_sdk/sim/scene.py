"""A scene, and the labelled recording that a camera makes of it."""

from dataclasses import dataclass, field

import numpy as np

from evpose.events import Size
from evpose.geometry.camera import Camera
from evpose.recording import LabelledRecording
from evpose.skeleton import JOINT_COUNT
from evpose_sdk.sim.figure import dress
from evpose_sdk.sim.motion import RATE_HZ, at_frames, markers
from evpose_sdk.sim.sensor import Sensor, smooth_field
from evpose_sdk.sim.shapes import Capsules, log_uniform

LABEL_PERIOD_US = 10_000


@dataclass
class Scene:
    frames: int
    things: list[Capsules] = field(default_factory=list)
    #: The motion of the person to track, or None for a room without one.
    subject: np.ndarray | None = None
    #: How far the wall's brightness varies.
    clutter: float = 0.15

    @classmethod
    def of(cls, motion: np.ndarray, rng: np.random.Generator, faint: bool = False) -> "Scene":
        return cls(len(motion), [dress(motion, rng, faint)], motion)

    def record(self, camera: Camera, sensor: Sensor, rng: np.random.Generator) -> LabelledRecording:
        capsules = Capsules.join(self.things) if self.things else None
        wall = self.clutter * _wall(camera.size, rng)
        events = sensor.record(capsules, camera, wall, self.frames, rng)
        label_t_us = np.arange(0, (self.frames - 1) * 10**6 // RATE_HZ + 1, LABEL_PERIOD_US)
        if self.subject is None:
            xyz = np.full((len(label_t_us), JOINT_COUNT, 3), np.nan)
        else:
            xyz = at_frames(markers(self.subject), label_t_us * 1e-6 * RATE_HZ)
        return LabelledRecording(events, camera.size, label_t_us, camera.project(xyz), xyz)


def _wall(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Uneven light, a floor, and rectangles for doors, shelves and pictures."""
    width, height = size
    wall = 0.6 * smooth_field(size, rng.integers(2, 8), rng)
    wall[int(height * rng.uniform(0.4, 1)) :] += rng.normal()
    for _ in range(rng.integers(0, 25)):
        x, y = rng.integers(width), rng.integers(height)
        wide, tall = (int(log_uniform(rng, 0.01, 0.4) * height) + 1 for _ in "xy")
        wall[max(0, y - tall) : y + tall, max(0, x - wide) : x + wide] += rng.normal(0, 0.8)
    if rng.random() < 0.25:
        wall += rng.uniform(0.2, 0.8) * smooth_field(size, rng.integers(20, 90), rng)
    return wall

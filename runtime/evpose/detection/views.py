"""The stages that each camera has to itself, from its events to a skeleton in its pixels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from evpose._util.workers import Together, in_turn
from evpose.detection.keypoints import DETECTION_DTYPE, decode
from evpose.events import Size
from evpose.frontend.activity import Activity
from evpose.frontend.denoise import Denoiser
from evpose.frontend.raster import make_raster
from evpose.model.engines import Engine
from evpose.model.spec import InputSpec
from evpose.skeleton import JOINT_COUNT
from evpose.tracking.follow import Follower
from evpose.tracking.kalman import JOINT_DTYPE

#: Called with a stage's name whenever that stage has finished some work.
StageListener = Callable[[str], None]

#: Fewer events than this take less time than waking another thread does.
_WORTH_A_THREAD = 4000


def unheard(_stage: str) -> None:
    """The listener for work that is not timed."""


class Step(NamedTuple):
    #: Each camera's events, in the `seconds` up to `t_us`.
    events: Sequence[np.ndarray]
    t_us: int
    seconds: float
    #: The time since the detector last looked, or zero if it is not to look now.
    unseen_s: float


class Views:
    """`engines` run the detector: one for each camera, or one for all."""

    def __init__(
        self,
        spec: InputSpec,
        sizes: Sequence[Size],
        engines: Sequence[Engine],
        together: Together = in_turn,
    ) -> None:
        self._spec, self._engines, self._together = spec, engines, together
        self.joints = np.zeros((len(sizes), JOINT_COUNT), JOINT_DTYPE)
        self.followers = [Follower(*view) for view in zip(sizes, self.joints, strict=True)]
        self._denoisers = [Denoiser(size) for size in sizes]
        self._rasters = [make_raster(spec, size) for size in sizes]
        self._activities = [Activity(size) for size in sizes]
        self._inputs = [view for engine in engines for view in engine.inputs[0]]
        detections = np.zeros(len(self._inputs), DETECTION_DTYPE)
        self._detections, self._batches = list(detections), np.split(detections, len(engines))
        self._boxes: dict[int, np.ndarray] = {}

    @property
    def freshness(self) -> list[float]:
        return [activity.freshness for activity in self._activities]

    def rehearse(self, step_s: float) -> None:
        """Make every view follow a made-up person, so that all that this takes is compiled."""
        for camera, follower in enumerate(self.followers):
            box, detection = np.array([0.0, 0.0, 16.0, 16.0]), self._detections[camera]
            self._boxes = {camera: box}
            self._detect(camera % len(self._engines), 0, unheard)
            detection["joints"] = np.linspace(0.1, 0.9, JOINT_COUNT)[:, None]
            detection["errors"], detection["presence"] = 0.01, 10
            self._activities[camera].near(np.zeros((1, 2)), 1.0)
            for seen_s in (0.01, 1.0, 1.0):
                follower.aim(self._activities[camera], step_s)
                follower.observe(detection, box, seen_s)

    def take(self, step: Step, done: StageListener = unheard) -> None:
        boxes = self._boxes
        boxes.clear()
        if len(self._engines) == 1:
            for camera in range(len(self.followers)):
                self._aim(camera, step, done)
            self._detect(0, step.t_us, done)
        else:
            own = partial(self._aim_and_detect, 0, step, done)
            if len(step.events[1]) > _WORTH_A_THREAD:
                self._together(own, partial(self._aim_and_detect, 1, step, unheard))
            else:
                # Short calls in two threads would only wait for the GIL. With this head start the
                # helper also ends first, so that the caller need not sleep.
                self._aim(1, step, done)
                together = self._together if boxes else in_turn
                together(own, partial(self._detect, 1, step.t_us, unheard))
            done("detect" if boxes else "window")
        for camera, box in boxes.items():
            self.followers[camera].observe(self._detections[camera], box, step.unseen_s)
        done("follow")

    def _aim_and_detect(self, camera: int, step: Step, done: StageListener) -> None:
        self._aim(camera, step, done)
        self._detect(camera, step.t_us, done)

    def _aim(self, camera: int, step: Step, done: StageListener) -> None:
        denoiser, activity = self._denoisers[camera], self._activities[camera]
        kept = denoiser(step.events[camera])
        done("denoise")
        self._rasters[camera].add(kept)
        activity.update(kept, step.t_us, step.seconds, denoiser.residual_hz)
        done("window")
        if (
            step.unseen_s
            and (box := self.followers[camera].aim(activity, step.unseen_s)) is not None
        ):
            self._boxes[camera] = box
        done("follow")

    def _detect(self, engine: int, t_us: int, done: StageListener) -> None:
        """Look into the boxes of an engine's cameras, and put back what was really shown."""
        boxes, served = self._boxes, range(engine, len(self._rasters), len(self._engines))
        if cameras := [camera for camera in served if camera in boxes]:
            for camera in cameras:
                boxes[camera] = self._rasters[camera].draw(
                    t_us, boxes[camera], self._inputs[camera]
                )
            done("rasterise")
            outputs = self._engines[engine].run()
            done("detect")
            decode(self._spec, outputs, self._batches[engine])
            done("keypoints")

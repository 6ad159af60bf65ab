"""The stages that each camera has to itself, and the detector that the cameras share."""

from collections.abc import Callable, Sequence

import numpy as np

from evpose.activity import Activity
from evpose.denoise import Denoiser
from evpose.engines import Engine
from evpose.events import Size
from evpose.follow import Follower
from evpose.keypoints import DETECTION_DTYPE, decode
from evpose.raster import make_raster
from evpose.skeleton import JOINT_COUNT
from evpose.smoothing import JOINT_DTYPE
from evpose.spec import InputSpec

#: Called with a stage's name whenever that stage has finished some work.
StageListener = Callable[[str], None]


class Views:
    """Events in, and one followed skeleton in pixels for each camera out."""

    def __init__(self, spec: InputSpec, sizes: Sequence[Size], engine: Engine) -> None:
        self._spec, self._engine = spec, engine
        self.joints = np.zeros((len(sizes), JOINT_COUNT), JOINT_DTYPE)
        self.followers = [Follower(*view) for view in zip(sizes, self.joints, strict=True)]
        self._stages = [(Denoiser(size), make_raster(spec, size), Activity(size)) for size in sizes]
        (self._inputs,) = engine.inputs
        self._detections = np.zeros(len(self._inputs), DETECTION_DTYPE)

    @property
    def freshness(self) -> list[float]:
        return [activity.freshness for _, _, activity in self._stages]

    def rehearse(self, step_s: float) -> None:
        """Make every view follow a made-up person, so that all that this takes is compiled."""
        boxes = [np.array([0.0, 0.0, 16.0, 16.0])] * len(self._stages)
        for (_, raster, _), box, out in zip(self._stages, boxes, self._inputs, strict=False):
            raster.draw(0, box, out)
        decode(self._spec, self._engine.run(), self._detections)
        detection = self._detections[0]
        detection["joints"] = np.linspace(0.1, 0.9, JOINT_COUNT)[:, None]
        detection["errors"], detection["presence"] = 0.01, 10
        for follower, box, (_, _, activity) in zip(
            self.followers, boxes, self._stages, strict=True
        ):
            activity.near(np.zeros((1, 2)), 1.0)
            for seen_s in (0.01, 1.0, 1.0):
                follower.aim(activity, step_s)
                follower.observe(detection, box, seen_s)

    def add(
        self, events: Sequence[np.ndarray], t_us: int, step_s: float, done: StageListener
    ) -> None:
        """Take each camera's events since the last step."""
        for camera, (denoiser, raster, activity) in enumerate(self._stages):
            kept = denoiser(events[camera])
            done("denoise")
            raster.add(kept)
            activity.update(kept, t_us, step_s, denoiser.residual_hz)
            done("window")

    def look(self, t_us: int, step_s: float, done: StageListener) -> None:
        """Bring the followers up to `t_us`. `step_s` is the time since the last look."""
        shown = []
        for camera, (_, raster, activity) in enumerate(self._stages):
            box = self.followers[camera].aim(activity, step_s)
            done("follow")
            if box is not None:
                shown.append((camera, raster.draw(t_us, box, self._inputs[camera])))
                done("rasterise")
        if not shown:
            return
        outputs = self._engine.run()
        done("detect")
        decode(self._spec, outputs, self._detections)
        done("keypoints")
        for camera, box in shown:
            self.followers[camera].observe(self._detections[camera], box, step_s)
        done("follow")

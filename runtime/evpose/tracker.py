"""Events in, poses out. The Tracker wires the stages, and has no I/O or clock."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Self

import numpy as np

from evpose._util.files import PathLike
from evpose._util.timing import StageListener, untimed
from evpose._util.workers import WorkerPool
from evpose.config import TrackerConfig
from evpose.detection.detector import Detector
from evpose.detection.roi import RoiChooser
from evpose.errors import EvposeError
from evpose.events import EVENT_DTYPE, Size
from evpose.frontend.frontend import Frontend
from evpose.frontend.synchroniser import Synchroniser
from evpose.fusion.report import Reporter
from evpose.fusion.skeletons import fuse
from evpose.geometry.camera import canonical_order
from evpose.geometry.rig import Rig
from evpose.geometry.sensors import sized_cameras, usual_sizes
from evpose.geometry.vertical import Up, parse_up, usual_up
from evpose.health.calibration_monitor import CalibrationMonitor
from evpose.health.up_finder import UpFinder
from evpose.lifting.lifter import StreamingLifter
from evpose.model.bundle import DEFAULT_MODEL, Bundle
from evpose.model.engines import Backend, Engines
from evpose.model.spec import SurfaceSpec
from evpose.pose import Pose
from evpose.scene import empty_scene, live_tracks, make_up_person
from evpose.skeleton import HEIGHTS_M
from evpose.tracking.association import associate
from evpose.tracking.prediction import predict

_RATES_HZ = (1, 1000)
_DEFAULTS = TrackerConfig()


class Tracker:
    """Tracks everyone before one to eight cameras. It is warm when the constructor returns.

    Without a `rig` it takes one camera of `size`, and `xyz` is in that camera's axes, for a
    guessed lens. `height` is a person's, in metres: one camera takes its distances from it, and
    several start from it and measure the true one. `up` is an axis of the rig's world, where the
    rig does not say. Use each Tracker from one thread at a time.
    """

    def __init__(
        self,
        rig: Rig | PathLike | None = None,
        model: PathLike | Engines | None = None,
        backend: Backend = "auto",
        rate_hz: float = 100,
        *,
        size: Size | None = None,
        height: float = 1.7,
        threads: int | None = None,
        up: Up | None = None,
        config: TrackerConfig = _DEFAULTS,
    ) -> None:
        _check_range("rate_hz must be", rate_hz, _RATES_HZ)
        _check_range("height must be in metres,", height, HEIGHTS_M)
        self.rig = rig if rig is None or isinstance(rig, Rig) else Rig.load(rig)
        self.rate_hz, self.size, self.config, self._height = rate_hz, size, config, float(height)
        self._stated_up = parse_up(up) if up is not None else self.rig.up if self.rig else None
        self._steps_a_pose = math.ceil(config.roi.slowest_detection_hz / rate_hz)
        self._step_hz = Fraction(rate_hz).limit_denominator(1000) * self._steps_a_pose
        self._step_s = float(1 / self._step_hz)
        if not isinstance(model, Engines):
            model = Engines(
                Bundle.load(DEFAULT_MODEL if model is None else model), backend, threads
            )
        self._engines, self._pool = model, WorkerPool(model.threads)
        #: The names of the skeleton's joints, and the back end in use.
        self.joints, self.backend = model.joints, model.backend
        #: Called with a stage's name whenever it has finished some work, for timing.
        self.on_stage: StageListener = untimed
        self._elapsed_s, self.skipped = 0.0, 0
        self.reset(usual_sizes(self.rig, size))

    def push(
        self,
        camera: int,
        events: np.ndarray,
        until_us: int | None = None,
        *,
        most_poses: int | None = None,
    ) -> list[Pose]:
        """Take a camera's next events, and return the poses that all cameras have now reached.

        `until_us` says that this camera has nothing more before that time. A live loop that has
        fallen behind gives `most_poses`, to compute only the newest; `skipped` counts the rest.
        """
        done, poses = self.on_stage, []
        done("")
        self._synchroniser.add(camera, events, until_us)
        oldest_us = math.inf if most_poses is None else most_poses * 1e6 / self.rate_hz
        for step, t_us, age_us, packets in self._synchroniser.due():
            done("queue")
            self._frontend.update([packets[c] for c in self._order], t_us, self._step_s, done)
            self._elapsed_s += self._step_s
            wanted = step % self._steps_a_pose == 0
            if age_us >= oldest_us:
                self.skipped += wanted
                continue
            if live_tracks(self.scene) or self._frontend.anything_moves:
                self._step(t_us, self._elapsed_s, done)
            self._elapsed_s = 0.0
            if wanted:
                poses.append(self._reporter(self.scene, t_us))
                done("report")
        done("queue")
        return poses

    def _step(self, t_us: int, elapsed_s: float, done: StageListener) -> None:
        scene, activity = self.scene, self._frontend.activity
        predict(scene, activity, elapsed_s)
        rois = self._choose_rois(scene, activity, elapsed_s)
        rois = self._up_finder.add_sweeps(scene, rois, elapsed_s)
        done("predict")
        detections = self._detector.run(self._frontend.rasters, scene, rois, t_us, done)
        detections = self._up_finder.take_sweeps(scene, detections)
        associate(scene, detections, activity.grids, elapsed_s)
        done("associate")
        self._lifter.run(scene, elapsed_s)
        done("lift")
        fuse(scene, self._height, elapsed_s)
        self._monitor.watch(scene, activity, elapsed_s)
        done("fuse")

    def reset(self, sizes: Sequence[Size] | None = None) -> None:
        """Forget everything. `sizes` are the sensors' from now on."""
        if sizes is not None:
            self.cameras = sized_cameras(self.rig, sizes)
        self._start()
        self._warm_up()
        self._start()

    def close(self) -> None:
        """End the Tracker's threads, as leaving a `with` block does."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def up(self) -> np.ndarray:
        """The direction of the world that points up: as stated, or as the people show it."""
        return self.scene.rig[0]["up"].copy()

    @property
    def rig_fits(self) -> bool:
        """False while cameras disagree about a person, as after one of them was bumped."""
        return self._monitor.rig_fits

    @property
    def keypoints(self) -> np.ndarray:
        """The newest Pose's pixels as each camera has them, before lifting. NaN if it has none."""
        return self._reporter.keypoints(self.scene)[np.argsort(self._order)]

    @property
    def left_out(self) -> int:
        """How many people the newest Pose lacks, because it holds the 16 nearest."""
        return self._reporter.left_out

    @property
    def dropped(self) -> int:
        """The stray events that were left out since the last reset."""
        return self._synchroniser.dropped

    def count_dropped(self, count: int) -> None:
        """Add strays to `dropped` that were left out before they came to `push`."""
        self._synchroniser.dropped += count

    def _start(self) -> None:
        engines, config = self._engines, self.config
        # The stages break ties by the cameras' order, so theirs does not depend on the caller's.
        self._order = canonical_order(self.cameras)
        cameras = [self.cameras[camera] for camera in self._order]
        stated, crops = self._stated_up is not None, isinstance(engines.detector, SurfaceSpec)
        likely_up = self.rig.likely_up if self.rig else usual_up(cameras)
        up = likely_up if self._stated_up is None else self._stated_up
        #: What the stages know, in their own order of the cameras.
        self.scene = scene = empty_scene(cameras, up, config)
        self._synchroniser = Synchroniser([camera.size for camera in self.cameras], self._step_hz)
        self._frontend = Frontend(engines.detector, [c.size for c in cameras], self._pool, config)
        self._choose_rois = RoiChooser(self._frontend.activity, not crops)
        self._up_finder = UpFinder(scene, cameras, stated, crops, config.up)
        self._detector = Detector(engines, self._pool)
        self._lifter = StreamingLifter(engines, len(cameras), self._step_s)
        self._monitor = CalibrationMonitor(scene, self._order, self._lifter, config)
        self._reporter = Reporter(self.cameras)
        self._elapsed_s, self.skipped = 0.0, 0

    def _warm_up(self) -> None:
        """Go once through every compiled stage, with a made-up person."""
        for camera in range(len(self.cameras)):
            self.push(camera, np.zeros(2, EVENT_DTYPE), until_us=round(2e6 * self._step_s))
        make_up_person(self.scene)
        self._step(0, self._step_s, untimed)
        make_up_person(self.scene)
        for stage in (self._detector, self._up_finder, self._monitor):
            stage.warm_up(self.scene)
        self._reporter(self.scene, 0)


def _check_range(name: str, value: float, bounds: tuple[float, float]) -> None:
    if not bounds[0] <= value <= bounds[1]:
        raise EvposeError(f"{name} from {bounds[0]} to {bounds[1]}, not {value}.")

"""Events in, poses out. The Tracker wires the stages, and has no I/O or clock."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from evpose._util.files import PathLike
from evpose.detection.views import StageListener, Step, Views, unheard
from evpose.errors import EvposeError
from evpose.events import EVENT_DTYPE, Size
from evpose.frontend.synchroniser import Synchroniser
from evpose.fusion.body import Body
from evpose.geometry.rig import Rig
from evpose.geometry.sensors import sized_cameras, usual_sizes
from evpose.geometry.vertical import Up, parse_up, usual_up
from evpose.lifting.lifter import StreamingLifter
from evpose.model.bundle import DEFAULT_MODEL, Bundle
from evpose.model.engines import Backend, Engines
from evpose.pose import Pose
from evpose.skeleton import JOINT_COUNT

_RATES_HZ = (1, 1000)
# Below this rate a person could leave their box between steps, so steps are taken between poses.
_SLOWEST_STEPS_HZ = 50
_LONGEST_STEP_S = 0.08
_NO_CONFIDENCE = np.zeros(JOINT_COUNT)
_NO_VELOCITY = np.zeros((JOINT_COUNT, 3))


class Tracker:
    """Tracks one person with one or two cameras. It is warm when the constructor returns.

    Without a `rig` it takes one camera of `size`, and `xyz` is in that camera's axes, for a
    guessed lens. `height` is the person's, in metres: one camera takes its distances from it,
    and two start from it and measure the true one. Use each Tracker from one thread at a time.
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
    ) -> None:
        if not _RATES_HZ[0] <= rate_hz <= _RATES_HZ[1]:
            raise EvposeError(
                f"rate_hz must be from {_RATES_HZ[0]} to {_RATES_HZ[1]}, not {rate_hz}."
            )
        if not 0.7 <= height <= 2.4:
            raise EvposeError(f"height must be in metres, from 0.7 to 2.4, not {height}.")
        self.rig = rig if rig is None or isinstance(rig, Rig) else Rig.load(rig)
        self.rate_hz, self._height = rate_hz, height
        self._steps_a_pose = math.ceil(_SLOWEST_STEPS_HZ / rate_hz)
        self._step_hz = Fraction(rate_hz).limit_denominator(1000) * self._steps_a_pose
        self._step_s = float(1 / self._step_hz)
        if not isinstance(model, Engines):
            model = Engines(
                Bundle.load(DEFAULT_MODEL if model is None else model), backend, threads
            )
        self._engines = model
        #: Called with a stage's name whenever it has finished some work, for timing.
        self.on_stage: StageListener = unheard
        #: The size of the sensors that neither the rig nor their source states, if it was given.
        self.size = size
        self._up = parse_up(up) if up is not None else self.rig.up if self.rig else None
        self.skipped, self._unseen_s = 0, 0.0
        self.reset(usual_sizes(self.rig, size))

    @property
    def backend(self) -> str:
        """The back end in use, which `auto` has chosen if none was named."""
        return self._engines.backend

    @property
    def up(self) -> np.ndarray:
        """The direction of the world that points up. It is settled by the first person's pose."""
        return usual_up(self.cameras) if self._up is None else self._up

    @property
    def rig_fits(self) -> bool:
        """False while the cameras disagree about the person, as after one of them was bumped."""
        return self._body.inspector.rig_fits

    @property
    def keypoints(self) -> np.ndarray:
        """The newest pose's pixels as each camera has them, before lifting. NaN if it has none."""
        following = np.array([follower.following for follower in self._views.followers])
        return np.where(following[:, None, None], self._views.joints["position"], np.nan)

    @property
    def dropped(self) -> int:
        """The stray events that were left out since the last reset."""
        return self._synchroniser.dropped

    def count_dropped(self, count: int) -> None:
        """Add strays to `dropped` that were left out before they came to `push`."""
        self._synchroniser.dropped += count

    def reset(self, sizes: Sequence[Size] | None = None) -> None:
        """Forget everything. `sizes` are the sensors' from now on."""
        if sizes is not None:
            self.cameras = sized_cameras(self.rig, sizes)
            self._together = self._engines.together(len(self.cameras))
        self._start()
        self._warm_up()
        self._start()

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
        done = self.on_stage
        done("")
        self._synchroniser.add(camera, events, until_us)
        poses = []
        oldest_us = math.inf if most_poses is None else most_poses * 1e6 / self.rate_hz
        for step, t_us, age_us, packets in self._synchroniser.due():
            done("queue")
            self._unseen_s = min(self._unseen_s + self._step_s, _LONGEST_STEP_S)
            unseen_s = self._unseen_s if age_us < oldest_us else 0.0
            self._views.take(Step(packets, t_us, self._step_s, unseen_s), done)
            wanted = step % self._steps_a_pose == 0
            if not unseen_s:
                self.skipped += wanted
                continue
            pose, self._unseen_s = self._pose(t_us, unseen_s), 0.0
            if wanted:
                poses.append(pose)
        done("queue")
        return poses

    def _pose(self, t_us: int, step_s: float) -> Pose:
        followers = self._views.followers
        if followers[0].moving or followers[-1].moving:
            self._last = Pose(t_us, "tracked", *self._body.step(step_s, self.on_stage), 0)
        elif followers[0].following or followers[-1].following:
            last = self._last
            self._last = Pose(t_us, "held", last.xyz, _NO_VELOCITY, last.confidence, last.pixels, 0)
        else:
            self._body.vanish()
            self._last = _absent(t_us)
        return self._last

    def _start(self) -> None:
        count, engines = len(self.cameras), self._engines
        optics = np.concatenate([camera.optics for camera in self.cameras])
        sizes = [camera.size for camera in self.cameras]
        self._synchroniser = Synchroniser(sizes, self._step_hz)
        self._views = Views(engines.detector, sizes, engines.detectors_for(count), self._together)
        lifter = StreamingLifter(engines.lifter, engines.lifter_for(count), optics, self._step_s)
        self._body = Body(self._views, lifter, optics, self._height)
        self._last, self._unseen_s, self.skipped = _absent(0), 0.0, 0

    def _warm_up(self) -> None:
        """Go once through every compiled stage, with a made-up person."""
        for camera in range(len(self.cameras)):
            self.push(camera, np.zeros(2, EVENT_DTYPE), until_us=round(2e6 * self._step_s))
        self._views.rehearse(self._step_s)
        self._body.rehearse(self._step_s)


def _absent(t_us: int) -> Pose:
    return Pose(t_us, "absent", None, None, _NO_CONFIDENCE, None)

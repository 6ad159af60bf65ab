"""The person in the world: wires the lifter and the fusion to the views' followers."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.detection.views import StageListener, Views, unheard
from evpose.fusion import multiview as fuse
from evpose.geometry.camera import project_points
from evpose.health.calibration_monitor import Inspector
from evpose.lifting.features import Pair
from evpose.lifting.lifter import StreamingLifter
from evpose.skeleton import JOINT_COUNT, TRUNK

#: The error at which confidence is one half.
HALF_CONFIDENCE_M = 0.05

_VELOCITY_S = 0.03
_HANDOVER_S = 0.12
_DRIFT_FORGOTTEN_S = 0.08
_DARK_FRESHNESS = 0.2
_DRIFT_GAIN = 1.5
_NO_DRIFT_M, _TRUSTED_DRIFT_M, _LARGEST_DRIFT_M = 1e-4, 0.05, 0.5
_SIDES_GAIN = 2.0
_MISFIT_CONFIDENCE = 0.5
_NEITHER, _BOTH = (False, False), (True, True)


class Body:
    def __init__(
        self, views: Views, lifter: StreamingLifter, optics: np.ndarray, height: float
    ) -> None:
        self._views, self._lifter, self._optics, self._height = views, lifter, optics, height
        self._centres = np.ascontiguousarray(optics["centre"])
        self._state = np.zeros(1, fuse.BODY_DTYPE)[0]
        self.inspector = Inspector(optics, views.followers, lifter)
        self._swapped = lifter.shapes["swapped"]
        self._seen_before = self._trusted_before = _NEITHER
        self._dark, self._drifts = [False, False], [0.0, 0.0]
        # Where the joints were, what is left of a change of views' jump, and two velocities.
        self._trail = np.zeros((4, JOINT_COUNT, 3))

    def step(self, step_s: float, done: StageListener) -> tuple[np.ndarray, ...]:
        """Return xyz, velocity, confidence and pixels. Some view must be following someone."""
        followers, state, seen = self._views.followers, self._state, self._seen()
        first, swapped = True, False
        for camera, follower in enumerate(followers):
            if follower.age_s == 0:
                self._lifter.forget(camera)
            elif seen[camera]:
                first = self._seen_before == _NEITHER
                # From one view of real people, the detector tells sides better than the lifter.
                gain = _SIDES_GAIN if seen == _BOTH else 0.0
                swapped |= follower.settle_sides(gain * self._swapped.item(camera), step_s)
        if first:
            state.base[:] = 0
            state["height"] = self._height
            state["height_variance"] = (fuse.HEIGHT_SPREAD * self._height) ** 2
        trusted = self._trusted(step_s) if seen == _BOTH else _NEITHER
        changed = seen != self._seen_before or trusted != self._trusted_before
        self._seen_before, self._trusted_before = seen, trusted
        self._lifter.step(self._views.joints, seen, trusted, step_s)
        done("lift")

        fuse.estimate(self._lifter.shapes, seen, self._centres, state, step_s)
        xyz, velocity, confidence, pixels = _carry_on(
            state, self._trail, self._optics, first or swapped, changed, step_s
        )
        self.inspector.step(self._views.joints, step_s)
        if not self.inspector.rig_fits:
            confidence *= _MISFIT_CONFIDENCE
        done("triangulate")
        return xyz, velocity, confidence, pixels

    def rehearse(self, step_s: float) -> None:
        self.step(step_s, unheard)
        if len(self._optics) == 2:
            self.inspector.look(self._views.joints)
            self._drift(0, False, step_s)

    def vanish(self) -> None:
        self._seen_before = _NEITHER

    def _seen(self) -> Pair:
        """The views that have the person. One that they are leaving yields to the other."""
        first, *others = self._views.followers
        if not (others and others[0].following):
            return first.following, False
        if not first.following:
            return False, True
        staying = not first.leaving, not others[0].leaving
        return _BOTH if staying == _NEITHER else staying

    def _trusted(self, step_s: float) -> Pair:
        """A view whose events stop while the other's go on has gone dark: it shows the past."""
        followers, freshness, drifts = self._views.followers, self._views.freshness, self._drifts
        for camera, follower in enumerate(followers):
            other = 1 - camera
            dark = followers[other].moving and (
                not follower.moving or freshness[camera] < _DARK_FRESHNESS * freshness[other]
            )
            if dark or self._dark[camera] or drifts[camera] > _NO_DRIFT_M:
                self._dark[camera], drifts[camera] = dark, self._drift(camera, dark, step_s)
                if drifts[camera] > _LARGEST_DRIFT_M:
                    follower.drop()
        if not self.inspector.rig_fits:
            return _NEITHER
        return drifts[0] < _TRUSTED_DRIFT_M, drifts[1] < _TRUSTED_DRIFT_M

    def _drift(self, camera: int, dark: bool, step_s: float) -> float:
        return _drift(self._state, self._views.joints, self._optics, camera, dark, step_s)


@kernel
def _drift(
    body: Record, joints: np.ndarray, optics: np.ndarray, camera: int, dark: bool, step_s: float
) -> float:
    """A dark view's joints have gone about as far as the other view has seen them go."""
    drift, anchors, other = body.drift[camera], body.anchors[camera], 1 - camera
    metres = _DRIFT_GAIN * body.distances[other] / optics[other].matrix[1, 1]
    for joint in range(JOINT_COUNT):
        x, y = joints[other, joint].position
        if not dark:
            anchors[joint, 0] = 0
            drift[joint] *= np.exp(-step_s / _DRIFT_FORGOTTEN_S)
        elif not anchors[joint, 0]:
            anchors[joint, 0], anchors[joint, 1] = x, y
        else:
            gone = metres * np.hypot(x - anchors[joint, 0], y - anchors[joint, 1])
            drift[joint] = max(drift[joint], gone)
    trunk = 0.0
    for joint in TRUNK:
        trunk += drift[joint] / len(TRUNK)
    return trunk


@kernel
def _carry_on(
    body: Record, trail: np.ndarray, optics: np.ndarray, restart: bool, changed: bool, step_s: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Differentiate, and spread over time the jump that a change of views would cause."""
    xyz, velocity = np.empty((JOINT_COUNT, 3)), np.empty((JOINT_COUNT, 3))
    confidence, pixels = np.empty(JOINT_COUNT), np.empty((len(optics), JOINT_COUNT, 2))
    previous, jump, rough, speeds = trail[0], trail[1], trail[2], trail[3]
    kept, follow = np.exp(-step_s / _HANDOVER_S), 1 - np.exp(-step_s / _VELOCITY_S)
    for joint in range(JOINT_COUNT):
        for axis in range(3):
            place = body.xyz[joint, axis]
            if restart:
                previous[joint, axis] = place
                jump[joint, axis] = rough[joint, axis] = speeds[joint, axis] = 0
            elif changed:
                jump[joint, axis] = previous[joint, axis] + speeds[joint, axis] * step_s - place
            jump[joint, axis] *= kept
            place += jump[joint, axis]
            moved = (place - previous[joint, axis]) / step_s
            # Smoothed twice, since differences magnify the jitter from pose to pose.
            rough[joint, axis] += (moved - rough[joint, axis]) * follow
            speeds[joint, axis] += (rough[joint, axis] - speeds[joint, axis]) * follow
            xyz[joint, axis] = previous[joint, axis] = place
            velocity[joint, axis] = speeds[joint, axis]
        confidence[joint] = HALF_CONFIDENCE_M / (HALF_CONFIDENCE_M + body.errors[joint])
    for camera in range(len(optics)):
        project_points(optics[camera], xyz, pixels[camera])
    return xyz, velocity, confidence, pixels

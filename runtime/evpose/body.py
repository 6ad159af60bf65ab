"""The person in the world: wires the lifter and the fusion to the views' followers."""

import numpy as np

from evpose import fuse
from evpose.camera import project_points
from evpose.follow import Follower
from evpose.inspection import Inspector
from evpose.jit import Record, kernel
from evpose.lift import StreamingLifter
from evpose.sides import Sides
from evpose.skeleton import JOINT_COUNT, TRUNK
from evpose.view import StageListener, Views

#: The error at which confidence is one half.
HALF_CONFIDENCE_M = 0.05

_VELOCITY_S = 0.03
_HANDOVER_S = 0.15
_DRIFT_FORGOTTEN_S = 0.08
_DARK_FRESHNESS = 0.2
_DRIFT_GAIN, _LARGEST_DRIFT_M = 1.5, 0.5
_MISFIT_CONFIDENCE = 0.5


class Body:
    def __init__(
        self, views: Views, lifter: StreamingLifter, optics: np.ndarray, height: float
    ) -> None:
        self._views, self._lifter, self._optics, self._height = views, lifter, optics, height
        self._centres = np.ascontiguousarray(optics["centre"])
        self._state = np.zeros(1, fuse.BODY_DTYPE)[0]
        self._sides = Sides(views.followers)
        self.inspector = Inspector(optics, views.followers)
        self._seen = np.zeros(len(optics), bool)
        self._seen_before: list[bool] = []
        # Where the joints were, what is left of a change of views' jump, and two velocities.
        self._trail = np.zeros((4, JOINT_COUNT, 3))

    def step(self, step_s: float, done: StageListener) -> tuple[np.ndarray, ...]:
        """Return xyz, velocity, confidence and pixels. Some view must be following someone."""
        followers, state = self._views.followers, self._state
        seen = [follower.following for follower in followers]
        first = not any(self._seen_before) or all(
            f.age_s == 0 or not f.following for f in followers
        )
        if first:
            state.base[:] = 0
            state["height"] = self._height
            state["height_variance"] = (fuse.HEIGHT_SPREAD * self._height) ** 2
        changed = seen != self._seen_before
        self._seen[:] = self._seen_before = seen
        swapped = self._sides.settle(state["crossed"] if all(seen) else 0.0, step_s)
        for camera, follower in enumerate(followers):
            if swapped[camera] or follower.age_s == 0:
                self._lifter.forget(camera)
        self._lifter.step(self._views.joints, self._seen, step_s)
        done("lift")

        if len(followers) == 2 and all(seen):
            self._let_dark_view_drift(followers, step_s)
            self._sides.weigh_facing(self._lifter.shapes, step_s)
        shapes = self._lifter.shapes
        variance = fuse.locate(shapes, self._seen, self._centres, state, step_s)
        fuse.steady_distances(state, variance, step_s)
        fuse.combine(shapes, self._centres, state, variance)
        fuse.steady_bones(state, step_s)
        xyz, velocity = np.empty((JOINT_COUNT, 3)), np.empty((JOINT_COUNT, 3))
        confidence, pixels = np.empty(JOINT_COUNT), np.empty((len(seen), JOINT_COUNT, 2))
        restart = first or any(swapped)
        _carry_on(state, self._trail, restart, changed, step_s, xyz, velocity, confidence)
        _project(self._optics, xyz, pixels)
        self.inspector.step(self._views.joints, shapes, step_s)
        if not self.inspector.rig_fits:
            confidence *= _MISFIT_CONFIDENCE
        done("triangulate")
        return xyz, velocity, confidence, pixels

    def rehearse(self, step_s: float) -> None:
        self.step(step_s, lambda _: None)
        if len(self._optics) == 2:
            self.inspector.look(self._views.joints, self._lifter.shapes)

    def vanish(self) -> None:
        self._seen_before = []

    def _let_dark_view_drift(self, followers: list[Follower], step_s: float) -> None:
        """A view whose events stop while the other's go on has gone dark: it shows the past."""
        freshness = self._views.freshness
        for camera, follower in enumerate(followers):
            other = 1 - camera
            dark = followers[other].moving and (
                not follower.moving or freshness[camera] < _DARK_FRESHNESS * freshness[other]
            )
            drift = _drift(self._state, self._views.joints, self._optics, camera, dark, step_s)
            if drift > _LARGEST_DRIFT_M:
                follower.drop()


@kernel
def _drift(
    body: Record, joints: np.ndarray, optics: np.ndarray, camera: int, dark: bool, step_s: float
) -> float:
    """A dark view's joints have gone about as far as the other view has seen them go."""
    drift, anchors, other = body.drift[camera], body.anchors[camera], 1 - camera
    metres = _DRIFT_GAIN * body.distances[other] / optics[other].matrix[1, 1]
    for joint in range(JOINT_COUNT):
        x, y = joints[other, joint].position
        if dark and anchors[joint, 0]:
            drift[joint] = max(
                drift[joint], metres * np.hypot(x - anchors[joint, 0], y - anchors[joint, 1])
            )
        else:
            anchors[joint, 0], anchors[joint, 1] = x, y
            drift[joint] *= np.exp(-step_s / _DRIFT_FORGOTTEN_S)
    trunk = 0.0
    for joint in TRUNK:
        trunk += drift[joint] / len(TRUNK)
    return trunk


@kernel
def _carry_on(
    body: Record,
    trail: np.ndarray,
    restart: bool,
    changed: bool,
    step_s: float,
    xyz: np.ndarray,
    velocity: np.ndarray,
    confidence: np.ndarray,
) -> None:
    """Differentiate, and spread over time the jump that a change of views would cause."""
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


@kernel
def _project(optics: np.ndarray, xyz: np.ndarray, pixels: np.ndarray) -> None:
    for camera in range(len(optics)):
        project_points(optics[camera], xyz, pixels[camera])

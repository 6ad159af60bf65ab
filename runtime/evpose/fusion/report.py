"""From the scene to the Pose that the caller gets."""

import logging
from collections.abc import Sequence

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import load, norm
from evpose.geometry.camera import Camera, project_points
from evpose.pose import HALF_CONFIDENCE_M, Pose, State
from evpose.scene import (
    COASTING,
    CONFIRMED,
    MAX_PEOPLE,
    MAX_TRACKS,
    SceneState,
    live_tracks,
    trunk_velocity,
)
from evpose.skeleton import JOINT_COUNT
from evpose.tracking.life_cycle import nearest_camera_m

_NO_CONFIDENCE = np.zeros(JOINT_COUNT)
_ROW, _ID, _MOVING = range(3)

_log = logging.getLogger("evpose")


def absent(t_us: int) -> Pose:
    return Pose(t_us, "absent", None, None, _NO_CONFIDENCE, None)


class Reporter:
    """`cameras` are in the caller's order."""

    def __init__(self, cameras: Sequence[Camera]) -> None:
        self._optics = np.concatenate([camera.optics for camera in cameras])
        self._people = np.zeros((MAX_TRACKS, 3), np.int64)
        self._first: int | None = None
        #: How many people the last Pose left out.
        self.left_out = 0
        self._warned = False

    def __call__(self, scene: SceneState, t_us: int) -> Pose:
        if not live_tracks(scene):
            self._first, self.left_out = None, 0
            return absent(t_us)
        self.left_out, *arrays = _report(scene, self._optics, self._people)
        if self.left_out and not self._warned:
            _log.warning("There are more than %d people. Only the nearest are given.", MAX_PEOPLE)
            self._warned = True
        people = self._people[: len(arrays[0])].tolist()
        self._first = people[0][_ROW] if people else None

        def pose(index: int, others: tuple[Pose, ...] = ()) -> Pose:
            xyz, velocity, confidence, pixels = [array[index] for array in arrays]
            state: State = "tracked" if people[index][_MOVING] else "held"
            return Pose(t_us, state, xyz, velocity, confidence, pixels, people[index][_ID], others)

        return pose(0, tuple(map(pose, range(1, len(people))))) if people else absent(t_us)

    def keypoints(self, scene: SceneState) -> np.ndarray:
        """(cameras, 13, 2) for the last Pose's own person, or NaN where a camera has none."""
        row = self._first or 0
        seen = scene.views[row]["settled"] & (self._first is not None)
        return np.where(seen[:, None, None], scene.keypoints[row]["position"], np.nan)


@kernel
def _report(
    scene: SceneState, optics: np.ndarray, people: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    config, present = scene.config[0], _list_present(scene.tracks, scene.views, people)
    count = min(present, MAX_PEOPLE)
    xyz, velocity = np.empty((count, JOINT_COUNT, 3)), np.empty((count, JOINT_COUNT, 3))
    confidence = np.empty((count, JOINT_COUNT))
    pixels = np.empty((count, len(optics), JOINT_COUNT, 2))
    for index in range(count):
        row = people[index, _ROW]
        track, skeleton, trusted = scene.tracks[row], scene.skeletons[row], False
        for camera in range(len(optics)):
            trusted |= scene.views[row, camera].used and not scene.rig[camera].misfit
        trust = 1.0 if trusted or track.stage == COASTING else config.monitor.misfit_confidence
        moving = track.moving or norm(trunk_velocity(skeleton)) > config.motion.walking_m_a_second
        people[index, _ID], people[index, _MOVING] = track.id, moving
        for joint in range(JOINT_COUNT):
            for axis in range(3):
                xyz[index, joint, axis] = skeleton.xyz[joint, axis]
                velocity[index, joint, axis] = skeleton.velocity[joint, axis] if moving else 0.0
            error_m = np.hypot(skeleton.errors[joint], norm(load(skeleton.jump[joint])) / 2)
            confidence[index, joint] = trust * HALF_CONFIDENCE_M / (HALF_CONFIDENCE_M + error_m)
        for camera in range(len(optics)):
            project_points(optics[camera], xyz[index], pixels[index, camera])
    return present - count, xyz, velocity, confidence, pixels


@kernel
def _is_present(track: Record) -> bool:
    return bool(track.stage in (CONFIRMED, COASTING) and track.evidence > 0)


@kernel
def _list_present(tracks: np.ndarray, views: np.ndarray, people: np.ndarray) -> int:
    """List the rows of the nearest, in the order of their ids. Return how many there are in all."""
    present = count = 0
    for row in range(MAX_TRACKS):
        if not _is_present(tracks[row]):
            continue
        present, nearer, own = present + 1, 0, (nearest_camera_m(views[row]), row)
        for other in range(MAX_TRACKS):
            nearer += _is_present(tracks[other]) and (nearest_camera_m(views[other]), other) < own
        if nearer < MAX_PEOPLE:
            place, count = count, count + 1
            while place and tracks[people[place - 1, _ROW]].id > tracks[row].id:
                people[place, _ROW], place = people[place - 1, _ROW], place - 1
            people[place, _ROW] = row
    return present

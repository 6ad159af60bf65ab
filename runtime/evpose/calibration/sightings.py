"""What each camera, on its own, makes of someone who walks about."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from evpose._util.files import PathLike
from evpose.errors import RigError
from evpose.geometry.camera import Camera
from evpose.geometry.rig import Rig
from evpose.pose import Pose
from evpose.replay import slices
from evpose.skeleton import JOINT_COUNT, TRUNK
from evpose.tracker import Tracker

SIGHTINGS_A_SECOND = 10
ADVICE = "Record half a minute of one person walking all over the floor that the cameras see."

_STEP_HZ, _SIGHTING_US = 50, 10**6 // SIGHTINGS_A_SECOND
# A mean of true joints is still one point in both views, and the errors of a stride cancel in it.
_AVERAGED_STEPS = 15
_LONGEST_WALK = 300 * SIGHTINGS_A_SECOND
_EDGE_PX = 2
_LEAST_S = 8
# Up was steady if it stayed within this cosine of its usual one for this share of the walk.
_STEADY_COSINE, _STEADY_SHARE = 0.9, 0.97
_LEAST_PATH_SPREAD_M = 0.15


def watch(
    sources: Sequence[Iterable[np.ndarray]],
    lenses: Sequence[Camera],
    height: float,
    model: PathLike | None,
) -> np.ndarray:
    """Each camera's estimate in its own axes, (cameras, instants, 13, 3).

    It is NaN where that camera did not see all joints move.
    """
    cameras = [replace(lens, world_to_camera=np.eye(4)) for lens in lenses]
    trackers = [Tracker(Rig((one,)), model, rate_hz=_STEP_HZ, height=height) for one in cameras]
    sightings, ups = _watch_once(sources, trackers)
    usual_ups = [_medoid(up) if len(up) else None for up in ups]
    if all(
        usual is None or np.mean(up @ usual > _STEADY_COSINE) > _STEADY_SHARE
        for up, usual in zip(ups, usual_ups, strict=True)
    ):
        return sightings
    # A camera that is not upright took a while to find that out. Now it can know from the start.
    trackers = [
        Tracker(Rig((one,), up), model, rate_hz=_STEP_HZ, height=height)
        for one, up in zip(cameras, usual_ups, strict=True)
    ]
    return _watch_once(sources, trackers)[0]


def _watch_once(
    sources: Sequence[Iterable[np.ndarray]], trackers: Sequence[Tracker]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sightings, and which way each camera took to be up while it tracked someone."""
    cameras = [tracker.cameras[0] for tracker in trackers]
    ups: list[list[np.ndarray]] = [[] for _ in cameras]
    recent: list[deque[np.ndarray]] = [deque(maxlen=_AVERAGED_STEPS) for _ in cameras]
    seen: list[dict[int, np.ndarray]] = [{} for _ in cameras]
    for view, events, until_us in slices(sources, 10**6 // _STEP_HZ):
        for pose in trackers[view].push(0, events, until_us):
            if pose.state == "tracked":
                ups[view].append(np.array(trackers[view].up))
            if pose.xyz is None or not _whole_and_moving(pose, cameras[view]):
                recent[view].clear()
                continue
            # Only the distances are the lifter's: its corrections lean towards a usual body.
            rays = cameras[view].rays(trackers[view].keypoints[0])
            recent[view].append(rays * np.linalg.norm(pose.xyz, axis=1, keepdims=True))
            if len(recent[view]) == _AVERAGED_STEPS and not pose.t_us % _SIGHTING_US:
                seen[view][pose.t_us] = np.mean(recent[view], axis=0)
        if min(map(len, seen)) > _LONGEST_WALK:
            break
    times = sorted(set().union(*seen))
    unseen = np.full((JOINT_COUNT, 3), np.nan)
    sightings = [[poses.get(t_us, unseen) for t_us in times] for poses in seen]
    shape = len(cameras), len(times), JOINT_COUNT, 3
    return np.reshape(sightings, shape), [np.array(up) for up in ups]


def _medoid(directions: np.ndarray) -> np.ndarray:
    return directions[(directions @ directions.mean(axis=0)).argmax()]


def check_walk(xyz: np.ndarray, who: str) -> None:
    """Refuse sightings, (instants, 13, 3), that are too few or too alike."""
    if (seconds := len(xyz) / SIGHTINGS_A_SECOND) < _LEAST_S:
        raise RigError(f"{who} saw the whole person move for only {seconds:.1f} s. {ADVICE}")
    path = xyz[:, TRUNK].mean(axis=1)
    spread_m = np.linalg.svd(path - path.mean(axis=0), compute_uv=False)[1] / len(path) ** 0.5
    if spread_m < _LEAST_PATH_SPREAD_M:
        raise RigError(
            f"The person kept to one spot or one line, which leaves the rig open. {ADVICE}"
        )


def _whole_and_moving(pose: Pose, lens: Camera) -> bool:
    assert pose.pixels is not None
    inside = (pose.pixels > _EDGE_PX) & (pose.pixels < np.array(lens.size) - _EDGE_PX)
    return pose.state == "tracked" and bool(inside.all())

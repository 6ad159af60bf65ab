"""What each camera, on its own, makes of someone who walks about."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from evpose._util.files import PathLike
from evpose.geometry.camera import Camera
from evpose.geometry.rig import Rig
from evpose.pose import Pose
from evpose.replay import slices
from evpose.tracker import Tracker

SIGHTINGS_A_SECOND = 10

_STEP_HZ, _SIGHTING_US = 50, 10**6 // SIGHTINGS_A_SECOND
# A mean of true joints is still one point in both views, and the errors of a stride cancel in it.
_AVERAGED_STEPS = 15
_LONGEST_WALK = 300 * SIGHTINGS_A_SECOND
_EDGE_PX = 2


def watch(
    sources: Sequence[Iterable[np.ndarray]],
    lenses: Sequence[Camera],
    height: float,
    model: PathLike | None,
) -> np.ndarray:
    """Each camera's estimate in its own axes, (2, instants, 13, 3), where both saw all joints."""
    cameras = [replace(lens, world_to_camera=np.eye(4)) for lens in lenses]
    trackers = [Tracker(Rig((one,)), model, rate_hz=_STEP_HZ, height=height) for one in cameras]
    recent: list[deque[np.ndarray]] = [deque(maxlen=_AVERAGED_STEPS) for _ in cameras]
    seen: list[dict[int, np.ndarray]] = [{}, {}]
    for view, events, until_us in slices(sources, 10**6 // _STEP_HZ):
        for pose in trackers[view].push(0, events, until_us):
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
    both = sorted(seen[0].keys() & seen[1].keys())
    return np.array([[poses[t_us] for t_us in both] for poses in seen])


def _whole_and_moving(pose: Pose, lens: Camera) -> bool:
    assert pose.pixels is not None
    inside = (pose.pixels > _EDGE_PX) & (pose.pixels < np.array(lens.size) - _EDGE_PX)
    return pose.state == "tracked" and bool(inside.all())

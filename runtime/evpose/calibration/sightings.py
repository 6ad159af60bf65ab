"""What each camera, on its own, makes of someone who walks about."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from evpose.camera import Camera
from evpose.files import PathLike
from evpose.pose import Pose
from evpose.replay import slices
from evpose.rig import Rig
from evpose.tracker import Tracker

POSES_A_SECOND = 10

_LONGEST_WALK = 300 * POSES_A_SECOND
_EDGE_PX = 2


def watch(
    sources: Sequence[Iterable[np.ndarray]],
    lenses: Sequence[Camera],
    height: float,
    model: PathLike | None,
) -> np.ndarray:
    """Each camera's estimate in its own axes, (2, instants, 13, 3), where both saw all joints."""
    rigs = [Rig((replace(lens, world_to_camera=np.eye(4)),)) for lens in lenses]
    trackers = [Tracker(rig, model, rate_hz=POSES_A_SECOND, height=height) for rig in rigs]
    seen: list[dict[int, np.ndarray]] = [{}, {}]
    for camera, events, until_us in slices(sources, 10**6 // POSES_A_SECOND):
        for pose in trackers[camera].push(0, events, until_us):
            if pose.xyz is not None and _whole_and_moving(pose, lenses[camera]):
                seen[camera][pose.t_us] = pose.xyz
        if min(map(len, seen)) > _LONGEST_WALK:
            break
    both = sorted(seen[0].keys() & seen[1].keys())
    return np.array([[poses[t_us] for t_us in both] for poses in seen])


def _whole_and_moving(pose: Pose, lens: Camera) -> bool:
    assert pose.pixels is not None
    inside = (pose.pixels > _EDGE_PX) & (pose.pixels < np.array(lens.size) - _EDGE_PX)
    return pose.state == "tracked" and bool(inside.all())

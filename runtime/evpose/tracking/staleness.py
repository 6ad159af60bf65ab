"""A view that sees nothing new, while another sees the person move, shows the past.

Its camera may be covered, or the person behind something. Its joints are then taken to have gone
about as far as the other camera has seen them go.
"""

import math

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.frontend.activity import freshness
from evpose.scene import NOBODY
from evpose.skeleton import JOINT_COUNT, TRUNK
from evpose.tracking.views import is_moving


@kernel
def update_drifts(
    views: np.ndarray, optics: np.ndarray, grids: np.ndarray, step_s: float, config: Record
) -> None:
    """Set `dark` and `drift_m` for one person's views."""
    for camera in range(len(views)):
        view = views[camera]
        if not view.settled:
            continue
        witness = view.witness
        if witness == NOBODY or not _outlives(views, grids, witness, camera, config):
            witness = NOBODY
            for other in range(len(views)):
                if _outlives(views, grids, other, camera, config) and (
                    witness == NOBODY or views[other].worth > views[witness].worth
                ):
                    witness = other
        seen, forgotten = views[witness], math.exp(-step_s / config.staleness.forgotten_s)
        metres = config.staleness.drift_gain * seen.distance_m / optics[witness].matrix[1, 1]
        for joint in range(JOINT_COUNT):
            x, y = seen.expected[joint, 0], seen.expected[joint, 1]
            if witness == NOBODY:
                view.drift_m[joint] *= forgotten
            elif witness != view.witness:
                view.anchors[joint, 0], view.anchors[joint, 1] = x, y
            else:
                gone = metres * math.hypot(x - view.anchors[joint, 0], y - view.anchors[joint, 1])
                view.drift_m[joint] = max(view.drift_m[joint], gone)
        view.dark, view.witness = witness != NOBODY, witness


@kernel
def _outlives(
    views: np.ndarray, grids: np.ndarray, other: int, camera: int, config: Record
) -> bool:
    if other == camera or not (views[other].used and is_moving(views[other], config)):
        return False
    stopped = freshness(grids[camera]) < config.staleness.dark_freshness * freshness(grids[other])
    return stopped or not is_moving(views[camera], config)


@kernel
def trunk_drift_m(view: Record) -> float:
    total = 0.0
    for joint in TRUNK:
        total += view.drift_m[joint]
    return total / len(TRUNK)

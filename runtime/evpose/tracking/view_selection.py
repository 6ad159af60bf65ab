"""Spends a person's detections on the cameras that tell most about them."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import dot, load, plus, unit
from evpose.scene import NOBODY
from evpose.skeleton import JOINT_COUNT
from evpose.tracking.occlusion import hidden_share
from evpose.tracking.views import drop_view, is_moving, is_walking

_LEAST_VIEWS = 2
_HIP = 5


@kernel
def select_views(
    track: Record,
    views: np.ndarray,
    skeleton: Record,
    optics: np.ndarray,
    movers: int,
    config: Record,
) -> None:
    """Mark the views that are `due` an ROI, and drop the worst if there are too many.

    A camera without a view is tried where it could add one, or replace a much worse one.
    """
    allowed = min(
        max(config.views.roi_budget // max(movers, 1), _LEAST_VIEWS), config.views.most_views
    )
    active, settled, worst, moving = 0, 0, NOBODY, False
    for camera in range(len(views)):
        view = views[camera]
        view.worth = _worth(views, camera, skeleton, optics, config.views)
        view.due = view.active and (is_moving(view, config) or is_walking(view, config))
        active, settled, moving = active + view.active, settled + view.settled, moving or view.due
        if view.settled and (worst == NOBODY or view.worth < views[worst].worth):
            worst = camera
    if settled > allowed and moving:
        drop_view(views[worst], config.views.retry_s)
        views[worst].due = False
        return
    # One at a time beyond the allowance.
    for count in range(active, allowed + 1):
        bar = config.views.least_worth
        if count == allowed and worst != NOBODY:
            bar = max(bar, config.views.better_by * views[worst].worth)
        best = NOBODY
        for camera in range(len(views)):
            view = views[camera]
            waiting = view.active or view.due or view.wait_s > 0
            if not waiting and view.worth > bar and _stirs(view, config.views):
                best, bar = camera, view.worth
        if best == NOBODY:
            break
        views[best].due = True


@kernel
def _worth(
    views: np.ndarray, camera: int, skeleton: Record, optics: np.ndarray, config: Record
) -> float:
    """From 0 to 1: how much of the person shows, how large, and from how new a direction."""
    view = views[camera]
    if not view.inside:
        return 0.0
    place, likeness = load(skeleton.xyz[_HIP]), 0.0
    sight = unit(plus(place, load(optics[camera].centre), -1.0))
    for other in range(len(views)):
        if other != camera and views[other].settled:
            likeness += dot(sight, unit(plus(place, load(optics[other].centre), -1.0))) ** 8
    size = view.side / (view.side + config.half_worth_px)
    return view.inside * (1 - hidden_share(view)) * size / (1 + config.likeness_loss * likeness)


@kernel
def _stirs(view: Record, config: Record) -> bool:
    for joint in range(JOINT_COUNT):  # noqa: SIM110 (Numba has no generators)
        if view.activity[joint] > config.least_activity:
            return True
    return False

"""Checks, after every instant's detections, that each view still shows its track's person."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.scene import (
    ENDED,
    HIDDEN,
    MAX_TRACKS,
    MISSED,
    NOBODY,
    SEEN,
    SceneState,
)
from evpose.tracking.handover import settle_claims
from evpose.tracking.misfit import fits_mirrored, view_misfit
from evpose.tracking.occlusion import hidden_share
from evpose.tracking.sides import hear_lifter, settle_sides
from evpose.tracking.staleness import trunk_drift_m, update_drifts
from evpose.tracking.views import (
    at_edge,
    drop_view,
    is_moving,
    is_smeared,
    is_walking,
    settled_count,
    swap_sides,
)


@kernel
def review_views(scene: SceneState, grids: np.ndarray, step_s: float, config: Record) -> None:
    for row in range(MAX_TRACKS):
        if scene.tracks[row].stage == ENDED:
            continue
        views, optics = scene.views[row], scene.optics
        update_drifts(views, optics, grids, step_s, config)
        for camera in range(len(views)):
            _weigh_doubt(views[camera], optics[camera], step_s, config)
            if views[camera].active:
                _check_against_skeleton(scene, row, camera, step_s, config)
        hear_lifter(views, scene.shapes[row], step_s, config)
        settle_sides(views, scene.keypoints[row], config.sides)
        _drop_worst_misfit(views, scene.counters[0].live > 1, config)
        _drop_obscured(views, config)
    settle_claims(scene, step_s, config)
    for row in range(MAX_TRACKS):
        if scene.tracks[row].stage != ENDED:
            _choose_used(scene.views[row], scene.optics, config)


@kernel
def _miss_weight(view: Record, optics: Record, config: Record) -> float:
    """How much it means that a camera did not see someone, from 0 to 1.

    A person who stands cannot leave, however little of them shows, unless all of them stirs.
    """
    if view.outcome == HIDDEN:
        return config.association.hidden_doubt
    could_leave = is_walking(view, config) or at_edge(view, optics, config.views.edge)
    weight = 1.0 if could_leave else max(view.stirring**2, config.association.still_doubt)
    return weight * max(1 - 2 * hidden_share(view), config.association.hidden_doubt)


@kernel
def _weigh_doubt(view: Record, optics: Record, step_s: float, config: Record) -> None:
    if view.outcome == SEEN and is_smeared(view, config):
        view.outcome = MISSED
    failed = view.outcome in (MISSED, HIDDEN)
    if view.outcome == SEEN:
        view.doubt_s = max(view.doubt_s - step_s, 0.0)
    elif failed and view.settled:
        view.miss_weight = _miss_weight(view, optics, config)
        view.doubt_s += step_s * view.miss_weight
    stale = view.settled and trunk_drift_m(view) > config.staleness.largest_m
    lost = view.settled and view.doubt_s > config.association.lost_after_s
    unpromising = view.active and not view.settled and not is_moving(view, config)
    if lost or stale or unpromising or (failed and not view.settled):
        drop_view(view, config.views.retry_s)


@kernel
def _check_against_skeleton(
    scene: SceneState, row: int, camera: int, step_s: float, config: Record
) -> None:
    """Let a new view join, and keep the others' misfits up to date."""
    view, keypoints = scene.views[row, camera], scene.keypoints[row, camera]
    skeleton, gates = scene.skeletons[row], config.association
    joining = not view.settled and view.settled_s > gates.settle_s
    others = settled_count(scene.views[row]) - view.settled
    if not (joining or (view.settled and is_moving(view, config))):
        return
    direct = mirrored = 0.0
    if others and skeleton.serial == scene.tracks[row].serial:
        direct, mirrored = view_misfit(scene, row, row, camera, step_s, gates)
    if joining:
        view.settled, view.misfit = True, min(direct, mirrored)
        if view.misfit > gates.joining_misfit:
            drop_view(view, config.views.retry_s)
        elif fits_mirrored(skeleton, direct, mirrored):
            swap_sides(view, keypoints)
        return
    shape, cost = scene.shapes[row, camera], min(direct, mirrored)
    if others and view.used and shape.serial == view.serial and skeleton.distances[camera]:
        # Rays that meet in the wrong place make the person a different size in each view.
        odd = np.log(shape.height * skeleton.distances[camera] / skeleton.height)
        cost += np.log1p((odd / gates.size_error) ** 2)
    view.misfit += (cost - view.misfit) * min(step_s / gates.misfit_memory_s, 1)


@kernel
def _drop_worst_misfit(views: np.ndarray, crowd: bool, config: Record) -> None:
    """Two views share their misfit, so the one that has more cause to be wrong goes."""
    worst, most, parting = NOBODY, 0.0, False
    bar = config.association.parting_misfit if crowd else config.association.lone_parting_misfit
    for camera in range(len(views)):
        view = views[camera]
        if view.settled:
            parting |= view.misfit > bar
            suspicion = view.misfit * (
                1 + view.dark + view.doubt_s / config.association.lost_after_s
            )
            suspicion /= view.worth + config.views.least_worth
            if suspicion > most:
                worst, most = camera, suspicion
    if parting:
        drop_view(views[worst], config.views.retry_s)
        for camera in range(len(views)):
            views[camera].misfit /= 2


@kernel
def _drop_obscured(views: np.ndarray, config: Record) -> None:
    """A view of little but someone else does harm, if another camera sees the person well."""
    rules, clearest, best = config.association, 1.0, -np.inf
    for camera in range(len(views)):
        if views[camera].settled and not views[camera].dark:
            clearest = min(clearest, hidden_share(views[camera]))
            best = max(best, views[camera].quality)
    for camera in range(len(views)):
        view = views[camera]
        if view.settled and view.outshone and view.due:
            hidden = hidden_share(view) > max(rules.most_hidden, 2 * clearest)
            if hidden or view.quality < min(best - rules.worse_quality, rules.poor_quality):
                drop_view(view, config.views.retry_s)


@kernel
def _choose_used(views: np.ndarray, optics: np.ndarray, config: Record) -> None:
    """A view that the person is leaving yields to any that they are not."""
    staying = False
    for camera in range(len(views)):
        view = views[camera]
        doubted = view.doubt_s > config.views.leaving_after_s
        leaving = view.settled and doubted and at_edge(view, optics[camera], config.views.near_edge)
        view.used = view.settled and not leaving
        staying |= view.used
    for camera in range(0 if staying else len(views)):
        views[camera].used = views[camera].settled

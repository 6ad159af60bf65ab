"""Checks, after every instant's detections, that each view still shows its track's person."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import dot, load
from evpose.geometry.silhouette import poses_apart
from evpose.scene import (
    ENDED,
    HIDDEN,
    MAX_TRACKS,
    MISSED,
    NOBODY,
    SEEN,
    SceneState,
)
from evpose.skeleton import JOINT_COUNT
from evpose.tracking.kalman import errors_of
from evpose.tracking.misfit import fits_mirrored, misfit
from evpose.tracking.occlusion import hidden_share
from evpose.tracking.staleness import trunk_drift_m, update_drifts
from evpose.tracking.views import at_edge, drop_view, is_moving, is_smeared, is_walking, swap_sides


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
        _settle_sides(views, scene.keypoints[row], config.sides)
        _drop_worst_misfit(views, scene.counters[0].live > 1, config)
        _drop_obscured(views, config)
    for row in range(MAX_TRACKS):
        for camera in range(len(scene.optics)):
            if scene.tracks[row].stage != ENDED and scene.views[row, camera].settled:
                _drop_twin(scene.tracks, scene.views, row, camera, step_s, config)
            if scene.tracks[row].stage != ENDED and scene.views[row, camera].settled:
                _hand_over(scene, row, camera, step_s, config)
    for row in range(MAX_TRACKS):
        if scene.tracks[row].stage != ENDED:
            _choose_used(scene.views[row], scene.optics, config)


@kernel
def miss_weight(view: Record, optics: Record, config: Record) -> float:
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
        view.miss_weight = miss_weight(view, optics, config)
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
    """Let a new view join, keep the others' misfits up to date, and settle left and right."""
    view, keypoints = scene.views[row, camera], scene.keypoints[row, camera]
    skeleton, gates, others = scene.skeletons[row], config.association, 0
    joining = not view.settled and view.settled_s > gates.settle_s
    for other in range(len(scene.optics)):
        others += other != camera and scene.views[row, other].settled
    if not (joining or (view.settled and is_moving(view, config))):
        return
    direct = mirrored = 0.0
    if others and skeleton.serial == scene.tracks[row].serial:
        direct, mirrored = _misfit_of(scene, row, row, camera, step_s, gates)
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
    # From one view of real people, the detector tells sides better than the lifter.
    if others and view.used and shape.serial == view.serial:
        stereo = 0.0
        if shape.partner != NOBODY:
            stereo = (
                1 - dot(load(shape.axes[2]), load(scene.shapes[row, shape.partner].axes[2])) ** 2
            )
        gain = (
            config.sides.lifter_gain
            if stereo > config.sides.wide_sine**2
            else config.sides.narrow_lifter_gain
        )
        view.swapped += gain * shape.swapped * step_s


@kernel
def _misfit_of(
    scene: SceneState, person: int, row: int, camera: int, step_s: float, gates: Record
) -> tuple[float, float]:
    """Of the view in `row` to the skeleton of `person`."""
    pixels, errors = scene.views[row, camera].expected, errors_of(scene.keypoints[row, camera])
    return misfit(scene.skeletons[person], step_s, scene.optics[camera], pixels, errors, gates)


@kernel
def _settle_sides(views: np.ndarray, keypoints: np.ndarray, config: Record) -> None:
    """Swap a view's left and right once its evidence says so, or all views' once their sum does."""
    total, least = 0.0, np.inf
    for camera in range(len(views)):
        if views[camera].settled:
            total, least = total + views[camera].swapped, min(least, views[camera].swapped)
    for camera in range(len(views)):
        together = total > config.to_swap and least > 0
        if views[camera].settled and (together or views[camera].swapped > config.to_swap):
            swap_sides(views[camera], keypoints[camera])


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
def _drop_twin(
    tracks: np.ndarray, views: np.ndarray, row: int, camera: int, step_s: float, config: Record
) -> None:
    """Of two views that follow the same person, the one with the weaker claim goes."""
    view, twinned = views[row, camera], False
    for rival in range(MAX_TRACKS):
        other = views[rival, camera]
        if rival != row and tracks[rival].stage != ENDED and other.settled:
            apart = poses_apart(view.expected, other.expected)
            if apart < config.association.same_person * view.side:
                twinned |= _claim(tracks, views, rival, camera) > _claim(tracks, views, row, camera)
    view.twin_s = view.twin_s + step_s * view.due if twinned else 0.0
    if view.twin_s > config.association.same_person_s * (tracks[row].id > 0):
        drop_view(view, config.views.retry_s)


@kernel
def _claim(tracks: np.ndarray, views: np.ndarray, row: int, camera: int) -> tuple[float, int]:
    """A view that other cameras bear out has the stronger claim, and after that the older."""
    others = 0
    for other in range(views.shape[1]):
        others += other != camera and views[row, other].settled
    return 1 / (1 + views[row, camera].misfit) if others else 0.0, -tracks[row].serial


@kernel
def _hand_over(scene: SceneState, row: int, camera: int, step_s: float, config: Record) -> None:
    """Give a view to a track that lacks this camera, if it fits that much better than its own.

    This merges the tracks that different cameras have started for one person.
    """
    view, gates, tracks = scene.views[row, camera], config.association, scene.tracks
    lone = not _claim(tracks, scene.views, row, camera)[0]
    best, least = NOBODY, gates.joining_misfit if lone else view.misfit - gates.handover_misfit
    if least <= 0 or view.outcome != SEEN:
        return
    mirrored = False
    for person in range(MAX_TRACKS):
        track, skeleton = tracks[person], scene.skeletons[person]
        if person == row or track.stage == ENDED or skeleton.serial != track.serial:
            continue
        senior = track.serial < tracks[row].serial or skeleton.views > 1
        borne_out = _claim(tracks, scene.views, person, camera)[0]
        if senior and borne_out and not scene.views[person, camera].settled:
            direct, other = _misfit_of(scene, person, row, camera, step_s, gates)
            if min(direct, other) < least:
                best, least, mirrored = (
                    person,
                    min(direct, other),
                    fits_mirrored(skeleton, direct, other),
                )
    if best == NOBODY:
        return
    scene.views[best, camera] = view
    for joint in range(JOINT_COUNT):
        scene.keypoints[best, camera, joint] = scene.keypoints[row, camera, joint]
    taken = scene.views[best, camera]
    scene.counters[0].views += 1
    taken.serial, taken.misfit, taken.witness = scene.counters[0].views, least, NOBODY
    if mirrored:
        swap_sides(taken, scene.keypoints[best, camera])
    drop_view(view, config.views.retry_s)
    if lone:
        merge_into(tracks[best], tracks[row])


@kernel
def merge_into(kept: Record, ended: Record) -> None:
    """One person's two tracks become one, with the older id."""
    if ended.id and not 0 < kept.id < ended.id:
        kept.id = ended.id
    kept.evidence, ended.stage = max(kept.evidence, ended.evidence), ENDED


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

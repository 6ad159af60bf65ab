"""Mends association afterwards: a view goes to the track that it belongs to."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.silhouette import poses_apart
from evpose.scene import (
    ENDED,
    MAX_TRACKS,
    NOBODY,
    SEEN,
    SceneState,
)
from evpose.skeleton import JOINT_COUNT
from evpose.tracking.misfit import fits_mirrored, view_misfit
from evpose.tracking.views import (
    drop_view,
    settled_count,
    swap_sides,
)


@kernel
def settle_claims(scene: SceneState, step_s: float, config: Record) -> None:
    for row in range(MAX_TRACKS):
        for camera in range(len(scene.optics)):
            if scene.tracks[row].stage != ENDED and scene.views[row, camera].settled:
                _drop_twin(scene.tracks, scene.views, row, camera, step_s, config)
            if scene.tracks[row].stage != ENDED and scene.views[row, camera].settled:
                _hand_over(scene, row, camera, step_s, config)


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
    borne_out = settled_count(views[row]) > 1
    return 1 / (1 + views[row, camera].misfit) if borne_out else 0.0, -tracks[row].serial


@kernel
def _hand_over(scene: SceneState, row: int, camera: int, step_s: float, config: Record) -> None:
    """Give a view to a track that lacks this camera, if it fits that much better than its own.

    This merges the tracks that different cameras have started for one person.
    """
    view, gates, tracks = scene.views[row, camera], config.association, scene.tracks
    lone = settled_count(scene.views[row]) == 1
    best, least = NOBODY, gates.joining_misfit if lone else view.misfit - gates.handover_misfit
    if least <= 0 or view.outcome != SEEN:
        return
    mirrored = False
    for person in range(MAX_TRACKS):
        track, skeleton = tracks[person], scene.skeletons[person]
        if person == row or track.stage == ENDED or skeleton.serial != track.serial:
            continue
        senior = track.serial < tracks[row].serial or skeleton.views > 1
        if (
            senior
            and settled_count(scene.views[person])
            and not scene.views[person, camera].settled
        ):
            direct, other = view_misfit(scene, person, row, camera, step_s, gates)
            if min(direct, other) < least:
                best, least = person, min(direct, other)
                mirrored = fits_mirrored(skeleton, direct, other)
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

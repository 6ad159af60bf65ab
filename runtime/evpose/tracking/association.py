"""Gives each detection to the track that it shows, or starts a tentative track with it."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.camera import on_sensor
from evpose.geometry.silhouette import poses_apart, square_round, trunks_apart
from evpose.scene import (
    ENDED,
    HIDDEN,
    MAX_TRACKS,
    MISSED,
    NOBODY,
    SEEN,
    SceneState,
)
from evpose.skeleton import JOINT_COUNT, TRUNK
from evpose.tracking.kalman import errors_of
from evpose.tracking.life_cycle import start_track, update_life_cycles
from evpose.tracking.misfit import misfit
from evpose.tracking.review import review_views
from evpose.tracking.views import correct_view, quality_of, restart_view, start_view


@kernel
def associate(scene: SceneState, detections: np.ndarray, grids: np.ndarray, step_s: float) -> None:
    """Take in an instant's detections, which this reorders left for right as it needs."""
    config = scene.config[0]
    for index in range(len(detections)):
        _assign(scene, detections[index], step_s, config)
    review_views(scene, grids, step_s, config)
    update_life_cycles(scene, step_s, config)


@kernel
def _assign(scene: SceneState, detection: Record, step_s: float, config: Record) -> None:
    camera, asked, gates = detection.camera, detection.track, config.association
    views, optics = scene.views[:, camera], scene.optics[camera]
    if asked != NOBODY and views[asked].outcome != SEEN and not detection.wide:
        views[asked].outcome = MISSED
    if detection.presence < 0 or _joints_inside(detection, optics) < gates.least_joints:
        return
    row = _nearest_view(scene.tracks, views, scene.keypoints[:, camera], detection, gates)
    if detection.wide:
        view, better = views[asked], views[asked].quality + gates.reframing_quality
        if row in (asked, NOBODY) and quality_of(detection, gates) > better:
            restart_view(view, scene.keypoints[asked, camera], detection, gates)
    elif row == NOBODY:
        row = _best_skeleton(scene, detection, step_s, gates)
        if row == NOBODY and detection.presence > gates.least_presence:
            side = square_round(detection.pixels, detection.turn)[2]
            row = start_track(scene, optics.matrix[1, 1] / side)
        if row != NOBODY:
            scene.counters[0].views += 1
            start_view(
                views[row], scene.keypoints[row, camera], detection, scene.counters[0].views, gates
            )
            views[row].turns = scene.rig[camera].turns
    elif row != asked:
        # Its own ROI frames that person better.
        if asked != NOBODY and views[asked].outcome != SEEN:
            views[asked].outcome = HIDDEN
    elif views[row].settled:
        correct_view(views[row], scene.keypoints[row, camera], detection, step_s, config)
    else:
        _settle(views[row], scene.keypoints[row, camera], detection, step_s, gates)


@kernel
def _joints_inside(detection: Record, optics: Record) -> int:
    count = 0
    for joint in range(JOINT_COUNT):
        count += on_sensor(optics, detection.pixels[joint, 0], detection.pixels[joint, 1])
    return count


@kernel
def _trunk_error(errors: np.ndarray) -> float:
    total = 0.0
    for joint in TRUNK:
        total += errors[joint]
    return total / len(TRUNK)


@kernel
def _nearest_view(
    tracks: np.ndarray, views: np.ndarray, keypoints: np.ndarray, detection: Record, gates: Record
) -> int:
    """Gated nearest neighbour, among one camera's views. The one that asked is preferred."""
    nearest, least = NOBODY, np.inf
    for row in range(MAX_TRACKS):
        view = views[row]
        if tracks[row].stage == ENDED or not view.active:
            continue
        asked = row == detection.track
        gate = gates.new_view_gate if asked and not view.settled else gates.gate
        leeway = _trunk_error(detection.errors) + _trunk_error(errors_of(keypoints[row]))
        if trunks_apart(view.expected, detection.pixels) < gate * view.side + leeway:
            apart = poses_apart(view.expected, detection.pixels)
            # A doubtful track may be a copy of a solid one, and is no rival to it.
            if not tracks[row].solid:
                apart += gates.same_person * view.side
            elif asked and view.settled:
                apart *= gates.rival_share
            if apart < least:
                nearest, least = row, apart
    return nearest


@kernel
def _best_skeleton(scene: SceneState, detection: Record, step_s: float, gates: Record) -> int:
    """Of the people whom this camera lacks, the one that the detection fits, if any."""
    best, least, camera = NOBODY, gates.joining_misfit, detection.camera
    for row in range(MAX_TRACKS):
        track, skeleton = scene.tracks[row], scene.skeletons[row]
        if (
            track.stage == ENDED
            or skeleton.serial != track.serial
            or scene.views[row, camera].active
        ):
            continue
        pixels, errors = detection.pixels, detection.errors
        direct, other = misfit(skeleton, step_s, scene.optics[camera], pixels, errors, gates)
        if min(direct, other) < least:
            best, least = row, min(direct, other)
    return best


@kernel
def _settle(
    view: Record, keypoints: np.ndarray, detection: Record, step_s: float, gates: Record
) -> None:
    if trunks_apart(view.expected, detection.pixels) > gates.gate * view.side * max(step_s * 20, 1):
        view.settled_s = 0
    elif _trunk_error(detection.errors) < gates.sure_error * view.side:
        view.settled_s += step_s
    restart_view(view, keypoints, detection, gates)

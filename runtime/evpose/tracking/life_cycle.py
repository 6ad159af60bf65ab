"""Tracks start, are confirmed, coast and end by Wald's sequential probability ratio test."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import ORIGIN, load, norm, plus
from evpose.geometry.silhouette import trunks_apart
from evpose.scene import (
    COASTING,
    CONFIRMED,
    ENDED,
    MAX_TRACKS,
    NOBODY,
    TENTATIVE,
    UNASKED,
    SceneState,
)
from evpose.skeleton import JOINT_COUNT, TRUNK
from evpose.tracking.evidence import weigh_evidence
from evpose.tracking.handover import merge_into
from evpose.tracking.views import drop_view, is_moving, settled_count

# A person's ROI is about this many metres tall.
_USUAL_SIDE_M = 2.2
# Someone must be so much nearer than the furthest track to take its row.
_NEARER = 0.8


@kernel
def start_track(scene: SceneState, sides_away: float) -> int:
    """The row of a new track, or `NOBODY` if all are taken by people who are not much further."""
    chosen, furthest_m = NOBODY, sides_away * _USUAL_SIDE_M / _NEARER
    for row in range(MAX_TRACKS):
        if scene.tracks[row].stage == ENDED:
            chosen = row
            break
        distance_m = nearest_camera_m(scene.views[row])
        if furthest_m < distance_m < np.inf:
            chosen, furthest_m = row, distance_m
    if chosen != NOBODY:
        track = scene.tracks[chosen]
        scene.counters[0].tracks += 1
        track.stage, track.serial, track.id = TENTATIVE, scene.counters[0].tracks, 0
        track.evidence, track.unseen_s, track.moving = 0.0, 0.0, True
        track.proven = track.solid = False
        for camera in range(len(scene.optics)):
            view = scene.views[chosen, camera]
            drop_view(view, 0.0)
            view.outcome, view.inside, view.distance_m, view.outshone = UNASKED, 0, np.inf, False
            for joint in range(JOINT_COUNT):
                view.hidden[joint] = 0
    return chosen


@kernel
def nearest_camera_m(views: np.ndarray) -> float:
    nearest = np.inf
    for camera in range(len(views)):
        nearest = min(nearest, views[camera].distance_m)
    return nearest


@kernel
def update_life_cycles(scene: SceneState, step_s: float, config: Record) -> None:
    rules, scene.counters[0].live = config.life_cycle, 0
    for row in range(MAX_TRACKS):
        track = scene.tracks[row]
        if track.stage == ENDED:
            continue
        scene.counters[0].live += 1
        weigh_evidence(track, scene.views[row], scene.optics, step_s, config)
        _change_stage(track, scene.views[row], config)
        if track.stage == TENTATIVE and track.evidence >= rules.confirm:
            _confirm(scene, row, config)
        if track.stage == CONFIRMED:
            _end_duplicates(scene, row, rules)


@kernel
def _change_stage(track: Record, views: np.ndarray, config: Record) -> None:
    """Make the changes that depend on no other track."""
    rules, tentative, settled = config.life_cycle, track.id == 0, settled_count(views)
    active = outshone = track.moving = False
    for camera in range(len(views)):
        view = views[camera]
        active |= view.active
        if view.settled:
            outshone, track.moving = (
                outshone or view.outshone,
                track.moving or is_moving(view, config),
            )
            track.proven |= not tentative and (settled > 1 or view.quality > rules.solid_quality)
    doubted = tentative or (outshone and not track.proven)
    if track.evidence < (rules.tentative_end if doubted else rules.end):
        track.stage = ENDED
    elif tentative:
        track.stage = TENTATIVE if active else ENDED
    else:
        track.stage = CONFIRMED if settled else COASTING
    track.solid = track.stage == CONFIRMED and track.proven and track.evidence > 0


@kernel
def _confirm(scene: SceneState, row: int, config: Record) -> None:
    """Unless this may be someone known: a coasting track, or one that these cameras have lost."""
    track, rules = scene.tracks[row], config.life_cycle
    if scene.skeletons[row].serial != track.serial:
        return
    for camera in range(len(scene.optics)):
        if scene.views[row, camera].active and scene.rig[camera].finding_up:
            return
    known, least = NOBODY, 1.0
    for other in range(MAX_TRACKS):
        stage, views = scene.tracks[other].stage, scene.skeletons[other].views
        lost = stage == COASTING or (stage == CONFIRMED and views >= scene.skeletons[row].views)
        apart = _apart_from_lost(scene, row, other, config) if lost else np.inf
        if apart < least:
            known, least = other, apart
    if known == NOBODY:
        scene.counters[0].ids += 1
        track.stage, track.id = CONFIRMED, scene.counters[0].ids
    elif scene.tracks[known].stage == COASTING or scene.tracks[known].evidence < rules.confirm:
        merge_into(track, scene.tracks[known])
        track.stage = CONFIRMED
    else:
        track.evidence = rules.confirm


@kernel
def _apart_from_lost(scene: SceneState, row: int, other: int, config: Record) -> float:
    """How far a new track is from someone whom its cameras lack. Under 1 it may be them."""
    rules, furthest = config.life_cycle, 0.0
    reach = rules.lost_reach + rules.lost_reach_a_second * scene.tracks[other].unseen_s
    for camera in range(len(scene.optics)):
        own, lost = scene.views[row, camera], scene.views[other, camera]
        if not own.settled:
            continue
        fading = scene.tracks[other].evidence < rules.least_to_hold
        if lost.settled and not (lost.doubt_s or lost.dark or fading):
            return np.inf
        if scene.rig[camera].misfit and scene.tracks[other].stage == CONFIRMED:
            continue
        if not lost.inside:
            return np.inf
        apart = trunks_apart(own.expected, lost.expected) / (reach * lost.side)
        unlike = abs(np.log(own.side / lost.side)) / rules.lost_log_size
        furthest = max(furthest, apart, unlike)
    return furthest


@kernel
def _end_duplicates(scene: SceneState, row: int, rules: Record) -> None:
    """Someone who is seen where another track is not takes its place."""
    track, skeleton = scene.tracks[row], scene.skeletons[row]
    if len(scene.optics) == 1 or track.unseen_s or not track.moving:
        return
    for other in range(MAX_TRACKS):
        rival = scene.tracks[other]
        if other == row or rival.stage not in (CONFIRMED, COASTING):
            continue
        gap = ORIGIN
        for joint in TRUNK:
            own, theirs = skeleton.xyz[joint], scene.skeletons[other].xyz[joint]
            gap = plus(gap, plus(load(own), load(theirs), -1.0), 1 / len(TRUNK))
        views, shared = scene.skeletons[other].views, False
        for camera in range(len(scene.optics)):
            shared |= scene.views[row, camera].settled and scene.views[other, camera].settled
        # What one camera shows as two people is two people, whatever it makes of their distances.
        if skeleton.views == 1 and (shared or views > 1):
            continue
        own_claim = skeleton.views, True, track.evidence, -track.id
        weaker = (views, rival.moving, rival.evidence, -rival.id) < own_claim
        unshared = views == 1 and not shared
        if weaker and norm(gap) < (rules.lone_same_place_m if unshared else rules.same_place_m):
            if not shared:
                merge_into(track, rival)
            rival.stage = ENDED

"""Tracks start, are confirmed, coast and end by Wald's sequential probability ratio test."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import ORIGIN, load, norm, plus
from evpose.geometry.silhouette import trunks_apart
from evpose.scene import (
    COASTING,
    CONFIRMED,
    ENDED,
    HIDDEN,
    MAX_TRACKS,
    MISSED,
    NOBODY,
    SEEN,
    TENTATIVE,
    SceneState,
)
from evpose.skeleton import JOINT_COUNT, TRUNK
from evpose.tracking.occlusion import hidden_share
from evpose.tracking.review import merge_into
from evpose.tracking.views import at_edge, drop_view, is_moving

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
            view.outcome, view.inside, view.distance_m, view.outshone = 0, 0, np.inf, False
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
        advance(track, scene.views[row], scene.optics, step_s, config)
        if track.stage == TENTATIVE and track.evidence >= rules.confirm:
            _confirm(scene, row, config)
        if track.stage == CONFIRMED:
            _end_duplicates(scene, row, rules)


@kernel
def advance(
    track: Record, views: np.ndarray, optics: np.ndarray, step_s: float, config: Record
) -> None:
    """Add one instant's evidence, and move between the stages that need no other track."""
    rules, tentative = config.life_cycle, track.id == 0
    neutral = rules.neutral_presence if tentative else rules.confirmed_neutral_presence
    least_quality = rules.neutral_quality if tentative else rules.confirmed_neutral_quality
    suspect_quality = rules.suspect_quality if tentative else rules.confirmed_suspect_quality
    gain, miss, inside = -np.inf, 0.0, 0.0
    active = settled = moving = due = outshone = False
    at_edges, sightings, should_see, quality = True, 0, False, -np.inf
    for camera in range(len(views)):
        view = views[camera]
        sightings += view.settled
        should_see |= not view.settled and view.inside * (1 - hidden_share(view)) > rules.plain_view
    for camera in range(len(views)):
        view = views[camera]
        active, inside = active or view.active, max(inside, view.inside)
        if view.outcome == SEEN and (view.settled or (tentative and view.active)):
            own = min(view.presence - neutral, rules.most_gain)
            suspect = view.outshone or (should_see and sightings < 2)
            bar = suspect_quality if suspect else least_quality
            if tentative and sightings < min(len(views), 2):
                bar = max(bar, rules.unshared_quality)
            own = min(own, max(view.quality - bar, -rules.most_loss))
            if view.settled and not is_moving(view, config):
                own = min(own, 0.0)  # traces are no new evidence
            gain = max(gain, own)
        if view.settled:
            quality, outshone = max(quality, view.quality), outshone or view.outshone
            settled, due, moving = True, due or view.due, moving or is_moving(view, config)
            at_edges &= at_edge(view, optics[camera], config.views.edge)
            if view.outcome in (MISSED, HIDDEN):
                miss = max(miss, view.miss_weight)
    seen = gain > -np.inf
    if seen:
        if tentative:
            gain -= max(track.evidence, 0) / rules.tentative_memory_s
        track.evidence += gain * min(step_s, rules.longest_detection_s)
    elif not settled:
        track.evidence -= step_s * (rules.coasting_loss if inside > 0.3 else rules.outside_loss)
    elif due:
        track.evidence -= step_s * rules.most_loss * miss
    elif tentative or at_edges or track.evidence < rules.least_to_hold:
        track.evidence -= step_s * rules.unheld_loss
    track.evidence = min(track.evidence, rules.most_evidence)
    track.unseen_s = 0.0 if seen or (settled and not due) else track.unseen_s + step_s
    track.moving = moving

    track.proven |= not tentative and (sightings > 1 or quality > rules.solid_quality)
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
    rules, furthest, views = config.life_cycle, 0.0, 0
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
        furthest, views = max(furthest, apart, unlike), views + 1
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
        weaker = (views, rival.moving, rival.evidence, track.id) < (
            skeleton.views,
            True,
            track.evidence,
            rival.id,
        )
        if weaker and norm(gap) < rules.same_place_m * (2 if views == 1 else 1):
            if not shared:
                merge_into(track, rival)
            rival.stage = ENDED

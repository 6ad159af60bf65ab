"""What one instant adds to the evidence that a track is a person who is there."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.scene import HIDDEN, MISSED, SEEN
from evpose.tracking.occlusion import hidden_share
from evpose.tracking.views import at_edge, is_moving, settled_count


@kernel
def weigh_evidence(
    track: Record, views: np.ndarray, optics: np.ndarray, step_s: float, config: Record
) -> None:
    """One camera's sight of a person is enough, so only the best view counts."""
    rules, tentative, settled = config.life_cycle, track.id == 0, settled_count(views)
    gain, miss, inside, due, at_edges = _best_gain(views, tentative, config), 0.0, 0.0, False, True
    for camera in range(len(views)):
        view = views[camera]
        inside = max(inside, view.inside)
        if view.settled:
            due |= view.due
            at_edges &= at_edge(view, optics[camera], config.views.edge)
            miss = max(miss, view.miss_weight if view.outcome in (MISSED, HIDDEN) else 0.0)
    seen = gain > -np.inf
    if seen:
        if tentative:
            gain -= max(track.evidence, 0) / rules.tentative_memory_s
        track.evidence += gain * min(step_s, rules.longest_detection_s)
    elif not settled:
        in_view = inside > rules.least_inside
        track.evidence -= step_s * (rules.coasting_loss if in_view else rules.outside_loss)
    elif due:
        track.evidence -= step_s * rules.most_loss * miss
    elif tentative or at_edges or track.evidence < rules.least_to_hold:
        track.evidence -= step_s * rules.unheld_loss
    track.evidence = min(track.evidence, rules.most_evidence)
    track.unseen_s = 0.0 if seen or (settled and not due) else track.unseen_s + step_s


@kernel
def _best_gain(views: np.ndarray, tentative: bool, config: Record) -> float:
    """The evidence a second from the view that saw the person best, or minus infinity."""
    rules, lone, overlooked, best = config.life_cycle, settled_count(views) < 2, False, -np.inf
    for camera in range(len(views) if lone else 0):
        view = views[camera]
        overlooked |= not view.settled and view.inside * (1 - hidden_share(view)) > rules.plain_view
    for camera in range(len(views)):
        view = views[camera]
        if view.outcome != SEEN or not (view.settled or (tentative and view.active)):
            continue
        if view.outshone or overlooked:
            bar = rules.suspect_quality if tentative else rules.confirmed_suspect_quality
        elif tentative:
            bar = rules.unshared_quality if lone and len(views) > 1 else rules.neutral_quality
        else:
            bar = rules.confirmed_neutral_quality
        neutral = rules.neutral_presence if tentative else rules.confirmed_neutral_presence
        gain = min(view.presence - neutral, max(view.quality - bar, -rules.most_loss))
        traces = view.settled and not is_moving(view, config)  # which are no new evidence
        best = max(best, min(gain, 0.0 if traces else rules.most_gain))
    return best

"""Who hides whom in each camera, and whose events may be taken for whose."""

import math

import numpy as np

from evpose._util.jit import Record, fast_kernel
from evpose.geometry.silhouette import lower_to_body, trunks_apart
from evpose.scene import ENDED
from evpose.skeleton import JOINT_COUNT


@fast_kernel
def find_occlusions(tracks: np.ndarray, views: np.ndarray, config: Record) -> None:
    """Set every view's `hidden` and `crowded`, from where the confirmed people are expected."""
    points, squares = np.empty((2, JOINT_COUNT), np.float32), np.empty(JOINT_COUNT, np.float32)
    for row in range(len(tracks)):
        if tracks[row].stage == ENDED:
            continue
        for camera in range(views.shape[1]):
            view = views[row, camera]
            view.outshone = False
            for joint in range(JOINT_COUNT):
                view.hidden[joint] = view.crowded[joint] = 0
                points[0, joint], points[1, joint] = (
                    view.expected[joint, 0],
                    view.expected[joint, 1],
                )
            for rival in range(len(tracks) if view.inside else 0):
                other = views[rival, camera]
                if rival == row or tracks[rival].stage == ENDED or not other.inside:
                    continue
                if tracks[rival].solid or (other.active and other.quality > view.quality):
                    reach = config.part_reach * max(view.side, other.side)
                    view.outshone |= trunks_apart(view.expected, other.expected) < reach
                if not tracks[rival].solid:
                    continue
                for joint in range(JOINT_COUNT):
                    squares[joint] = 1e9
                lower_to_body(other.expected, other.side, points, squares)
                passing = other.active and abs(other.pace) > config.walking_speed
                event_reach = config.passing_reach if passing else config.event_reach
                for joint in range(JOINT_COUNT):
                    apart = math.sqrt(squares[joint])
                    if other.distance_m < view.distance_m:
                        behind = min(2 - 1.5 * apart / config.body_reach, 1)
                        view.hidden[joint] = max(view.hidden[joint], behind)
                    if tracks[rival].moving and apart < event_reach:
                        view.crowded[joint] = 1


@fast_kernel
def hidden_share(view: Record) -> float:
    total = 0.0
    for joint in range(JOINT_COUNT):
        total += view.hidden[joint]
    return total / JOINT_COUNT

"""The life of one `VIEW_ESTIMATE`: it starts from a detection, takes in more, and is dropped."""

import math

import numpy as np

from evpose._util.jit import Record, fast_kernel
from evpose.geometry.silhouette import square_round, trunk_middle
from evpose.scene import NOBODY, SEEN
from evpose.skeleton import JOINT_COUNT, MIRROR
from evpose.tracking import kalman

_RIGHT_SHOULDER, _LEFT_SHOULDER = 1, 2


@fast_kernel
def settled_count(views: np.ndarray) -> int:
    count = 0
    for camera in range(len(views)):
        count += views[camera].settled
    return count


@fast_kernel
def is_moving(view: Record, config: Record) -> bool:
    return bool(view.active and view.still_s < config.views.still_after_s)


@fast_kernel
def is_walking(view: Record, config: Record) -> bool:
    """Whether the person walks, or did so lately that their traces still show."""
    rules = config.views
    return bool(view.standing_s < rules.traces_last_s or abs(view.pace) > rules.least_pace)


@fast_kernel
def is_smeared(view: Record, config: Record) -> bool:
    """A walker who stops leaves a sharp trace. One who walks out of sight leaves a smear."""
    rules = config.views
    fall = rules.smeared_by if view.stirring <= rules.least_stirring else rules.stirring_smeared_by
    bar = min(view.usual_quality - fall, rules.smeared_quality)
    return bool(view.settled and abs(view.pace) > rules.least_pace and view.quality < bar)


@fast_kernel
def at_edge(view: Record, optics: Record, margin: float) -> bool:
    """Whether the trunk is within `margin` sides of the sensor's edge, or beyond it."""
    x, y = trunk_middle(view.expected)
    return bool(min(x, y, optics.sides[0] - x, optics.sides[1] - y) < margin * view.side)


@fast_kernel
def expect_keypoints(view: Record, keypoints: np.ndarray) -> None:
    for joint in range(JOINT_COUNT):
        for axis in range(2):
            view.expected[joint, axis] = keypoints[joint].position[axis]
    view.side = square_round(view.expected, view.turn)[2]


@fast_kernel
def mirror(detection: Record) -> None:
    """Exchange a detection's left and right."""
    pixels, errors = detection.pixels, detection.errors
    for joint in range(JOINT_COUNT):
        other = MIRROR[joint]
        if other > joint:
            errors[joint], errors[other] = errors[other], errors[joint]
            for axis in range(2):
                pixels[joint, axis], pixels[other, axis] = pixels[other, axis], pixels[joint, axis]
    detection.swapped = -detection.swapped


@fast_kernel
def start_view(
    view: Record, keypoints: np.ndarray, detection: Record, serial: int, config: Record
) -> None:
    view.active, view.settled, view.used, view.serial = True, False, False, serial
    view.settled_s = view.still_s = view.standing_s = view.doubt_s = view.twin_s = 0
    view.misfit = view.stirring = view.pace = view.swapped = view.detections = 0
    view.dark, view.witness = False, NOBODY
    for joint in range(JOINT_COUNT):
        view.drift_m[joint] = 0
    restart_view(view, keypoints, detection, config)


@fast_kernel
def restart_view(view: Record, keypoints: np.ndarray, detection: Record, config: Record) -> None:
    """Until a view has settled, each detection is better framed than the last, and replaces it."""
    if detection.swapped > 0:
        mirror(detection)
    kalman.start(keypoints, detection.pixels, detection.errors)
    view.outcome, view.presence, view.turn = SEEN, detection.presence, detection.turn
    expect_keypoints(view, keypoints)
    view.quality = view.usual_quality = quality_of(detection, config)


@fast_kernel
def quality_of(detection: Record, config: Record) -> float:
    """The detector finds presence in a lone limb too, but is then unsure of the joints."""
    error, side = 0.0, square_round(detection.pixels, detection.turn)[2]
    for joint in range(JOINT_COUNT):
        error += detection.errors[joint] / (JOINT_COUNT * side)
    return min(detection.presence, config.best_presence) - config.error_charge * error


@fast_kernel
def drop_view(view: Record, wait_s: float) -> None:
    view.active = view.settled = view.used = False
    view.wait_s = wait_s


@fast_kernel
def correct_view(
    view: Record, keypoints: np.ndarray, detection: Record, step_s: float, config: Record
) -> None:
    """Take in a detection, whichever way round its left and right fit the view's."""
    quality = quality_of(detection, config.association)
    view.quality += (quality - view.quality) * min(step_s / config.association.quality_memory_s, 1)
    if view.stirring > config.views.least_stirring:
        rules = config.association
        memory_s = (
            rules.usual_quality_rise_s
            if quality > view.usual_quality
            else rules.usual_quality_fall_s
        )
        share = min(step_s / memory_s, 1)
        view.usual_quality += (quality - view.usual_quality) * share
    preference = _log_odds_of_mirroring(keypoints, detection)
    # Where left and right come close, the past says little about which is which.
    view.swapped = max(view.swapped, -config.sides.kept_s * abs(preference))
    if preference > 0:
        mirror(detection)
    for joint in range(JOINT_COUNT):
        detection.errors[joint] *= 1 + config.association.hidden_error_gain * view.hidden[joint]
    kalman.correct(keypoints, detection.pixels, detection.errors, view.side, step_s, config.kalman)
    view.outcome, view.presence = SEEN, detection.presence

    right, left = detection.pixels[_RIGHT_SHOULDER], detection.pixels[_LEFT_SHOULDER]
    across = (right[0] - left[0]) * math.cos(view.turn) + (right[1] - left[1]) * math.sin(view.turn)
    turned_away = math.tanh(across / (config.sides.facing_width * view.side))
    swapped = detection.swapped + config.sides.facing_log_odds * turned_away
    view.swapped += (swapped - view.swapped / config.sides.memory_s) * step_s
    expect_keypoints(view, keypoints)


@fast_kernel
def swap_sides(view: Record, keypoints: np.ndarray) -> None:
    earlier = keypoints.copy()
    for joint in range(JOINT_COUNT):
        keypoints[joint] = earlier[MIRROR[joint]]
    view.swapped, view.swaps = -view.swapped, view.swaps + 1
    expect_keypoints(view, keypoints)


@fast_kernel
def _log_odds_of_mirroring(keypoints: np.ndarray, detection: Record) -> float:
    """Under Cauchy errors."""
    total = 0.0
    for joint in range(JOINT_COUNT):
        x, y = keypoints[joint].position[0], keypoints[joint].position[1]
        for other, sign in ((joint, 1), (MIRROR[joint], -1)):
            scale = keypoints[joint].error + detection.errors[other]
            squared = (detection.pixels[other, 0] - x) ** 2 + (detection.pixels[other, 1] - y) ** 2
            total += sign * math.log(scale + squared / scale)
    return total

"""Finds one person in a view and stays with them: where to look, and what to believe."""

import math
from dataclasses import dataclass

import numpy as np

from evpose._util.jit import Record, fast_kernel
from evpose.detection.roi import box_round, dithered, search_boxes
from evpose.events import Size
from evpose.frontend.activity import Activity
from evpose.skeleton import JOINT_COUNT, MIRROR, TRUNK
from evpose.tracking import kalman as smoothing

# Lengths are shares of the person's box, and activity is in blocks.
_JOINT_REACH = 0.07
_LEAST_ACTIVITY = 1.0
_LEAST_ACTIVITY_TO_SEARCH = 2.0
_WALKING_SPEED = 0.12
_ELSEWHERE = 0.12
_EDGE, _NEAR_EDGE = 0.03, 0.3

_LEAST_JOINTS = 4
_SURE_PRESENCE = 2.5
_SURE_ERROR = 0.06

_STILL_AFTER_S = 0.15
#: How long after someone's last step their traces still show whether they stopped or left.
_TRACES_LAST_S = 0.8
_LEAVING_AFTER_S, _LOST_AFTER_S = 0.015, 0.25
_LOST_STANDING_AFTER_S = 5.0
_STRANGER_GONE_S = 0.2
#: Someone who was seen only briefly, or at the edge, is not held for longer than this.
_UNHELD_AFTER_S = 0.6
_BRIEF_S = 0.1
#: How long a stranger must be seen before they are followed, if the person followed so far is...
_PATIENCE_S = {"nobody": 0.06, "walking": 0.3, "standing": 5.0}
_EVIDENCE_TO_SWAP = 0.35
_SIDES_KEPT_S = 0.05
_SIDES_MEMORY_S = 1.0
_FACING_CAMERA_LOG_ODDS = 0.8


@dataclass
class _Stranger:
    """Someone who is not the person being followed, or not yet."""

    pixels: np.ndarray
    first_middle: np.ndarray
    seen_s: float = 0.0
    unseen_s: float = 0.0


class Follower:
    """Each step calls `aim`, and then `observe` if that gave a box."""

    def __init__(self, size: Size, joints: np.ndarray) -> None:
        self.joints = joints
        self.pixels = self.joints["position"]
        self.following = False
        #: How long this person has been followed.
        self.age_s = 0.0
        # Evidence that left and right are the wrong way round. It is in seconds times log-odds,
        # since successive poses share their mistakes.
        self._swapped = 0.0
        self._size = size
        self._searches = search_boxes(size)
        self._search = self._looks = 0
        self._stranger: _Stranger | None = None
        self._side = 0.0
        self._still_s = self._standing_s = self._doubt_s = self._seen_s = 0.0
        self._aimed_at_own = False

    @property
    def moving(self) -> bool:
        return self.following and self._still_s < _STILL_AFTER_S

    @property
    def leaving(self) -> bool:
        """Whether the person is so far out of the view that another camera's word is better."""
        return self._doubt_s > _LEAVING_AFTER_S and self._at_edge(_NEAR_EDGE)

    @property
    def _walking(self) -> bool:
        return self._standing_s < _TRACES_LAST_S

    def drop(self) -> None:
        self.following, self._stranger = False, None

    def settle_sides(self, log_odds: float, step_s: float) -> bool:
        """Weigh more evidence that left and right are swapped, and swap them if that is due."""
        self._swapped += log_odds * step_s * self.moving
        due = self.following and self._swapped > _EVIDENCE_TO_SWAP
        if due:
            self.joints[:] = self.joints[MIRROR]
            self._swapped = -self._swapped
        return due

    def aim(self, activity: Activity, step_s: float) -> np.ndarray | None:
        """Advance by a step, and return the box that the detector should be shown, if any."""
        if self._stranger:
            self._stranger.unseen_s += step_s
            if self._stranger.unseen_s > _STRANGER_GONE_S:
                self._stranger = None
        self._aimed_at_own = False
        if self.following:
            box = self._advance(activity, step_s)
            gone_still = 0 <= self._still_s - _UNHELD_AFTER_S < 2 * step_s
            if gone_still and (self._seen_s < _BRIEF_S or self._at_edge()):
                self.drop()
        if self.following:
            self._aimed_at_own = self.moving or self._walking
            if self._aimed_at_own:
                return box
        if not activity.anywhere:
            return None
        if self._stranger and self._stranger.unseen_s < 2.5 * step_s:
            return box_round(self._stranger.pixels)
        return self._next_search(activity)

    def observe(self, detection: Record, box: np.ndarray, step_s: float) -> None:
        pixels, errors = np.empty((JOINT_COUNT, 2)), np.empty(JOINT_COUNT)
        presence, swapped, error, inside = _place(detection, box, self._size, pixels, errors)
        if presence < 0 or inside < _LEAST_JOINTS:
            self._doubt(step_s)
            return
        if self.following:
            distance, leeway, mirrored = _compare(self.joints, pixels, errors)
            own = distance < _ELSEWHERE * self._side + leeway
            if own and not (self._stranger and self._is_passing(self._stranger, pixels, distance)):
                if self._aimed_at_own:
                    # Where left and right come close, the past says little about which is which.
                    self._swapped = max(self._swapped, -_SIDES_KEPT_S * abs(mirrored))
                    if mirrored > 0:
                        pixels, errors, swapped = pixels[MIRROR], errors[MIRROR], -swapped
                    self._accept(pixels, errors, swapped, step_s)
                return
        if presence > _SURE_PRESENCE or self._stranger:
            if swapped > 0:
                pixels, errors = pixels[MIRROR], errors[MIRROR]
            sure = presence > _SURE_PRESENCE and error < _SURE_ERROR * box[3]
            self._meet(pixels, errors, step_s * sure)

    def _advance(self, activity: Activity, step_s: float) -> np.ndarray:
        box = box_round(self.pixels)
        self._side = side = box[2].item()
        near = activity.near(self.pixels, _JOINT_REACH * side)
        busiest, speed = smoothing.predict(self.joints, near, self._size, side, step_s)
        self.age_s += step_s
        self._still_s = 0.0 if busiest > _LEAST_ACTIVITY else self._still_s + step_s
        self._standing_s = 0.0 if speed > _WALKING_SPEED * side else self._standing_s + step_s
        self._looks += 1
        return dithered(box, self._looks, self._walking)

    def _at_edge(self, margin: float = _EDGE) -> bool:
        """From there, a person can leave without firing another event."""
        middle = _middle(self.pixels)
        return min(*middle, *(self._size - middle)) < margin * self._side

    def _next_search(self, activity: Activity) -> np.ndarray | None:
        for _ in self._searches:
            self._search = (self._search + 1) % len(self._searches)
            box = self._searches[self._search]
            middle = box[None, :2] + box[2] / 2
            if activity.near(middle, 0.4 * box[2])[0] > _LEAST_ACTIVITY_TO_SEARCH:
                return box
        return None

    def _doubt(self, step_s: float) -> None:
        """A person who stands cannot leave, however little of them shows."""
        if not self._aimed_at_own:
            return
        could_leave = self._walking or self._at_edge()
        self._doubt_s += step_s * (1 if could_leave else _LOST_AFTER_S / _LOST_STANDING_AFTER_S)
        if self._doubt_s > _LOST_AFTER_S:
            self.drop()

    def _accept(
        self, pixels: np.ndarray, errors: np.ndarray, swapped: float, step_s: float
    ) -> None:
        smoothing.correct(self.joints, pixels, errors, self._side, step_s)
        self._doubt_s = max(self._doubt_s - step_s, 0.0)
        self._seen_s += step_s * self.moving
        # Where the events cannot tell, people more often face a camera than turn their backs on it.
        turned_away = math.tanh((pixels[1, 0] - pixels[2, 0]).item() / (0.05 * self._side))
        swapped += _FACING_CAMERA_LOG_ODDS * turned_away
        self._swapped += (swapped - self._swapped / _SIDES_MEMORY_S) * step_s
        if self._stranger:
            self._stranger.seen_s = max(self._stranger.seen_s - step_s, 0.0)

    def _is_passing(self, stranger: _Stranger, pixels: np.ndarray, distance: float) -> bool:
        """Whether this is a stranger who walked up to the followed person, and overlaps them."""
        walked = math.dist(stranger.first_middle, _middle(stranger.pixels))
        return walked > 0.2 * self._side and _apart(stranger.pixels, pixels) < distance

    def _meet(self, pixels: np.ndarray, errors: np.ndarray, sure_s: float) -> None:
        stranger = self._stranger
        if not stranger or _apart(stranger.pixels, pixels) > _ELSEWHERE * box_round(pixels)[2]:
            stranger = self._stranger = _Stranger(pixels, _middle(pixels))
        stranger.pixels, stranger.seen_s = pixels, stranger.seen_s + sure_s
        if sure_s:
            stranger.unseen_s = 0.0
        own = "nobody" if not self.following else "walking" if self._walking else "standing"
        if stranger.seen_s > _PATIENCE_S[own]:
            smoothing.start(self.joints, pixels, errors)
            self.following, self._stranger = True, None
            self.age_s = self._swapped = 0.0
            self._still_s = self._standing_s = self._doubt_s = self._seen_s = 0.0


def _middle(pixels: np.ndarray) -> np.ndarray:
    return pixels[TRUNK].mean(axis=0)


@fast_kernel
def _place(
    detection: Record,
    box: np.ndarray,
    size: Size,
    pixels: np.ndarray,
    errors: np.ndarray,
) -> tuple[float, float, float, int]:
    """Convert to the sensor's pixels. Also give the trunk's error and the joints in view."""
    inside, trunk_error = 0, 0.0
    for joint in range(JOINT_COUNT):
        shown = MIRROR[joint] if box[2] < 0 else joint
        pixels[joint, 0] = box[0] + detection.joints[shown, 0] * box[2] - 0.5
        pixels[joint, 1] = box[1] + detection.joints[shown, 1] * box[3] - 0.5
        errors[joint] = detection.errors[shown] * abs(box[2])
        inside += smoothing.on_sensor(pixels[joint], size)
    for joint in TRUNK:
        trunk_error += errors[joint] / len(TRUNK)
    return detection.presence, detection.swapped, trunk_error, inside


@fast_kernel
def _apart(first: np.ndarray, second: np.ndarray) -> float:
    """How far two trunks are from each other, whichever way they face."""
    total = 0.0
    for joint in TRUNK:
        other = MIRROR[joint]
        across = first[joint, 0] + first[other, 0] - second[joint, 0] - second[other, 0]
        down = first[joint, 1] + first[other, 1] - second[joint, 1] - second[other, 1]
        total += math.hypot(across, down) / 2
    return total / len(TRUNK)


@fast_kernel
def _compare(
    joints: np.ndarray, pixels: np.ndarray, errors: np.ndarray
) -> tuple[float, float, float]:
    """How far a detection is from the memory, how far it may be, and its odds of being mirrored."""
    known = np.empty((JOINT_COUNT, 2))
    preference = leeway = 0.0
    for index, joint in enumerate(joints):
        known[index, 0], known[index, 1] = x, y = joint.position
        for other, sign in ((index, 1), (MIRROR[index], -1)):
            scale = joint.error + errors[other]
            miss = math.hypot(pixels[other, 0] - x, pixels[other, 1] - y)
            preference += sign * (math.log(scale) + math.log1p((miss / scale) ** 2))
    for index in TRUNK:
        leeway += (joints[index].error + errors[index]) / len(TRUNK)
    return _apart(known, pixels), leeway, preference

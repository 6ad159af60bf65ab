"""Checks the rig against the person, who must come out the same in both views and of human size."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from statistics import median_high

import numpy as np

from evpose._util.jit import kernel
from evpose.errors import EventError, RigError
from evpose.geometry.algebra import (
    Vector,
    cross,
    dot,
    inverse,
    load,
    matrix_sum,
    plus,
    scaled,
    spheroid,
    times,
    unit,
)
from evpose.geometry.camera import cast_rays
from evpose.lifting.lifter import StreamingLifter
from evpose.skeleton import JOINT_COUNT, MIRROR, TRUNK
from evpose.tracking.follow import Follower

_LOOK_EVERY_S = 0.1
_LOOKS_A_VERDICT = 20
_LOOKS_BETWEEN_VERDICTS = 5
_LOOKS_ON_TRIAL = 100
# A misfit is the mean of log(1 + χ²/3) over the joints. A further 1 is added if the lines of sight
# to the trunk miss by so many body heights, which no doubt about depth can explain.
_PLAIN_MISS = 0.2
_FITS, _MAY_FIT, _DOES_NOT_FIT, _CLEARLY_BETTER = 0.45, 1.3, 1.6, 0.25
_BEATEN_SHARE, _FITS_WELL = 0.55, 0.55
_DISTANCE_ERROR = 0.04
#: A view that expects larger errors, in body heights, is guessing and says nothing of the rig.
_GUESSING = 0.04
#: From here on, a view errs more than it expects to, and so a misfit must be larger to count.
_UNSURE = 0.022
_HUMAN_HEIGHTS_M = (0.7, 3.5)
#: The least difference of parallax, in body heights, that keypoints can tell.
_LEAST_PARALLAX = 0.015

_log = logging.getLogger("evpose")


class Inspector:
    """Raises until the rig is seen to fit. After that, a misfit only clears `rig_fits`."""

    def __init__(
        self, optics: np.ndarray, followers: Sequence[Follower], lifter: StreamingLifter
    ) -> None:
        self._optics, self._followers, self._lifter = optics, followers, lifter
        self._baseline = math.dist(optics[0]["centre"], optics[-1]["centre"])
        self._looks: deque[tuple[float, ...]] = deque(maxlen=_LOOKS_A_VERDICT)
        self._count, self._waited_s = 0, 0.0
        self._verified, self.rig_fits = False, True

    def step(self, joints: np.ndarray, step_s: float) -> None:
        self._waited_s += step_s
        if self._waited_s < _LOOK_EVERY_S - 1e-6 or sum([f.moving for f in self._followers]) < 2:
            return
        self._waited_s = 0.0
        self.look(joints)
        self._count += 1
        if self._count % _LOOKS_BETWEEN_VERDICTS:
            return
        if not self._verified and np.array_equal(*joints["position"]):
            raise EventError(
                "Both cameras give the same events. Check that one source was not given twice."
            )
        if self._count >= _LOOKS_A_VERDICT and 2 * len(self._looks) >= _LOOKS_A_VERDICT:
            *usual, error = (median_high(column) for column in zip(*self._looks, strict=True))
            unfit = usual[0] > _DOES_NOT_FIT * max(error / _UNSURE, 1) ** 2
            if self._verified:
                self._watch_for_bumps(usual[0], unfit)
            else:
                self._judge(unfit, *usual)
        self._leave_stranger()

    def look(self, joints: np.ndarray) -> None:
        shapes = self._lifter.alone(joints)
        look = _both_assignments(joints, shapes, self._optics)
        if look[-1] < _GUESSING:
            self._looks.append(look)

    def _leave_stranger(self) -> None:
        """If the views disagree and one has only just found its person, that is someone else."""
        newer, older = sorted(self._followers, key=lambda follower: follower.age_s)
        recent = min((look[0] for look in list(self._looks)[-3:]), default=0)
        if self.rig_fits and recent > 2 * _MAY_FIT and newer.age_s < min(1.0, older.age_s - 0.5):
            newer.drop()

    def _watch_for_bumps(self, misfit: float, unfit: bool) -> None:
        fits = not unfit if self.rig_fits else misfit < _FITS_WELL
        if fits != self.rig_fits:
            _log.warning(
                "The cameras agree again."
                if fits
                else "The cameras no longer agree. If one of them was bumped, calibrate again."
            )
        self.rig_fits = fits

    def _judge(
        self,
        unfit: bool,
        misfit: float,
        parallax: float,
        swapped_misfit: float,
        swapped_parallax: float,
    ) -> None:
        human = self._is_human(parallax)
        if self._is_human(swapped_parallax) and swapped_misfit < _bar_for_swapping(misfit, human):
            raise RigError(
                "The cameras are swapped: what they see fits the rig only the other way round. "
                "Exchange --cam0 and --cam1."
            )
        if misfit < _MAY_FIT and not human and parallax > 0:
            raise RigError(
                f"The person would be {self._baseline / parallax:.2g} m tall, so the rig's "
                "lengths are in the wrong unit. Load it with unit='mm' (--unit mm), 'cm', or the "
                "metres in one unit."
            )
        if unfit or not human:
            raise RigError(
                "The rig does not fit what the cameras see. Check that it is their calibration, "
                "that neither has moved since, that their clocks agree, and that both see the "
                "same person."
            )
        self._verified = misfit < _FITS or self._count >= _LOOKS_ON_TRIAL

    def _is_human(self, parallax: float) -> bool:
        least, most = (self._baseline / height for height in reversed(_HUMAN_HEIGHTS_M))
        return max(least - _LEAST_PARALLAX, 0) < parallax < most + _LEAST_PARALLAX


def _bar_for_swapping(misfit: float, human: bool) -> float:
    """The misfit that the swapped rig must stay under, to be preferred to the one as given."""
    if not human:
        return min(_MAY_FIT, misfit + _CLEARLY_BETTER)
    # A rig that may yet fit is given up only for one that fits well, and twice as well.
    beaten = _BEATEN_SHARE * (misfit if misfit > _FITS else misfit - _CLEARLY_BETTER)
    return min(beaten, _FITS_WELL if misfit < _DOES_NOT_FIT else _MAY_FIT)


@kernel
def _both_assignments(
    joints: np.ndarray, shapes: np.ndarray, optics: np.ndarray
) -> tuple[float, float, float, float, float]:
    """The misfit and the parallax with the cameras as given, and then with them swapped.

    Last comes the error that the less sure view expects, in body heights.
    """
    results = np.full((2, 2), np.inf)
    rays, sizes = np.empty((2, JOINT_COUNT, 3)), np.empty((2, JOINT_COUNT, 3))
    pixels = np.empty((JOINT_COUNT, 2))
    for swapped in range(2):
        for view in range(2):
            shape, lens = shapes[view], optics[view ^ swapped]
            distance = lens.matrix[1, 1] / optics[view].matrix[1, 1] / shape.height
            for joint in range(JOINT_COUNT):
                pixels[joint, 0], pixels[joint, 1] = joints[view, joint].position
                point = load(shape.points[joint])
                sizes[view, joint, 0] = distance * math.sqrt(dot(point, point))
                sizes[view, joint, 1] = (distance * shape.across[joint]) ** 2
                sizes[view, joint, 2] = distance**2 * (shape.along[joint] ** 2 + _DISTANCE_ERROR**2)
            cast_rays(lens, pixels, rays[view])
        baseline = plus(load(optics[1 ^ swapped].centre), load(optics[swapped].centre), -1.0)
        direction = unit(baseline)
        for mirrored in range(2):
            misfit, parallax = _fit(rays, sizes, direction, mirrored)
            if misfit < results[swapped, 0]:
                results[swapped, 0], results[swapped, 1] = misfit, parallax
        results[swapped, 0] += (_trunk_miss(rays, sizes, direction) / _PLAIN_MISS) ** 2
    error = 0.0
    for view in range(2):
        total_px = 0.0
        for joint in range(JOINT_COUNT):
            total_px += joints[view, joint].error
        height_px = shapes[view].height * optics[view].matrix[1, 1]
        error = max(error, total_px / JOINT_COUNT / height_px)
    return results[0, 0], results[0, 1], results[1, 0], results[1, 1], error


@kernel
def _trunk_miss(rays: np.ndarray, sizes: np.ndarray, direction: Vector) -> float:
    """How far each view's trunk lies from the plane of the baseline and the other's."""
    first = second = (0.0, 0.0, 0.0)
    for joint in TRUNK:
        first = plus(first, load(rays[0, joint]), sizes[0, joint, 0] / len(TRUNK))
        second = plus(second, load(rays[1, joint]), sizes[1, joint, 0] / len(TRUNK))
    normal0, normal1 = cross(direction, first), cross(direction, second)
    return dot(normal0, second) / math.sqrt(max(dot(normal0, normal0), dot(normal1, normal1)))


@kernel
def _fit(
    rays: np.ndarray, sizes: np.ndarray, direction: Vector, mirrored: int
) -> tuple[float, float]:
    """Slide two bodies of unit height along the baseline until they meet as well as they can.

    `sizes` holds each joint's distance, and its variances across and along the line of sight.
    """
    parallax = misfit = 0.0
    for attempt in range(4):
        pull = stiffness = misfit = 0.0
        for first in range(JOINT_COUNT):
            second = MIRROR[first] if mirrored else first
            ray0, ray1 = load(rays[0, first]), load(rays[1, second])
            (far0, across0, along0), (far1, across1, along1) = sizes[0, first], sizes[1, second]
            trust = inverse(
                matrix_sum(spheroid(ray0, across0, along0), spheroid(ray1, across1, along1))
            )
            gap = plus(plus(scaled(ray0, far0), ray1, -far1), direction, -parallax)
            squared = dot(gap, times(trust, gap))
            weight = 1 / (3 + squared) if attempt else 1.0
            pull += weight * dot(direction, times(trust, gap))
            stiffness += weight * dot(direction, times(trust, direction))
            misfit += math.log1p(squared / 3) / JOINT_COUNT
        parallax += pull / stiffness
    return misfit, parallax

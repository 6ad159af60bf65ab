"""Checks the rig against a person, who must come out the same in two views, and of human size."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from itertools import combinations
from statistics import median_high

import numpy as np

from evpose._util.jit import kernel
from evpose.config import MonitorConfig, TrackerConfig
from evpose.errors import EventError, RigError
from evpose.frontend.activity import Activity
from evpose.health.pair_fit import fit_pair, postures
from evpose.lifting.lifter import StreamingLifter
from evpose.scene import ENDED, SceneState
from evpose.tracking.views import is_moving

_HUMAN_HEIGHTS_M = (0.7, 3.5)

_log = logging.getLogger("evpose")


class CalibrationMonitor:
    """Watches each camera beside the next. `numbers` are the caller's, for messages.

    Until the rig has been seen to fit, a fault that one bad camera does not explain is an error.
    Any other only marks cameras as a `misfit`.
    """

    def __init__(
        self,
        scene: SceneState,
        numbers: Sequence[int],
        lifter: StreamingLifter,
        config: TrackerConfig,
    ) -> None:
        self._numbers, count = numbers, len(numbers)
        ring = {frozenset((camera, (camera + 1) % count)) for camera in range(count)}
        neighbours = [pair for pair in combinations(range(count), 2) if frozenset(pair) in ring]
        self._pairs = [PairMonitor(scene, pair, numbers, lifter, config) for pair in neighbours]
        self._now_s = self._next_s = 0.0
        self.rig_fits = True

    def watch(self, scene: SceneState, activity: Activity, step_s: float) -> None:
        self._now_s += step_s
        if self._now_s < self._next_s:
            return
        moving = _moving_views(scene)
        due = [pair for pair in self._pairs if pair.next_s <= self._now_s]
        if any([pair.sample(scene, moving, self._now_s) for pair in due]):  # noqa: C419 (all run)
            self._judge(scene)
        if not all(pair.verified for pair in self._pairs):
            self._check_for_copies(activity)
        self._next_s = min((pair.next_s for pair in self._pairs), default=math.inf)

    def warm_up(self, scene: SceneState) -> None:
        for pair in self._pairs[:1]:
            pair.sample(scene, _moving_views(scene) | scene.views["settled"].T, 0.0)

    def _check_for_copies(self, activity: Activity) -> None:
        totals = activity.grids["total"].tolist()
        for first, second in combinations(range(len(totals)), 2):
            if totals[first] == totals[second] > 4 and np.array_equal(
                *activity.levels[[first, second]]
            ):
                raise EventError(
                    f"{_named(self._numbers, (first, second))} give the same events. Check that "
                    "one source was not given twice."
                )

    def _judge(self, scene: SceneState) -> None:
        failing = [pair for pair in self._pairs if pair.fault]
        refusing = [pair for pair in failing if pair.refuses]
        if refusing and (len(self._numbers) == 2 or not _common_cameras(refusing)):
            raise RigError(max(refusing, key=lambda pair: "swapped" in pair.fault).fault)
        suspects = _common_cameras(failing) or {c for pair in failing for c in pair.cameras}
        scene.rig["misfit"] = [camera in suspects for camera in range(len(self._numbers))]
        if failing and self.rig_fits:
            _log.warning(
                "%s do not agree. If one of them was bumped, calibrate again.",
                _named(self._numbers, failing[0].cameras),
            )
        elif not (failing or self.rig_fits):
            _log.warning("The cameras agree again.")
        self.rig_fits = not failing


class PairMonitor:
    def __init__(
        self,
        scene: SceneState,
        cameras: tuple[int, int],
        numbers: Sequence[int],
        lifter: StreamingLifter,
        config: TrackerConfig,
    ) -> None:
        self.cameras, self._names = cameras, _named(numbers, cameras)
        self._lifter, self._past = lifter, lifter.blank_past()
        self._config, self._record = config.monitor, config.record["monitor"]
        self._optics = scene.optics[list(cameras)]
        self._baseline = math.dist(*self._optics["centre"])
        #: The results of `fit_pair`; whether it was one track; whether either camera should have
        #: seen the other's person; and whether anyone else moved.
        self._fits: deque[tuple[float, ...]] = deque(maxlen=self._config.samples_a_verdict)
        self._postures: deque[np.ndarray] = deque(maxlen=self._config.samples_a_verdict)
        self._count = self._candidate = 0
        self.verified = self.refuses = False
        self.next_s = 0.0
        #: What is wrong with the pair, if anything.
        self.fault = ""

    def sample(self, scene: SceneState, moving: np.ndarray, now_s: float) -> bool:
        """`moving` is (cameras, tracks). Returns whether there is a new verdict."""
        first, second = (moving[camera].nonzero()[0].tolist() for camera in self.cameras)
        wait_s = (
            self._config.sample_every_s
            if (first and second) or self.verified
            else self._config.retry_s
        )
        self.next_s = now_s + wait_s - 1e-6
        if not (first and second):
            return False
        shared = [row for row in first if row in second]
        if self.verified and not self.fault and any(self._agrees(scene, row) for row in shared):
            return False
        rows = shared[:1] * 2 or [first[0], second[self._candidate % len(second)]]
        views, config = np.array([*zip(rows, self.cameras, strict=True)]), self._config
        shapes = self._lifter.alone(scene, views, self._past)
        fit = fit_pair(scene.keypoints[rows, self.cameras], shapes, self._optics, self._record)
        posture = postures(shapes)
        if fit[-1] < config.guessing:
            expected = scene.views["inside"][rows, self.cameras[::-1]].max() > config.plain_view
            self._fits.append((*fit, bool(shared), expected, len(first) + len(second) > 2))
            self._postures.append(posture)
        self._count += 1
        return (
            self._count >= config.samples_a_verdict
            and not self._count % config.samples_between_verdicts
            and 2 * len(self._fits) >= config.samples_a_verdict
            and self._judge()
        )

    def _agrees(self, scene: SceneState, row: int) -> bool:
        """Whether tracking itself finds no fault with a person's two views."""
        misfits = scene.views["misfit"][row].tolist()
        return max(misfits[camera] for camera in self.cameras) < self._config.plainly_fits

    def _judge(self) -> bool:
        *usual, error, shared, expected, crowd = map(median_high, zip(*self._fits, strict=True))
        config, misfit = self._config, usual[0]
        # Any two walkers cover ground alike, so that counts only where the rig is in question.
        walks = expected or min(misfit, usual[2]) < config.may_fit
        alike = shared or min(misfit, usual[2]) < config.same_person_misfit
        if not alike and self._likeness(walks) < config.same_person_likeness:
            if crowd:  # they are two people, so try another
                self._candidate += 1
                self._fits.clear()
                self._postures.clear()
            return False
        unfit = misfit > config.does_not_fit * max(error / config.unsure, 1) ** 2
        if self.verified:
            unfit = misfit >= config.fits_well if self.fault else unfit
            self.fault = "bumped" if unfit else ""
        else:
            self.fault = self._name_fault(unfit, *usual)
            self.refuses = bool(self.fault) and not crowd
            on_trial = self._count < config.samples_on_trial
            self.verified = not self.fault and (misfit < config.fits or not on_trial)
        return True

    def _likeness(self, walks: bool) -> float:
        """The concordance of the two views' movements, up to 1. It needs no calibration."""
        postures = np.array(self._postures)
        places, lengths = postures[:, :, 0], postures[:, :, 1:].reshape(len(postures), 2, -1)
        travels = walks * np.linalg.norm(places - places[0], axis=-1, keepdims=True)
        movements = np.concatenate([lengths, travels], axis=-1)
        first, second = (movements - movements.mean(axis=0)).swapaxes(0, 1)
        return 2 * (first * second).sum() / ((first**2).sum() + (second**2).sum() + 1e-12)

    def _name_fault(
        self,
        unfit: bool,
        misfit: float,
        parallax: float,
        swapped_misfit: float,
        swapped_parallax: float,
    ) -> str:
        human, config = self._is_human(parallax), self._config
        if self._is_human(swapped_parallax) and swapped_misfit < _bar_for_swapping(
            misfit, human, config
        ):
            return (
                f"{self._names} are swapped: what they see fits the rig only the other way round. "
                "Exchange their sources."
            )
        if misfit < config.may_fit and not human and parallax > 0:
            return (
                f"The person would be {self._baseline / parallax:.2g} m tall, so the rig's "
                "lengths are in the wrong unit. Load it with unit='mm' (--unit mm), 'cm', or the "
                "metres in one unit."
            )
        if unfit or not human:
            return (
                f"The rig does not fit what {self._names.lower()} see. Check that it is their "
                "calibration, that the sources are in its order, that none has moved since, and "
                "that their clocks agree."
            )
        return ""

    def _is_human(self, parallax: float) -> bool:
        least, most = (self._baseline / height for height in reversed(_HUMAN_HEIGHTS_M))
        margin = self._config.least_parallax
        return max(least - margin, 0) < parallax < most + margin


def _bar_for_swapping(misfit: float, human: bool, config: MonitorConfig) -> float:
    """The misfit that the swapped rig must stay under, to be preferred to the one as given."""
    if not human:
        return min(config.may_fit, misfit + config.clearly_better)
    # A rig that may yet fit is given up only for one that fits well, and twice as well.
    beaten = config.beaten_share * (
        misfit if misfit > config.fits else misfit - config.clearly_better
    )
    return min(beaten, config.fits_well if misfit < config.does_not_fit else config.may_fit)


def _common_cameras(pairs: Sequence[PairMonitor]) -> set[int]:
    return set.intersection(*(set(pair.cameras) for pair in pairs)) if pairs else set()


def _named(numbers: Sequence[int], cameras: tuple[int, int]) -> str:
    return "Cameras {} and {}".format(*sorted(numbers[camera] for camera in cameras))


@kernel
def _moving_views(scene: SceneState) -> np.ndarray:
    """(cameras, tracks)"""
    tracks, views, config = scene.tracks, scene.views, scene.config[0]
    moving = np.empty((views.shape[1], len(tracks)), np.bool_)
    for row in range(len(tracks)):
        for camera in range(len(moving)):
            view = views[row, camera]
            moving[camera, row] = (
                tracks[row].stage != ENDED and view.settled and is_moving(view, config)
            )
    return moving

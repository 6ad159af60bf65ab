"""Finds which way is up, where the rig does not say.

The detector is surest of someone who is upright. So the first person seen is shown to it at eight
turns, and again now and then, which settles up to within a turn. The rest comes from the way that
people's bodies point while they stand straight.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from evpose._util.jit import Record
from evpose.config import UpConfig
from evpose.detection.roi import ROI, set_square
from evpose.geometry.camera import Camera, upright_turn
from evpose.geometry.silhouette import square_round
from evpose.geometry.vertical import first_downs, nearest_axis, roll_of, rolled, stands_upright
from evpose.scene import NOBODY, SceneState
from evpose.skeleton import FEET, JOINT_COUNT

_TURNS = np.arange(8) * math.pi / 4
# A person on their side escapes a search, so each is repeated at one of these turns.
_SIDEWAYS = (math.pi / 2, -math.pi / 2)


@dataclass
class _Sweeps:
    """One camera's. Turns count from the first guess at its down."""

    scores: np.ndarray = field(default_factory=lambda: np.zeros(len(_TURNS)))
    count: int = 0
    wait_s: float = 0.0
    #: Someone who was just seen: their track, and the middle and side of a square round them.
    focus: tuple[int, float, float, float] | None = None


class UpFinder:
    """It does nothing if up is `stated`, or plain from the rig, or unless the detector `turns`."""

    def __init__(
        self,
        scene: SceneState,
        cameras: Sequence[Camera],
        stated: bool,
        turns: bool,
        config: UpConfig,
    ) -> None:
        self._cameras, self._config = cameras, config
        self._first_up, self._within = scene.rig[0]["up"].copy(), math.radians(config.upright_deg)
        known = stated or stands_upright(cameras, self._first_up, self._within)
        if not known:
            scene.rig["down"] = first_downs(cameras, self._first_up)
        self._first_downs = scene.rig["down"].copy()
        self._sweeps = [_Sweeps() for _ in cameras] if turns and not known else []
        scene.rig["finding_up"] = bool(self._sweeps)
        self._ordinary = self._searches = 0
        self._swept: list[int] = []
        self._lead, self._bodies, self._wait_s = 0.0, np.zeros(3), 0.0

    def add_sweeps(self, scene: SceneState, rois: np.ndarray, step_s: float) -> np.ndarray:
        if not self._sweeps:
            return rois
        self._ordinary, self._swept, self._wait_s, extra = len(rois), [], self._wait_s - step_s, []
        for camera, sweeps in enumerate(self._sweeps):
            sweeps.wait_s -= step_s
            if sweeps.focus:
                self._swept.append(camera)
                extra.append(self._sweep(scene.optics[camera], camera, *sweeps.focus))
        if self._lead < self._config.lead and len(searches := rois[rois["track"] == NOBODY]):
            self._searches += 1
            searches["turn"] += _SIDEWAYS[self._searches % 2]
            extra.append(searches)
        return np.concatenate([rois, *extra]) if extra else rois

    def take_sweeps(self, scene: SceneState, detections: np.ndarray) -> np.ndarray:
        """Learn from all of an instant's detections, and return those that tracking asked for."""
        if not self._sweeps:
            return detections
        for number, camera in enumerate(self._swept):
            start = self._ordinary + number * len(_TURNS)
            self._count(scene, camera, detections[start : start + len(_TURNS)])
        for camera, sweeps in enumerate(self._sweeps):
            sweeps.focus = None
            if sweeps.wait_s <= 0 and len(own := detections[detections["camera"] == camera]):
                best = own[self._scores(own).argmax()]
                if best["presence"] > self._config.least_presence:
                    sweeps.focus = best["track"], *square_round(best["pixels"], best["turn"])
        if self._wait_s <= 0:
            self._wait_s = self._config.measure_every_s
            self._measure_bodies(scene)
        return detections[: self._ordinary]

    def warm_up(self, scene: SceneState) -> None:
        self._sweep(scene.optics[0], 0, NOBODY, *square_round(np.zeros((JOINT_COUNT, 2)), 0.0))

    def _sweep(
        self, optics: Record, camera: int, track: int, x: float, y: float, side: float
    ) -> np.ndarray:
        rois = np.zeros(len(_TURNS), ROI)
        rois["camera"], rois["track"] = camera, track
        rois["turn"] = upright_turn(optics, self._first_downs[camera], x, y) + _TURNS
        for box in rois["box"]:
            set_square(box, x, y, side, False)
        return rois

    def _scores(self, detections: np.ndarray) -> np.ndarray:
        sides = [square_round(one["pixels"], one["turn"])[2] for one in detections]
        errors = detections["errors"].mean(axis=1) / sides
        return detections["presence"] - self._config.error_gain * errors

    def _count(self, scene: SceneState, camera: int, sweep: np.ndarray) -> None:
        """Take the best of the ups that the cameras favour, if it leads the present one."""
        sweeps, config, scores = self._sweeps[camera], self._config, self._scores(sweep)
        scores[0] += config.usual_bonus
        # A sweep that shows no turn clearly says little.
        sweeps.scores += scores * np.clip(scores.max() / config.clear_score, config.least_weight, 1)
        sweeps.count += 1
        present = self._turn_numbers(scene.rig["down"])
        rivals = [
            rolled(self._cameras[c], self._first_downs[c], _TURNS[turn])
            for c, each in enumerate(self._sweeps)
            if each.count
            for turn in [max(_far_from(present[c]), key=each.scores.__getitem__)]
        ]
        supports = [self._support(self._turn_numbers([down] * len(present))) for down in rivals]
        self._lead = self._support(present) - max(supports)
        if self._lead < -config.lead:
            self._lead, self._bodies = -self._lead, np.zeros(3)
            self._set_down(scene, rivals[np.argmax(supports)])
        if self._lead > config.lead or sweeps.count >= config.most_first_sweeps:
            scene.rig["finding_up"] = False
        # A sweep that favours another turn has framed the person better, so it is followed up.
        surprised = scores.argmax() in _far_from(present[camera]) and sweeps.count % config.burst
        if not (scene.rig[0]["finding_up"] or surprised):
            sure = self._lead > config.sure_lead
            sweeps.wait_s = config.sure_sweep_every_s if sure else config.sweep_every_s

    def _turn_numbers(self, downs: Sequence[np.ndarray] | np.ndarray) -> list[int]:
        rolls = map(roll_of, self._cameras, downs, self._first_downs)
        return [round(roll / _TURNS[1]) % len(_TURNS) for roll in rolls]

    def _support(self, turns: Sequence[int]) -> float:
        """The turns beside a camera's are as good, since the bodies will settle between them."""
        pairs = zip(self._sweeps, turns, strict=True)
        return sum(max(each.scores[[turn - 1, turn, turn - 7]]) for each, turn in pairs)

    def _measure_bodies(self, scene: SceneState) -> None:
        tracks, config = scene.tracks, self._config
        skeletons = scene.skeletons[tracks["solid"] & tracks["moving"] & (tracks["stage"] > 0)]
        if not len(skeletons):
            return
        axes = skeletons["xyz"][:, 0] - skeletons["xyz"][:, FEET].mean(axis=1)
        lengths = np.linalg.norm(axes, axis=1)
        straight = lengths > config.straight_share * skeletons["height"]
        self._bodies += (axes / lengths[:, None])[straight].sum(axis=0) * config.measure_every_s
        if (seconds := np.linalg.norm(self._bodies)) > config.least_standing_s:
            self._set_down(scene, -self._bodies / seconds)

    def _set_down(self, scene: SceneState, down: np.ndarray) -> None:
        """The first guess stands for as long as it is near enough in every camera."""
        cameras, rig = self._cameras, scene.rig
        rolls = map(roll_of, cameras, [down] * len(cameras), self._first_downs)
        guessed = max(map(abs, rolls)) < self._within
        downs = self._first_downs if guessed else np.array([down] * len(cameras))
        rig["turns"] += np.abs([*map(roll_of, cameras, downs, rig["down"])]) > _TURNS[1]
        rig["down"] = downs
        rig["up"] = self._first_up if guessed else nearest_axis(cameras, -down, self._within)


def _far_from(turn: int) -> list[int]:
    """The turns that are at least a quarter away."""
    return [(turn + step) % len(_TURNS) for step in range(2, len(_TURNS) - 1)]

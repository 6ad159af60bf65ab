"""Finds which way is up in each camera, where the rig does not say.

The detector is surest of someone who is upright. So the first person seen is shown to it at eight
turns, and again now and then, and each camera takes the turn with the best score so far.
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
from evpose.geometry.vertical import first_downs, roll_of, rolled, stands_upright, up_from_downs
from evpose.scene import NOBODY, SceneState
from evpose.skeleton import FEET, JOINT_COUNT

_TURNS = np.arange(8) * math.pi / 4
# A person on their side escapes a search, so each is repeated at one of these turns.
_SIDEWAYS = (math.pi / 2, -math.pi / 2)


@dataclass
class _Votes:
    """One camera's."""

    #: The scores of the turns, and the mean direction of the body in the ROI at each.
    scores: np.ndarray = field(default_factory=lambda: np.zeros(len(_TURNS)))
    leans: np.ndarray = field(default_factory=lambda: np.zeros(len(_TURNS), complex))
    #: The turn that is taken, once there is one.
    taken: int | None = None
    sweeps: int = 0
    wait_s: float = 0.0
    #: The middle and side of a square round someone who was just seen.
    focus: tuple[float, float, float] | None = None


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
        self._votes = [_Votes() for _ in cameras] if turns and not known else []
        self._ordinary = self._searches = 0
        self._swept: list[int] = []

    def add_sweeps(self, scene: SceneState, rois: np.ndarray, step_s: float) -> np.ndarray:
        if not self._votes:
            return rois
        self._ordinary, self._swept, extra = len(rois), [], []
        for camera, votes in enumerate(self._votes):
            votes.wait_s -= step_s
            if votes.focus and votes.wait_s <= 0:
                self._swept.append(camera)
                extra.append(self._sweep(scene.optics[camera], camera, *votes.focus))
        for roi in rois[rois["track"] == NOBODY]:
            if self._votes[roi["camera"]].taken is None:
                self._searches += 1
                extra.append(np.array([roi]))
                extra[-1]["turn"] += _SIDEWAYS[self._searches % 2]
        return np.concatenate([rois, *extra]) if extra else rois

    def take_sweeps(self, scene: SceneState, detections: np.ndarray) -> np.ndarray:
        """Learn from all of an instant's detections, and return those that tracking asked for."""
        if not self._votes:
            return detections
        config, sweeps = self._config, detections[self._ordinary :]
        for number, camera in enumerate(self._swept):
            self._count(scene, camera, sweeps[number * len(_TURNS) :][: len(_TURNS)])
        for camera, votes in enumerate(self._votes):
            votes.focus = None
            if votes.wait_s <= 0 and len(own := detections[detections["camera"] == camera]):
                best = own[own["presence"].argmax()]
                if best["presence"] > config.least_presence:
                    votes.focus = square_round(best["pixels"], best["turn"])
            if votes.taken is None:
                scene.rig[camera]["finding_up"] = votes.sweeps < config.most_first_sweeps
        return detections[: self._ordinary]

    def warm_up(self, scene: SceneState) -> None:
        self._sweep(scene.optics[0], 0, *square_round(np.zeros((JOINT_COUNT, 2)), 0.0))

    def _sweep(self, optics: Record, camera: int, x: float, y: float, side: float) -> np.ndarray:
        rois = np.zeros(len(_TURNS), ROI)
        rois["camera"], rois["track"] = camera, NOBODY
        rois["turn"] = upright_turn(optics, self._first_downs[camera], x, y) + _TURNS
        for box in rois["box"]:
            set_square(box, x, y, side, False)
        return rois

    def _count(self, scene: SceneState, camera: int, sweep: np.ndarray) -> None:
        votes, config = self._votes[camera], self._config
        best = sweep[sweep["presence"].argmax()]
        side = square_round(best["pixels"], best["turn"])[2]
        if best["presence"] > config.least_presence:
            votes.scores += (
                sweep["presence"] - config.error_gain * sweep["errors"].mean(axis=1) / side
            )
            votes.scores[0] += config.usual_bonus
            body = sweep["pixels"][:, FEET].mean(axis=1) - sweep["pixels"][:, 0]
            votes.leans += (body[:, 1] - 1j * body[:, 0]) / side * np.exp(-1j * sweep["turn"])
        votes.sweeps += 1
        winner = int(votes.scores.argmax())
        # The turns beside the winner are nearly as good, and no rivals.
        lead = votes.scores[winner] - np.roll(votes.scores, -winner)[2:-1].max()
        if votes.taken is not None:
            lead = min(lead, votes.scores[winner] - votes.scores[votes.taken] or np.inf)
        if winner:
            lead = min(lead, votes.scores[winner] - votes.scores[0])
        if lead > config.lead and winner != votes.taken:
            self._take(scene, camera, winner)
        if votes.taken is not None or votes.sweeps >= config.most_first_sweeps:
            sure = lead > config.sure_lead
            votes.wait_s = config.sure_sweep_every_s if sure else config.sweep_every_s

    def _take(self, scene: SceneState, camera: int, winner: int) -> None:
        votes, state, upright = self._votes[camera], scene.rig[camera], self._within
        angle = _TURNS[winner] + (np.angle(votes.leans[winner]) if winner % 2 else 0)
        votes.taken, state["finding_up"] = winner, False
        down = rolled(self._cameras[camera], self._first_downs[camera], angle)
        state["turns"] += abs(roll_of(self._cameras[camera], down, state["down"])) > upright
        state["down"] = down
        known = [c for c, each in enumerate(self._votes) if each.taken is not None]
        cameras = [self._cameras[c] for c in known]
        scene.rig["up"] = up_from_downs(cameras, scene.rig["down"][known], self._first_up, upright)

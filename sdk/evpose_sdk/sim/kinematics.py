"""Turns joint angles into a motion whose feet stay on the floor. The body faces x."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from evpose_sdk.sim import motion as body

_DOWN = np.array([0.0, 0.0, -1.0])
_UP = -_DOWN


@dataclass
class Angles:
    """Radians in each frame. Limbs are (left, right), and the same angles mirror each other."""

    arms: np.ndarray  #: (2, frames, 4): raise forwards, raise sideways, twist, bend the elbow
    legs: np.ndarray  #: (2, frames, 4): the same for hip and knee
    trunk: np.ndarray  #: (frames, 3): lean sideways, bend forwards, twist
    head: np.ndarray  #: (frames, 3): the same
    turn: np.ndarray  #: (frames,): the whole body, about the vertical
    jump: np.ndarray  #: (frames,): metres between the lower foot and the floor
    leap: np.ndarray  #: (frames, 2): metres that the feet have travelled through the air


def _about(axis: int, angles: np.ndarray) -> Rotation:
    return Rotation.from_rotvec(np.outer(angles, np.eye(3)[axis]))


def _limb(angles: np.ndarray, side: int, bend: int) -> tuple[Rotation, Rotation]:
    forwards, sideways, twist, flexion = angles.T
    swing = Rotation.from_rotvec(np.stack([side * sideways, -forwards, 0 * twist], axis=1))
    upper = swing * _about(2, side * twist)
    return upper, upper * _about(1, bend * np.clip(flexion, 0, 2.6))


def animate(angles: Angles) -> np.ndarray:
    turn = _about(2, angles.turn)
    pelvis = turn * Rotation.from_rotvec(0.3 * angles.trunk)
    chest = turn * Rotation.from_rotvec(angles.trunk)
    head = chest * Rotation.from_rotvec(angles.head)
    bones = np.zeros((len(angles.turn), len(body.BODY_JOINTS), 3))
    bones[:, body.SPINE] = (turn * Rotation.from_rotvec(0.7 * angles.trunk)).apply(0.23 * _UP)
    bones[:, body.NECK] = chest.apply(0.22 * _UP)
    bones[:, body.HEAD] = (chest * Rotation.from_rotvec(0.5 * angles.head)).apply([0.015, 0, 0.1])
    bones[:, body.HEAD_TOP] = head.apply(0.105 * _UP)
    for index, side in enumerate((1, -1)):
        upper, lower = _limb(angles.arms[index], side, bend=-1)
        shrug = 0.06 * (1 + upper.apply(_DOWN)[:, 2]) ** 2 / 4
        shoulder = np.stack([0 * shrug, side * (0.18 - 0.5 * shrug), shrug - 0.03], axis=1)
        bones[:, body.SHOULDERS[index]] = chest.apply(shoulder)
        bones[:, body.ELBOWS[index]] = (chest * upper).apply(0.29 * _DOWN)
        bones[:, body.WRISTS[index]] = (chest * lower).apply(0.24 * _DOWN)
        bones[:, body.FINGERS[index]] = 0.55 * bones[:, body.WRISTS[index]]

        upper, lower = _limb(angles.legs[index], side, bend=1)
        bones[:, body.HIPS[index]] = pelvis.apply([0.02, side * 0.09, -0.105])
        bones[:, body.KNEES[index]] = (turn * upper).apply(0.41 * _DOWN)
        bones[:, body.ANKLES[index]] = (turn * lower).apply(0.43 * _DOWN)
        foot = [0.12, side * 0.02, -0.04]
        bones[:, body.TOES[index]] = 0.7 * turn.apply(foot) + 0.3 * (turn * lower).apply(foot)
    return _grounded(body.from_bones(np.zeros(3), bones), angles)


def _grounded(motion: np.ndarray, angles: Angles) -> np.ndarray:
    """Keep the lower foot where it stands. Walking then moves the body by itself."""
    ankles = motion[:, body.ANKLES]
    lowest = ankles[..., 2].min(axis=1)
    load = np.exp((lowest[:, None] - ankles[..., 2]) / 0.012)
    load /= load.sum(axis=1, keepdims=True)
    slip = (np.diff(ankles, axis=0, prepend=ankles[:1]) * load[..., None]).sum(axis=1)
    shift = -np.cumsum(slip, axis=0)
    shift[:, :2] += angles.leap
    shift[:, 2] = 0.08 + angles.jump - lowest
    return motion + shift[:, None]

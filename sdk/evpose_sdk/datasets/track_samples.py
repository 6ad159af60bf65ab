"""Cuts tracks into the causal lifter's samples, through the runtime's own features."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import dot, load, plus
from evpose.geometry.camera import Camera
from evpose.lifting import features
from evpose.lifting.lifter import USUAL_HEIGHT
from evpose.scene import SHAPE
from evpose.skeleton import JOINT_COUNT, MIRROR, TRUNK, stature
from evpose_sdk.datasets.tracks import Track
from evpose_sdk.models.lifters import STEP_MS, STRIDE

Random = np.random.Generator

FRAMES = 81
#: Every third frame is labelled. `height` is NaN where there is nothing to learn.
SAMPLE_DTYPE = np.dtype(
    [
        ("input", "f4", (FRAMES, JOINT_COUNT, len(features.FEATURES))),
        ("joints", "f4", (FRAMES // STRIDE, JOINT_COUNT, 3)),
        ("height", "f4", (FRAMES // STRIDE,)),
        ("swapped", "f4", (FRAMES // STRIDE,)),
    ]
)

_MIRRORED_FEATURES = np.array(
    [-1 if name in ("x", "x_velocity", "x_to_mirror", "sine") else 1 for name in features.FEATURES],
    "f4",
)
_GRAVITY = np.array([0.0, 0.0, -1.0])
_NEAREST_M = 0.3
#: In spreads. Beyond it, someone else is being followed.
_WORST_TRUNK_MISS = 3.0


def draw_sequence(tracks: list[Track], vary: bool, rng: Random) -> np.ndarray:
    track = tracks[rng.integers(len(tracks))]
    frames, views = np.nonzero(track.followed)
    pick = rng.integers(len(frames))
    own = int(views[pick])
    other = (own + rng.integers(1, len(track.cameras))) % len(track.cameras)
    start = np.clip(frames[pick] - rng.integers(FRAMES), 0, max(len(track.xyz) - FRAMES, 0))
    pair = [own] if rng.random() < 0.2 else [own, int(other)]
    return cut_sequence(track, pair, int(start), rng if vary else None)


def cut_sequence(track: Track, views: list[int], start: int, rng: Random | None) -> np.ndarray:
    """One sample of the first of one or two `views`, which is varied if there is an `rng`."""
    followed = track.followed[start : start + FRAMES, views[0]]
    # A sample ends where the view loses its person, since the runtime then forgets them.
    first, last = np.flatnonzero(np.diff([False, *followed, False, True, False]))[:2]
    # Starting late lets the very first frame be one of those that are labelled.
    blank = int(rng.integers(STRIDE)) if rng else 0
    frames = slice(start + first, start + min(last, len(followed), first + FRAMES - blank))
    joints, xyz = track.sightings[frames][:, views].copy(order="C"), track.xyz[frames].copy()
    cameras = [track.cameras[view] for view in views]
    if rng and len(xyz):
        recorded, xyz = xyz, _reposed(xyz, rng)
        for view, camera in enumerate(cameras):
            _carry_errors_over(joints[:, view], camera.project(recorded), camera.project(xyz), rng)
            _drop_joints(joints[:, view], rng)
        if len(cameras) == 2:
            cameras[1] = _fail(cameras[1], joints[:, 1], rng)
    sample = np.zeros(1, SAMPLE_DTYPE)
    sample["height"] = np.nan
    optics = np.concatenate([camera.optics for camera in cameras])
    shapes = np.zeros(2, SHAPE)
    _label(joints, xyz, stature(track.xyz[::10]), optics, shapes, blank, sample[0])
    return mirrored(sample) if rng and rng.random() < 0.5 else sample


def mirrored(sample: np.ndarray) -> np.ndarray:
    sample["input"] = sample["input"][:, :, MIRROR] * _MIRRORED_FEATURES
    sample["joints"] = sample["joints"][:, :, MIRROR] * [-1, 1, 1]
    return sample


def _reposed(xyz: np.ndarray, rng: Random) -> np.ndarray:
    """The person turned and reshaped."""
    middle = xyz.mean(axis=(0, 1))
    # A long path turns less, so that it leaves the view where its errors say that it does.
    reach = rng.random() / (1 + np.ptp(xyz[:, 0], axis=0).max())
    turn = Rotation.from_rotvec(rng.normal(0, [0.04, 0.04, 0.5]) * reach).as_matrix()
    moved = (xyz - middle) @ turn.T * np.exp(rng.normal(0, 0.03, 3)) + middle
    return moved + rng.normal(0, 0.015, (JOINT_COUNT, 3)) * rng.random()


def _carry_errors_over(joints: np.ndarray, old: np.ndarray, new: np.ndarray, rng: Random) -> None:
    """Give the `new` true pixels the detector's errors on the `old`, and vary the sides."""
    direct, mirrored = (np.abs(joints["position"] - true) for true in (old, old[:, MIRROR]))
    preference = np.nan_to_num((direct - mirrored).sum(axis=(1, 2)))
    shift = np.nan_to_num(new - old).clip(-100, 100)
    changes = np.stack([shift, np.zeros_like(shift)])
    changes[1, 2:] = (shift[2:] - shift[:-2]) / (2 * STEP_MS / 1000)
    changes[:, preference > 0] = changes[:, preference > 0][:, :, MIRROR]
    joints["position"] += changes[0]
    joints["velocity"] += changes[1]

    # Tracks have the sides as the detector alone settles them. The Tracker mostly does better.
    kind = rng.random()
    if kind < 0.65:
        swapped = lfilter([1], [1, -0.8], preference) > 0
    else:
        start = rng.integers(-10, len(joints))
        swapped = (kind < 0.75) & (np.abs(np.arange(len(joints)) - start) < rng.integers(3, 20))
    joints[swapped] = joints[swapped][:, MIRROR]


def _drop_joints(joints: np.ndarray, rng: Random) -> None:
    """Now and then a joint is lost from sight: it stays where it was, and is marked as unsure."""
    for _ in range(rng.poisson(0.15)):
        start = rng.integers(len(joints))
        lost = joints[start : start + rng.integers(5, 40), rng.integers(JOINT_COUNT)]
        lost["position"], lost["velocity"] = lost["position"][0], 0
        lost["error"] *= np.minimum(1 + np.arange(len(lost)) / 3, 5)


def _fail(camera: Camera, joints: np.ndarray, rng: Random) -> Camera:
    """The other camera may go dark, which takes a moment to notice, or be poorly calibrated."""
    if rng.random() < 0.08:
        dark = joints[rng.integers(len(joints)) :]
        dark["position"], dark["velocity"] = dark["position"][0], 0
        dark["error"][rng.integers(2, 10) :] = 0
    if rng.random() < 0.75:
        return camera
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(rng.normal(0, 0.012 * rng.random(), 3)).as_matrix()
    return replace(camera, world_to_camera=turn @ camera.world_to_camera)


@kernel
def _label(
    joints: np.ndarray,
    xyz: np.ndarray,
    height: float,
    optics: np.ndarray,
    shapes: np.ndarray,
    blank: int,
    sample: Record,
) -> None:
    """Fill in the lifter's inputs after `blank` frames, and the outputs that would be true."""
    shape, local = shapes[0], np.empty((JOINT_COUNT, 3))
    other_features, centre = np.empty_like(sample.input[0]), load(optics[0].centre)
    for frame in range(len(joints)):
        own = sample.input[blank + frame]
        features.describe(joints[frame, 0], optics[0], _GRAVITY, shape, own)
        if len(optics) == 2 and joints[frame, 1]["error"].min() > 0:
            features.describe(joints[frame, 1], optics[1], _GRAVITY, shapes[1], other_features)
            features.relate(
                shape, shapes[1], plus(load(optics[1].centre), centre, -1.0), own, other_features
            )
        label, phase = divmod(blank + frame, STRIDE)
        if phase != STRIDE - 1:
            continue
        for joint in range(JOINT_COUNT):
            for row in range(3):
                offset = plus(load(xyz[frame, joint]), centre, -1.0)
                local[joint, row] = dot(load(shape.axes[row]), offset)
        distance, seen = local[TRUNK, 2].mean(), local[:, :2] / local[:, 2:] / shape.spread
        if local[:, 2].min() < _NEAREST_M or np.abs(seen[TRUNK]).mean() > _WORST_TRUNK_MISS:
            continue
        sample.joints[label][:, :2] = (seen - own[:, :2]) / features.USUAL_ERROR
        sample.joints[label][:, 2] = (local[:, 2] / distance - 1) / shape.spread
        sample.height[label] = np.log(height / distance / shape.spread / USUAL_HEIGHT)
        # Where left and right come close, the label is unsure too.
        preference = np.abs(seen - own[:, :2]).sum() - np.abs(seen[MIRROR] - own[:, :2]).sum()
        sample.swapped[label] = 1 / (1 + np.exp(-2 * preference))

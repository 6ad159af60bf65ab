"""A motion is an array (frames, 21, 3) of joint centres at 60 Hz, in metres, with z up."""

import numpy as np

RATE_HZ = 60

_SIDE = ("shoulder", "elbow", "wrist", "fingers", "hip", "knee", "ankle", "toe")
BODY_JOINTS = (
    *("pelvis", "spine", "neck", "head", "head_top"),
    *(f"{side}_{joint}" for side in ("left", "right") for joint in _SIDE),
)
PELVIS, SPINE, NECK, HEAD, HEAD_TOP = range(5)
# Each of these indexes (left, right).
SHOULDERS, ELBOWS, WRISTS, FINGERS, HIPS, KNEES, ANKLES, TOES = (
    np.array([5 + index, 13 + index]) for index in range(8)
)
PARENTS = np.array([0, 0, 1, 2, 3, 2, 5, 6, 7, 0, 9, 10, 11, 2, 13, 14, 15, 0, 17, 18, 19])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def markers(motion: np.ndarray) -> np.ndarray:
    """Where a pose's 13 skin markers sit on the body: (frames, 13, 3)."""
    up = unit(motion[:, NECK] - motion[:, PELVIS])[:, None]
    head = motion[:, NECK] + 0.29 * unit(motion[:, HEAD_TOP] - motion[:, NECK])
    pairs = (
        motion[:, SHOULDERS] + 0.06 * up,
        motion[:, ELBOWS],
        motion[:, HIPS] + 0.10 * up,
        motion[:, WRISTS],
        motion[:, KNEES],
        (motion[:, ANKLES] + motion[:, TOES]) / 2,
    )
    return np.concatenate([head[:, None], *(pair[:, ::-1] for pair in pairs)], axis=1)


def to_bones(motion: np.ndarray) -> np.ndarray:
    return motion - motion[:, PARENTS]


def from_bones(root: np.ndarray, bones: np.ndarray) -> np.ndarray:
    motion = np.empty_like(bones)
    motion[:, PELVIS] = root
    for joint in range(1, len(PARENTS)):
        motion[:, joint] = motion[:, PARENTS[joint]] + bones[:, joint]
    return motion


def heading(motion: np.ndarray) -> np.ndarray:
    """The direction that the body faces in each frame, in radians from x towards y."""
    left = np.sum([motion[:, pair[0]] - motion[:, pair[1]] for pair in (SHOULDERS, HIPS)], axis=0)
    return np.unwrap(np.arctan2(left[:, 1], left[:, 0])) - np.pi / 2


def placed(motion: np.ndarray, at: np.ndarray, turn: float) -> np.ndarray:
    """Turn a motion about the vertical, and put the middle of its path on the floor point `at`."""
    middle = np.append(motion[:, PELVIS, :2].mean(axis=0), 0)
    cos, sin = np.cos(turn), np.sin(turn)
    rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return (motion - middle) @ rotation.T + np.append(at[:2], 0)


def at_frames(track: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Interpolate along the first axis. Before the start and past the end, nothing moves."""
    frames = np.clip(frames, 0, len(track) - 1)
    before = frames.astype(int)
    after = np.minimum(before + 1, len(track) - 1)
    share = (frames - before).reshape(-1, *[1] * (track.ndim - 1))
    return track[before] + (track[after] - track[before]) * share


def with_other_build(motion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same movement, made by a person of other proportions."""
    scales = np.ones(len(PARENTS))
    scales[[SPINE, NECK]] = rng.uniform(0.84, 1.06)
    scales[HIPS] = rng.uniform(1.0, 1.65)
    scales[SHOULDERS] = rng.uniform(0.95, 1.26)
    scales[ELBOWS] = rng.uniform(0.9, 1.08)
    forearm = float(np.linalg.norm(to_bones(motion[:1])[0, WRISTS[0]]))
    scales[WRISTS] = rng.uniform(min(forearm, 0.22), 0.29) / forearm
    legs = scales[KNEES] = scales[ANKLES] = rng.uniform(0.85, 1.06)
    bones = to_bones(motion) * scales[:, None]
    # Shoulders slope more on some people, which makes their necks look longer.
    bones[:, SHOULDERS] -= rng.uniform(0, 0.045) * unit(bones[:, [NECK]])
    rebuilt = _level_with(motion, from_bones(motion[:, PELVIS] * legs, bones))
    return rebuilt * rng.uniform(0.88, 1.12)


def blended(motion: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Some limbs move as in `other`, or between the two: walking while waving, say, or stooped."""
    other = at_frames(other, np.arange(len(motion)))
    own, borrowed = to_bones(motion), to_bones(other)
    turn = np.exp(1j * (heading(motion) - heading(other)))[:, None]
    level = (borrowed[..., 0] + 1j * borrowed[..., 1]) * turn
    borrowed[..., 0], borrowed[..., 1] = level.real, level.imag
    shares = np.zeros((len(PARENTS), 1))
    for arm in np.stack([ELBOWS, WRISTS, FINGERS], axis=1):
        shares[arm] = np.clip(rng.uniform(-0.3, 1.8), 0, 1)
    shares[[SPINE, NECK, HEAD, HEAD_TOP]] = rng.random()
    shares[[*KNEES, *ANKLES]] = rng.uniform(0, 0.4)
    directions = unit((1 - shares) * unit(own) + shares * unit(borrowed))
    mixed = from_bones(motion[:, PELVIS], directions * np.linalg.norm(own, axis=-1, keepdims=True))
    return _level_with(motion, mixed)


def _level_with(motion: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """Raise or lower a `changed` motion until its lower ankle is as high as it was."""
    rise = motion[:, ANKLES, 2].min(axis=1) - changed[:, ANKLES, 2].min(axis=1)
    return changed + rise[:, None, None] * [0, 0, 1]

"""Motion capture: an `.npz` of clips, a BVH file, or a folder of those."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evpose._util.files import PathLike, read_npz
from evpose.errors import SourceError
from evpose_sdk.sim.bvh import read_bvh
from evpose_sdk.sim.motion import BODY_JOINTS, PELVIS, RATE_HZ, at_frames


@dataclass(frozen=True, eq=False)
class MotionLibrary:
    clips: list[np.ndarray]
    actions: list[str]
    chances: np.ndarray

    @classmethod
    def load(cls, path: PathLike) -> "MotionLibrary":
        path = Path(path)
        read = _read_bvh_files if path.is_dir() or path.suffix.lower() == ".bvh" else _read_npz
        clips, actions, subjects = read(path)
        # A subject with much data counts for more, but not in proportion.
        lengths = np.array([len(clip) for clip in clips])
        _, subject = np.unique(subjects, return_inverse=True)
        weights = lengths / np.sqrt(np.bincount(subject, lengths))[subject]
        # Motion capture is mostly made on the spot, whereas people near robots mostly walk.
        weights *= [1 + 2 * min(_speed(clip), 1) for clip in clips]
        return cls(clips, actions, weights / weights.sum())

    def choose(self, rng: np.random.Generator) -> np.ndarray:
        return self.clips[rng.choice(len(self.clips), p=self.chances)]


def _speed(clip: np.ndarray) -> float:
    """Metres a second over the floor, without the sway within a step."""
    strides = np.diff(clip[:: RATE_HZ // 2, PELVIS, :2], axis=0)
    return float(np.linalg.norm(strides, axis=1).sum() * RATE_HZ / len(clip))


def _resampled(clip: np.ndarray, rate_hz: float) -> np.ndarray:
    return at_frames(clip, np.arange(0, len(clip), rate_hz / RATE_HZ))


def _read_npz(path: Path) -> tuple[list[np.ndarray], list[str], list[str]]:
    stored = read_npz(path, ("xyz_mm", "starts", "subjects", "joints", "rate_hz"))
    names = stored["joints"].tolist()
    if missing := [name for name in BODY_JOINTS if name not in names]:
        raise SourceError(f"{path} lacks the joints {', '.join(missing)}.")
    xyz = stored["xyz_mm"][:, [names.index(name) for name in BODY_JOINTS]] / np.float32(1000)
    clips = [
        _resampled(clip, float(stored["rate_hz"])) for clip in np.split(xyz, stored["starts"][1:-1])
    ]
    return (
        clips,
        stored.get("actions", np.full(len(clips), "")).tolist(),
        stored["subjects"].tolist(),
    )


def _read_bvh_files(path: Path) -> tuple[list[np.ndarray], list[str], list[str]]:
    files = sorted(path.rglob("[!.]*.[bB][vV][hH]")) if path.is_dir() else [path]
    if not files:
        raise SourceError(f"{path} holds no BVH files.")
    clips = [_resampled(*read_bvh(file)) for file in files]
    return clips, [file.stem for file in files], [str(file.parent) for file in files]

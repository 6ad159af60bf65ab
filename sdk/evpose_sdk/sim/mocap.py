"""Motion capture, read from an `.npz` of clips."""

from dataclasses import dataclass

import numpy as np

from evpose.errors import SourceError
from evpose.files import PathLike, read_npz
from evpose_sdk.sim.motion import BODY_JOINTS, RATE_HZ, at_frames


@dataclass(frozen=True, eq=False)
class MotionLibrary:
    clips: list[np.ndarray]
    chances: np.ndarray

    @classmethod
    def load(cls, path: PathLike) -> "MotionLibrary":
        stored = read_npz(path, ("xyz_mm", "starts", "subjects", "joints", "rate_hz"))
        names = stored["joints"].tolist()
        if missing := [name for name in BODY_JOINTS if name not in names]:
            raise SourceError(f"{path} lacks the joints {', '.join(missing)}.")
        xyz = stored["xyz_mm"][:, [names.index(name) for name in BODY_JOINTS]] / np.float32(1000)
        step = float(stored["rate_hz"]) / RATE_HZ
        clips = [
            at_frames(clip, np.arange(0, len(clip), step))
            for clip in np.split(xyz, stored["starts"][1:-1])
        ]
        # A subject with much data counts for more, but not in proportion.
        lengths = np.array([len(clip) for clip in clips])
        _, subject = np.unique(stored["subjects"], return_inverse=True)
        weights = lengths / np.sqrt(np.bincount(subject, lengths))[subject]
        return cls(clips, weights / weights.sum())

    def choose(self, rng: np.random.Generator) -> np.ndarray:
        return self.clips[rng.choice(len(self.clips), p=self.chances)]

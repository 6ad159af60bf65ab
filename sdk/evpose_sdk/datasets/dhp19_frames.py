"""What DHP19's raw files and EventPointPose's prepared ones have in common."""

from pathlib import Path

import numpy as np

from evpose.errors import SourceError
from evpose.events import as_events
from evpose.geometry.camera import Camera
from evpose.geometry.rig import Rig
from evpose.recording import LabelledRecording

SIZE = (346, 260)
#: The two front cameras, which all published scores use.
CHANNELS = (2, 3)
LAST_TRAINING_SUBJECT = 12

_MATRICES = ("P3.npy", "P2.npy")


def load_rig(folder: Path) -> Rig:
    found = [next(folder.rglob(name), None) for name in _MATRICES]
    if None in found:
        raise SourceError(
            f"{folder} lacks {' and '.join(_MATRICES)}. Name DHP19's P_matrices folder with "
            "--matrices."
        )
    return Rig.load(*filter(None, found), unit="mm", size=SIZE, y_up=True)


def labelled(
    events: np.ndarray,
    ends_us: np.ndarray,
    xyz: np.ndarray,
    camera: Camera,
    numbers: tuple[int, ...],
) -> LabelledRecording:
    """The published labels are whole pixels, and only those in the image count."""
    pixels = camera.project(xyz)
    inside = ((pixels > 0) & (pixels <= SIZE)).all(axis=-1, keepdims=True)
    return framed(events, ends_us, np.where(inside, np.floor(pixels), np.nan), xyz, numbers)


def framed(
    events: np.ndarray,
    ends_us: np.ndarray,
    pixels: np.ndarray,
    xyz: np.ndarray | None,
    numbers: tuple[int, ...],
) -> LabelledRecording:
    events = as_events(events)
    np.maximum.accumulate(events["t"], out=events["t"])
    action = "session{}-mov{}".format(*numbers[1:])
    return LabelledRecording(
        events, SIZE, np.maximum.accumulate(ends_us), pixels, xyz, action, framed=True
    )

"""What the Tracker returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

State = Literal["tracked", "held", "absent"]


@dataclass(frozen=True, eq=False, slots=True)
class Pose:
    """A person at the instant `t_us`. The joints are in the order of `evpose.JOINTS`."""

    t_us: int
    #: `tracked` when seen moving, `held` when present but still, or `absent`.
    state: State
    #: (13, 3), metres in the rig's world frame. None when absent.
    xyz: np.ndarray | None
    #: (13, 3), metres a second. None when absent.
    velocity: np.ndarray | None
    #: (13,), from 0 to 1. A joint's expected error is about 0.05 m × (1 / confidence − 1).
    confidence: np.ndarray
    #: (cameras, 13, 2), in each sensor's own pixels. None when absent.
    pixels: np.ndarray | None

    def __post_init__(self) -> None:
        for array in (self.xyz, self.velocity, self.confidence, self.pixels):
            if array is not None:
                array.setflags(write=False)

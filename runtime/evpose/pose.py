"""What the Tracker returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

State = Literal["tracked", "held", "absent"]

#: The error at which confidence is one half.
HALF_CONFIDENCE_M = 0.05


@dataclass(frozen=True, eq=False, slots=True)
class Pose:
    """A person at the instant `t_us`. The joints are in the order of `evpose.JOINTS`.

    The Tracker gives the person who has been tracked longest. `people` has everyone.
    """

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
    #: Stays with a person, and is not used again in a run. None when absent.
    id: int | None = None
    #: Everyone else at this instant, those who have been tracked longest first.
    others: tuple["Pose", ...] = ()

    @property
    def people(self) -> tuple["Pose", ...]:
        """This person and the others. Empty when absent."""
        return () if self.state == "absent" else (self, *self.others)

    def __post_init__(self) -> None:
        for array in (self.xyz, self.velocity, self.confidence, self.pixels):
            if array is not None:
                array.setflags(write=False)

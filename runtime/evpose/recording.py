"""One camera's events with the true pose beside them, for training and for scoring."""

from dataclasses import dataclass

import numpy as np

from evpose.events import Size


@dataclass(frozen=True, eq=False)
class LabelledRecording:
    """Labels are NaN where a joint is unknown. A person who is not there has NaN for all."""

    events: np.ndarray
    size: Size
    label_t_us: np.ndarray
    joints_px: np.ndarray
    joints_xyz: np.ndarray | None = None

"""How far poses are from labels. Each label meets the newest pose at or before it."""

from collections.abc import Iterable

import numpy as np

from evpose.pose import Pose
from evpose.skeleton import JOINT_COUNT

SETTLING_US = 1_000_000
SCORED_EVERY_US = 20_000

_SHAPES = {"xyz": (JOINT_COUNT, 3), "confidence": (JOINT_COUNT,), "pixels": (1, JOINT_COUNT, 2)}


def newest_at(poses: Iterable[Pose], times_us: np.ndarray, field: str = "xyz") -> np.ndarray:
    """A field of the newest pose at each time. An absent pose counts as the last one given.

    Before the first pose it counts as that one, so that a late start is no way to avoid an error.
    """
    given = [pose for pose in poses if pose.state != "absent"]
    if not given:
        return np.full((len(times_us), *_SHAPES[field]), np.inf)
    newest = np.searchsorted([pose.t_us for pose in given], times_us, "right") - 1
    return np.array([getattr(pose, field) for pose in given])[newest.clip(0)]


def scored_labels(times_us: np.ndarray) -> np.ndarray:
    """The labels that a take is scored on: from its first second on, every 20 ms."""
    periods, firsts = np.unique((times_us - times_us[0]) // SCORED_EVERY_US, return_index=True)
    return firsts[periods * SCORED_EVERY_US >= SETTLING_US]


def mean_error_mm(poses: Iterable[Pose], times_us: np.ndarray, true_xyz: np.ndarray) -> float:
    scored = scored_labels(times_us)
    misses = newest_at(poses, times_us[scored]) - true_xyz[scored]
    return 1000 * float(np.nanmean(np.linalg.norm(misses, axis=-1)))

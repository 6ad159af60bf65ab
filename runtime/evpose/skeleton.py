"""The 13 joints of a pose. They are DHP19's skin markers, not joint centres."""

import numpy as np

JOINTS = (
    "head",
    "right_shoulder",
    "left_shoulder",
    "right_elbow",
    "left_elbow",
    "right_hip",
    "left_hip",
    "right_hand",
    "left_hand",
    "right_knee",
    "left_knee",
    "right_foot",
    "left_foot",
)
JOINT_COUNT = len(JOINTS)

#: Each joint's counterpart on the other side of the body.
MIRROR = np.array([0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11])

#: Head, shoulders and hips.
TRUNK = np.array([0, 1, 2, 5, 6])
FEET = (11, 12)

#: The shortest and the tallest person.
HEIGHTS_M = (0.7, 2.4)

#: Pairs of joints that stay about the same distance apart, from the trunk outwards.
BONES = np.array(
    [
        *([1, 2], [5, 6], [1, 5], [2, 6], [1, 0], [2, 0]),
        *([1, 3], [2, 4], [3, 7], [4, 8]),
        *([5, 9], [6, 10], [9, 11], [10, 12]),
    ]
)

_STATURE_PER_CHAIN = 1.03  # the median over the motion capture


def stature(xyz: np.ndarray, percentile: float = 50) -> float:
    """How tall someone is, from their markers (frames, 13, 3) in any posture."""
    chain = [xyz[:, [0, 0]], xyz[:, [5, 6]], xyz[:, [9, 10]], xyz[:, [11, 12]]]
    lengths = np.linalg.norm(np.diff(chain, axis=0), axis=-1).sum(axis=0)
    return _STATURE_PER_CHAIN * float(np.percentile(lengths, percentile))

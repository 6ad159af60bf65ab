"""Where one camera stands from another, by the walk that both saw, and a rig from such pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from evpose.calibration import adjustment
from evpose.calibration.sightings import ADVICE, check_walk
from evpose.errors import RigError
from evpose.geometry.rigfiles.parts import rigid

_NARROWEST_DEG = 15
_MOST_ANGLE_DEG, _MOST_BASELINE_SHARE = 1.4, 0.033
_MOST_TYPICAL_MISS, _CLEARLY = 1.5, 1.1
#: How well the detected skeleton's length gives the scale.
_SCALE_ERROR = 0.013


@dataclass(frozen=True, eq=False)
class PairFit:
    cameras: tuple[int, int]
    #: The sightings that both have, with their sides matched: (2, instants, 13, 3).
    xyz: np.ndarray
    #: The second camera's rotation vector and place in the first's axes, and their information.
    pose: np.ndarray
    information: np.ndarray
    #: Standard errors: of the angle between the cameras, and of the baseline as a share of it.
    angle_deg: float
    baseline_share: float

    @property
    def looseness(self) -> float:
        """Above 1, this pair alone does not place a camera well enough."""
        return max(self.angle_deg / _MOST_ANGLE_DEG, self.baseline_share / _MOST_BASELINE_SHARE)

    def shortfall(self) -> RigError:
        return RigError(
            f"This walk fixes the rig only to {self.angle_deg:.1f}° and "
            f"{self.baseline_share:.0%}. {ADVICE}"
        )


def fit_pair(sightings: np.ndarray, cameras: tuple[int, int]) -> PairFit:
    """`sightings` is (cameras, instants, 13, 3), with NaN where a camera has none."""
    xyz = sightings[list(cameras)]
    xyz = xyz[:, np.isfinite(xyz).all(axis=(0, 2, 3))]
    check_walk(xyz[0], "Both cameras")
    pose, information = adjustment.fit(xyz)
    matched = adjustment.matched_sides(pose, xyz)
    middle = np.median(adjustment.reconstruct(pose, matched)[0], axis=(0, 1))
    apart = Rotation.align_vectors([middle], [middle - pose[3:]])[0].magnitude()
    # If the views fit better an instant apart, then so are the clocks.
    early, late = np.stack([xyz[0, 1:], xyz[1, :-1]]), np.stack([xyz[0, :-1], xyz[1, 1:]])
    miss, *apart_in_time = (_typical_miss(pose, views) for views in (xyz, early, late))
    if miss > min(_MOST_TYPICAL_MISS, _CLEARLY * min(apart_in_time)):
        raise RigError(
            "The two views do not show the same movement. Check that the cameras share a clock, "
            "that the lenses are right, and that only one person is in the room."
        )
    if np.degrees(apart) < _NARROWEST_DEG:
        raise RigError(
            "The cameras stand too close together for this. Calibrate them with a board, and "
            "import that."
        )
    radians = math.sqrt(np.linalg.inv(information).diagonal()[:3].sum())
    # The baseline is the chord of the angle between the cameras, and so shares its error.
    baseline_share = math.hypot(radians / (2 * math.tan(apart / 2)), _SCALE_ERROR)
    return PairFit(cameras, matched, pose, information, math.degrees(radians), baseline_share)


def _typical_miss(pose: np.ndarray, xyz: np.ndarray) -> float:
    refitted, _ = adjustment.adjust(pose, xyz)
    return float(np.median(np.abs(adjustment.ray_misses(refitted, xyz))))


def spanning_tree(pairs: Sequence[PairFit]) -> list[PairFit]:
    """The tightest pairs that link the cameras to the first, as far as they reach (Prim)."""
    linked, tree = {0}, list[PairFit]()
    while links := [pair for pair in pairs if len(linked.intersection(pair.cameras)) == 1]:
        tree.append(min(links, key=lambda pair: pair.looseness))
        linked.update(tree[-1].cameras)
    return tree


def place_cameras(pairs: Sequence[PairFit], tree: Sequence[PairFit]) -> list[np.ndarray]:
    """Each camera's 4×4 transform into the first's axes, by robust pose-graph optimisation.

    Two views leave their angle loose. Round a loop of three or more, the angles must add up.
    """
    placed = {0: np.eye(4)}
    for pair in tree:
        (first, second), link = pair.cameras, _matrix(pair.pose)
        if first in placed:
            placed[second] = placed[first] @ link
        else:
            placed[first] = placed[second] @ np.linalg.inv(link)
    roots = [np.linalg.cholesky(pair.information).T for pair in pairs]

    def transforms(values: np.ndarray) -> list[np.ndarray]:
        return [np.eye(4), *map(_matrix, values.reshape(-1, 6))]

    def misses(values: np.ndarray) -> np.ndarray:
        to_first = transforms(values)
        return np.concatenate(
            [
                root @ (pose_within(pair, to_first) - pair.pose)
                for root, pair in zip(roots, pairs, strict=True)
            ]
        )

    start = np.concatenate([_vector(placed[camera]) for camera in range(1, len(placed))])
    return transforms(least_squares(misses, start, loss="soft_l1", max_nfev=200).x)


def pose_within(pair: PairFit, to_first: Sequence[np.ndarray]) -> np.ndarray:
    """A pair's pose as a whole rig has it."""
    pose = _vector(np.linalg.solve(*(to_first[camera] for camera in pair.cameras)))
    # Near half a turn, a rotation has two vectors.
    other = pose[:3] * (1 - 2 * np.pi / (np.linalg.norm(pose[:3]) + 1e-12))
    pose[:3] = min(pose[:3], other, key=lambda turn: math.dist(turn, pair.pose[:3]))
    return pose


def _matrix(pose: np.ndarray) -> np.ndarray:
    return rigid(Rotation.from_rotvec(pose[:3]).as_matrix(), pose[3:])


def _vector(matrix: np.ndarray) -> np.ndarray:
    return np.append(Rotation.from_matrix(matrix[:3, :3]).as_rotvec(), matrix[:3, 3])

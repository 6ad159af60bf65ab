"""A rig from half a minute of one person moving about, with no target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from evpose._util.files import PathLike
from evpose.calibration import adjustment
from evpose.calibration.sightings import SIGHTINGS_A_SECOND, watch
from evpose.errors import RigError
from evpose.events import Size
from evpose.geometry.camera import Camera
from evpose.geometry.rig import Rig
from evpose.geometry.rigfiles.parts import rigid
from evpose.geometry.sensors import sized_cameras
from evpose.io.sources import open_source
from evpose.replay import open_recordings
from evpose.skeleton import FEET, TRUNK, stature

_LEAST_S = 8
_LEAST_PATH_SPREAD_M = 0.15
_NARROWEST_DEG = 15
_MOST_ANGLE_DEG, _MOST_BASELINE_SHARE = 1.4, 0.033
_MOST_TYPICAL_MISS, _CLEARLY = 1.5, 1.1
#: How well the detected skeleton's length gives the scale.
_SCALE_ERROR = 0.013
_FOOT_MARKER_M = 0.05
# Detected legs and backs cut corners where they bend, so the straighter instants count.
_STRAIGHT_PERCENTILE = 75
_ADVICE = "Record half a minute of one person walking all over the floor that both cameras see."


@dataclass(frozen=True)
class WalkFit:
    rig: Rig
    seconds: float
    #: Standard errors: of the angle between the cameras, and of the baseline as a share of it.
    angle_deg: float
    baseline_share: float


def calibrate_recordings(
    recordings: Sequence[PathLike],
    height: float,
    lenses: Sequence[Camera] | Sequence[float],
    size: Size | None = None,
    model: PathLike | None = None,
) -> WalkFit:
    """`lenses` are cameras or fields of view in degrees, one for both recordings or one each.

    In the result the floor is z = 0, z is up, and x is the way that the first camera looks.
    """
    if len(lenses) not in (1, 2):
        raise RigError(f"Give one lens for both cameras or one for each, not {len(lenses)}.")
    sources, cameras = [], []
    for index, (name, lens) in enumerate(zip(recordings, (lenses[0], lenses[-1]), strict=True)):
        source = open_source(
            name, size, likely_size=lens.size if isinstance(lens, Camera) else None
        )
        camera = lens if isinstance(lens, Camera) else Camera.guessed(source.size, lens)
        sources.append(source)
        cameras.append(replace(sized_cameras(Rig((camera,)), [source.size])[0], name=f"cam{index}"))
    return fit_sightings(
        watch(open_recordings(sources, None), cameras, height, model), cameras, height
    )


def fit_sightings(xyz: np.ndarray, lenses: Sequence[Camera], height: float) -> WalkFit:
    seconds = xyz.shape[1] / SIGHTINGS_A_SECOND
    if seconds < _LEAST_S:
        raise RigError(
            f"Both cameras saw the whole person move for only {seconds:.1f} s. {_ADVICE}"
        )
    path = xyz[0][:, TRUNK].mean(axis=1)
    spread_m = np.linalg.svd(path - path.mean(axis=0), compute_uv=False)[1] / len(path) ** 0.5
    if spread_m < _LEAST_PATH_SPREAD_M:
        raise RigError(
            f"The person kept to one spot or one line, which leaves the rig open. {_ADVICE}"
        )
    pose, radians = adjustment.fit(xyz)
    joints, _ = adjustment.reconstruct(pose, adjustment.matched_sides(pose, xyz))
    middle = np.median(joints, axis=(0, 1))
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
    # The baseline is the chord of the angle between the cameras, and so shares its error.
    angle_deg = math.degrees(radians)
    baseline_share = math.hypot(radians / (2 * math.tan(apart / 2)), _SCALE_ERROR)
    if angle_deg > _MOST_ANGLE_DEG or baseline_share > _MOST_BASELINE_SHARE:
        raise RigError(
            f"This walk fixes the rig only to {angle_deg:.1f}° and {baseline_share:.0%}. {_ADVICE}"
        )

    scale = height / stature(joints, _STRAIGHT_PERCENTILE)
    second = np.linalg.inv(rigid(Rotation.from_rotvec(pose[:3]).as_matrix(), scale * pose[3:]))
    cameras = tuple(
        replace(lens, world_to_camera=at)
        for lens, at in zip(lenses, (np.eye(4), second), strict=True)
    )
    return WalkFit(
        Rig(cameras).transformed(_floor_frame(scale * joints)), seconds, angle_deg, baseline_share
    )


def _typical_miss(pose: np.ndarray, xyz: np.ndarray) -> float:
    refitted, _ = adjustment.adjust(pose, xyz)
    return float(np.median(np.abs(adjustment.ray_misses(refitted, xyz))))


def _floor_frame(joints: np.ndarray) -> np.ndarray:
    """The floor is the plane of the lower foot, and about square to the body."""
    feet = joints[:, FEET]
    bodies = joints[:, 0] - feet.mean(axis=1)
    upright = np.median(bodies, axis=0) / np.linalg.norm(np.median(bodies, axis=0))
    feet = feet[np.arange(len(feet)), (feet @ upright).argmin(axis=1)]

    def misses(values: np.ndarray) -> np.ndarray:
        up = values[:3] / np.linalg.norm(values[:3])
        return np.concatenate([(feet @ up - values[3]) / 0.03, (values[:3] - upright) / 0.01])

    plane = least_squares(misses, [*upright, np.median(feet @ upright)], loss="soft_l1").x
    up = plane[:3] / np.linalg.norm(plane[:3])
    left = np.cross(up, [0, 0, 1]) / np.linalg.norm(np.cross(up, [0, 0, 1]))
    rotation = np.array([np.cross(left, up), left, up])
    return rigid(rotation, -np.append(rotation[:2] @ feet.mean(axis=0), plane[3] - _FOOT_MARKER_M))

"""A rig from half a minute of one person moving about, with no target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.optimize import least_squares

from evpose._util.files import PathLike
from evpose.calibration import adjustment
from evpose.calibration.pairs import PairFit, fit_pair, place_cameras, pose_within, spanning_tree
from evpose.calibration.points import for_each_camera, listed_sizes
from evpose.calibration.sightings import SIGHTINGS_A_SECOND, check_walk, watch
from evpose.errors import RigError
from evpose.events import Size
from evpose.geometry.camera import Camera
from evpose.geometry.rig import Rig
from evpose.geometry.rigfiles.parts import rigid
from evpose.geometry.sensors import sized_cameras
from evpose.io.sources import open_source
from evpose.replay import open_recordings
from evpose.skeleton import FEET, stature

_FOOT_MARKER_M = 0.05
# Detected legs and backs cut corners where they bend, so the straighter instants count.
_STRAIGHT_PERCENTILE = 75


@dataclass(frozen=True)
class WalkFit:
    rig: Rig
    seconds: float
    #: Standard errors: of the angle between two cameras, and of their baseline as a share of it.
    #: They are the worst among the pairs that link the rig, and NaN for one camera.
    angle_deg: float
    baseline_share: float


def calibrate_recordings(
    recordings: Sequence[PathLike],
    height: float,
    lenses: Sequence[Camera] | Sequence[float],
    size: Size | Sequence[Size] | None = None,
    model: PathLike | None = None,
) -> WalkFit:
    """`lenses` are cameras or fields of view in degrees. Give one for all or one each, as `size`.

    In the result the floor is z = 0, z is up, and x is the way that the first camera looks.
    """
    each_lens: list[Camera | float] = for_each_camera(lenses, len(recordings), "lens")
    sizes = for_each_camera(listed_sizes(size), len(recordings), "size")
    sources, cameras = [], []
    for index, (name, lens) in enumerate(zip(recordings, each_lens, strict=True)):
        stated = lens.size if isinstance(lens, Camera) and lens.size_stated else None
        sources.append(source := open_source(name, sizes[index], likely_size=stated))
        camera = lens if isinstance(lens, Camera) else Camera.guessed(source.size, lens)
        (camera,) = sized_cameras(Rig((camera,)), [source.size])
        cameras.append(replace(camera, name=f"cam{index}", size_stated=True))
    return fit_sightings(watch(open_recordings(sources), cameras, height, model), cameras, height)


def fit_sightings(xyz: np.ndarray, lenses: Sequence[Camera], height: float) -> WalkFit:
    """`xyz` is as `watch` gives it."""
    seen = np.isfinite(xyz).all(axis=(2, 3))
    if len(lenses) == 1:
        joints, to_first, tree = xyz[0, seen[0]], [np.eye(4)], list[PairFit]()
        check_walk(joints, "The camera")
    else:
        pairs, tree = _linked_pairs(xyz)
        to_first = place_cameras(pairs, tree)
        joints = np.concatenate([_joints_of(pair, to_first) for pair in tree])
    scale = height / stature(joints, _STRAIGHT_PERCENTILE)
    floor = _floor_frame(scale * joints)
    cameras = [
        replace(lens, world_to_camera=np.linalg.inv(transform)).moved(floor, scale)
        for lens, transform in zip(lenses, to_first, strict=True)
    ]
    return WalkFit(
        Rig(cameras, "z"),
        (seen.sum(axis=0) >= min(len(lenses), 2)).sum() / SIGHTINGS_A_SECOND,
        max((pair.angle_deg for pair in tree), default=np.nan),
        max((pair.baseline_share for pair in tree), default=np.nan),
    )


def _linked_pairs(xyz: np.ndarray) -> tuple[list[PairFit], list[PairFit]]:
    """Every pair that can be fitted, and those that link the rig. Not all need share a view."""
    pairs, faults = [], {}
    for cameras in combinations(range(len(xyz)), 2):
        try:
            pairs.append(pair := fit_pair(xyz, cameras))
            faults[cameras] = pair.shortfall()
        except RigError as error:
            faults[cameras] = error
    tree = spanning_tree([pair for pair in pairs if pair.looseness <= 1])
    if len(tree) == len(xyz) - 1:
        return pairs, tree
    linked = {0}.union(*(pair.cameras for pair in tree))
    seen = np.isfinite(xyz).all(axis=(2, 3))
    first, second = max(
        (cameras for cameras in faults if len(linked.intersection(cameras)) == 1),
        key=lambda cameras: seen[list(cameras)].all(axis=0).sum(),
    )
    if len(xyz) == 2:
        raise faults[first, second]
    fewer = min(set(range(len(xyz))) - linked, linked, key=len)
    raise RigError(
        f"Nothing links camera {' and '.join(map(str, sorted(fewer)))} to the others. For cameras "
        f"{first} and {second}: {faults[first, second]}"
    )


def _joints_of(pair: PairFit, to_first: Sequence[np.ndarray]) -> np.ndarray:
    joints, _ = adjustment.reconstruct(pose_within(pair, to_first), pair.xyz)
    transform = to_first[pair.cameras[0]]
    return joints @ transform[:3, :3].T + transform[:3, 3]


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

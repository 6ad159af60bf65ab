"""The cameras of a rig, and where they stand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import yaml

from evpose._util.files import PathLike, replacing
from evpose.errors import RigError
from evpose.events import Size
from evpose.geometry.camera import Camera
from evpose.geometry.rigfiles import Calibration, Hints, read_calibration
from evpose.geometry.rigfiles.formats import FORMAT_VERSION
from evpose.geometry.vertical import Up, parse_up

MAX_CAMERAS = 8

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_BASELINES_M = (0.01, 20.0)
_UNIT_FIX = "load it with unit='mm' (--unit mm), 'm', or the metres that one unit stands for"


@dataclass(frozen=True, eq=False, init=False)
class Rig:
    """One to eight cameras, with lengths in metres.

    `up` is the direction of the world that points up, if that is known: an axis such as "z" or
    "-y", or three numbers. It is kept as a unit vector.
    """

    cameras: tuple[Camera, ...]
    up: np.ndarray | None

    def __init__(self, cameras: Sequence[Camera], up: Up | None = None) -> None:
        object.__setattr__(self, "cameras", tuple(cameras))
        object.__setattr__(self, "up", None if up is None else parse_up(up))
        if not 1 <= len(self.cameras) <= MAX_CAMERAS:
            raise RigError(
                f"A rig has 1 to {MAX_CAMERAS} event cameras, not {len(self.cameras)}. "
                "Choose them with cameras= (--cameras)."
            )
        if len(self.cameras) == 1:
            return
        pairs = list(combinations(self.cameras, 2))
        if self.baseline == 0 or any(_span(pair) == 0 and _angle_deg(pair) < 1 for pair in pairs):
            raise RigError("Two cameras stand in the same place. Choose different cameras.")
        if not _BASELINES_M[0] <= self.baseline <= _BASELINES_M[1]:
            raise RigError(
                f"The cameras would be {self.baseline:.4g} m apart, so the lengths are in another "
                f"unit: {_UNIT_FIX}."
            )
        if not any(_share_a_view(*pair) for pair in pairs):
            raise RigError(
                "The cameras see nothing in common. Check that the transforms map the world into "
                "each camera, and that y runs down the image (or give y_up for projection "
                "matrices)."
            )

    @classmethod
    def load(
        cls,
        *paths: PathLike,
        unit: str | float | None = None,
        cameras: Sequence[int | str] | None = None,
        size: Size | None = None,
        fisheye: bool = False,
        y_up: bool = False,
    ) -> "Rig":
        """Read a calibration in any known format.

        `unit` is "m", "cm", "mm", or the metres in one of the file's units. `cameras` picks by
        index or name, and is the first two by default. The rest are for files that do not say.
        """
        if not paths:
            raise RigError("Give the path of a calibration file.")
        try:
            calibration = read_calibration(paths, Hints(size, fisheye, y_up))
            chosen = _choose(calibration.cameras, cameras)
            scale = _scale(calibration, chosen, unit)
            return cls(tuple(camera.moved(np.eye(4), scale) for camera in chosen))
        except RigError as error:
            names = " and ".join(map(str, paths))
            named = any(str(path) in str(error) for path in paths)
            raise RigError(str(error) if named else f"{names}: {error}") from error

    def save(self, path: PathLike) -> None:
        entries = [
            {
                "name": camera.name,
                **({"size": list(camera.size)} if camera.size_stated else {}),
                "matrix": camera.matrix.tolist(),
                "world_to_camera": camera.world_to_camera.tolist(),
                "distortion_model": camera.distortion_model,
                "distortion": camera.distortion.tolist(),
            }
            for camera in self.cameras
        ]
        document = {"evpose_rig": FORMAT_VERSION, "cameras": entries}
        with replacing(path) as file:
            yaml.safe_dump(
                document, file, encoding="utf-8", sort_keys=False, default_flow_style=None
            )

    @property
    def baseline(self) -> float:
        return _span(self.cameras)

    @property
    def angle_deg(self) -> float:
        """Between the directions that the cameras look in."""
        return _angle_deg(self.cameras)

    def transformed(self, new_from_old: np.ndarray) -> "Rig":
        """The same rig in another frame, such as a robot's. The 4×4 matrix maps points into it."""
        matrix = np.asarray(new_from_old)
        up = None if self.up is None else matrix[:3, :3] @ self.up
        return Rig([camera.moved(matrix) for camera in self.cameras], up)

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """From (..., 3) metres to (cameras, ..., 2) raw pixels."""
        return np.stack([camera.project(xyz) for camera in self.cameras])

    def triangulate(self, pixels: np.ndarray, confidence: np.ndarray | None = None) -> np.ndarray:
        """From (cameras, n, 2) raw pixels to (n, 3) metres, or NaN where the rays do not meet.

        `confidence` is (cameras, n): each ray pulls in proportion to it.
        """
        self._require(2)
        pixels = np.asarray(pixels, np.float64)
        if pixels.ndim < 3 or (len(pixels), pixels.shape[-1]) != (2, 2):
            raise RigError(f"pixels must have the shape (2 cameras, n, 2), not {pixels.shape}.")
        first, second = (c.rays(p) for c, p in zip(self.cameras, pixels, strict=True))
        origin = self.cameras[0].centre
        near_first, near_second = nearest_points(first, second, self.cameras[1].centre - origin)
        weights = np.ones(pixels.shape[:-1]) if confidence is None else np.asarray(confidence)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.where(weights.min(axis=0) > 0, weights[1] / weights.sum(axis=0), np.nan)
        return origin + near_first + (near_second - near_first) * share[..., None]

    def _require(self, count: int) -> None:
        if not 1 <= count <= len(self.cameras):
            raise RigError(
                f"This needs {count} cameras, but the rig has {len(self.cameras)}. "
                "Give a stereo calibration, or track with one camera."
            )


def _share_a_view(first: Camera, second: Camera) -> bool:
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 9)] * 2), axis=-1) * first.size
    points = first.centre + first.rays(grid) * np.geomspace(0.1, 30, 40)[:, None, None, None]
    pixels = second.project(points)
    return bool(((pixels > 0) & (pixels < second.size)).all(axis=-1).any())


def nearest_points(first: np.ndarray, second: np.ndarray, baseline: np.ndarray) -> list[np.ndarray]:
    """Where rays from the origin and rays from `baseline` come nearest: the points on each."""
    normal = np.cross(first, second)
    with np.errstate(divide="ignore", invalid="ignore"):
        normal /= (normal**2).sum(axis=-1, keepdims=True)
    return [
        start + ray * (np.cross(baseline, other) * normal).sum(axis=-1, keepdims=True)
        for start, ray, other in ((0, first, second), (baseline, second, first))
    ]


def _span(cameras: Sequence[Camera]) -> float:
    """The greatest distance between two cameras."""
    return max(math.dist(one.centre, other.centre) for one in cameras for other in cameras)


def _angle_deg(cameras: Sequence[Camera]) -> float:
    cosine = cameras[0].world_to_camera[2, :3] @ cameras[-1].world_to_camera[2, :3]
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def _choose(cameras: list[Camera], wanted: Sequence[int | str] | None) -> list[Camera]:
    if wanted is None:
        return cameras[:2]
    known: dict[int | str, Camera] = {str(index): c for index, c in enumerate(cameras)}
    known |= {camera.name: camera for camera in cameras} | dict(enumerate(cameras))
    if missing := [key for key in wanted if key not in known]:
        listed = ", ".join(f"{index} ({camera.name})" for index, camera in enumerate(cameras))
        raise RigError(f"There is no camera {missing[0]!r}; it has only {listed}.")
    return [known[key] for key in wanted]


def _scale(calibration: Calibration, cameras: list[Camera], unit: str | float | None) -> float:
    if calibration.any_unit and cameras and _span(cameras) > 1:
        # Cameras that look the same way stand close together, and boards have squares.
        unlikely = _span(cameras) > 1.5 and _angle_deg(cameras) < 5
        if unit is None or (unit == "m" and unlikely):
            raise RigError(
                f"The cameras are {_span(cameras):.5g} apart in a unit that the file does not "
                f"state, which may be squares of the board: {_UNIT_FIX}."
            )
    return metres_in(unit)


def metres_in(unit: str | float | None) -> float:
    try:
        scale = (
            _METRES[unit]
            if isinstance(unit, str) and unit in _METRES
            else float(1 if unit is None else unit)
        )
    except ValueError:
        scale = 0.0
    if not 0 < scale < np.inf:
        raise RigError(f"unit is m, cm, mm or a number of metres, not {unit!r}.")
    return scale

"""The cameras of a rig, and where they stand."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import yaml

from evpose._util.files import PathLike, replacing
from evpose.errors import RigError
from evpose.events import Size
from evpose.geometry.camera import MAX_CAMERAS, Camera
from evpose.geometry.rigfiles import (
    Calibration,
    Hints,
    build_camera,
    read_calibration,
    readable_cameras,
)
from evpose.geometry.rigfiles.formats import FORMAT_VERSION
from evpose.geometry.triangulation import triangulate
from evpose.geometry.vertical import Up, parse_up, usual_up

_log = logging.getLogger(__name__)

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
    #: `up`, or else the convention of the file's world, whichever of its cameras were chosen.
    likely_up: np.ndarray

    def __init__(self, cameras: Sequence[Camera], up: Up | None = None) -> None:
        object.__setattr__(self, "cameras", tuple(cameras))
        object.__setattr__(self, "up", None if up is None else parse_up(up))
        likely_up = usual_up(self.cameras) if self.up is None else self.up
        object.__setattr__(self, "likely_up", likely_up)
        if not 1 <= len(self.cameras) <= MAX_CAMERAS:
            raise RigError(
                f"A rig has 1 to {MAX_CAMERAS} event cameras, not {len(self.cameras)}. "
                "Choose them with cameras= (--cameras)."
            )
        if len(self.cameras) == 1:
            return
        pairs = list(combinations(self.cameras, 2))
        if self.baseline == 0 or any(_coincide(*pair) for pair in pairs):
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
        up: Up | None = None,
    ) -> "Rig":
        """Read a calibration in any known format.

        `unit` is "m", "cm", "mm", or the metres in one of the file's units. `cameras` picks by
        index or name. By default they are all that the file has in use. `up` replaces the file's
        own. The rest are for files that do not say.
        """
        if not paths:
            raise RigError("Give the path of a calibration file.")
        try:
            calibration = read_calibration(paths, Hints(size, fisheye, y_up))
            chosen = _in_use(calibration) if cameras is None else _chosen(calibration, cameras)
            scale = _scale(calibration, chosen, unit)
            rig = cls(
                [c.moved(np.eye(4), scale) for c in chosen], calibration.up if up is None else up
            )
        except RigError as error:
            names = " and ".join(map(str, paths))
            named = any(str(path) in str(error) for path in paths)
            raise RigError(str(error) if named else f"{names}: {error}") from error
        if rig.up is None:
            object.__setattr__(rig, "likely_up", usual_up(readable_cameras(calibration)))
        return rig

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
        stated = {} if self.up is None else {"up": axis_name(self.up) or self.up.tolist()}
        document = {"evpose_rig": FORMAT_VERSION, **stated, "cameras": entries}
        with replacing(path) as file:
            yaml.safe_dump(
                document, file, encoding="utf-8", sort_keys=False, default_flow_style=None
            )

    @property
    def baseline(self) -> float:
        """The greatest distance between two cameras."""
        return _span(self.cameras)

    @property
    def angle_deg(self) -> float:
        """The greatest angle between the directions that two cameras look in."""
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
        """From (cameras, n, 2) raw pixels to (n, 3) metres, or NaN where no two rays meet.

        A pixel is NaN where a camera does not see the point. `confidence` is (cameras, n): each
        ray pulls in proportion to it. Of three rays or more, one that the rest contradict does not.
        """
        count = len(self.cameras)
        if count < 2:
            raise RigError("This needs 2 cameras or more, but the rig has 1.")
        pixels = np.asarray(pixels, np.float64)
        if pixels.ndim < 3 or (len(pixels), pixels.shape[-1]) != (count, 2):
            raise RigError(
                f"pixels must have the shape ({count} cameras, n, 2), not {pixels.shape}. Give NaN "
                "for a camera that does not see a point, or load fewer cameras with cameras=."
            )
        try:
            weights = np.broadcast_to(1.0 if confidence is None else confidence, pixels.shape[:-1])
        except ValueError:
            raise RigError(f"confidence must have the shape {pixels.shape[:-1]}.") from None
        rays = np.stack([c.rays(p) for c, p in zip(self.cameras, pixels, strict=True)])
        rays[~np.isfinite(pixels).all(axis=-1)] = np.nan
        centres = np.array([camera.centre for camera in self.cameras])
        points = triangulate(centres, rays.reshape(count, -1, 3), weights.reshape(count, -1))
        return points.reshape(rays.shape[1:])


def axis_name(direction: np.ndarray) -> str | None:
    """Such as z or -y, for a direction along an axis."""
    axis = np.abs(direction).argmax()
    return (
        "-" * int(direction[axis] < 0) + "xyz"[axis] if abs(direction[axis]) > 1 - 1e-12 else None
    )


def _share_a_view(first: Camera, second: Camera) -> bool:
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 9)] * 2), axis=-1) * first.size
    points = first.centre + first.rays(grid) * np.geomspace(0.1, 30, 40)[:, None, None, None]
    pixels = second.project(points)
    return bool(((pixels > 0) & (pixels < second.size)).all(axis=-1).any())


def _coincide(first: Camera, second: Camera) -> bool:
    return _span((first, second)) == 0 and _angle_deg((first, second)) < 1


def _span(cameras: Sequence[Camera]) -> float:
    return max(math.dist(one.centre, other.centre) for one in cameras for other in cameras)


def _angle_deg(cameras: Sequence[Camera]) -> float:
    forwards = np.array([camera.world_to_camera[2, :3] for camera in cameras])
    return float(np.degrees(np.arccos(np.clip((forwards @ forwards.T).min(), -1, 1))))


def _in_use(calibration: Calibration) -> list[Camera]:
    """Every camera but those that the file sets aside, leaves unplaced or puts in one place."""
    listed = [one for one in calibration.cameras if not one.unused] or calibration.cameras
    advice = f"Choose with cameras= (--cameras) among {_choices(calibration)}."
    if len(listed) > MAX_CAMERAS:
        raise RigError(f"It has {len(listed)} cameras, and a rig has up to {MAX_CAMERAS}. {advice}")
    try:
        cameras = [build_camera(one) for one in listed]
    except RigError as error:
        if len(listed) == 1:
            raise
        raise RigError(f"{error} Or leave that camera out. {advice}") from error
    # One of two such cameras is a copy of the other, and nothing tells which.
    apart = [one for one in cameras if sum(_coincide(one, other) for other in cameras) == 1]
    cameras = apart if len(apart) > 1 else cameras
    if len(cameras) < len(calibration.cameras):
        _log.warning(
            "The rig is the cameras %s. The others are unused, or lack a place of their own.",
            ", ".join(camera.name for camera in cameras),
        )
    return cameras


def _chosen(calibration: Calibration, wanted: Sequence[int | str]) -> list[Camera]:
    """Text means a name, unless all of it makes sense only as numbers."""
    listed = calibration.cameras
    names = {one.name: index for index, one in enumerate(listed)}
    numbers = {str(index): index for index in range(len(listed))}
    by_name = all(key in names for key in wanted if isinstance(key, str))
    known = numbers | names if by_name else names | numbers
    indices = [(known if isinstance(key, str) else numbers).get(str(key)) for key in wanted]
    if None in indices:
        missing = wanted[indices.index(None)]
        raise RigError(f"There is no camera {missing!r}; it has only {_choices(calibration)}.")
    return [build_camera(listed[index]) for index in indices if index is not None]


def _choices(calibration: Calibration) -> str:
    return ", ".join(f"{index} ({one.name})" for index, one in enumerate(calibration.cameras))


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

"""One calibrated camera: a pinhole with OpenCV's lens models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.errors import EventError, RigError
from evpose.events import Size, check_size
from evpose.geometry.algebra import Vector, load, load_matrix, plus, scaled, store, times

MAX_CAMERAS = 8

_USUAL_DISTANCE_M = 3.5
_COEFFICIENT_COUNTS = {"radtan": (0, 4, 5, 8), "fisheye": (4,)}

#: A camera as compiled code sees it.
OPTICS_DTYPE = np.dtype(
    [
        ("matrix", "f8", (3, 3)),
        ("rotation", "f8", (3, 3)),
        ("centre", "f8", (3,)),
        ("distortion", "f8", (8,)),
        ("fisheye", "i8"),
        ("sides", "f8", (2,)),
    ]
)


@dataclass(frozen=True, eq=False)
class Camera:
    """`world_to_camera` is 4×4, in metres, to axes with x right, y down and z forward.

    `distortion` is k1, k2, p1, p2[, k3[, k4, k5, k6]] for `radtan` and k1 to k4 for `fisheye`.
    """

    name: str
    size: Size
    matrix: np.ndarray
    world_to_camera: np.ndarray
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(0))
    distortion_model: str = "radtan"
    #: False where a calibration gives no size, and `size` is a guess from its matrix.
    size_stated: bool = True

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "size", check_size(self._numbers("size", [(2,)]).tolist()))
        except EventError as error:
            raise self._error(str(error)) from None
        if self.distortion_model not in tuple(_COEFFICIENT_COUNTS):
            raise self._error(
                f"distortion_model is radtan or fisheye, not {self.distortion_model}."
            )
        for name, shapes in (
            ("matrix", [(3, 3)]),
            ("world_to_camera", [(4, 4)]),
            ("distortion", [(n,) for n in _COEFFICIENT_COUNTS[self.distortion_model]]),
        ):
            object.__setattr__(self, name, self._numbers(name, shapes))
        self._check_geometry()

    @classmethod
    def guessed(cls, size: Size, field_of_view_deg: float = 55.0) -> "Camera":
        """A camera at the origin without distortion, that sees so many degrees across."""
        width, height = size
        focal = width / 2 / math.tan(math.radians(field_of_view_deg) / 2)
        matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        return cls("camera", size, matrix, np.eye(4))

    def resized(self, size: Size) -> "Camera":
        """The same lens and height of view, on a sensor with other pixels."""
        scale = size[1] / self.size[1]
        matrix = np.diag([scale, scale, 1.0]) @ self.matrix
        matrix[:2, 2] += (np.array(size) - 1 - scale * (np.array(self.size) - 1)) / 2
        return replace(self, size=size, matrix=matrix)

    def aimed(self, centre: np.ndarray, target: np.ndarray) -> "Camera":
        """The same camera, level, standing at `centre` and looking at `target`. z is up."""
        forward = (target - centre) / np.linalg.norm(target - centre)
        right = np.cross(forward, [0, 0, 1])
        right /= np.linalg.norm(right)
        pose = np.eye(4)
        pose[:3, :3] = right, np.cross(forward, right), forward
        pose[:3, 3] = -pose[:3, :3] @ centre
        return replace(self, world_to_camera=pose)

    def moved(self, new_from_old: np.ndarray, scale: float = 1.0) -> "Camera":
        """The same camera in a world whose lengths are scaled, and which is then transformed."""
        pose = self.world_to_camera.copy()
        pose[:3, 3] *= scale
        return replace(self, world_to_camera=pose @ np.linalg.inv(new_from_old))

    def _error(self, problem: str) -> RigError:
        return RigError(f"Camera '{self.name}': {problem}")

    def _numbers(self, name: str, shapes: Sequence[tuple[int, ...]]) -> np.ndarray:
        try:
            values = np.array(getattr(self, name), np.float64)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.shape not in shapes or not np.isfinite(values).all():
            wanted = " or ".join("×".join(map(str, shape)) for shape in shapes)
            raise self._error(f"{name} must be {wanted} finite numbers, with decimal points.")
        values.flags.writeable = False
        return values

    def _check_geometry(self) -> None:
        (fx, _, cx), (below, fy, cy), last_row = self.matrix
        if min(fx, fy) <= 0 or not np.allclose([below, *last_row], [0, 0, 0, 1], atol=1e-6):
            raise self._error(
                "matrix must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above "
                "zero. Check that it is not transposed."
            )
        if not (1 < cx < self.size[0] and 1 < cy < self.size[1]):
            raise self._error(
                f"the matrix puts the image centre at ({cx:g}, {cy:g}), which does not fit a "
                f"{self.size[0]}×{self.size[1]} sensor. Give the matrix in that sensor's pixels."
            )
        rotation = self.world_to_camera[:3, :3]
        if (
            not np.allclose(rotation @ rotation.T, np.eye(3), atol=5e-3)
            or np.linalg.det(rotation) < 0
            or not np.allclose(self.world_to_camera[3], [0, 0, 0, 1])
        ):
            raise self._error(
                "world_to_camera must be a rotation and a translation, with [0, 0, 0, 1] as its "
                "last row. Check that it is not transposed, scaled or mirrored."
            )

    @cached_property
    def centre(self) -> np.ndarray:
        """Where the camera stands in the world."""
        return np.linalg.solve(self.world_to_camera[:3, :3], -self.world_to_camera[:3, 3])

    @cached_property
    def optics(self) -> np.ndarray:
        distortion = np.pad(self.distortion, (0, 8 - len(self.distortion)))
        fisheye = self.distortion_model == "fisheye"
        rotation = self.world_to_camera[:3, :3]
        fields = (self.matrix, rotation, self.centre, distortion, fisheye, self.size)
        return np.array([fields], OPTICS_DTYPE)

    def depth(self, xyz: np.ndarray) -> np.ndarray:
        """How far in front of the camera each world point lies."""
        return xyz @ self.world_to_camera[2, :3] + self.world_to_camera[2, 3]

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """World points (..., 3) to raw pixels (..., 2); NaN for points behind the camera."""
        points = np.array(xyz, np.float64, order="C")
        pixels = np.empty((*points.shape[:-1], 2))
        project_points(self.optics[0], points.reshape(-1, 3), pixels.reshape(-1, 2))
        return pixels

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Raw pixels (..., 2) to the unit directions (..., 3) in the world that they look in."""
        points = np.array(pixels, np.float64, order="C")
        rays = np.empty((*points.shape[:-1], 3))
        cast_rays(self.optics[0], points.reshape(-1, 2), rays.reshape(-1, 3))
        return rays


def canonical_order(cameras: Sequence[Camera]) -> list[int]:
    """The cameras' numbers, in an order that depends only on where they stand and look."""
    places = [(*camera.centre, *camera.world_to_camera.flat) for camera in cameras]
    return sorted(range(len(cameras)), key=places.__getitem__)


def meeting_point(cameras: Sequence[Camera]) -> np.ndarray:
    """Where the cameras look, or a usual distance ahead if they look the same way."""
    information, total = np.zeros((3, 3)), np.zeros(3)
    for camera in cameras:
        forward = camera.world_to_camera[2, :3]
        trust = np.eye(3) - 0.99 * np.outer(forward, forward)
        information += trust
        total += trust @ (camera.centre + _USUAL_DISTANCE_M * forward)
    return np.linalg.solve(information, total)


@kernel
def _distort(optics: Record, x: float, y: float) -> tuple[float, float]:
    k = optics.distortion
    r2 = x * x + y * y
    if optics.fisheye:
        radius = math.sqrt(r2) + 1e-12
        angle = math.atan(radius)
        a2 = angle * angle
        scale = angle * (1 + a2 * (k[0] + a2 * (k[1] + a2 * (k[2] + a2 * k[3])))) / radius
        return x * scale, y * scale
    scale = 1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))
    scale /= 1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7]))
    return (
        x * scale + 2 * k[2] * x * y + k[3] * (r2 + 2 * x * x),
        y * scale + 2 * k[3] * x * y + k[2] * (r2 + 2 * y * y),
    )


@kernel
def _undistort(optics: Record, seen_x: float, seen_y: float) -> tuple[float, float]:
    """Invert `_distort` by Newton's method, or get as near as the lens model reaches."""
    step = 1e-6
    x, y = seen_x, seen_y
    best_x, best_y, best_miss = x, y, np.inf
    for _ in range(20):
        u, v = _distort(optics, x, y)
        miss = abs(u - seen_x) + abs(v - seen_y)
        if not miss < best_miss:
            break
        best_x, best_y, best_miss = x, y, miss
        if miss < 1e-10:
            break
        right_u, right_v = _distort(optics, x + step, y)
        down_u, down_v = _distort(optics, x, y + step)
        a, b, c, d = right_u - u, down_u - u, right_v - v, down_v - v
        gain = step / (a * d - b * c)
        x -= gain * (d * (u - seen_x) - b * (v - seen_y))
        y -= gain * (a * (v - seen_y) - c * (u - seen_x))
    return best_x, best_y


@kernel
def pixel_of(optics: Record, offset: Vector) -> tuple[float, float]:
    """The raw pixel of what lies at `offset` from the camera, or NaN behind it."""
    matrix, (x, y, z) = optics.matrix, times(load_matrix(optics.rotation), offset)
    u, v = _distort(optics, x / z, y / z) if z > 1e-6 else (np.nan, np.nan)
    return matrix[0, 0] * u + matrix[0, 1] * v + matrix[0, 2], matrix[1, 1] * v + matrix[1, 2]


@kernel
def ray_through(optics: Record, x_px: float, y_px: float) -> Vector:
    """The unit direction, in the world, along which a raw pixel looks."""
    matrix, (right, down, forward) = optics.matrix, load_matrix(optics.rotation)
    v = (y_px - matrix[1, 2]) / matrix[1, 1]
    x, y = _undistort(optics, (x_px - matrix[0, 2] - matrix[0, 1] * v) / matrix[0, 0], v)
    return scaled(plus(plus(forward, right, x), down, y), 1 / math.sqrt(x * x + y * y + 1))


@kernel
def project_points(optics: Record, xyz: np.ndarray, pixels: np.ndarray) -> None:
    for index in range(len(xyz)):
        offset = plus(load(xyz[index]), load(optics.centre), -1.0)
        pixels[index, 0], pixels[index, 1] = pixel_of(optics, offset)


@kernel
def cast_rays(optics: Record, pixels: np.ndarray, rays: np.ndarray) -> None:
    for index in range(len(pixels)):
        store(ray_through(optics, pixels[index, 0], pixels[index, 1]), rays[index])


@kernel
def upright_turn(optics: Record, down: np.ndarray, x: float, y: float) -> float:
    """How far clockwise a box round a pixel must turn for the world's `down` to run down it."""
    ray = ray_through(optics, x, y)
    lower_x, lower_y = pixel_of(optics, plus(ray, load(down), 1e-3))
    here_x, here_y = pixel_of(optics, ray)
    return math.atan2(here_x - lower_x, lower_y - here_y)


@kernel
def on_sensor(optics: Record, x: float, y: float) -> bool:
    return bool(0 <= x < optics.sides[0] and 0 <= y < optics.sides[1])

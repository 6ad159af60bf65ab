"""A rig from tables of points whose places are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evpose._util.files import PathLike
from evpose.calibration.resection import is_gross, resect
from evpose.calibration.tables import Key, read_points
from evpose.errors import RigError
from evpose.events import Size
from evpose.geometry.rig import MAX_CAMERAS, Rig, metres_in
from evpose.geometry.vertical import Up


@dataclass(frozen=True)
class PointFit:
    rig: Rig
    #: The mean distance of triangulated points from their places. NaN for one camera.
    error_mm: float
    #: Whether that is for points which the fit did not see.
    held_out: bool
    #: For each point whose place and pixels contradict each other, a sentence that says so.
    #: Neither the fit nor the error includes those.
    mistakes: list[str]


def calibrate_from_points(
    pixels_file: PathLike,
    places_file: PathLike,
    *,
    cameras: Sequence[str] | None = None,
    unit: str | None = None,
    size: Size | Sequence[Size] | None = None,
    y_up: bool = False,
    up: Up | None = None,
    uses: Callable[[int], bool] = lambda position: True,
) -> PointFit:
    """`uses` picks the positions to fit to. The others then measure the error.

    `size` is one for all cameras, or one each. `up` is in the axes of the places.
    """
    images, world = read_points(pixels_file, "uv").points, read_points(places_file, "xyz")
    if not (unit := unit or world.unit):
        raise RigError(f"{places_file} does not state its unit. Give --unit m, cm or mm.")
    names = list(cameras or images)
    if len(names) > MAX_CAMERAS or not images.keys() >= set(names):
        raise RigError(
            f"{pixels_file} has the cameras {', '.join(images)}. Choose up to {MAX_CAMERAS} of "
            "them with --cameras A,B."
        )
    sizes = for_each_camera(listed_sizes(size), len(names), "size")
    if y_up and size is None:
        raise RigError("--y-up needs the sensor's --size as well.")

    keys = sorted(world.points[""])
    places = np.array([world.points[""][key] for key in keys]) * metres_in(unit)
    pixels = np.array([[images[name].get(key, (np.nan, np.nan)) for key in keys] for name in names])
    if y_up:
        pixels[..., 1] = np.array(sizes)[:, 1:] - pixels[..., 1]
    seen, used = np.isfinite(pixels[..., 0]), np.array([uses(position) for _, position in keys])
    fitted = [
        resect(name, view[shown & used], places[shown & used], size)
        for name, view, shown, size in zip(names, pixels, seen, sizes, strict=True)
    ]
    rig = Rig(fitted, up)

    misses_px = np.nan_to_num(np.linalg.norm(rig.project(places) - pixels, axis=-1), nan=np.inf)
    gross = np.zeros_like(seen)
    for index, (camera, shown) in enumerate(zip(fitted, seen, strict=True)):
        gross[index, shown] = is_gross(misses_px[index, shown], camera.size)
    several_positions = len({position for _, position in keys}) > 1
    mistakes = [
        _mistake(
            keys[i], several_positions, np.array(names)[gross[:, i]].tolist(), seen[:, i].sum()
        )
        for i in np.flatnonzero(gross.any(axis=0))
    ]
    shared = (seen & ~gross).sum(axis=0) > 1
    held_out = bool((shared & ~used).any())
    if not (tested := shared & ~used if held_out else shared).any():
        return PointFit(rig, np.nan, False, mistakes)
    found = rig.triangulate(pixels[:, tested], ~gross[:, tested])
    error_mm = 1000 * float(np.linalg.norm(found - places[tested], axis=1).mean())
    return PointFit(rig, error_mm, held_out, mistakes)


def for_each_camera[Value](values: Sequence[Value], count: int, what: str) -> list[Value]:
    if len(values) not in (1, count):
        raise RigError(
            f"Give one {what} for all {count} cameras, or one for each, not {len(values)}."
        )
    return list(values) * (count // len(values))


def listed_sizes(size: Size | Sequence[Size] | None) -> list[Size | None]:
    return [None] if size is None else [(w, h) for w, h in np.reshape(size, (-1, 2)).tolist()]


def _mistake(key: Key, several_positions: bool, cameras: list[str], views: int) -> str:
    point = f"Point '{key[0]}'" + (f" in position {key[1]}" if several_positions else "")
    if len(cameras) == views > 1:
        return f"{point} is left out: no camera sees it at its place. Check its X, Y and Z."
    return (
        f"{point} is left out of camera {' and '.join(cameras)}: its pixel there does not match "
        "its place. Check both."
    )
